"""Each forge as people use it. Gitea is the real server, and GitHub is a stand-in over a bare repository."""

from contextlib import contextmanager
from pathlib import Path

import pytest

from tests.support.app import commit, eventually, git
from tests.support.fakes.github import GitHub
from tests.support.fakes.github.pulls import Fork
from tests.support.fakes.github.tokens import token_for
from tests.support.fakes.server import TOKEN
from tests.support.gitea import GiteaProxy


class ForgeDriver:
    """`app.repo` becomes the maintainer's clone. The worker's account is `robot`."""

    fork_name = None

    def __init__(self, app, kind, origin, name):
        self.app = app
        app.git("remote", "add", "origin", origin)
        app.git("push", "--quiet", "origin", "main")
        self.settings = {
            "forge": kind,
            "url": self.server.url,
            "token_env": "LOGIN",
            "repo": name,
            "follow": True,
        }
        app.project.update(repo=origin, pull_requests=self.settings)

    def contribute_from_a_fork(self):
        """`robot` loses its write access, and gets a fork. The maintainer's clone calls that `fork`."""
        self.fork_name, url = self._fork_as_contributor()
        self.app.git("remote", "add", "fork", url)
        self.app.project.update(upstream=self.app.project["repo"], repo=url)

    def push(self, branch, files):
        """Commit to a branch of the forge, as a person would."""
        self.app.git("checkout", "--quiet", "--detach", self._fetched(branch))
        pushed = commit(self.app.repo, files)
        self.app.git("push", "--quiet", self._remote_of(branch), f"HEAD:refs/heads/{branch}")
        return pushed

    def read(self, branch, path):
        return self.app.read(self._fetched(branch), path)

    def heads(self, remote):
        lines = self.app.git("ls-remote", "--heads", remote).splitlines()
        return {line.split("refs/heads/")[1]: line.split()[0] for line in lines}

    def branches(self):
        return set(self.heads(self._remote_of(None))) - {"main"}

    def _remote_of(self, branch):
        return "fork" if self.fork_name and branch != "main" else "origin"

    def _fetched(self, branch):
        self.app.git("fetch", "--quiet", self._remote_of(branch))
        return f"{self._remote_of(branch)}/{branch}"

    @property
    def pull(self):
        """The only pull request that there has ever been."""
        (pull,) = self.pulls()
        return pull


class GitHubForgeDriver(ForgeDriver):
    def __init__(self, app):
        self.server = GitHub()
        self.server.git_dir = app.root / "github.git"
        git(app.root, "init", "--quiet", "--bare", "--initial-branch", "main", self.server.git_dir)
        super().__init__(app, "github", str(self.server.git_dir), "acme/quiz")

    def open_as_stranger(self, branch):
        fork = self._fork("stranger")
        git(fork.git_dir, "branch", branch)
        self.server.add_pull("stranger", fork, head=branch, base="main", title="Mine", body="Mine.")

    def _fork_as_contributor(self):
        self.server.roles["robot"] = "none"
        self.server.is_private = False
        fork = self._fork("robot")
        return fork.name, str(fork.git_dir)

    def _fork(self, user):
        fork = Fork(f"{user}/quiz", self.app.root / user / "quiz.git")
        git(self.app.root, "clone", "--quiet", "--bare", self.server.git_dir, fork.git_dir)
        self.server.forks.append(fork)
        return fork

    def pulls(self):
        return [self.server._shown_pull(pull) for pull in self.server.pulls]

    def review(self, body="", lines=(), user="maintainer", verdict="changes"):
        state = {"changes": "CHANGES_REQUESTED", "comment": "COMMENTED", "approve": "APPROVED"}[verdict]
        self.server.review(str(self.pull["number"]), user, state, body, lines)

    def say(self, text, user="maintainer"):
        self.server.say(str(self.pull["number"]), text, user)

    def replies(self, pull=None):
        comments = self.server.comments.get(str((pull or self.pull)["number"]), [])
        return [comment["body"] for comment in comments if comment["user"]["login"] == "robot"]

    def set_status(self, sha, name, state, description=""):
        status = {"context": name, "state": state, "description": description, "target_url": None}
        self.server.statuses.setdefault(sha, {})[name] = status

    def merge(self, method):
        app, name = self.app, self.pull["head"]["ref"]
        branch = self._fetched(name)
        app.git("fetch", "--quiet", "origin")
        app.git("checkout", "--quiet", "--detach", branch if method == "rebase" else "origin/main")
        if method == "rebase":
            app.git("rebase", "--quiet", "--force-rebase", "origin/main")
        else:
            app.git(
                "merge", "--quiet", "--no-commit", "--squash" if method == "squash" else "--no-ff", branch
            )
            app.git("commit", "--quiet", "--message", "Merge the pull request")
        app.git("push", "--quiet", "origin", "HEAD:main")
        self.server.pull(self.pull["number"]).update(state="closed", merged_at="2026-01-01T00:00:00Z")
        app.git("push", "--quiet", self._remote_of(name), "--delete", name)

    def edit(self, body):
        self.server.pull(self.pull["number"])["body"] = body

    def close(self):
        self.server.pull(self.pull["number"])["state"] = "closed"


