"""Sending a run's effects. Each can be sent again after any failure without arriving twice."""

from loguru import logger
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_exponential

from dispatcher.domain.effect import Effect, PostComment, Push, Release, Stage
from dispatcher.domain.item import Comment, Status
from dispatcher.domain.record import Record
from dispatcher.domain.text import one_line, plain
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.worker.messages import render
from dispatcher.worker.worker import Worker
from dispatcher.workspace.git import GitError
from dispatcher.workspace.mirror import Mirror, free_name
from dispatcher.workspace.process import Stop, for_a_while_longer
from engines.contract import Interrupted

_AFTER_A_STOP_SECONDS = 30


def deliver(worker: Worker, run_id: str, stop: Stop) -> Record:
    """Send what is not settled yet. What fails stays in the outbox for the next poll."""
    runs, outbox = worker.ledger.runs, worker.ledger.outbox
    stop = for_a_while_longer(stop, _AFTER_A_STOP_SECONDS)
    for effect in runs.record(run_id).effects:
        if effect.stage is Stage.SETTLED:
            continue
        try:
            outbox.mark(effect, _send(worker, runs.record(run_id), effect, stop))
        except Interrupted:
            outbox.mark(effect, Stage.UNKNOWN, error="The worker was stopped before there was an answer.")
        except DispatcherError as error:
            outbox.mark(effect, Stage.UNKNOWN, error=plain(str(error)))
            if plain(str(error)) != effect.error:
                logger.warning(
                    "the {} will be tried again: {}", effect.intent.kind, one_line(str(error), 500)
                )
    return runs.record(run_id)


def _send(worker: Worker, record: Record, effect: Effect, stop: Stop) -> Stage:
    item_id, outbox = record.plan.item_id, worker.ledger.outbox
    unpushed = record.push is not None and record.branch is None
    match effect.intent:
        case Push():
            _push(worker, record.plan.run_id, effect.intent, stop)
        case PostComment():
            outbox.mark(effect, Stage.UNKNOWN)
            worker.tracker.comment(item_id, Comment(comment_text(worker, record), record.plan.run_id))
            if unpushed:  # it says so, and is to be rewritten when the branch is there
                return Stage.INTENDED
        case Release(status):
            if worker.ledger.runs.history(item_id)[-1].plan != record.plan:
                return Stage.SETTLED  # a later run has the last word on the item
            if unpushed and status is Status.REVIEW:  # there is nothing to review yet
                return Stage.INTENDED
            outbox.mark(effect, Stage.UNKNOWN)
            worker.tracker.release(item_id, worker.ledger.worker, status)
    return Stage.SETTLED


@retry(
    retry=retry_if_exception_type(GitError),
    stop=stop_after_attempt(3),
    wait=wait_exponential(0.25),
    reraise=True,
)
def _push(worker: Worker, run_id: str, push: Push, stop: Stop) -> None:
    """Look first: an earlier push may have arrived though its answer did not."""
    record = worker.ledger.runs.record(run_id)
    effect, mirror = record.push, mirror_of(worker, record)
    assert effect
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
    project = worker.config.projects.get(record.plan.project)
    mirror = worker.layout.mirror(record.plan.project)
    return render("comment", record=record, mirror=mirror, remote=not (project and project.is_checkout))


def mirror_of(worker: Worker, record: Record) -> Mirror:
    name = record.plan.project
    if name not in worker.config.projects:
        raise UsageError(f"run {record.plan.run_id} needs [projects.{name}] back in {worker.config.path}")
    return Mirror(worker.layout, name, worker.config.projects[name])
