"""Bringing databases that are older than the work up to date, so that none of it is done twice.

Each commit of the worker's names its item and its run, and each run leaves a comment with its id as the key.
So the repositories, and whichever database is newer, show what the other has missed.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dispatcher.context import Context
from dispatcher.domain.item import Comment, Item, Status
from dispatcher.domain.outcome import Cause, Infra
from dispatcher.domain.progress import AttemptReport, Conclusion
from dispatcher.domain.text import join_names, one_line
from dispatcher.lost_state import accept_lost_runs, run_named_in
from dispatcher.repository.authorship import identity
from dispatcher.repository.git import WORKER
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.trackers.builtin import reserve_item

_BUILTIN_ID = re.compile(r"[1-9][0-9]{0,8}")
_CLOSED = Status.DONE, Status.CANCELLED
_LOG_FORMAT = "%H%x1f%ct%x1f%ae%x1f%s" + "".join(
    f"%x1f%(trailers:key=Dispatcher-{key},valueonly,separator=%x2C)" for key in ("Item", "Run", "Workdir")
)
_MISSED = "The record of this was lost, as when a backup is restored."


@dataclass(frozen=True)
class _Trace:
    """A sign that an item has been run, or decided on."""

    item_id: str
    key: str  # of the comment that reported it
    at: float
    title: str
    closed_as: Status | None = None
    branches: tuple[str, ...] = ()


def catch_up(context: Context, stop: ShouldStop) -> list[str]:
    """Return a sentence on each item that was changed. It can be repeated, as after an error."""
    is_builtin = context.config.tracker_kind == "builtin"  # any other has not been restored
    mirrors = {run.plan.project: context.mirror_for(run).public for run in context.ledger.runs.running()}
    projects = context.config.projects.items()  # with any tracker, their branches show the ids of missions
    mirrors |= {name: Mirror(context.state_dir, name, project) for name, project in projects if project.repo}
    in_git = [trace for mirror in mirrors.values() for trace in _traces_in(context, mirror, stop)]
    _end_finished_runs(context, {trace.key for trace in in_git})
    sentences = list(_update_items(context, [*in_git, *_traces_in_ledger(context)])) if is_builtin else []
    accept_lost_runs(context.state_dir)  # again, since the new comments are traces too
    for database in context.databases:
        database.mark_caught_up()
    return sentences


def _traces_in(context: Context, mirror: Mirror, stop: ShouldStop) -> Iterator[_Trace]:
    """Yield a trace for each commit of a run whose ending the ledger lacks, the oldest first."""
    mirror.fetch(stop)
    options = "--all", "--reverse", "-z", "--grep=^Dispatcher-Item: ", f"--format={_LOG_FORMAT}"
    # An upstream has the commits of other people's workers, whose items have the same ids as these.
    own = (identity(mirror) or WORKER).email if mirror.project.upstream else None
    for entry in mirror.git.fields("log", *options):
        commit, at, email, *subject, item_id, run_id, workdir = entry.split("\x1f")
        if workdir != one_line(mirror.project.workdir):  # another config may have an item of the same id
            continue
        if own not in (None, email):
            continue
        record = context.ledger.runs.find(run_id)
        if run_named_in(run_id) != run_id or (record and record.ending):
            continue
        containing = mirror.git(
            "for-each-ref", "--format=%(refname:lstrip=2)", "--contains", commit, "refs/heads"
        )
        branches = tuple(containing.split())
        if branches or not record:  # a run that is still going has commits too, but has pushed none
            closed_as = Status.DONE if mirror.default_branch in branches else None
            yield _Trace(item_id, run_id, float(at), " ".join(subject), closed_as, branches)


def _traces_in_ledger(context: Context) -> Iterator[_Trace]:
    ledger = context.ledger
    for item_id in ledger.item_ids():
        record = ledger.runs.latest(item_id)
        title = record.plan.title if record else "(lost)"
        if not record:
            yield _Trace(item_id, "lost", 0, title)  # no item is that old, so this only reserves the id
        elif record.is_settled and record.ending and record.effects:
            yield _Trace(item_id, record.plan.run_id, record.ending.at, title)
        if (decision := ledger.decisions.current(item_id)) and decision.becomes in _CLOSED:
            yield _Trace(item_id, f"{decision.verb}-{decision.run_id}", decision.at, title, decision.becomes)


def _end_finished_runs(context: Context, pushed: set[str]) -> None:
    """End each run that the ledger has as live, but that has delivered. Recovery would deliver it again."""
    runs = context.ledger.runs
    for record in runs.running():
        item_id, run_id = record.plan.item_id, record.plan.run_id
        item = context.find_item(item_id)
        if run_id in pushed or (item and _has_comment(item, run_id)):
            with context.lock_item(item_id):
                if run := runs.live(item_id):
                    outcome = Infra(Cause.WORKER, f"This run has ended. {_MISSED}")
                    for each in (each for each in record.candidates if not each.ending):
                        report = AttemptReport(outcome, each.progress, None)
                        context.ledger.candidates.end(each.plan.new_run, Conclusion(report, None))
                    run = runs.live(item_id) or run  # each candidate's ending has raised its revision
                    runs.end(run, Conclusion(AttemptReport(outcome, record.progress, None), None), None, ())


def _update_items(context: Context, traces: Sequence[_Trace]) -> Iterator[str]:
    """Give each item of the built-in tracker the traces that it lacks. One that is gone is added again."""
    by_item = defaultdict[str, list[_Trace]](list)
    for trace in traces:
        if _BUILTIN_ID.fullmatch(trace.item_id):  # and not that of a mission, or of another tracker
            by_item[trace.item_id].append(trace)
    for item_id, own in by_item.items():
        if not (item := context.find_item(item_id)):
            reserve_item(context.state_dir.tracker, item_id, one_line(own[0].title))
            item = replace(context.tracker.get(item_id), created_at=0)
        # An older one is of another item with this id, from a task list that the repository had before.
        missed = [
            each for each in own if each.at >= int(item.created_at) and not _has_comment(item, each.key)
        ]
        if missed and item.status not in _CLOSED:
            yield _update_item(context, item, missed)


def _update_item(context: Context, item: Item, missed: Sequence[_Trace]) -> str:
    """Close the item if its work was decided on. Otherwise take it out of the queue, for a person."""
    closed_as = next((each.closed_as for each in reversed(missed) if each.closed_as), None)
    status = closed_as or (Status.REVIEW if item.status is Status.REVIEW else Status.WAITING)
    branches = () if closed_as else sorted({branch for each in missed for branch in each.branches})
    where = f" Its work is on {join_names(branches)}." if branches else ""
    sentence = f"Item {item.id} has been worked on since, so it is now {status}.{where}"
    context.tracker.move(item.id, status)
    for key in dict.fromkeys(each.key for each in missed):
        context.tracker.comment(item.id, Comment(f"{sentence} {_MISSED}", key))
    return sentence


def _has_comment(item: Item, key: str) -> bool:
    return any(comment.key == key for comment in item.comments)