class GiteaForgeDriver(ForgeDriver):
    def __init__(self, app, gitea):
        self.gitea = gitea
        self.server = GiteaProxy(gitea)
        self.name = gitea.create_repository()
        login = gitea.url.replace("://", f"://robot:{gitea.tokens['robot']}@")
        Path.home().joinpath(".git-credentials").write_text(f"{login}\n")
        app.git("config", "--global", "credential.helper", "store")
        super().__init__(app, "gitea", f"{gitea.url}/{self.name}.git", self.name)
        del self.settings["repo"]  # it is read from the project's URL
        eventually(lambda: not self.call("GET", "")["empty"])

    def call(self, method, path, body=None, user="maintainer", **query):
        return self.gitea.call(user, method, f"/repos/{self.name}{path}", body, **query)

    def open_as_stranger(self, branch):
        path = f"/repos/{self.call('POST', '/forks', {}, 'stranger')['full_name']}/contents/theirs.txt"
        self.gitea.call("stranger", "POST", path, {"content": "eAo=", "new_branch": branch})
        pull = {"head": f"stranger:{branch}", "base": "main", "title": "Mine", "body": "Mine."}
        self.call("POST", "/pulls", pull, "stranger")

    def _fork_as_contributor(self):
        self.call("DELETE", "/collaborators/robot")
        name = self.call("POST", "/forks", {}, "robot")["full_name"]
        login = self.gitea.url.replace("://", f"://maintainer:{self.gitea.tokens['maintainer']}@")
        self.app.git("remote", "set-url", "origin", f"{login}/{self.name}.git")
        self.app.git("config", f"credential.{self.gitea.url}/{self.name}.git.helper", "")  # or it is stored
        return name, f"{self.gitea.url}/{name}.git"

    def pulls(self):
        return sorted(self.call("GET", "/pulls", state="all"), key=lambda pull: pull["number"])

    def review(self, body="", lines=(), user="maintainer", verdict="changes"):
        event = {"changes": "REQUEST_CHANGES", "comment": "COMMENT", "approve": "APPROVED"}[verdict]
        comments = [{"path": path, "new_position": line, "body": text} for path, line, text in lines]
        pull = self.pull
        review = {"event": event, "body": body, "comments": comments, "commit_id": pull["head"]["sha"]}
        self.call("POST", f"/pulls/{pull['number']}/reviews", review, user)

    def say(self, text, user="maintainer"):
        self.call("POST", f"/issues/{self.pull['number']}/comments", {"body": text}, user)

    def replies(self, pull=None):
        comments = self.call("GET", f"/issues/{(pull or self.pull)['number']}/comments")
        return [comment["body"] for comment in comments if comment["user"]["login"] == "robot"]

    def set_status(self, sha, name, state, description=""):
        self.call("POST", f"/statuses/{sha}", {"context": name, "state": state, "description": description})

    def merge(self, method):
        """Gitea refuses until it has checked the latest push for conflicts."""
        path = f"/repos/{self.name}/pulls/{self.pull['number']}/merge"
        body = {"Do": method, "delete_branch_after_merge": not self.fork_name}
        eventually(lambda: self.gitea.request("maintainer", "POST", path, body).ok)

    def edit(self, body):
        self.call("PATCH", f"/pulls/{self.pull['number']}", {"body": body})

    def close(self):
        self.call("PATCH", f"/pulls/{self.pull['number']}", {"state": "closed"})


@contextmanager
def open_forge(request, app, monkeypatch):
    monkeypatch.setenv("LOGIN", TOKEN)
    is_gitea = request.param == "gitea"
    forge = GiteaForgeDriver(app, request.getfixturevalue("gitea")) if is_gitea else GitHubForgeDriver(app)
    if not is_gitea:
        forge.server.token = token_for(request.path.name)
    with forge.server:
        yield forge


def with_forges(*names):
    return pytest.mark.parametrize("forge", names or ["github", "gitea"], indirect=True)
