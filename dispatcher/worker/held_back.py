"""Running an item's held-back tests on its verified claim, once the engine has stopped."""

from dataclasses import replace
from functools import partial

from dispatcher.context import Context
from dispatcher.domain.commit_subject import fitted
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.outcome import Done
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import AttemptReport, HeldBackRun
from dispatcher.domain.text import join_names, strip_controls
from dispatcher.errors import DispatcherError
from dispatcher.messages.render import render
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.held_back import failure_on_work
from dispatcher.verifier.second_try import second_try
from dispatcher.worker.recorder import RunRecorder
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted


class _NotPassed(DispatcherError):
    """The message is for the maintainer alone."""


def with_held_back_tests(
    context: Context, workspace: Workspace, recorder: RunRecorder, report: AttemptReport, stop: ShouldStop
) -> AttemptReport:
    """Return the report with their outcome. If they pass, its claim moves to a commit that has them.

    Until then they stay in the hidden store, and no receipt of theirs is stored.
    """
    plan, done, progress = recorder.plan, report.outcome, report.progress
    if not (isinstance(done, Done) and plan.tests and plan.tests.held_back):
        return report
    mirror, store = workspace.mirror, workspace.mirror.hidden_store
    try:
        receipt = _verify(context, replace(workspace, mirror=store), plan, done.receipt, stop)
        if not plan.part_of:  # other candidates may still be at work, so this one's is published later
            store.publish(receipt.commit, f"{plan.run_id}/held-back")
    except Interrupted:
        return report
    except (DispatcherError, OSError) as error:
        text = str(error) if isinstance(error, _NotPassed) else f"They could not be run: {error}"
        output = strip_controls(workspace.redact(text))
        return replace(report, progress=replace(progress, held_back=HeldBackRun(passed=False, output=output)))
    progress = replace(progress, held_back=HeldBackRun(passed=True))
    if receipt.commit == done.receipt.commit:
        return replace(report, progress=progress)
    if progress.checkpoint and mirror.tree(progress.checkpoint) == done.receipt.tree:
        progress = replace(progress, checkpoint=mirror.checkpoint(receipt.tree, plan.base, plan.run_id))
    changes = mirror.changes(done.receipt.commit, receipt.commit)
    if replaced := [change.path for change in changes if change.status != "A"]:
        sentence = (
            f"The held-back tests have replaced the engine's own {join_names(replaced)}, "
            f"which is in the mirror, in {done.receipt.commit}."
        )
        progress = progress.with_warnings(Finding(FindingKind.RUN, sentence))
    recorder.void_claim(report.progress)
    recorder.record_claim(report.progress, done.claim, receipt.commit)
    return AttemptReport(Done(done.claim, receipt), progress, receipt)


def _verify(
    context: Context, workspace: Workspace, plan: RunPlan, claimed: Receipt, stop: ShouldStop
) -> Receipt:
    """Return a passing receipt for the work with the held-back tests, or raise `_NotPassed`."""
    assert plan.tests
    commit = _commit_with_tests(context, workspace.mirror, plan, claimed.commit)
    verify_once = partial(context.executor.verify, workspace=workspace, stop=stop)

    def verify(candidate: Candidate) -> Receipt:
        """Give a second try if only tests fail that have just passed on the claim."""
        receipt = verify_once(candidate)
        if receipt.exit_code and receipt.failed_tests and receipt.failed_tests <= claimed.passed_tests:
            return second_try(candidate, receipt, verify_once, plan.known_flaky)
        return receipt

    if failure := failure_on_work(plan.candidate(commit), plan.tests, workspace, verify, claimed):
        raise _NotPassed(failure)
    receipt = claimed if commit == claimed.commit else verify(plan.candidate(commit))
    if not receipt.passed:
        raise _NotPassed(f"The held-back tests pass, but with them {receipt.reason}.\n\n{receipt.output}")
    return receipt


def _commit_with_tests(context: Context, store: Mirror, plan: RunPlan, claimed: str) -> str:
    """Return the claimed commit, made again with those of the held-back tests that the run did not have."""
    assert plan.tests
    if not (paths := set(plan.tests.held_back).difference(plan.tests.paths, plan.tests.unpinned)):
        return claimed
    approval = context.ledger.proposals.approval_of(plan.item_id)
    if not (approval and (source := approval.held_back_commit) and store.has(source)):
        raise _NotPassed(
            f"The held-back tests are lost. `dispatcher clarify {plan.item_id}` writes new ones."
        )
    if taken := [c.path for c in store.changes(plan.base, source) if c.path in paths and c.status != "A"]:
        raise _NotPassed(f"The held-back tests were not run, since the base has gained {join_names(taken)}.")
    tree = history.with_files_of(store.path, claimed, source, paths)
    if tree == store.tree(claimed):
        return claimed
    if claimed in plan.parents:  # a revision that has changed nothing has no commit of its own
        trailers = render("trailers", plan=plan)
        subject = "Add the held-back tests"
        subject = fitted(plan.commit_pattern, subject, "test: add the held-back tests") or subject
        message = f"{subject}\n\n{trailers}\n"
    else:
        message = store.objects.read(claimed)[1].partition(b"\n\n")[2].decode(errors="replace")
    return store.commit(tree, plan.parents, message, f"{plan.run_id}/held-back", plan.author)
