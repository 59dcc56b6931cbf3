"""What an item costs on a real project, with its own setup and gate, against a bare script."""

import itertools
import os
import shlex
import shutil
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from dispatcher.config import load_config
from dispatcher.errors import UsageError
from tests.benchmarks.overhead import report, seconds_per_item, timed
from tests.support.app import AppFixture, git

ROUNDS = 3
BATCH = 4
ADD_A_FILE = "echo $N > benchmark-$N.txt"
# What decides how the project is built and tested. Nothing that says where results go is taken over.
SETTINGS = {
    *(
        "setup",
        "setup_inputs",
        "gate",
        "tests",
        "cross_check",
        "gate_timeout_seconds",
        "setup_timeout_seconds",
    ),
    *("network", "readable", "writable", "env", "pass_env", "inherit_env"),
}


def settings_of(checkout):
    """Return the settings of the one project in the checkout's dispatcher.toml."""
    projects = load_config(checkout / "dispatcher.toml").projects
    if len(projects) != 1:
        raise UsageError(f"{checkout / 'dispatcher.toml'} has {len(projects)} projects. It must have one")
    (project,) = projects.values()
    return project.model_dump(mode="json", include=SETTINGS, exclude_none=True)


@contextmanager
def clone_of(checkout, settings, edit):
    """Both sides push to the same bare copy of the checkout's HEAD, and start with empty caches."""
    with TemporaryDirectory() as folder:
        home = Path(folder, "home")
        home.mkdir()
        (home / ".gitconfig").write_text("[user]\nname = Maintainer\nemail = maintainer@localhost\n")
        os.environ["HOME"] = str(home)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        with AppFixture(Path(folder), SimpleNamespace(url="")) as app:
            shutil.rmtree(app.repo)
            git(folder, "clone", "-q", checkout, "repo")
            app.git("checkout", "-q", "-B", "main")
            git(folder, "clone", "-q", "--bare", "--single-branch", "repo", "origin.git")
            app.git("remote", "set-url", "origin", "../origin.git")
            app.project.update(settings, repo="origin.git")
            app.settings["sandbox"] = "bubblewrap"
            app.agent(f"N=$(date +%s%3N)\n{edit}\nfinish done ok")
            yield app


def time_bare_script(app, edit, number):
    script = f"""set -e; N={number}; git worktree add -q -b bare-$N ../bare main; cd ../bare
        sh -c {shlex.quote(app.project.get("setup", ""))}
        {edit}
        sh -c {shlex.quote(app.project["gate"])}; git add -A; git commit -qm $N; git push -q origin bare-$N
        cd ../repo; git worktree remove --force ../bare"""
    variables = (f"{name}={value}" for name, value in app.project["env"].items())
    return timed("env", *variables, "sh", "-c", script, cwd=app.repo)


def measure(checkout, settings, edit):
    """`edit` is the shell script that does an item's work. Its $N is a different number each time."""
    numbers, ours, bare, first = itertools.count(), [], [], None
    with clone_of(checkout, settings, edit) as app:
        time_bare_script(app, edit, next(numbers))  # this warms its caches
        for _ in range(ROUNDS):
            bare += [time_bare_script(app, edit, next(numbers)) for _ in range(BATCH)]
            items = [app.add() for _ in range(BATCH + 3)]
            worker = app.start("work", "--drain")
            _, log = worker.communicate()
            with app.context() as context:
                records = [context.ledger.runs.latest(item) for item in items]
            assert all(record and record.is_done for record in records), log
            first = first or records[0].ending.at - records[0].started_at
            ours.append(seconds_per_item(records))
        logs = (log for log in app.state.glob("runs/*/*-setup-*.log") if "precompile" not in log.name)
        setups = sum(log.read_text().startswith("$ ") for log in logs)
        evidence = app.json("show", items[-1])["runs"][-1]["evidence"]
    report(f"item, {checkout.name}", median(ours), median(bare), "a bare script")
    print(f"    runs of setup for {ROUNDS * (BATCH + 3)} items: {setups}. The first item took {first:.1f} s")
    print(f"    evidence: {evidence}")
