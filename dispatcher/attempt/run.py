"""Running one attempt: prepare a worktree, supervise the engine in it, and always save the tree."""

import traceback
from collections.abc import Callable
from dataclasses import dataclass

from dispatcher.attempt.brief import write_brief
from dispatcher.attempt.budget import RunBudget
from dispatcher.attempt.claims import ClaimJudge, Verify
from dispatcher.attempt.cleanup import save_and_remove_worktree
from dispatcher.attempt.host import RunHost
from dispatcher.attempt.job import Job
from dispatcher.attempt.sink import Sink
from dispatcher.attempt.starting_checks import StartingChecks, check_start
from dispatcher.attempt.state import AttemptState
from dispatcher.attempt.supervisor import Supervisor
from dispatcher.domain.evidence import Receipt
from dispatcher.domain.outcome import Canceled, Cause, Done, Infra, Outcome
from dispatcher.domain.proposal import PROPOSAL_FILE
from dispatcher.domain.record import AttemptReport
from dispatcher.domain.text import clip
from dispatcher.environments.provision import Provisioner
from dispatcher.errors import DispatcherError
from dispatcher.repository import history
from dispatcher.system.process import ShouldStop
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.commands import ProjectCommands
from engines.contract import Crashed, Interrupted, Limited, Unavailable


@dataclass(frozen=True)
class _PreparedWorktree:
    commands: ProjectCommands
    setup_error: SetupError | None  # if inherited work has broken `setup`
    needs_setup: Callable[[str], bool]  # whether it would need `setup` again, once it has this tree


def run_attempt(job: Job, sink: Sink, verify: Verify, cancelled: ShouldStop) -> AttemptReport:
    """Run the engine until the run is decided. However that ends, its tree is saved before this returns."""
    workspace = job.workspace
    state = AttemptState(job.plan, workspace, sink, job.initial_progress)
    judge = ClaimJudge(state, sink, verify)
    worktree = Checkout(workspace.state_dir.worktree(job.plan.run_id), workspace.mirror, workspace.redact)
    with workspace.temporary_folder() as temp:
        try:
            workspace.adopt_file_rules(job.plan.base, job.lane.writable)
            checks = check_start(job, state, judge)
            outcome: Outcome | None = checks.outcome
            if not outcome:
                prepared = _prepare_worktree(job, state, judge, worktree, checks, temp, cancelled)
                budget = RunBudget(job, state, sink)  # its clock starts once the worktree is ready
                outcome = _run_engine(job, state, judge, budget, prepared, checks, cancelled)
        except (Exception, SystemExit) as error:
            outcome = _outcome_for_error(error, state, cancelled)
        save_and_remove_worktree(worktree, state)
    exit_check = _verify_final_tree(outcome, state, judge)
    state.record_refused_hosts()
    return AttemptReport(outcome, state.progress, exit_check)


def _prepare_worktree(
    job: Job,
    state: AttemptState,
    judge: ClaimJudge,
    worktree: Checkout,
    checks: StartingChecks,
    temp: str,
    cancelled: ShouldStop,
) -> _PreparedWorktree:
    """Create the worktree and run `setup` in it."""
    plan, mirror = job.plan, job.workspace.mirror
    # Python trusts a .pyc when the source has the same size and second, as a quick edit may well have.
    variables = {"PYTHONDONTWRITEBYTECODE": "1"}
    commands = ProjectCommands(job.workspace, plan.criterion, worktree, temp, variables)
    files = (
        history.with_file(mirror.path, job.start, PROPOSAL_FILE, None) if plan.is_clarifying else job.start
    )
    worktree.create(plan.untouched, files, cancelled, base=plan.base, base_branch=plan.base_branch)
    if plan.is_clarifying:
        worktree.open_proposal(mirror.text_of(job.start, PROPOSAL_FILE))
    setup_error = None
    provisioner = Provisioner(job.workspace, plan.candidate(files), cancelled)
    try:
        changed_tree = provisioner.set_up(commands, "worktree").changed_tree
    except SetupError as error:
        if not _is_broken_by_inherited_work(state, judge):
            raise
        setup_error = error
        changed_tree = True
    worktree.mark_ready(after_setup=changed_tree, by_products=checks.base_check.by_products)
    _put_back_ignored_files(job, worktree)
    return _PreparedWorktree(
        commands, setup_error, lambda tree: bool(setup_error) or provisioner.is_outdated_by(tree)
    )


