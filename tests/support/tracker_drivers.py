"""Each tracker as a person uses it. Taskwarrior and Gitea are real, and the other servers are stand-ins."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager, nullcontext

import pytest

from dispatcher.domain.item import Comment, Priority, Status
from tests.support.fakes.agent_gtd import AgentGtd, record
from tests.support.fakes.github import GitHub
from tests.support.fakes.github.schemas import Malformed
from tests.support.fakes.github.tokens import token_for
from tests.support.fakes.server import TOKEN
from tests.support.gitea import GiteaProxy


class BuiltinDriver:
    server = None

    def __init__(self, app):
        self.app = app

    def add(self, title="Fix the answer", priority="normal", after=()):
        return self.app.add(title, after, priority=Priority(priority))

    def close(self, item_id):
        self._move(item_id, Status.DONE)

    def requeue(self, item_id, note):
        with self.app.context() as context:
            context.tracker.comment(item_id, Comment(note))
        self._move(item_id, Status.READY)

    def _move(self, item_id, status):
        with self.app.context() as context:
            context.tracker.move(item_id, status)


class AgentGtdDriver:
    def __init__(self, app, old=False):
        self.server = AgentGtd(old=old)
        self.server.project("Quiz")
        app.settings["tracker"] = {
            "kind": "agent-gtd",
            "url": self.server.url,
            "token_env": "LOGIN",
            "settle_seconds": 0,
        }

    def add(self, title="Fix the answer", priority="normal", after=(), due=None):
        item_id = self.server.item(title=title, priority=priority, due_date=due)
        self.server.blockers[item_id] = after
        return item_id

    def add_malformed(self):
        return self.server.item(title=None)

    def close(self, item_id):
        self.server.edit(item_id, status="done")

    def someday(self, item_id):
        self.server.edit(item_id, status="someday_maybe")

    def defer(self, item_id, day):
        self.server.edit(item_id, status="scheduled", due_date=day)

    def reassign(self, item_id):
        self.server.edit(item_id, assigned_to="maintainer")

    def rewrite(self, item_id):
        self.server.edit(
            item_id, **{"description": "It is 43"} if self.server.old else {"acceptance_criteria": ["43"]}
        )

    def requeue(self, item_id, note):
        owner = self.server.items[item_id]["project_id"] if self.server.old else item_id
        self.server.comments.setdefault(owner, []).append(
            record(title=f"Re {item_id[:8]}", content_markdown=note)
        )
        self.server.edit(item_id, status="next_action" if self.server.old else "ready")

    @staticmethod
    def write_of(request):
        if request.method == "PATCH" and "/items/" in request.path:
            return "take" if request.body["assigned_to"] else "release"
        return "comment" if request.method == "POST" else None


class GitHubDriver:
    def __init__(self, app):
        self.server = GitHub()
        access = {"url": self.server.url, "token_env": "LOGIN", "repo": "acme/quiz"}
        app.settings["tracker"] = {"kind": "github", "settle_seconds": 0, **access}

    def add(self, title="Fix the answer", priority="normal", after=(), due=None):
        labels = ["dispatcher", f"Priority: {priority}", *([f"Due: {due}"] if due else [])]
        number = self.server.issue(title=title, labels=labels)
        self.server.blockers[number] = after
        return number

    def add_malformed(self):
        return self.server.issue(title=Malformed(None))

    def close(self, number):
        self.server.issues[number]["state"] = "closed"

    def someday(self, number):
        self.server.issues[number]["labels"].append("dispatcher:someday")

    def defer(self, number, day):
        self.server.issues[number]["labels"].append(f"Defer: {day}")

    def milestone(self, number, day):
        self.server.issues[number]["milestone"] = {"due_on": f"{day}T07:00:00Z"}

    def reassign(self, number):
        self.server.issues[number]["assignees"] = [{"login": "maintainer"}]

    def rewrite(self, number):
        self.server.issues[number]["body"] = "## Acceptance criteria\r\n- It is 43"

    def requeue(self, number, note):
        self.server.say(number, note)
        self.server.issues[number]["labels"].remove("dispatcher:waiting")

    @staticmethod
    def write_of(request):
        if request.method == "POST" and request.path.endswith("/labels"):
            return "take" if "dispatcher" in request.body["labels"] else "release"
        return {"DELETE": "unlabel", "POST": "comment"}.get(request.method)


class GiteaDriver:
    def __init__(self, app, gitea, name=None):
        self.server = GiteaProxy(gitea)
        self.name = name or gitea.create_repository()
        access = {"url": self.server.url, "token_env": "LOGIN", "repo": self.name}
        app.settings["tracker"] = {"kind": "gitea", "settle_seconds": 0, **access}
        names = "dispatcher", "Priority: high", "Priority: low"
        self._labels = {n: self.call("POST", "/labels", {"name": n, "color": "#000000"})["id"] for n in names}

    def call(self, method, path, body=None, user="maintainer"):
        return self.server.gitea.call(user, method, f"/repos/{self.name}{path}", body)

    def add(self, title="Fix the answer", priority="normal", after=(), due=None):
        labels = [
            key for name, key in self._labels.items() if name in ("dispatcher", f"Priority: {priority}")
        ]
        number = self.call("POST", "/issues", {"title": title, "labels": labels})["number"]
        if due:
            self.call("POST", f"/issues/{number}/deadline", {"due_date": f"{due}T00:00:00Z"})
        for blocker in after:
            self.block(number, self.name, blocker)
        return str(number)

    def block(self, number, repository, blocker):
        owner, name = repository.split("/")
        self.call(
            "POST", f"/issues/{number}/dependencies", {"owner": owner, "repo": name, "index": int(blocker)}
        )

    def close(self, number):
        self.call("PATCH", f"/issues/{number}", {"state": "closed"})

    def someday(self, number):
        self._label(number, "dispatcher:someday")

    def defer(self, number, day):
        self._label(number, f"Defer: {day}")

    def milestone(self, number, day):
        milestone = self.call("POST", "/milestones", {"title": day, "due_on": f"{day}T12:00:00Z"})
        self.call("PATCH", f"/issues/{number}", {"milestone": milestone["id"]})

    def _label(self, number, name):
        label = self.call("POST", "/labels", {"name": name, "color": "#000000"})
        self.call("POST", f"/issues/{number}/labels", {"labels": [label["id"]]})

    def reassign(self, number):
        self.call("PATCH", f"/issues/{number}", {"assignees": ["maintainer"]})

    def rewrite(self, number):
        self.call("PATCH", f"/issues/{number}", {"body": "## Acceptance criteria\r\n- It is 43"})

    def requeue(self, number, note):
        self.call("POST", f"/issues/{number}/comments", {"body": note})
        self.call("PUT", f"/issues/{number}/labels", {"labels": ["dispatcher"]})

    @staticmethod
    def write_of(request):
        return GitHubDriver.write_of(request) if "/issues/" in request.path else None


class TaskwarriorDriver:
    server = None

    def __init__(self, app):
        if not shutil.which("task"):
            pytest.skip("task (Taskwarrior) is not installed")
        self.folder = app.root / "tasks"
        self.folder.mkdir()
        app.settings["tracker"] = {"kind": "taskwarrior", "data_dir": "tasks", "filter": "+agent or +robot"}

    def task(self, *words, stdin=""):
        settings = "rc.confirmation=off", "rc.verbose=new-uuid", "rc.uda.worker.type=string"
        env = {**os.environ, "TASKRC": os.devnull, "TASKDATA": str(self.folder)}
        done = subprocess.run(
            ["task", *settings, *words], env=env, input=stdin, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def add(self, title="Fix the answer", priority="normal", after=(), due=None, project="quiz.answers"):
        words = {"high": ["priority:H"], "normal": [], "low": ["priority:L"]}[priority]
        words += [f"depends:{blocker}" for blocker in after] + ([f"due:{due}"] if due else [])
        age = 1000 - len(json.loads(self.task("export")))  # its clock has whole seconds only
        created = self.task("add", "+agent", f"project:{project}", f"entry:now-{age}s", *words, "--", title)
        return created.split()[-1].rstrip(".")

    def close(self, uuid):
        self.task(uuid, "done")

    def someday(self, uuid):
        self.task(uuid, "modify", "wait:someday")

    def defer(self, uuid, day):
        self.task(uuid, "modify", f"wait:{day}")

    def reassign(self, uuid):
        self.task(uuid, "modify", "worker:maintainer")

    def rewrite(self, uuid):
        self.task(uuid, "modify", "--", "Make it 43")

    def requeue(self, uuid, note):
        self.task(uuid, "annotate", "--", note)
        self.task(uuid, "modify", "-waiting")


DRIVERS = {
    "builtin": BuiltinDriver,
    "agent-gtd": AgentGtdDriver,
    "agent-gtd-1.20": lambda app: AgentGtdDriver(app, old=True),
    "github": GitHubDriver,
    "gitea": GiteaDriver,
    "taskwarrior": TaskwarriorDriver,
}
SERVERS = "agent-gtd", "agent-gtd-1.20", "github", "gitea"
OUTSIDE = *SERVERS, "taskwarrior"


@contextmanager
def open_driver(request, app, monkeypatch):
    monkeypatch.setenv("LOGIN", TOKEN)
    app.agent("echo 42 > answer.txt; cat > $ROOT/brief; finish done ok")
    servers = [request.getfixturevalue("gitea")] if request.param == "gitea" else []
    driver = DRIVERS[request.param](app, *servers)
    if request.param == "github":
        driver.server.token = token_for(request.path.name)
    with driver.server or nullcontext():
        yield driver


def with_trackers(*names):
    return pytest.mark.parametrize("driver", names or list(DRIVERS), indirect=True)
