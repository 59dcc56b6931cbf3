"""From an item to a job. All that can be found wrong is found here, before the item is taken."""

import math
import secrets
import time
from collections.abc import Iterator, Sequence

from dispatcher.config import Lane
from dispatcher.domain.evidence import Criterion
from dispatcher.domain.item import Item, Status
from dispatcher.domain.record import Plan, Record, carried_spend, next_attempt, unattended_usage
from dispatcher.domain.text import listed, plain, slug
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.verifier import fix_criterion
from dispatcher.verifier.criterion import matcher, unmatched_pins
from dispatcher.worker.admission import cycle, obstacle
from dispatcher.worker.bounds import Bounds
from dispatcher.worker.job import Job
from dispatcher.worker.lanes import check_lane
from dispatcher.worker.stack import foundations, stack_for
from dispatcher.worker.starting_point import starting_point
from dispatcher.worker.worker import Worker
from dispatcher.workspace.authorship import identity
from dispatcher.workspace.git import GitError
from dispatcher.workspace.history import fork_point
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import MASK, Redactor


def prepare(
    worker: Worker, item: Item, lane_name: str, bounds: Bounds, *, fresh: bool, escalate: bool, stop: Stop
) -> Job:
    config = worker.config
    _check_item(item, worker)
    if denial := bounds.on_dispatch(lane_name):
        raise UsageError(f"item {item.id} was not started: {denial}")
    mission = bounds.mission.id if bounds.mission else None
    escalate = escalate and item.id != mission  # the contract says how many repairs there are
    run_id = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}"
    project_name = config.project_for(item)
    project, lane = config.project(item), config.lane(lane_name, item)
    if project.pull_requests:
        from dispatcher.worker.pull_requests import repository  # slow to import, and seldom needed

        repository(worker, project_name, project)
    if not config.fleet:  # else programs, keys and `copy` files are for the hosts to have
        check_lane(config, lane_name, escalate=escalate)

    history = worker.ledger.runs.history(item.id)
    earlier = () if fresh or worker.ledger.decisions.next_run(item.id).fresh else tuple(history)
    mirror = Mirror(worker.layout, project_name, project)
    try:
        mirror.fetch(stop)
        base_branch, tip = mirror.base(_earlier_base(worker, mirror, item, history, fresh=not earlier))
        stack = stack_for(worker, mirror, item, tip, run_id)
        start = starting_point(mirror, stack, earlier[-1] if earlier else None)
        base = start.base
        mirror.large_files.fetch(base, stop)
    except GitError as error:
        problem = DispatcherError if mirror.branches() else UsageError  # has it ever been read?
        raise problem(f"projects.{project_name}.repo: cannot read {project.repo}: {error}") from None
    if not config.fleet:
        check_copies(mirror, base)
    sandbox = None if config.fleet else worker.sandbox
    matcher(project.tests, f"projects.{project_name}.tests")
    redact = Redactor.of(project, lane)
    criterion = fix_criterion(mirror, base, item, keeps_files=bounds.keeps_files)
    plan = Plan(
        run_id=run_id,
        item_id=item.id,
        title=redact(item.title),
        attempt=next_attempt(history),
        project=project_name,
        lane=lane_name,
        base_branch=base_branch,
        base=base,
        criterion=criterion,
        ladder=worker.lanes.ladder(item, lane_name, escalate=escalate),
        repo=project.repo,
        commit_type=slug(item.commit_type or "") or None,
        sandbox="bubblewrap" if sandbox else "off",
        files=tuple(map(redact, item.files)),
        scope_out=tuple(map(redact, item.scope_out)),
        foundations=stack.foundations,
        stacked_on=fork_point(mirror.path, tip, base) if stack.foundations else None,
        mission=mission,
        terms=bounds.mission.terms if bounds.mission else (),
        is_remote=config.fleet is not None,
        author=identity(mirror),
    )
    idle_pins = unmatched_pins(project.pins, criterion)
    return Job(
        plan=plan,
        item=item,
        project=project,
        lane=_within(lane, bounds.micros_left(), earlier),
        reviewer=config.lanes[lane.review_with] if lane.review_with else None,
        layout=worker.layout,
        start=start.tree,
        earlier=earlier,
        attachments=tuple(worker.tracker.attachments(item)),
        sandbox=sandbox,
        cap=config.service.item_cap,
        used=unattended_usage(history),
        warnings=tuple(map(plain, (*start.warnings, *_task_warnings(item, criterion, redact)))),
        notes=(f"No file of the base matches the project's pin {listed(idle_pins)}.",) if idle_pins else (),
    )


