"""Sending a run's effects. Each is looked for first, so after any failure it can be sent again."""

from loguru import logger
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from dispatcher.domain.effect import Effect, OpenPullRequest, PostComment, Push, Release, Stage
from dispatcher.domain.item import Comment, Status
from dispatcher.domain.record import Record
from dispatcher.domain.text import one_line, plain
from dispatcher.errors import DispatcherError, Impossible
from dispatcher.trackers.contract import TrackerError, UnknownItem
from dispatcher.worker.bounds import Bounds, Denied
from dispatcher.worker.messages import render
from dispatcher.worker.worker import Worker
from dispatcher.workspace.git import GitError
from dispatcher.workspace.mirror import Mirror, free_name
from dispatcher.workspace.process import Stop, for_a_while_longer
from engines.contract import Interrupted

_AFTER_A_STOP_SECONDS = 30


def deliver(worker: Worker, run_id: str, stop: Stop) -> Record:
    """Send what is not settled yet. What fails stays in the outbox for a later poll."""
    runs, stop = worker.ledger.runs, for_a_while_longer(stop, _AFTER_A_STOP_SECONDS)
    with logger.contextualize(run=run_id):
        for effect in runs.record(run_id).effects:
            if effect.stage is not Stage.SETTLED and not stop():
                _try(worker, run_id, effect, stop)
    record = runs.record(run_id)
    if record.plan.is_remote and record.is_settled and worker.fleet:
        worker.fleet.tidy(mirror_of(worker, record), stop)
    return record


def _try(worker: Worker, run_id: str, effect: Effect, stop: Stop) -> None:
    outbox = worker.ledger.outbox
    try:
        outbox.mark(effect, _send(worker, run_id, effect, stop))
    except Interrupted:
        outbox.mark(effect, Stage.UNKNOWN, error="The worker was stopped before there was an answer.")
    except Denied as error:  # nothing was sent, and it may be allowed later
        outbox.mark(effect, effect.stage, error=str(error))
    except (UnknownItem, Impossible) as error:
        outbox.mark(effect, Stage.SETTLED, error=plain(str(error)))
        logger.warning("the {} cannot be sent: {}", effect.intent.kind, one_line(str(error), 500))
    except DispatcherError as error:
        outbox.mark(effect, Stage.UNKNOWN, error=plain(str(error)))
        if plain(str(error)) != effect.error:
            logger.warning("the {} will be tried again: {}", effect.intent.kind, one_line(str(error), 500))


@retry(
    retry=retry_if_exception_type((GitError, TrackerError)),
    stop=stop_after_attempt(3),
    wait=wait_exponential(0.25),
    reraise=True,
)
def _send(worker: Worker, run_id: str, effect: Effect, stop: Stop) -> Stage:
    """The effect is marked unknown before it goes, which is what a crash leaves it as."""
    record, outbox = worker.ledger.runs.record(run_id), worker.ledger.outbox
    item_id = record.plan.item_id
    unpushed = record.push is not None and record.branch is None
    match effect.intent:
        case Push():
            _push(worker, record, effect.intent, stop)
        case OpenPullRequest(draft):
            from dispatcher.worker.pull_requests import open_pull_request  # slow to import, and seldom needed

            if unpushed:
                return Stage.INTENDED
            outbox.mark(effect, Stage.UNKNOWN)
            address = open_pull_request(worker, record, worker.project_of(record), draft=draft)
            outbox.mark(effect, Stage.UNKNOWN, result=address)
        case PostComment():
            outbox.mark(effect, Stage.UNKNOWN)
            worker.tracker.comment(item_id, Comment(comment_text(worker, record), run_id))
            if unpushed or (record.pull_request and record.pull_request.stage is not Stage.SETTLED):
                return Stage.INTENDED  # it is to be rewritten when they are there
        case Release(status):
            if worker.ledger.runs.history(item_id)[-1].plan != record.plan:
                return Stage.SETTLED  # a later run has the last word on the item
            if unpushed and status is Status.REVIEW:  # there is nothing to review yet
                return Stage.INTENDED
            outbox.mark(effect, Stage.UNKNOWN)
            worker.tracker.release(item_id, status)
    return Stage.SETTLED


def _push(worker: Worker, record: Record, push: Push, stop: Stop) -> None:
    """After a first try, look: that push may have arrived though its answer did not."""
    effect, mirror = record.push, mirror_of(worker, record)
    assert effect
    if denial := Bounds.of_work(worker, record).on_git():
        raise Denied(denial)
    if effect.stage is Stage.UNKNOWN:
        mirror.clear_dead_push(effect.result or push.branch)
        mirror.fetch(stop)
    branches = mirror.branches()
    for name, tip in sorted(branches.items(), key=lambda branch: branch[0] != effect.result):
        if tip == push.commit or (name == effect.result and mirror.contains(tip, push.commit)):
            worker.ledger.outbox.mark(effect, Stage.UNKNOWN, result=name)
            return
    name = free_name(push.branch, branches)
    worker.ledger.outbox.mark(effect, Stage.UNKNOWN, result=name)
    mirror.push_new_branch(push.commit, name, stop)
    logger.info("pushed {}", name)


def comment_text(worker: Worker, record: Record) -> str:
    mirror = worker.layout.mirror(record.plan.project)
    return render("comment", record=record, mirror=mirror, remote=not worker.project_of(record).is_checkout)


def mirror_of(worker: Worker, record: Record) -> Mirror:
    return Mirror(worker.layout, record.plan.project, worker.project_of(record))
