"""One attempt: a worktree, an engine under supervision, and one way out, which saves the tree."""

import traceback

from dispatcher.domain.evidence import Receipt
from dispatcher.domain.outcome import Canceled, Cause, Done, Infra, Outcome
from dispatcher.domain.record import Report
from dispatcher.domain.text import clip
from dispatcher.errors import DispatcherError
from dispatcher.worker.brief import write_brief
from dispatcher.worker.host import RunHost
from dispatcher.worker.job import Job, Sink, Verify
from dispatcher.worker.put_away import put_away
from dispatcher.worker.supervisor import Supervisor
from dispatcher.worker.trail import Trail
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.commands import Commands, Site
from dispatcher.workspace.process import Stop
from engines.contract import Crashed, Interrupted, Limited, Unavailable


def attempt(job: Job, sink: Sink, verify: Verify, cancelled: Stop) -> Report:
    site = job.site
    trail = Trail(job.plan, site, sink, verify, job.opening)
    worktree = Checkout(job.layout.worktree(job.plan.run_id), site.mirror, site.redact)
    with site.temporary_folder() as temp:
        try:
            outcome = _work(job, site, trail, worktree, temp, cancelled)
        except (Exception, SystemExit) as error:
            outcome = _explain(error, trail, cancelled)
        put_away(worktree, trail)
    spend = trail.tally.spend
    if job.lane.max_cost_usd is not None and spend.requests and spend.committed.cost_usd is None:
        trail.warn("No cost was reported, so max_cost_usd held nothing back. Give the lane prices.")
    exit_check = _exit_check(outcome, trail)
    return Report(outcome, trail.tally, exit_check)


def _work(job: Job, site: Site, trail: Trail, worktree: Checkout, temp: str, cancelled: Stop) -> Outcome:
    plan = job.plan
    site.adopt_file_rules(plan.base, job.lane.writable)
    base_check = trail.check_base()
    if job.project.hold_on_red_base and not base_check.passed:
        raise SetupError(f"on the base, {base_check.reason} (hold_on_red_base)", base_check.output)

    # Python trusts a .pyc when the source has the same size and second, as a quick edit may well have.
    commands = Commands(site, plan.criterion, worktree, temp, {"PYTHONDONTWRITEBYTECODE": "1"})
    worktree.create(plan.base, job.start, cancelled, base_branch=plan.base_branch)
    setup_error = _set_up(commands, trail, cancelled)
    worktree.mark_ready(after_setup=bool(plan.criterion.setup), by_products=base_check.by_products)
    _put_back_ignored_files(job, worktree)

    engine = job.lane.build_engine(plan.lane)
    brief = write_brief(job, trail, worktree, base_check, setup_error, can_finish=engine.takes_messages)
    trail.event("brief", brief.text)
    supervisor = Supervisor(job, trail, worktree, cancelled, takes_messages=engine.takes_messages)
    host = RunHost(engine, job.lane, commands, supervisor, cancelled)
    if cap := supervisor.cap_reached():
        return supervisor.end(cap)
    if trail.tally.open_claim:  # the engine can make it again, knowing what the brief says now
        trail.update(open_claim=None)
    try:
        engine.run(brief, host)
    except Exception as error:
        if supervisor.outcome:  # nothing that an engine does on its way out reopens a decided run
            return supervisor.outcome
        if isinstance(error, Unavailable):
            supervisor.purse.refund_wait()
            raise
        supervisor.purse.store()
        if (isinstance(error, Interrupted) or supervisor.purse.overspent()) and not cancelled():
            trail.checkpoint(worktree.snapshot())
            return supervisor.cut_short()
        if isinstance(error, Crashed) and trail.tally.open_claim is not None:
            trail.checkpoint(worktree.snapshot())  # a changed tree withdraws the claim
            if done := supervisor.judge_open_claim():
                return done
        raise
    return supervisor.outcome or Infra(Cause.UNEXPLAINED, "The engine returned before it was told to stop.")


def _put_back_ignored_files(job: Job, worktree: Checkout) -> None:
    """The last run's files in ignored paths are on no branch, and yet are part of the work that goes on."""
    mirror, last = job.site.mirror, job.earlier[-1] if job.earlier else None
    if last and (commit := last.tally.ignored_files) and mirror.has(commit):  # a host may not have it
        tree = last.tally.checkpoint or last.plan.base
        worktree.put_back(
            commit, [change.path for change in mirror.changes(tree, commit) if change.status == "A"]
        )


def _set_up(commands: Commands, trail: Trail, cancelled: Stop) -> SetupError | None:
    """Returns the error if it is inherited work that broke `setup`: that is the engine's to repair."""
    try:
        commands.setup("worktree", cancelled)
    except SetupError as error:
        # The verifier raises if setup is broken on the base as well.
        if trail.tree == trail.base_tree or trail.check().passed:
            raise
        return error
    return None


def _explain(error: BaseException, trail: Trail, cancelled: Stop) -> Outcome:
    def said(text: str) -> str:
        return clip(trail.clean(text).strip(), 2_000)

    match error:
        case Unavailable():
            return Infra(
                Cause.ACCOUNT if isinstance(error, Limited) else Cause.LANE,
                said(str(error)),
                error.retry_after,
                error.guessed,
            )
        case _ if cancelled() or isinstance(error, Interrupted):  # a full disk, say, breaks all else too
            return Canceled("The run was stopped from outside.")
        case SetupError():
            return Infra(Cause.PROJECT, said(f"{error}\n{error.output}"))
        case Crashed() | DispatcherError() | OSError():
            return Infra(Cause.UNEXPLAINED, said(str(error)))
        case _:
            trail.event("note", "".join(traceback.format_exception(error)))
            return Infra(Cause.UNEXPLAINED, said(f"{type(error).__name__}: {error}"))


def _exit_check(outcome: Outcome, trail: Trail) -> Receipt | None:
    match outcome:
        case Done():
            return outcome.receipt
        case Canceled() | Infra(cause=Cause.PROJECT):
            return None
    try:
        return trail.check()
    except Interrupted:
        return None
    except (DispatcherError, OSError) as error:
        trail.warn(f"The final tree could not be verified: {error}")
        return None
