"""Running a gate in a clean checkout of a commit, and judging how it ended."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from itertools import count, repeat

from dispatcher.domain.evidence import Candidate, Verdict
from dispatcher.domain.test_report import TestReport
from dispatcher.domain.text import join_names
from dispatcher.environments.provision import Provision, Provisioner
from dispatcher.repository.objects import GITLINK, Entry
from dispatcher.system.process import ShouldStop, how_it_ended
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.commands import ProjectCommands
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit


@dataclass(frozen=True)
class Examination:
    """What the verifier found, before it is made a receipt."""

    verdict: Verdict
    reason: str
    gate: Exit = Exit(None, "")  # noqa: RUF009 - it is frozen
    by_products: tuple[str, ...] = ()
    rewritten: tuple[str, ...] = ()  # the tracked files that the gate changed
    environment: str | None = None  # its digest
    tests: TestReport | None = None
    has_objection: bool = False
    holds_for_tree: bool = False


@dataclass(frozen=True)
class _CleanCheckout:
    commands: ProjectCommands
    provisioner: Provisioner
    provision: Provision


def run_gate(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Examination:
    """Run the gate once, as `gate_runs` does."""
    with gate_runs(candidate, workspace, stop) as runs:
        return next(runs)


@contextmanager
def gate_runs(
    candidate: Candidate, workspace: Workspace, stop: ShouldStop
) -> Iterator[Iterator[Examination]]:
    """Set up one clean checkout, and yield an endless iterator whose every step runs the gate there.

    Raises `SetupError` when even the base cannot be set up, which is no fault of the item.
    """
    with ExitStack() as stack:
        try:
            clean = stack.enter_context(_clean_checkout(candidate, workspace, stop))
        except SetupError as error:
            if candidate.commit == candidate.base:
                raise
            stack.enter_context(_clean_checkout(replace(candidate, commit=candidate.base), workspace, stop))
            yield repeat(Examination(Verdict.CHECK_FAILED, f"on this tree {error}", Exit(None, error.output)))
        else:
            yield (_run_once(candidate, workspace, clean, stop) for _ in count())


@contextmanager
def gate_runner(
    candidate: Candidate, workspace: Workspace, stop: ShouldStop
) -> Iterator[Callable[[str], Examination]]:
    """Set up one clean checkout, and yield a function that runs any gate there. Raises `SetupError`."""
    with _clean_checkout(candidate, workspace, stop) as clean:
        yield partial(_run_once, candidate, workspace, clean, stop)


def _run_once(
    candidate: Candidate, workspace: Workspace, clean: _CleanCheckout, stop: ShouldStop, *gates: str
) -> Examination:
    checkout = clean.commands.checkout
    on_pass = partial(clean.provisioner.after_gate, checkout)
    gate, tests = clean.commands.gate(_label(candidate), stop, on_pass, gates)
    by_products, after = checkout.after_gate()
    tree = workspace.mirror.tree(candidate.commit)
    rewritten = [change.path for change in workspace.mirror.changes(tree, after)] if after != tree else []
    verdict, reason = Verdict.PASSED, "the gate passed"
    if gate.code != 0:
        verdict = Verdict.CHECK_FAILED
        reason = f"the gate {how_it_ended(gate, candidate.criterion.timeout_seconds)}"
        reason += f": {tests.headline}" if tests and tests.failed else ""
    elif rewritten:
        verdict = Verdict.CHECK_ERROR
        reason = f"the gate changed tracked files, so it did not test this commit: {join_names(rewritten)}"
    return Examination(
        verdict,
        reason,
        gate,
        tuple(by_products),
        tuple(rewritten),
        clean.provision.digest,
        tests,
        holds_for_tree=not clean.commands.has_read_commit,
    )


@contextmanager
def _clean_checkout(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Iterator[_CleanCheckout]:
    state_dir, mirror, commit = workspace.state_dir, workspace.mirror, candidate.commit
    provisioner = Provisioner(workspace, candidate, stop)
    folder_for = state_dir.trusted_checkout if provisioner.may_fill_cache else state_dir.clean_checkout
    checkout = Checkout(folder_for(workspace.run_id), mirror, workspace.redact, "verifier")
    with workspace.temporary_folder() as temp:
        try:
            checkout.create(
                commit, mirror.tree(commit), stop, base=candidate.base, base_branch=candidate.base_branch
            )
            variables = _build_folders(checkout, mirror.entries(commit))
            commands = ProjectCommands(workspace, candidate.criterion, checkout, temp, variables)
            provision = provisioner.set_up(commands, _label(candidate))
            checkout.mark_ready(after_setup=provision.changed_tree)
            yield _CleanCheckout(commands, provisioner, provision)
        finally:
            checkout.remove()


def _build_folders(checkout: Checkout, entries: Iterable[Entry]) -> dict[str, str]:
    """Return variables that keep tools from build output of other code, on which a gate could pass.

    Compiled Python is set aside only if the commit may have some, since every library is then compiled anew.
    """
    variables = {"CARGO_TARGET_DIR": str(checkout.scratch / "cargo")}
    if any("__pycache__" in entry.path or entry.mode == GITLINK for entry in entries):
        variables["PYTHONPYCACHEPREFIX"] = str(checkout.scratch / "pycache")
    return variables


def _label(candidate: Candidate) -> str:
    return "base" if candidate.commit == candidate.base else candidate.commit[:10]