def _check_item(item: Item, worker: Worker) -> None:
    if item.status not in (Status.READY, Status.WAITING, Status.INBOX):
        status = "in review" if item.status is Status.REVIEW else item.status
        again = f"retry {item.id}" if item.status is Status.REVIEW else f"move {item.id} ready"
        raise UsageError(
            f"item {item.id} is {status}, so nothing was started. `dispatcher {again}` queues it again"
        )
    if reason := obstacle(worker, item):
        raise UsageError(f"item {item.id} was not started: {cycle(worker, item) or reason}")


def _earlier_base(
    worker: Worker, mirror: Mirror, item: Item, history: Sequence[Record], *, fresh: bool
) -> str | None:
    """Return the base branch of the item's last run, or else of the work that it is stacked on.

    A fresh run may move to the branch that is checked out now, unless that has the item's earlier work.
    """
    own = [record for record in reversed(history) if record.plan.project == mirror.name]
    commits = (record.ending.commit for record in own if record.ending and record.ending.commit)
    head = mirror.branches().get(mirror.default_branch or "")
    if fresh and head and not any(mirror.contains(head, commit) for commit in commits):
        own = []
    beneath = (worker.ledger.runs.record(part.run_id) for part in foundations(worker, item))
    names = (record.plan.base_branch for record in (*own, *beneath))
    return next((name for name in names if not mirror.is_result_branch(name)), None)


def _within(lane: Lane, micros_left: int | None, earlier: Sequence[Record]) -> Lane:
    """A lane's budget covers the interrupted runs of the attempt too, which the cap has already counted."""
    if micros_left is None:
        return lane
    allowed = micros_left / 1e6 + (carried_spend(earlier).committed.cost_usd or 0)
    own = math.inf if lane.max_cost_usd is None else lane.max_cost_usd
    return lane.model_copy(update={"max_cost_usd": min(own, allowed)})


def check_copies(mirror: Mirror, base: str) -> None:
    setting = f"projects.{mirror.name}.copy"
    for path in mirror.project.copy_paths:
        if not (source := mirror.project.copy_from / path).exists():
            raise UsageError(f"{setting}: {source} does not exist. Create it, or set copy_from")
        if mirror.tracks(base, path):  # the gate would test the copy, and not the commit
            raise UsageError(
                f"{setting}: {path} is tracked, or holds tracked files. List only untracked ones"
            )


def _task_warnings(item: Item, criterion: Criterion, redact: Redactor) -> Iterator[str]:
    """Yield the ways in which the run will not be what the item's author meant."""
    if pins := unmatched_pins(item.pins, criterion):
        yield redact(
            f"No file of the base matches the item's pin {listed(pins)}, so it protects nothing that exists."
        )
    notes = (comment.text for comment in item.comments if not comment.key)
    text = "\n".join(
        [item.title, item.text, item.description, *item.criteria, *item.files, *item.scope_out, *notes]
    )
    if redact(text) != text:
        names = redact.variables_in(text)
        secret = f"the value of {listed(names)}" if names else "a secret"
        yield (
            f"The task's text holds {secret}, which was masked: the engine read {MASK} there. "
            "If a variable is no secret, list it under inherit_env and not pass_env."
        )
