"""What an item costs on a real project, with its own setup and gate, against a bare script."""

import itertools
import os
import shutil
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from dispatcher.repository.local_repository import repository_around
from dispatcher.scaffold.access import propose_access
from tests.benchmarks.overhead import report, timed
from tests.support.app import AppFixture, git

ROUNDS = 3
BATCH = 3


@dataclass(frozen=True)
class RealProject:
    url: str
    commit: str
    setup: str
    setup_inputs: list[str]
    gate: str
    edit: str  # a script that adds a source file and a test of it. $N is a number


PROJECTS = {
    "itsdangerous": RealProject(
        "https://github.com/pallets/itsdangerous",
        "672971d66a2ef9f85151e53283113f33d642dabd",
        "uv sync --frozen",
        ["uv.lock", "pyproject.toml"],
        "uv run --frozen pytest -q",
        r"""echo "VALUE = $N" > src/itsdangerous/extra_$N.py
        printf 'from itsdangerous.extra_%s import VALUE\n\n\ndef test_value():\n    assert VALUE == %s\n' \
            $N $N > tests/test_extra_$N.py""",
    ),
    "cookie": RealProject(
        "https://github.com/jshttp/cookie",
        "e8db32e04f7aa5affff00724c8a28dd0d17fc397",
        "npm ci --ignore-scripts",  # the install script of top-sites downloads from a site of its own
        ["package-lock.json", "package.json"],
        "npm test",
        r"""echo "export const value = $N;" > src/extra-$N.ts
        printf '%s\n' 'import { expect, it } from "vitest";' "import { value } from \"./extra-$N.js\";" '' \
            "it(\"has a value\", () => expect(value).toBe($N));" > src/extra-$N.spec.ts""",
    ),
}


@contextmanager
def clone_of(project, source):
    """Both sides push to the same bare repository, and start with empty caches."""
    with TemporaryDirectory() as folder:
        home = Path(folder, "home")
        home.mkdir()
        (home / ".gitconfig").write_text("[user]\nname = Maintainer\nemail = maintainer@localhost\n")
        os.environ["HOME"] = str(home)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        with AppFixture(Path(folder), SimpleNamespace(url="")) as app:
            shutil.rmtree(app.repo)
            git(folder, "clone", "-q", source, "repo")
            app.git("checkout", "-q", "-B", "main", project.commit)
            git(folder, "clone", "-q", "--bare", "--single-branch", "repo", "origin.git")
            app.git("remote", "set-url", "origin", "../origin.git")
            app.project.update(
                repo="origin.git", setup=project.setup, setup_inputs=project.setup_inputs, gate=project.gate
            )
            app.settings["sandbox"] = "bubblewrap"
            app.project["network"] = ["*", *propose_access(repository_around(app.repo)).network]
            app.agent(f"N=$(date +%s)\n{project.edit}\nfinish done ok")
            yield app


def bare_script(project, number):
    return f"""set -e; N={number}; git worktree add -q -b bare-$N ../bare main; cd ../bare; {project.setup}
        {project.edit}
        {project.gate}; git add -A; git commit -qm $N; git push -q origin bare-$N
        cd ../repo; git worktree remove --force ../bare"""


def measure(name, source):
    if subprocess.run(["git", "ls-remote", source], capture_output=True).returncode:
        print(f"item, {name}: not measured, since {source} cannot be read. Give --from {name}=PATH")
        return
    project, numbers, ours, bare, first = PROJECTS[name], itertools.count(), [], [], None
    with clone_of(project, source) as app:
        timed("sh", "-c", bare_script(project, next(numbers)), cwd=app.repo)  # this warms its caches
        for _ in range(ROUNDS):
            bare += [
                timed("sh", "-c", bare_script(project, next(numbers)), cwd=app.repo) for _ in range(BATCH)
            ]
            items = [app.add() for _ in range(BATCH + 2)]
            worker = app.start("work", "--drain")
            worker.communicate()
            with app.context() as context:
                records = [context.ledger.runs.latest(item) for item in items]
            assert all(record.is_done and record.evidence == "tested" for record in records), records[
                0
            ].ending
            gaps = [later.started_at - earlier.started_at for earlier, later in itertools.pairwise(records)]
            first = first or gaps[0]
            ours += gaps[1:]
        setups = sum(log.read_text().startswith("$ ") for log in app.state.glob("runs/*/*-setup-*.log"))
    report(f"item, {name}", median(ours), median(bare), "a bare script")
    print(f"    runs of setup for {ROUNDS * (BATCH + 2)} items: {setups}. The first item took {first:.1f} s")
