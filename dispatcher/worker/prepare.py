"""Turning an item into a job. Whatever can be found wrong is found here, before the item is taken."""

import secrets
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dispatcher.attempt.job import Job
from dispatcher.attempt.place import Place
from dispatcher.attempt.sink import SharedCaps
from dispatcher.config import Config
from dispatcher.context import Context
from dispatcher.domain.decision import NextRun
from dispatcher.domain.evidence import AcceptanceTests, Criterion
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.item import Item
from dispatcher.domain.lesson import no_room_for
from dispatcher.domain.patterns import matcher
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.record import RunRecord
from dispatcher.domain.run import RunKind
from dispatcher.domain.run_history import latest_of_kind, next_attempt, unattended_usage
from dispatcher.domain.text import clip, join_names, slug, strip_controls
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.forges.templates import pull_request_template
from dispatcher.ledger import Ledger
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.policy.dependencies import stack_for, tests_of, verified_dependencies
from dispatcher.policy.spending import shares_for_host
from dispatcher.repository.authorship import identity
from dispatcher.repository.git import GitError
from dispatcher.repository.git_version import checked_git_version
from dispatcher.repository.history import fork_point
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import MASK, Redactor
from dispatcher.verifier import freeze_criterion
from dispatcher.verifier.criterion import unmatched_pins
from dispatcher.worker.acceptance_tests import approved_tests, lay_tests
from dispatcher.worker.lessons import lessons_for
from dispatcher.worker.overlap import has_time_to_spare, last_base_check, may_overlap
from dispatcher.worker.starting_point import NewRun, Start, starting_draft, starting_point
from dispatcher.workspace.workspace import Workspace

_NOTE_CHARACTERS = 10_000  # as many as a brief shows
_CAPTURES_SHOWN = 10


@dataclass(frozen=True)
class RunOptions:
    lane: str | None = None  # in place of the item's own
    note: str | None = None  # a comment for the item, which the engine is told
    fresh: bool = False  # start from the base, and not from earlier work
    unattended: bool = False  # keep to the night's window and cap, escalate, and allow automatic approval
    kind: RunKind = RunKind.WORK
    shared_caps: SharedCaps | None = None  # in place of the night's, the project's and the mission's
    gate_is_task: bool = False  # the base's failures are the engine's to mend, as in an evaluation
    may_capture: bool = True
    place: Place | None = None  # its part of the worker's `concurrency`


