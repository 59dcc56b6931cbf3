"""Ending a run whose candidates have all ended. It takes over the claim, receipt and logs of the best."""

import contextlib
import shutil
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from loguru import logger

from dispatcher.context import Context
from dispatcher.domain.candidates import Contender, FailedTests, choose, finalists
from dispatcher.domain.effect import Push
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.noticed import MOST_IN_A_RUN
from dispatcher.domain.outcome import Cause, Done, Infra, candidate_branch_name
from dispatcher.domain.progress import AttemptReport, Choice, Conclusion
from dispatcher.domain.record import RunRecord
from dispatcher.messages.transcript import Event, Transcript
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.system.state_dir import StateDir
from dispatcher.worker.cancellation import WatchedItem
from dispatcher.worker.finalize import end_run
from dispatcher.worker.recorder import RunRecorder

# The folders of a candidate's private refs that hold its own work. Others may hold tests that stay hidden.
_OWN_WORK = "checkpoints", "claims", "wip", "engine", "ignored", "set-aside", "rewritten"


def finalists_of(context: Context, run_id: str) -> list[RunRecord]:
    """Return the candidates whose own runs cannot tell them apart, once all have ended."""
    record = context.ledger.runs.record(run_id)
    return [record.candidate_named(name) for name in finalists(_contenders(context, record))]


def finalize_choice(context: Context, run_id: str, item: WatchedItem | None, failed: FailedTests) -> None:
    """Choose among the candidates, and end their run. `item` is None if its worker died."""
    runs = context.ledger.runs
    record = runs.record(run_id)
    mirror = context.mirror_for(record)
    for candidate in record.candidates:
        _publish(mirror, candidate)
    choice = choose([replace(c, fails_tests_of=failed.get(c.name)) for c in _contenders(context, record)])
    chosen = record.candidate_named(choice.name)
    assert chosen.ending
    report = _adopted_report(record, chosen, choice, failed.get(choice.name, ()))
    run = runs.live(record.plan.item_id)
    assert run
    recorder = RunRecorder(context, record.plan, run)
    if recorder.is_verifying:  # the worker died after it had recorded the claim below
        recorder.void_claim(report.progress)
    if isinstance(report.outcome, Done):
        recorder.record_claim(report.progress, report.outcome.claim, report.outcome.receipt.commit)
    recorder.event(
        Event("note", f"Candidate {choice.name} is chosen. {choice.reason} Its transcript follows.")
    )
    logger.info("{} is chosen. {}", choice.name, choice.reason)
    _copy_logs(context.state_dir, chosen, recorder)
    if item:
        context.lanes.update_holds(item.taken, record, report.outcome)
    conclusion = Conclusion(report, chosen.ending.commit, chosen.ending.diffstat)
    end_run(context, mirror, recorder, conclusion, item, list(_pushes_of_others(record, chosen)))


def _publish(mirror: Mirror, candidate: RunRecord) -> None:
    """Copy a candidate's work from the hidden store, now that no other can profit from reading it."""
    run_id = candidate.plan.run_id
    store = mirror.hidden_store
    tips = store.refs(*(f"refs/dispatcher/{run_id}/{folder}" for folder in _OWN_WORK))
    store.publish_refs(tips)
    for commit in {candidate.ending and candidate.ending.commit, candidate.progress.last_green}:
        if commit:
            store.publish(commit, f"{run_id}/kept/{commit}")


def _contenders(context: Context, record: RunRecord) -> list[Contender]:
    return [Contender.of(each, _lines_changed(context.mirror_for(each), each)) for each in record.candidates]


def _lines_changed(mirror: Mirror, candidate: RunRecord) -> int:
    commit = candidate.ending and candidate.ending.commit
    stats = history.stats(mirror.path, candidate.plan.base, commit) if commit else ()
    return sum(file.added + file.removed for file in stats)


def _adopted_report(
    record: RunRecord, chosen: RunRecord, choice: Choice, fails_tests_of: Sequence[str]
) -> AttemptReport:
    """Return the chosen candidate's report, with what all of them have spent and noticed."""
    report = chosen.report
    noticed = dict.fromkeys(text for each in (chosen, *record.candidates) for text in each.progress.noticed)
    unpaid = max((each.progress.unpaid for each in record.candidates), key=lambda usage: usage.input_tokens)
    progress = replace(
        report.progress,
        spend=record.progress.spend,
        noticed=tuple(noticed)[:MOST_IN_A_RUN],
        unpaid=unpaid,
        choice=choice,
    )
    if fails_tests_of:
        words = " wrote fail on this work. They may test only their author's own way of doing it."
        note = Finding.naming(FindingKind.NEW_TESTS, "Tests that", fails_tests_of, words)
        progress = replace(progress, notes=(*progress.notes, note))
    if isinstance(report.outcome, Done) and not report.outcome.receipt.is_fresh(time.time()):
        outcome = Infra(Cause.WORKER, "The chosen candidate was verified too long ago, and has to be again.")
        return AttemptReport(outcome, replace(progress, open_claim=report.outcome.summary), None)
    return replace(report, progress=progress)


def _copy_logs(state_dir: StateDir, chosen: RunRecord, recorder: RunRecorder) -> None:
    folder, own_folder = state_dir.logs(chosen.plan.run_id), state_dir.logs(recorder.plan.run_id)
    transcript = Transcript(own_folder)
    for event in Transcript(folder).read_new():
        if event.kind != "end":
            transcript.append(event)
    with contextlib.suppress(OSError):  # a full disk must not keep the run from ending
        for log in folder.glob("*.log"):
            shutil.copy(log, own_folder)


def _pushes_of_others(record: RunRecord, chosen: RunRecord) -> Iterator[Push]:
    """Yield a push for each other candidate that has changed the tree that they all began with."""
    plan = record.plan
    for each in record.candidates:
        commit = each.ending and each.ending.commit
        if commit and each is not chosen and (each.is_done or each.progress.checkpoint != plan.start):
            workdir = plan.criterion.workdir
            branch = candidate_branch_name(plan.item_id, plan.title, each.name, plan.attempt, workdir)
            yield Push(commit, branch, candidate=each.name)
