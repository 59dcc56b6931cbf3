"""From an item to a job. All that can be found wrong is found here, before the item is taken."""

import contextlib
import secrets
import time

from dispatcher.domain.item import Item, Status
from dispatcher.domain.record import Plan, Record, next_attempt, unattended_usage
from dispatcher.domain.text import slug
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.verifier import fix_criterion
from dispatcher.verifier.criterion import matcher
from dispatcher.worker.job import Job
from dispatcher.worker.lanes import check_lane
from dispatcher.worker.worker import Worker
from dispatcher.workspace.git import GitError
from dispatcher.workspace.history import fork_point, merge
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor


def prepare(worker: Worker, item: Item, lane_name: str, *, fresh: bool, escalate: bool, stop: Stop) -> Job:
    config = worker.config
    _check_item(item, worker)
    project_name = config.project_for(item)
    project, lane = config.project(item), config.lane(lane_name, item)
    if project.pull_requests:
        from dispatcher.worker.pull_requests import repository  # slow to import, and seldom needed

        repository(worker, project_name, project)
    check_lane(config, lane_name, escalate=escalate)

    history = worker.ledger.runs.history(item.id)
    decided = worker.ledger.decisions.standing(item.id)
    earlier = () if fresh or (decided and decided.fresh) else tuple(history)
    mirror = Mirror(worker.layout, project_name, project)
    try:
        mirror.fetch(stop)
        base_branch, tip = mirror.base()
        base, start = _starting_point(mirror, tip, earlier[-1] if earlier else None)
        mirror.fetch_large_files(base, stop)
    except GitError as error:
        problem = DispatcherError if mirror.branches() else UsageError  # has it ever been read?
        raise problem(f"projects.{project_name}.repo: cannot read {project.repo}: {error}") from None
    check_copies(mirror, base)
    matcher(project.tests, f"projects.{project_name}.tests")
    redact = Redactor.of(project, lane)
    plan = Plan(
        run_id=f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(3)}",
        item_id=item.id,
        title=redact(item.title),
        attempt=next_attempt(history),
        project=project_name,
        lane=lane_name,
        base_branch=base_branch,
        base=base,
        criterion=fix_criterion(mirror, base, item),
        ladder=worker.lanes.ladder(item, lane_name, escalate=escalate),
        repo=project.repo,
        commit_type=slug(item.commit_type or "") or None,
        sandbox="bubblewrap" if worker.sandbox else "off",
        files=tuple(map(redact, item.files)),
        scope_out=tuple(map(redact, item.scope_out)),
    )
    return Job(
        plan=plan,
        item=item,
        project=project,
        lane=lane,
        reviewer=config.lanes[lane.review_with] if lane.review_with else None,
        layout=worker.layout,
        start=start,
        earlier=earlier,
        attachments=tuple(worker.tracker.attachments(item)),
        sandbox=worker.sandbox,
        cap=config.service.item_cap,
        used=unattended_usage(history),
    )


def _check_item(item: Item, worker: Worker) -> None:
    if item.status not in (Status.READY, Status.WAITING, Status.INBOX):
        status = "in review" if item.status is Status.REVIEW else item.status
        again = f"retry {item.id}" if item.status is Status.REVIEW else f"move {item.id} ready"
        raise UsageError(
            f"item {item.id} is {status}, so nothing was started. `dispatcher {again}` queues it again"
        )
    if obstacle := worker.obstacle(item):
        in_review = [blocker.id for blocker in item.blockers if blocker.status is Status.REVIEW]
        advice = f". `dispatcher accept {in_review[0]}` merges that" if in_review else ""
        raise UsageError(f"item {item.id} was not started: {obstacle}{advice}")


def check_copies(mirror: Mirror, base: str) -> None:
    setting = f"projects.{mirror.name}.copy"
    for path in mirror.project.copy_paths:
        if not (source := mirror.project.copy_from / path).exists():
            raise UsageError(f"{setting}: {source} does not exist. Create it, or set copy_from")
        if mirror.tracks(base, path):  # the gate would test the copy, and not the commit
            raise UsageError(
                f"{setting}: {path} is tracked, or holds tracked files. List only untracked ones"
            )


def _starting_point(mirror: Mirror, tip: str, earlier: Record | None) -> tuple[str, str]:
    """The base and the first tree. Earlier work moves onto the present base, unless the two conflict."""
    if not (earlier and earlier.ending and earlier.ending.commit and earlier.plan.project == mirror.name):
        return tip, mirror.tree(tip)
    # The branch as it is now, so that a maintainer's fix-ups count.
    work = mirror.branches().get(earlier.branch or "", earlier.ending.commit)
    if mirror.contains(work, tip):
        return tip, mirror.tree(work)
    with contextlib.suppress(GitError):  # an older git cannot merge without a directory
        if (merged := merge(mirror.path, tip, work)).is_clean:
            return tip, merged.tree
    return fork_point(mirror.path, tip, work) or earlier.plan.base, mirror.tree(work)