def prepare(
    context: Context,
    item: Item,
    lane_name: str,
    constraints: ConstraintChecker,
    shared_caps: SharedCaps,
    options: RunOptions,
    stop: ShouldStop,
) -> Job:
    """Fetch the project, choose the starting tree, freeze the criterion and return the job."""
    kind, unattended = options.kind, options.unattended
    config, ledger, executor = context.config, context.ledger, context.executor
    mission_id = constraints.mission.id if constraints.mission else None
    is_clarifying = kind is RunKind.CLARIFY
    # A mission's contract says how many repairs there are.
    escalate = unattended and not is_clarifying and item.id != mission_id
    run_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    project_name = config.project_for(item)
    project = config.project(item)
    lane = config.lane(lane_name, item)
    template_places: Sequence[str] = ()
    if project.pull_requests:
        from dispatcher.worker.pull_requests import forge_for  # slow to import, and seldom needed

        # This raises if the forge's settings are wrong.
        template_places = forge_for(context, project_name, project).template_places
    executor.check_lane(lane_name, escalate=escalate)
    history = ledger.runs.history(item.id)
    next_run = ledger.decisions.next_run(item.id)
    previous_runs = () if options.fresh or next_run.fresh else latest_of_kind(history, kind)
    previous_runs = previous_runs if lane.candidates else as_told_to(None, previous_runs)
    mirror = Mirror(context.state_dir, project_name, project)
    try:
        mirror.fetch(stop)
        earlier_base = _earlier_base(config, ledger, mirror, item, history, fresh=not previous_runs)
        base_branch, tip = mirror.base(earlier_base)
        stack = stack_for(config, ledger, mirror, item, tip, run_id)
        author = identity(mirror)
        base = stack.commit
        mirror.large_files.fetch(base, stop)
        mirror = mirror.hidden_store if is_clarifying else mirror
        start, tests = _start(
            ledger, mirror, item, NewRun(run_id, base_branch, stack, author), previous_runs, kind
        )
    except GitError as error:
        checked_git_version()  # a git that is too old to merge prints only its usage text
        # A repository that has never been fetched is more likely misconfigured than down.
        error_type = DispatcherError if mirror.branches() else UsageError
        repos = " or its upstream, ".join(filter(None, (project.repo, project.upstream)))
        raise error_type(f"projects.{project_name}.repo: cannot read {repos}: {error}") from None
    executor.check_copies(mirror, base)
    sandbox = executor.sandbox
    matcher(project.tests, f"projects.{project_name}.tests")  # raises if a pattern is malformed
    matcher(project.setup_inputs, f"projects.{project_name}.setup_inputs")
    redact = Redactor.of(project, *(config.lanes[name] for name in config.members(lane_name)))
    if is_clarifying:
        criterion = freeze_criterion(mirror, base, item, mission_domains=constraints.mission_domains)
        if item.asks_for_setup:
            criterion = replace(criterion, setup=None, gates=(), finds_setup=True)
        else:
            criterion = replace(criterion, proposal_tests=project.tests)
    else:
        # A mission is verified with the approved tests of all its items, so none of its runs may change one.
        beneath = tests_of(ledger, stack.dependencies) if mission_id else []
        criterion = freeze_criterion(
            mirror,
            base,
            item,
            keeps_files=constraints.keeps_files,
            mission_domains=constraints.mission_domains,
            conflicts=start.marked.conflicts,
            tests=[*beneath, *filter(None, [tests])],
        )
    tree = start.marked.tree
    untouched = tests.commit if tests else base
    last = history[-1] if history else None
    is_follow_up = next_run.is_follow_up or bool(last and last.is_requeued and last.plan.is_follow_up)
    lessons, left_out = lessons_for(
        mirror, ledger.lessons.approved_for(project_name), item, base, tree, history
    )
    with shared_caps() as balances:
        shares = shares_for_host(context, balances) if executor.is_remote else ()
    caps = lane.budget, config.service.item_cap, config.service.night_cap, *(each.cap for each in balances)
    feedback = _open_feedback(previous_runs, next_run, redact)
    is_work = kind is RunKind.WORK
    # A clarify run knows the tests that are held back, and other engines can read what is captured.
    may_capture = is_work and options.may_capture
    captured = ledger.outbox.captured(project_name) if may_capture else []
    plan = RunPlan(
        run_id=run_id,
        item_id=item.id,
        title=redact(item.title),
        attempt=next_attempt(history, kind),
        project=project_name,
        lane=lane_name,
        base_branch=base_branch,
        base=base,
        criterion=criterion,
        ladder=context.lanes.escalation(item, lane_name, escalate=escalate),
        repo=project.repo,
        commit_type=slug(item.commit_type or "") or None,
        sandbox="bubblewrap" if sandbox else "off",
        files=() if is_clarifying else tuple(map(redact, item.files)),
        scope_out=tuple(map(redact, item.scope_out)),
        foundations=stack.dependencies,
        stacked_on=fork_point(mirror.path, tip, base) if stack.dependencies else None,
        mission=mission_id,
        terms=constraints.mission.terms if constraints.mission else (),
        is_remote=executor.is_remote,
        author=author,
        start=mirror.checkpoint(tree, base, run_id, "start") if tree != mirror.tree(untouched) else None,
        continues=start.continues,
        revision=start.revision,
        summaries=start.summaries,
        feedback=feedback,
        base_gains=tuple(map(redact, start.base_gains)),
        joins_blockers=bool(stack.conflicts) and not is_clarifying,
        is_follow_up=is_follow_up,
        shares=shares,
        caps_dollars=any(cap.usd is not None for cap in caps),
        kind=kind,
        tests=tests,
        lessons=lessons,
        known_flaky=tuple(ledger.flaky_tests.of(project_name)),
        gate_is_task=options.gate_is_task,
        may_auto_approve=is_clarifying and unattended and _may_auto_approve(config, item, history),
        commit_pattern=project.commit_pattern if is_work else None,
        pull_request_template=pull_request_template(mirror, tip, template_places if is_work else ()),
        wording=start.wording,
        notes=_notes(item, previous_runs, feedback, redact),
        may_capture=may_capture,
        already_captured=tuple(each.title for each in captured if each.item_id != item.id)[-_CAPTURES_SHOWN:],
        candidates=lane.candidates,
        stops_at_proven=lane.stop_at_proven,
    )
    pins = unmatched_pins(project.pins, criterion)
    notes = [f"No file of the base matches the project's pin {join_names(pins)}."] if pins else []
    if left_out:
        notes.append(no_room_for(left_out))
    warnings = *start.warnings, *_task_warnings(item, criterion, tests, redact)
    overlaps = may_overlap(project, executor)
    last_pass = last_base_check(ledger, mirror, plan) if overlaps else None
    is_base_new = last_pass is not None and not ledger.receipts.fresh(plan.base_candidate)
    return Job(
        plan=plan,
        item=item,
        mirror=mirror,
        lane=lane,
        critic_lane=config.lanes[lane.review_with] if lane.review_with else None,
        start=tree,
        previous_runs=previous_runs,
        attachments=tuple(context.tracker.attachments(item)),
        sandbox=sandbox,
        cap=config.service.item_cap,
        used=unattended_usage(history, is_follow_up=is_follow_up),
        warnings=tuple(Finding(FindingKind.RUN, strip_controls(warning)) for warning in warnings),
        notes=tuple(Finding(FindingKind.SETTINGS, note) for note in notes),
        # A lane with a limit of its own keeps its place, or it could wait for a run that waits for the lane.
        place=options.place if overlaps and not (lane.candidates or lane.concurrency) else None,
        earlier_base_check=last_pass if is_base_new else None,
        has_parallel_gates=bool(last_pass and has_time_to_spare(last_pass, plan, config.service.concurrency)),
    )