def _run_engine(
    job: Job,
    state: AttemptState,
    judge: ClaimJudge,
    budget: RunBudget,
    prepared: _PreparedWorktree,
    checks: StartingChecks,
    cancelled: ShouldStop,
) -> Outcome:
    """Brief the engine, run it under a supervisor and return the outcome."""
    worktree = prepared.commands.checkout
    engine = job.lane.build_engine(job.plan.lane)
    account = budget.open_account(job.plan.lane, job.lane, engine)
    brief = write_brief(job, state, worktree, checks, prepared.setup_error, can_finish=engine.takes_messages)
    state.event("brief", brief.text)
    supervisor = Supervisor(
        job, state, judge, budget, worktree, cancelled, takes_messages=engine.takes_messages
    )
    host = RunHost(account, prepared.commands, prepared.needs_setup, supervisor, cancelled)
    if cap := supervisor.cap_reached():
        return supervisor.end(cap)
    state.drop_deferred_claim()  # the engine can make it again, knowing what the brief says now
    refused_before = job.workspace.refused_hosts.count
    try:
        host.run(brief)
    except Exception as error:
        if supervisor.outcome:  # nothing that an engine does on its way out reopens a decided run
            return supervisor.outcome
        error.add_note(host.access_advice(job.plan.lane, str(error), since=refused_before))
        if isinstance(error, Unavailable):
            budget.spending.refund_wait()
            raise
        budget.spending.store()
        if (isinstance(error, Interrupted) or budget.limit_reached()) and not cancelled():
            state.checkpoint(worktree.snapshot())
            return supervisor.end_on_budget()
        if isinstance(error, Crashed) and state.progress.open_claim is not None:
            state.checkpoint(worktree.snapshot())  # a changed tree withdraws the claim
            if done := supervisor.judge_open_claim():
                return done
        raise
    return supervisor.outcome or Infra(Cause.UNEXPLAINED, "The engine returned before it was told to stop.")


def _put_back_ignored_files(job: Job, worktree: Checkout) -> None:
    """Restore the last run's git-ignored files, which are on no branch but are part of its work."""
    mirror = job.workspace.mirror
    last = job.previous_runs[-1] if job.previous_runs else None
    if last and (commit := last.progress.ignored_files) and mirror.has(commit):  # a runner may not have it
        tree = last.progress.checkpoint or last.plan.untouched
        added = [change.path for change in mirror.changes(tree, commit) if change.status == "A"]
        worktree.restore_files(commit, added)


def _is_broken_by_inherited_work(state: AttemptState, judge: ClaimJudge) -> bool:
    """Return whether a failure of `setup` is the engine's to repair. Raises if it fails on the base too."""
    return state.tree != state.base_tree and (state.plan.is_clarifying or not judge.check_tree().passed)


def _outcome_for_error(error: BaseException, state: AttemptState, cancelled: ShouldStop) -> Outcome:
    def summary(text: str) -> str:
        advice = "".join(getattr(error, "__notes__", ()))
        return clip(state.sanitize(text + advice).strip(), 2_000)

    match error:
        case Unavailable():
            return Infra(
                Cause.ACCOUNT if isinstance(error, Limited) else Cause.LANE,
                summary(str(error)),
                error.retry_after,
                error.guessed,
            )
        case _ if cancelled() or isinstance(error, Interrupted):  # a full disk, say, breaks all else too
            return Canceled("The run was stopped from outside.")
        case SetupError():
            return Infra(Cause.PROJECT, summary(f"{error}\n{error.output}"))
        case Crashed() | DispatcherError() | OSError():
            return Infra(Cause.UNEXPLAINED, summary(str(error)))
        case _:
            state.event("note", "".join(traceback.format_exception(error)))
            return Infra(Cause.UNEXPLAINED, summary(f"{type(error).__name__}: {error}"))


def _verify_final_tree(outcome: Outcome, state: AttemptState, judge: ClaimJudge) -> Receipt | None:
    """Return a receipt for the run's final tree, or None if it is not to be verified or cannot be."""
    match outcome:
        case Done():
            return outcome.receipt
        case Canceled() | Infra(cause=Cause.PROJECT):
            return None
    if not state.progress.checkpoint and (state.plan.tests or state.plan.is_clarifying):
        return None  # there is neither work nor a proposal to judge
    try:
        return judge.check_tree()
    except Interrupted:
        return None
    except (DispatcherError, OSError) as error:
        state.warn(f"The final tree could not be verified: {error}")
        return None
