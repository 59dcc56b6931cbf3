"""A maintainer's setup for one test: a repository, a config, and the installed command."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from dispatcher.bootstrap import open_context
from dispatcher.config import load_config
from dispatcher.domain.item import Task
from dispatcher.repository.batch import close_batches

DISPATCHER = Path(sys.executable).with_name("dispatcher")
GATE = 'grep -qx 42 answer.txt || { echo "expected 42, got $(cat answer.txt)"; exit 1; }'
FIX = "echo 42 > answer.txt"
BREAK = "echo 43 > answer.txt"
BRANCH = "dispatch/1-fix-the-answer"
WIP = "wip/1-fix-the-answer-1"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"{program} is not installed")


def git(folder, *arguments):
    command = ["git", "-C", folder, "-c", "protocol.file.allow=always", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, errors="surrogateescape")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def commit(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "--force", "--", *files)
    git(folder, "commit", "--quiet", "--message", "Edit")
    return git(folder, "rev-parse", "HEAD")


def repository(folder, files, branch="main"):
    folder.mkdir(parents=True)
    git(folder, "init", "--quiet", "--initial-branch", branch)
    commit(folder, files)
    return folder


def hook(git_dir, name, script):
    path = git_dir / "hooks" / name
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)
    return path


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value


def is_alive(pid_file):
    try:
        return psutil.Process(int(pid_file.read_text())).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def toml(value):
    if isinstance(value, dict):
        return (
            "{" + ", ".join(f"{json.dumps(k)} = {toml(v)}" for k, v in value.items() if v is not None) + "}"
        )
    return json.dumps(value, default=str, ensure_ascii=False)


class AppFixture:
    """Its gate is red until answer.txt says 42. Edit the tables, and the next command sees the change."""

    def __init__(self, root, model):
        self.root = root
        self.model = model
        self.repo = repository(root / "repo", {"answer.txt": "41\n", "tests/check.txt": "strict\n"})
        self.state = root / "state"
        self.out = root / "out"
        self.config = root / "dispatcher.toml"
        self.project = {"repo": "repo", "gate": GATE}
        self.lane = {"engine": "native", "base_url": model.url, "model": "scripted"}
        self.settings = {
            "state_dir": "state",
            "sandbox": "off",
            "min_free_mb": 0,
            "projects": {"quiz": self.project},
            "lanes": {"local": self.lane},
        }
        self.env = {}
        self.preloader = None
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        close_batches()  # or each mirror that a test has read in this process would keep its git
        while self._started:
            (process := self._started.pop()).kill()
            process.communicate()

    def agent(self, script, **settings):
        """Make the lane a `command` engine that runs this shell script. $ROOT is this test's folder."""
        self.lane.clear()
        self.lane.update(engine="command", command=["sh", "-c", script], env={"ROOT": self.root}, **settings)

    def sandboxed(self):
        """Commands can then write in `out`, which is how they talk to the test."""
        if not shutil.which("bwrap"):
            pytest.skip("bwrap is not installed")
        self.settings["sandbox"] = "bubblewrap"
        self.project["writable"] = [self.out]

    def save(self):
        draft = self.config.with_suffix(".new")
        draft.write_text("".join(f"{key} = {toml(value)}\n" for key, value in self.settings.items()))
        if not self.config.is_file() or self.config.read_bytes() != draft.read_bytes():
            draft.replace(self.config)

    def start(self, *arguments, program=None, **options):
        """Start the command, in a fork of the preloader unless a `program` is given."""
        self.save()
        options = {"cwd": self.root, "env": {**os.environ, **self.env}, **options}
        if not program and self.preloader and self.preloader.can_start(**options):
            process = self.preloader.start(arguments, **options)
        else:
            pipes = {"text": True, **dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)}
            process = subprocess.Popen([*(program or [DISPATCHER]), *arguments], **pipes | options)
        self._started.append(process)
        return process

    def wait(self, process, exits=0, stdin=None):
        stdout, stderr = process.communicate(stdin, timeout=300)
        self._started.remove(process)
        assert "Traceback" not in (stderr or ""), stderr
        assert process.returncode in (exits if isinstance(exits, tuple) else [exits]), stderr
        return subprocess.CompletedProcess(process.args, process.returncode, stdout, stderr)

    def cli(self, *arguments, exits=0, stdin=None, **options):
        return self.wait(self.start(*arguments, **options), exits, stdin)

    def json(self, *arguments, exits=0, **options):
        return json.loads(self.cli(*arguments, "--json", exits=exits, **options).stdout)

    @contextmanager
    def context(self):
        """For arranging and looking, without the cost of a process."""
        self.save()
        with open_context(load_config(self.config)) as context:
            yield context

    def add(self, title="Fix the answer", after=(), **fields):
        with self.context() as context:
            return context.tracker.add(Task(title=title, **fields), after)

    def item(self, item_id="1"):
        with self.context() as context:
            return context.tracker.get(item_id)

    def run(self, *steps, exits=0, flags=()):
        """Run item 1, adding it if need be, with the model following these steps. Returns the record."""
        self.model.script(*steps)
        if not (self.state / "tracker.sqlite3").exists():
            self.add()
        return self.json("run", "1", *flags, exits=exits)

    def obey_descriptions(self, repair="false"):
        """Each item's description is a one-line shell script. A mission's repair runs `repair`."""
        own = 'eval "$(sed -n 3p "$DISPATCHER_BRIEF")"'
        self.agent(
            f'if grep -q "^# Task m1" "$DISPATCHER_BRIEF"; then {repair}; else {own}; fi', max_nudges=0
        )

    def chain(self, **blockers):
        """An item for each letter. It makes the file of that name, if it finds those of its blockers."""
        ids = {}
        for name, after in blockers.items():
            script = f"ls . {' '.join(after)} && touch {name} && finish done {name}"
            ids[name] = self.add(f"Make {name}", [ids[letter] for letter in after], description=script)

    def night(self, *scripts):
        """Run an item for each of these descriptions."""
        self.obey_descriptions()
        for script in scripts:
            self.add(description=script)
        return self.json("work", "--drain")

    @property
    def comment(self):
        return self.item().comments[-1].text

    def git(self, *arguments):
        return git(self.repo, *arguments)

    def branches(self):
        return set(self.git("for-each-ref", "--format=%(refname:short)", "refs/heads").split()) - {"main"}

    def changed(self, record):
        return set(self.git("diff", "--name-only", "-z", record["base"], record["branch"]).split("\0")) - {""}

    def read(self, revision, path="answer.txt"):
        return self.git("show", f"{revision}:{path}")

    def worktrees(self):
        return list((self.state / "trees").iterdir())
