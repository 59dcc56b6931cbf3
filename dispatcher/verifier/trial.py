"""Whether a `setup` and a gate are fit to judge work on a project.

They are if the gate is green on the base, runs a test there, and goes red when the code is broken. A gate
that tests an installed copy, or nothing, passes only the first of those.
"""

import posixpath
import re
from collections import Counter
from dataclasses import replace

from dispatcher.config import Project
from dispatcher.domain.evidence import Candidate, Criterion, Verdict
from dispatcher.domain.patterns import matcher
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import Entry, object_format
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.file_roles import is_source
from dispatcher.verifier.gate_run import Examination, gate_runner
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

# Breaking these would stop the tools, and the gate would be red whatever it tests.
_TOOLING = re.compile(
    r"(^|/)(\.|(setup|noxfile|conftest|gulpfile|gruntfile)\.\w+$|[^/]*\.conf(ig)?\.)"
    r"|^(tasks|manage|check|(\w+_)?build|(run[_-]?)?tests?)\.\w+$"
    r"|^(scripts?|tools?|ci|docs?|examples?|bench(es|marks?)?|testing|\w+[_-]tests?)/",
    re.IGNORECASE,
)
_MOST_BROKEN = 2_000  # files, the shallowest first
_FAILS_WHEN_RUN = {
    r"\.py$": b'\n\nraise RuntimeError("broken on purpose")\n',
    r"(?<!\.d)\.[cm]?[jt]sx?$": b'\n;(() => { throw new Error("broken on purpose"); })();\n',
}
_FAILS_TO_COMPILE = b")broken on purpose(\n"


def try_project(workspace: Workspace, base: str, stop: ShouldStop) -> Examination:
    """Put the `setup` and the gate of the workspace's project to the whole trial."""
    project = workspace.mirror.project
    try:
        with gate_runner(candidate_for(project, base), workspace, stop) as run:
            on_base = run(project.gate)
    except SetupError as error:
        return Examination(Verdict.CHECK_FAILED, str(error), Exit(None, error.output))
    return conclude(on_base, workspace, base, stop)


def conclude(on_base: Examination, workspace: Workspace, base: str, stop: ShouldStop) -> Examination:
    """Finish the trial of a project whose gate has been run on the base."""
    if on_base.verdict is not Verdict.PASSED:
        return on_base
    if on_base.tests and not on_base.tests.passed:
        return replace(on_base, verdict=Verdict.CHECK_ERROR, reason="the gate passes, but runs no test")
    passed = on_base.tests.headline if on_base.tests else on_base.reason
    project = workspace.mirror.project
    broken = _broken_commit(workspace, base)
    if on_broken := broken and _run_on(broken, project, workspace, base, stop):
        # If every test still passes, it is only a linter that has noticed.
        is_unmoved = on_base.tests and on_broken.tests and on_base.tests.passed <= on_broken.tests.passed
        if on_broken.gate.code == 0 or is_unmoved:
            return _refused(on_base, "the gate still passes when the code is broken")
        is_early = on_base.tests and not on_broken.tests  # as a compiler or a linter would
        when = " before its tests" if is_early else ""
        return replace(on_base, reason=f"{passed}, and the gate fails{when} when the code is broken")
    # There is no code to break, or `setup` builds it and fails. Neither says anything of the gate.
    bare = project.model_copy(update={"setup": None})
    on_nothing = (
        None if on_base.tests else _run_on(_empty_commit(workspace, base), bare, workspace, base, stop)
    )
    if on_nothing and on_nothing.gate.code == 0:
        return _refused(on_base, "the gate passes even without the project's files")
    ending = "`setup` fails when the code is broken" if broken else "there is no code to break"
    return replace(on_base, reason=f"{passed}, and {ending}")


def _refused(on_base: Examination, finding: str) -> Examination:
    reason = f"{finding}, so it does not test this checkout"
    return replace(on_base, verdict=Verdict.CHECK_ERROR, reason=reason)


def _run_on(
    commit: str, project: Project, workspace: Workspace, base: str, stop: ShouldStop
) -> Examination | None:
    """Return None if `setup` fails."""
    try:
        with gate_runner(replace(candidate_for(project, base), commit=commit), workspace, stop) as run:
            return run(project.gate)
    except SetupError:
        return None


def candidate_for(project: Project, base: str) -> Candidate:
    """Return the base, to be judged by nothing but the project's `setup` and gate."""
    timeout = float(project.gate_timeout_seconds)
    criterion = Criterion(project.setup, (project.gate,), timeout, (), (), workdir=project.workdir)
    return Candidate(base, base, criterion)


def _code_files(paths: list[str], project: Project) -> list[str]:
    """Return the project's own code among the paths: no tests, and nothing that its tools run."""
    prefix = f"{project.workdir}/" if project.workdir else ""
    is_test = matcher(project.tests, "tests")
    inside = (path for path in paths if path.startswith(prefix) and is_source(path) and not is_test(path))
    code = [path for path in inside if not _TOOLING.search(path.removeprefix(prefix))]
    kinds = Counter(posixpath.splitext(path)[1] for path in code)
    if set(kinds) != {".sh"}:  # beside other code, a script is what starts the tools
        code = [path for path in code if not path.endswith(".sh")]
    return sorted(code, key=lambda path: path.count("/"))[:_MOST_BROKEN]


def _empty_commit(workspace: Workspace, base: str) -> str:
    mirror = workspace.mirror
    placeholder = posixpath.join(mirror.project.workdir, ".empty")
    tree = history.with_file(mirror.path, mirror.git("mktree", stdin=""), placeholder, "")
    return mirror.checkpoint(tree, base, workspace.run_id, "empty")


def _broken_commit(workspace: Workspace, base: str) -> str | None:
    mirror = workspace.mirror
    files = {entry.path: entry for entry in mirror.entries(base) if entry.mode.startswith("100")}
    broken = {path: _broken(mirror, base, files[path]) for path in _code_files(list(files), mirror.project)}
    if not broken:
        return None
    return mirror.checkpoint(mirror.objects.with_entries(base, broken), base, workspace.run_id, "broken")


def _broken(mirror: Mirror, base: str, entry: Entry) -> Entry:
    """Code that `setup` may read, as for its version, keeps its text and fails only when it is run."""
    endings = (ending for pattern, ending in _FAILS_WHEN_RUN.items() if re.search(pattern, entry.path))
    ending = next(endings, None)
    content = (mirror.blob(base, entry.path) + ending).lstrip(b"\n") if ending else _FAILS_TO_COMPILE
    return Entry(entry.mode, mirror.objects.write("blob", content, object_format(base)), entry.path)
