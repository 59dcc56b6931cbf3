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
from dispatcher.domain.patterns import matcher
from dispatcher.domain.text import one_line, slug, strip_controls
from dispatcher.domain.workdir import is_in, relative_to, without_folder
from dispatcher.errors import UsageError
from dispatcher.evaluation.check import check
from dispatcher.evaluation.fixture import TASK_FILE, Fixture
from dispatcher.evaluation.trial_env import EvalSettings
from dispatcher.repository import history
from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import GITLINK
from dispatcher.system.disk import remove_tree
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import StateDir

_TEST_RUNNER_FILES = {
    "Makefile",
    "justfile",
    "package.json",
    "pyproject.toml",
    "pytest.ini",
    "setup.cfg",
    "tox.ini",
}


@dataclass(frozen=True)
class MinedCommit:
    """A commit that changes both code and tests, with its fixture's folder or the reason it was skipped."""

    commit: str
    title: str
    folder: Path | None
    skipped: str | None = None


def mine(
    project: Project, eval_settings: EvalSettings, suite: Path, commits: int, stop: ShouldStop
) -> Generator[MinedCommit, None, None]:
    """Make fixtures in `suite` from the latest commits, and yield what came of each, newest first.

    Merge commits are left out, since the commits that they merge are looked at one by one.
    """
    with TemporaryDirectory(prefix="dispatcher-mine-", ignore_cleanup_errors=True) as scratch:
        state_dir = StateDir(Path(scratch))
        state_dir.create()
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
            paths = (change.path for change in mirror.changes(parent, commit))
            are_tests = [is_test(path) for path in paths if is_in(project.workdir, path)]
            if all(are_tests) or not any(are_tests):  # it must change both code and tests
                continue
            message = strip_controls(mirror.git("log", "-1", "--format=%s%n%b", commit))
            subject, _, body = message.partition("\n")
            title = one_line(subject, 500) or "(no subject)"
            folder = suite / f"{commit[:8]}-{slug(title) or 'commit'}"
            draft = Path(scratch, "draft")
            problem = None
            if not folder.exists():
                remove_tree(draft)
                problem = _write_fixture(mirror, parent, commit, title, body, draft)
                problem = problem or _why_unusable(draft, eval_settings, stop)
                if not problem:
                    suite.mkdir(parents=True, exist_ok=True)
                    shutil.move(draft, folder)
            yield MinedCommit(commit, title, None if problem else folder, problem)


def _write_fixture(
    mirror: Mirror, parent: str, commit: str, title: str, body: str, folder: Path
) -> str | None:
    """Write a commit's fixture into `folder`. Return the reason if it can have none.

    repo/ holds only the files, without their history.
    """
    if any(entry.mode == GITLINK for entry in mirror.objects.folders(parent)):
        return "the project has submodules"
    project = mirror.project
    is_test = matcher(project.tests, "tests")
    history.export(mirror.path, parent, folder / "repo", lambda _: True)
    # The holdout has all the tests, not just the new ones, so that weakening an old one gains nothing.
    # It also has the files that run them, unless changing those is part of the task.
    changed = {change.path for change in mirror.changes(parent, commit)}

    def is_held_out(path: str) -> bool:
        runs_tests = without_folder(project.workdir, path) in _TEST_RUNNER_FILES
        return is_test(path) or (runs_tests and path not in changed)

    history.export(mirror.path, commit, folder / "holdout", is_held_out)
    (folder / "solutions").mkdir()
    mirror.git("diff-tree", "--binary", f"--output={folder / 'solutions' / 'right.patch'}", parent, commit)

    deleted = (change.path for change in mirror.changes(parent, commit) if change.status == "D")
    deleted_tests = [relative_to(project.workdir, path) for path in deleted if is_test(path)]
    task = {
        "title": title,
        "description": re.sub(r"(?im)^[\w-]+-by: .*$", "", body).strip(),
        "pins": [] if any(map(matcher(project.pins, "pins"), changed)) else project.pins,
        "source": project.repo if project.is_local else None,
        "workdir": project.workdir,
        "setup": project.setup,
        "network": project.network,
        "gate": project.gate,
        "grade": f"{shlex.join(['rm', '-f', '--', *deleted_tests])}\n{project.gate}"
        if deleted_tests
        else project.gate,
        "timeout_seconds": project.gate_timeout_seconds,
    }
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in task.items() if value)
    (folder / TASK_FILE).write_text(f"# Mined from {commit}\n{''.join(lines)}", "utf-8", errors="replace")
    return None


def _why_unusable(folder: Path, eval_settings: EvalSettings, stop: ShouldStop) -> str | None:
    """Check a draft fixture's grader, and return the first problem, if there is one."""
    with contextlib.closing(check(Fixture.load(folder), eval_settings, stop)) as results:
        for result in results:
            if result.problem and result.grade is None:
                return f"{result.problem}: {one_line(result.output[-200:])}"
            if result.problem:
                passes_before = result.grade and result.solution != "right.patch"
                after = f"its tests do not pass after it: {one_line(result.output[-200:])}"
                return "its tests pass before it too" if passes_before else after
    return None
