"""The terminal, the page and MCP behind one interface. Each asks as its own users do."""

import time
from contextlib import contextmanager
from dataclasses import dataclass
from html import unescape
from html.parser import HTMLParser

import pytest
import requests

from dispatcher.domain.proposal import PROPOSAL_FILE
from tests.support.app import eventually
from tests.support.mcp_client import connected


def offered_by(*names):
    """Run a test through these front ends alone. The others do not have its operation."""
    return pytest.mark.parametrize("front_end", names, indirect=True)


@dataclass
class Reply:
    ok: bool
    text: str


class Terminal:
    def __init__(self, app):
        self.app = app

    def ask(self, verb, item=None, note=None):
        arguments = {
            "resolve": ["accept", "--resolve"],
            "approve_lesson": ["lessons", "approve"],
            "remove_lesson": ["lessons", "remove"],
        }.get(verb, [verb])
        return self._run(*arguments, *([item] if item else []), *(["--note", note] if note else []))

    def capture(self, text):
        return self._run("capture", text)

    def add(self, title):
        return self._run("add", title)

    def retitle_proposal(self, item, title):
        return self._run("edit", item, "--title", title)

    def edit(self, item, **fields):
        return self._run("edit", item, *(f"--{name}={text}" for name, text in fields.items()))

    def put_off(self, item):
        return self._run("move", item, "someday")

    def put_first(self, item):
        return self._run("reorder", item)

    def search(self, word):
        return self.app.cli("list", word).stdout

    def inbox(self, project=None):
        return self.app.cli("review", *(["--project", project] if project else [])).stdout

    def result(self, item):
        return self.app.cli("review", item).stdout

    def transcript(self, item):
        return self.app.cli("logs", item).stdout

    def _run(self, *arguments):
        done = self.app.cli(*arguments, exits=(0, 1, 2, 10, 20))
        return Reply(done.returncode in (0, 10), done.stdout + done.stderr)


class Mcp:
    def __init__(self, app, call):
        self.app = app
        self._call = call

    def ask(self, verb, item, note=None):
        reply = self._run(verb, item=item, **({"note": note} if note else {}))
        if verb == "clarify":  # an agent only queues that
            self.app.cli("work", "--drain")
        return reply

    def capture(self, text):
        return self._run("capture", text=text)

    def add(self, title):
        return self._run("add", title=title)

    def retitle_proposal(self, item, title):
        return self._run("edit", item=item, title=title)

    def edit(self, item, **fields):
        return self._run("edit", item=item, **fields)

    def put_off(self, item):
        return self._run("move", item=item, status="someday")

    def put_first(self, item):
        return self._run("reorder", items=[item])

    def search(self, word):
        return self._run("list", text=word).text

    def inbox(self):
        return self._run("review").text

    def result(self, item):
        return self._run("review", item=item).text

    def transcript(self, item):
        return self._run("logs", item=item).text

    def _run(self, tool, **arguments):
        self.app.save()
        answer = self._call(tool, fails=None, **arguments)
        if isinstance(answer, dict) and answer.get("queued") and tool != "clarify":  # as on a slow machine
            eventually(lambda: not _queued(self.app))
            return Reply(not (notice := _notice(self.app, answer["id"])).is_refusal, notice.message)
        is_refused = isinstance(answer, str) or (isinstance(answer, dict) and answer.get("ok") is False)
        return Reply(not is_refused, self._call.text)


class Page:
    """It sends the forms that the page shows, with the hidden fields that they have."""

    def __init__(self, app):
        self.app = app
        self._http = requests.Session()
        self.start()

    def start(self):
        self._server = self.app.start("web", "--port", "0")
        self._home, token = self._server.stdout.readline().split()[-1].split("/?token=")
        self._http.headers["Authorization"] = f"Bearer {token}"

    def stop(self):
        self._http.close()
        self._server.terminate()
        self.app.wait(self._server)

    def ask(self, verb, item=None, note=None):
        if verb in ("pause", "resume"):
            return self._send("/", f"/{verb}")
        if verb.endswith("_lesson"):
            return self._send("/", f"/lessons/{item}", verb.removesuffix("_lesson"))
        action = "run" if verb == "clarify" else verb
        screen = "/" if verb == "cancel" else f"/items/{item}"
        return self._send(screen, f"/items/{item}", action, item=item, **({"note": note} if note else {}))

    def capture(self, text):
        return self._send("/", "/capture", text=text)

    def add(self, title):
        return self._send("/add", "/add", title=title)

    def edit(self, item, **fields):
        return self._send(f"/edit/{item}", f"/edit/{item}", item=item, **fields)

    def put_off(self, item):
        return self._send("/lists/next", f"/moves/{item}", "someday", item=item)

    def put_first(self, item):
        return self._send("/lists/queue", f"/queue/first/{item}", item=item)

    def search(self, word):
        return unescape(self.get(f"/lists/next?q={word}").text)

    def retitle_proposal(self, item, title):
        screen = f"/items/{item}?edit={PROPOSAL_FILE}"
        text = unescape(self.get(screen).text.partition("</textarea>")[0].rpartition(">\n")[2])
        text = "\n".join([f"# {title}", *text.splitlines()[1:]])
        reply = self._send(screen, f"/items/{item}", "edit", item=item, text=text)
        eventually(lambda: "Proving" not in self.result(item))
        return reply

    def inbox(self, project=None):
        return unescape(self.get(f"/project?name={project}" if project else "/").text)

    def result(self, item):
        return unescape(self.get(f"/items/{item}").text)

    def transcript(self, item):
        return unescape(self.get(f"/runs/{self.app.json('show', item)['runs'][-1]['run_id']}").text)

    def get(self, path):
        return self._http.get(self._home + path)

    def post(self, path, /, screen="/", **fields):
        """Send a form of a screen as a browser without scripts does. Return where that leads."""
        headers = {"Referer": self._home + screen}
        response = self._http.post(self._home + path, fields, headers=headers, allow_redirects=False)
        response.raise_for_status()
        return response.headers["Location"].removeprefix(self._home)

    def _send(self, screen, target, action=None, item="", **typed):
        """Send a form of a screen, and return its notice once the work in the background is over."""
        self.app.save()
        forms = _Forms(self.get(screen).text).forms
        fields = next((f for address, f in forms if (address, f.get("action")) == (target, action)), None)
        if fields is None:
            return Reply(False, f"{screen} does not offer that")
        sent_at = time.time()
        self.post(target, screen, **fields | typed)

        def outcome():
            notice = None if _queued(self.app) else _notice(self.app, item)
            is_new = notice and notice.at >= sent_at
            return is_new and "being cancelled" not in notice.message and notice

        notice = eventually(outcome)
        shown = unescape(self.get("/notices").text)
        assert notice.message.partition("`")[0][:100] in shown
        return Reply(not notice.is_refusal, shown)


class _Forms(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.forms = []
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.forms.append((attributes["action"], {}))
        elif tag == "input" and attributes.get("type") == "hidden":
            self.forms[-1][1][attributes["name"]] = attributes["value"]


def _queued(app):
    with app.context() as context:
        return context.ledger.queued_decisions.all()


def _notice(app, item):
    with app.context() as context:
        return context.ledger.notices.since(0).get(item)


@contextmanager
def open_front_end(name, app):
    if name == "mcp":
        with connected(app, "--allow-decisions") as call:
            yield Mcp(app, call)
    elif name == "page":
        page = Page(app)
        yield page
        page.stop()
    else:
        yield Terminal(app)
