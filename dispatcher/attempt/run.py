"""Running one attempt: prepare a worktree, supervise the engine in it, and always save the tree."""

import traceback
from contextlib import suppress
from dataclasses import dataclass

from dispatcher.attempt.brief import write_brief
from dispatcher.attempt.budget import RunBudget
from dispatcher.attempt.claims import ClaimJudge
from dispatcher.attempt.cleanup import save_and_remove_worktree
from dispatcher.attempt.host import RunHost
from dispatcher.attempt.job import Job
from dispatcher.attempt.sink import Sink
from dispatcher.attempt.starting_checks import StartingChecks, check_start
from dispatcher.attempt.state import AttemptState
from dispatcher.attempt.supervisor import Supervisor
from dispatcher.domain.evidence import Claim, Receipt
from dispatcher.domain.finding import FindingKind
from dispatcher.domain.outcome import Canceled, Cause, Done, Infra, Outcome
from dispatcher.domain.progress import AttemptReport
from dispatcher.domain.text import clip
from dispatcher.environments.provision import Provisioner
from dispatcher.errors import DispatcherError
from dispatcher.repository import history
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.second_try import Verify
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.commands import ProjectCommands
from engines.contract import Brief, Crashed, Interrupted, Limited, Unavailable

_OBJECTION = "The project's gate rejects these tests in another way than by their failure, as a linter would."


def run_attempt(job: Job, sink: Sink, verify: Verify, cancelled: ShouldStop) -> AttemptReport:
    """Run the engine until the run is decided. However that ends, its tree is saved before this returns."""
    workspace = job.workspace
    state = AttemptState(job.plan, workspace, sink, job.initial_progress)
    judge = ClaimJudge(state, sink, verify)
    worktree = Checkout(workspace.state_dir.worktree(job.plan.run_id), workspace.mirror, workspace.redact)
    with workspace.temporary_folder() as temp:
        try:
            workspace.adopt_file_rules(job.plan.base, job.lane.writable)
            outcome = _Attempt(job, sink, state, judge, worktree, cancelled).run(temp)
        except (Exception, SystemExit) as error:
            outcome = _outcome_for_error(error, state, cancelled)
        if job.place and outcome.disposition.spends_attempt:  # after an outage, its hold is placed first
            job.place.leave()
        save_and_remove_worktree(worktree, state)
    with suppress(Interrupted, DispatcherError, OSError):  # so that no gate outlasts a run that is stopped
        judge.finish_base_check()
    exit_check = _verify_final_tree(outcome, state, judge)
    if exit_check and exit_check.has_objection:
        state.warn(_OBJECTION, FindingKind.REJECTED_TESTS)
    state.record_tests(judge.compare(exit_check) if exit_check else None)
    state.record_refused_hosts()
    return AttemptReport(outcome, state.progress, exit_check)


@dataclass(frozen=True)
class _Attempt:
    job: Job
    sink: Sink
    state: AttemptState
    judge: ClaimJudge
    worktree: Checkout
    cancelled: ShouldStop

    def run(self, temp: str) -> Outcome:
        """Check the base, prepare the worktree, brief the engine and run it under a supervisor."""
        job, state, plan, worktree = self.job, self.state, self.job.plan, self.worktree
        checks = check_start(job, state, self.judge)
        if outcome := checks.outcome or self._judge_waiting_claim():
            return outcome
        # Python trusts a .pyc when the source has the same size and second, as a quick edit may well have.
        variables = {"PYTHONDONTWRITEBYTECODE": "1"}
        commands = ProjectCommands(job.workspace, plan.criterion, worktree, temp, variables)
        setup_error = self._prepare_worktree(commands, checks)
        if checks.is_earlier:
            self.judge.start_base_check()
        budget = RunBudget(job, state, self.sink)  # its clock starts once the worktree is ready
        engine = job.lane.build_engine(plan.lane)
        account = budget.open_account(plan.lane, job.lane, engine)
        brief = write_brief(job, state, worktree, checks, setup_error, can_finish=engine.takes_messages)
        state.event("brief", brief.text)
        supervisor = Supervisor(
            job, state, self.judge, budget, worktree, self.cancelled, engine.takes_messages
        )
        host = RunHost(account, commands, supervisor, self.cancelled)
        return self._run_engine(host, supervisor, brief)

    def _judge_waiting_claim(self) -> Done | Infra | None:
        """Judge a claim that has waited for a green base. Return None if there is work for the engine."""
        job, judge = self.job, self.judge
        if job.waiting_claim is None or job.plan.criterion.conflicts:
            return None
        claim = Claim("done", job.waiting_claim)
        receipt = judge.judge(claim)
        if receipt.passed:
            return Done(claim, receipt)
        return (
            judge.wait_for_base(claim, job.item) if judge.fails_only_as_the_base(receipt, job.item) else None
        )

    def _prepare_worktree(self, commands: ProjectCommands, checks: StartingChecks) -> SetupError | None:
        """Create the worktree and run `setup` in it. Return its error if inherited work has broken it."""
        job, plan, mirror, worktree = self.job, self.job.plan, self.job.mirror, self.worktree
        files = job.start
        if plan.is_clarifying:
            files = history.with_file(mirror.path, files, plan.proposal_file, None)
        worktree.create(plan.untouched, files, self.cancelled, base=plan.base, base_branch=plan.base_branch)
        if plan.is_clarifying:
            worktree.open_proposal(plan.proposal_file, mirror.text_of(job.start, plan.proposal_file))
        setup_error = None
        provisioner = Provisioner(job.workspace, plan.candidate(files), self.cancelled)
        try:
            changed_tree = provisioner.set_up(commands, "worktree").changed_tree
        except SetupError as error:
            if not _is_broken_by_inherited_work(self.state, self.judge):
                raise
            setup_error = error
            changed_tree = True
        worktree.mark_ready(after_setup=changed_tree, by_products=checks.base_check.by_products)
        _put_back_ignored_files(job, worktree)
        return setup_error

    def _run_engine(self, host: RunHost, supervisor: Supervisor, brief: Brief) -> Outcome:
        state, budget = self.state, supervisor.budget
        if cap := supervisor.cap_reached():
            return supervisor.end(cap)
        state.drop_deferred_claim()  # the engine can make it again, knowing what the brief says now
        refused_before = state.workspace.refused_hosts.count
        try:
            host.run(brief)
        except Exception as error:
            if supervisor.outcome:  # nothing that an engine does on its way out reopens a decided run
                return supervisor.outcome
            error.add_note(host.access_advice(str(error), since=refused_before))
            if isinstance(error, Unavailable):
                budget.spending.refund_wait()
                raise
            budget.spending.store()
            if (isinstance(error, Interrupted) or budget.limit_reached()) and not self.cancelled():
                state.checkpoint(self.worktree.snapshot())
                return supervisor.end_on_budget()
            if isinstance(error, Crashed) and state.progress.open_claim is not None:
                state.checkpoint(self.worktree.snapshot())  # a changed tree withdraws the claim
                if done := supervisor.judge_open_claim():
                    return done
            raise
        return supervisor.outcome or Infra(
            Cause.UNEXPLAINED, "The engine returned before it was told to stop."
        )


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
            cause = Cause.ACCOUNT if isinstance(error, Limited) else Cause.LANE
            return Infra(cause, summary(str(error)), error.retry_after, error.guessed)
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