def workspace_for(context: Context, record: RunRecord) -> Workspace:
    """Return the workspace of a run that another process began. It has no sandbox, as it runs nothing."""
    mirror = context.mirror_for(record)
    redact = Redactor.of(mirror.project, context.config.lanes.get(record.plan.lane))
    return Workspace(context.state_dir, mirror, record.plan.run_id, redact)


def _start(
    ledger: Ledger, mirror: Mirror, item: Item, run: NewRun, previous_runs: Sequence[RunRecord], kind: RunKind
) -> tuple[Start, AcceptanceTests | None]:
    if kind is RunKind.CLARIFY:
        return starting_draft(ledger, mirror, run.stack.commit, previous_runs), None
    start = starting_point(ledger, mirror, run, previous_runs)
    tests = approved_tests(ledger, mirror, item)
    return lay_tests(mirror, run, start, tests) if tests else (start, None)


def as_told_to(candidate_name: str | None, runs: Sequence[RunRecord]) -> tuple[RunRecord, ...]:
    """Return earlier runs as an engine's job has them, for it goes to that machine and into the brief.

    They lack the outcome of held-back tests. One that had candidates has only the spend of this one, or
    else of the chosen one, since each candidate has its lane's limits to itself.
    """

    def told(record: RunRecord) -> RunRecord:
        own = next((each for each in record.candidates if each.name == candidate_name), record.chosen)
        progress = replace(record.progress, held_back=None, spend=(own or record).progress.spend)
        return replace(record, progress=progress, candidates=())

    return tuple(map(told, runs))


def _may_auto_approve(config: Config, item: Item, history: Sequence[RunRecord]) -> bool:
    """Return False once a person has clarified the item by hand, or has sent a proposal for it back."""
    is_allowed = config.clarify_mode(config.project_for(item)) == "auto" and not item.asks_for_setup
    return is_allowed and all(run.plan.may_auto_approve and not run.proposal_receipt for run in history)


def _earlier_base(
    config: Config, ledger: Ledger, mirror: Mirror, item: Item, history: Sequence[RunRecord], *, fresh: bool
) -> str | None:
    """Return the base branch of the item's last run, or else of the work that it is stacked on.

    A fresh run may move to the branch that is checked out now, unless that has the item's earlier work.
    """
    own_runs = [record for record in reversed(history) if record.plan.project == mirror.name]
    commits = (record.ending.commit for record in own_runs if record.ending and record.ending.commit)
    head = mirror.branches().get(mirror.default_branch or "")
    if fresh and head and not any(mirror.contains(head, commit) for commit in commits):
        own_runs = []
    dependencies = (ledger.runs.record(part.run_id) for part in verified_dependencies(config, ledger, item))
    names = (record.plan.base_branch for record in (*own_runs, *dependencies))
    return next((name for name in names if not mirror.is_result_branch(name)), None)


def _open_feedback(
    previous_runs: Sequence[RunRecord], next_run: NextRun, redact: Redactor
) -> tuple[Feedback, ...]:
    """Return the new feedback, after any that the last run was given and did not finish with."""
    last = previous_runs[-1] if previous_runs else None
    unfinished = last.plan.feedback if last and not (last.is_done or last.progress.is_answer) else ()
    new = (replace(each, text=redact(each.text), excerpt=redact(each.excerpt)) for each in next_run.feedback)
    return tuple(dict.fromkeys((*unfinished, *new)))


def _notes(
    item: Item, previous_runs: Sequence[RunRecord], feedback: Sequence[Feedback], redact: Redactor
) -> tuple[str, ...]:
    """Return what people have said on the item, and on the lines of its results."""
    given = (*(each for run in previous_runs for each in run.plan.feedback), *feedback)
    reviews = (each.text for each in given if each.kind is FeedbackKind.COMMENT)
    comments = (redact(comment.text) for comment in item.comments if not comment.key)
    return tuple(clip(text, _NOTE_CHARACTERS) for text in dict.fromkeys((*comments, *reviews)))


def _task_warnings(
    item: Item, criterion: Criterion, tests: AcceptanceTests | None, redact: Redactor
) -> Iterator[str]:
    """Yield the ways in which the run will not be what the item's author meant."""
    held_back = tests.held_back if tests else ()
    if pins := unmatched_pins([pin for pin in item.pins if pin not in held_back], criterion):
        yield redact(
            f"No file of the base matches the item's pin {join_names(pins)}, "
            "so it protects nothing that exists."
        )
    notes = (comment.text for comment in item.comments if not comment.key)
    text = "\n".join(
        [item.title, item.text, item.description, *item.criteria, *item.files, *item.scope_out, *notes]
    )
    if redact(text) != text:
        names = redact.variables_in(text)
        secret = f"the value of {join_names(names)}" if names else "a secret"
        yield (
            f"The task's text holds {secret}, which was masked: the engine read {MASK} there. "
            "If a variable is no secret, list it under inherit_env and not pass_env."
        )
