"""Fixtures from a project's history: the parent is the task, and the commit's tests are the holdout."""

import contextlib
import json
import re
import shlex
import shutil
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from dispatcher.config import Project
from dispatcher.domain.text import one_line, slug, strip_controls
from dispatcher.errors import UsageError
from dispatcher.evaluation.check import check
from dispatcher.evaluation.fixture import TASK_FILE, Fixture
from dispatcher.evaluation.trial_env import EvalSettings
from dispatcher.repository import history
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import GITLINK, Mirror
from dispatcher.system.disk import remove_tree
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import StateDir
from dispatcher.verifier.criterion import matcher

_RUNNERS = {"Makefile", "justfile", "package.json", "pyproject.toml", "pytest.ini", "setup.cfg", "tox.ini"}


@dataclass(frozen=True)
class MinedCommit:
    """A commit that changes both code and tests. It has a folder, or else a reason."""

    commit: str
    title: str
    folder: Path | None
    skipped: str | None = None


def mine(
    project: Project, eval_settings: EvalSettings, suite: Path, commits: int, stop: ShouldStop
) -> Generator[MinedCommit, None, None]:
    """Newest first. A merge is left out, since its commits are looked at one by one."""
    with TemporaryDirectory(prefix="dispatcher-mine-") as scratch:
        (state_dir := StateDir(Path(scratch))).create()
        mirror = Mirror(state_dir, "mined", project.model_copy(update={"lfs": "pointers"}))
        try:
            mirror.fetch(stop)
        except GitError as error:
            raise UsageError(f"cannot read {project.repo}: {error}") from None
        if not mirror.branches():
            raise UsageError(f"{project.repo} has no commit yet")
        is_test = matcher(project.tests, "tests")
        options = "--min-parents=1", "--max-parents=1", "--parents", f"--max-count={commits}"
        for line in mirror.git("rev-list", *options, mirror.base()[1]).splitlines():
            commit, parent = line.split()
            if len({is_test(change.path) for change in mirror.changes(parent, commit)}) < 2:  # tests and code
                continue
            subject, _, body = strip_controls(mirror.git("log", "-1", "--format=%s%n%b", commit)).partition(
                "\n"
            )
            title = one_line(subject, 500) or "(no subject)"
            folder, draft = suite / f"{commit[:8]}-{slug(title) or 'commit'}", Path(scratch, "draft")
            problem = None
            if not folder.exists():
                remove_tree(draft)
                problem = _write(mirror, parent, commit, title, body, draft) or _flaw(
                    draft, eval_settings, stop
                )
                if not problem:
                    suite.mkdir(parents=True, exist_ok=True)
                    shutil.move(draft, folder)
            yield MinedCommit(commit, title, None if problem else folder, problem)


def _write(mirror: Mirror, parent: str, commit: str, title: str, body: str, folder: Path) -> str | None:
    """Returns the reason, if there can be no such fixture. repo/ is files alone, so it has no history."""
    if any(entry.mode == GITLINK for entry in mirror.folders(parent)):
        return "the project has submodules"
    project, is_test = mirror.project, matcher(mirror.project.tests, "tests")
    history.export(mirror.path, parent, folder / "repo", lambda _: True)
    # All the tests, not just the new ones, so that weakening an old one gains nothing.
    # Likewise what runs them, unless changing that is part of the task.
    changed = {change.path for change in mirror.changes(parent, commit)}
    history.export(mirror.path, commit, folder / "holdout", lambda p: is_test(p) or p in _RUNNERS - changed)
    (folder / "solutions").mkdir()
    mirror.git("diff-tree", "--binary", f"--output={folder / 'solutions' / 'right.patch'}", parent, commit)

    gone = [c.path for c in mirror.changes(parent, commit) if c.status == "D" and is_test(c.path)]
    task = {
        "title": title,
        "description": re.sub(r"(?im)^[\w-]+-by: .*$", "", body).strip(),
        "pins": [] if any(map(matcher(project.pins, "pins"), changed)) else project.pins,
        "source": project.repo if project.is_local else None,
        "setup": project.setup,
        "gate": project.gate,
        "grade": f"{shlex.join(['rm', '-f', '--', *gone])}\n{project.gate}" if gone else project.gate,
        "timeout_seconds": project.gate_timeout_seconds,
    }
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in task.items() if value)
    (folder / TASK_FILE).write_text(f"# Mined from {commit}\n{''.join(lines)}", "utf-8", errors="replace")
    return None


def _flaw(folder: Path, eval_settings: EvalSettings, stop: ShouldStop) -> str | None:
    with contextlib.closing(check(Fixture.load(folder), eval_settings, stop)) as proofs:
        for mission_evidence in proofs:
            if mission_evidence.problem and mission_evidence.grade is None:
                return f"{mission_evidence.problem}: {one_line(mission_evidence.output[-200:])}"
            if mission_evidence.problem:
                is_before = mission_evidence.grade and mission_evidence.solution != "right.patch"
                after = f"its tests do not pass after it: {one_line(mission_evidence.output[-200:])}"
                return "its tests pass before it too" if is_before else after
    return None
