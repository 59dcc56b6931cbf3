"""What the forms do. Each form has one action, and says what it was showing."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from flask import abort, jsonify, redirect, request, url_for
from flask.typing import ResponseReturnValue

from dispatcher.bootstrap import open_context
from dispatcher.config import load_config
from dispatcher.decisions import decide, lessons
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.retry import retry
from dispatcher.decisions.seen import Outdated, Seen
from dispatcher.domain.decision import QueuedAction
from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.domain.item import Status
from dispatcher.domain.outcome import Disposition
from dispatcher.domain.proposal import PROPOSAL_FILE
from dispatcher.domain.text import counted, join_names, one_line
from dispatcher.errors import UsageError
from dispatcher.intake.capture import capture_all, project_for_capture, read_list
from dispatcher.operations import kill_switch
from dispatcher.operations.editing import edit_in_editor, edit_test
from dispatcher.operations.notices import Notice
from dispatcher.service.queue import kind_of_run
from dispatcher.web.diff import parse_comments
from dispatcher.web.state import AppState, is_from_script
from dispatcher.worker.dispatch import RunOptions, dispatch

_LONGEST_NOTE = 10_000  # characters. A brief has no more of a comment
_COMMIT_FIELDS: dict[QueuedAction, str] = {
    "accept": "commit",
    "accept-last-green": "last_green",
    "approve": "proposal",
}


class Actions:
    def __init__(self, app_state: AppState) -> None:
        self._app_state = app_state
        self._context = app_state.context
        self._ledger = app_state.context.ledger

    def act(self, item_id: str) -> ResponseReturnValue:
        """Carry out the form's action on an item."""
        handlers: dict[str, Callable[[str], Notice | DecisionOutcome]] = {
            **{action: partial(self._queue, action) for action in _COMMIT_FIELDS},
            "withdraw": self._withdraw,
            "retry": self._retry,
            "resolve": self._resolve,
            "discard": self._discard,
            "restore": self._restore,
            "edit": self._edit,
            "run": self._run,
            "cancel": self._cancel,
        }
        action = request.form.get("action", "")
        if action == "dismiss":
            return self.dismiss(item_id)
        if action not in handlers:
            abort(400, "There is no such action.")
        return self._respond(item_id, partial(handlers[action], item_id))

    def accept_verified(self) -> ResponseReturnValue:
        """Accept the results that the page showed, and none that has come in since."""
        form = request.form
        fingerprints = dict(zip(form.getlist("item"), form.getlist("seen"), strict=False))
        with self._ledger.database.transaction():  # so that they go into one batch
            for item_id, commit in zip(form.getlist("item"), form.getlist("commit"), strict=False):
                seen = fingerprints.get(item_id)
                self._ledger.queued_decisions.add(item_id, "accept-verified", commit, None, seen)
                self._app_state.notices.dismiss(item_id)
        self._app_state.queue.wake()
        return _response(is_done=True)

    def dismiss(self, item_id: str | None = None) -> ResponseReturnValue:
        self._app_state.notices.dismiss(item_id or request.form.get("item", ""))
        return _response(is_done=True)

    def capture(self) -> ResponseReturnValue:
        return self._respond("", self._capture)

    def lesson(self, lesson_id: str) -> ResponseReturnValue:
        """Approve a suggested lesson, or remove one."""
        actions = {"approve": (lessons.approve, "approved"), "remove": (lessons.remove, "removed")}
        change, done = actions.get(request.form.get("action", "")) or abort(400, "There is no such action.")
        return self._respond(
            "", lambda: Notice("", f"Lesson {change(self._context, lesson_id).id} is {done}.")
        )

    def pause(self) -> ResponseReturnValue:
        stopping = kill_switch.pause(self._ledger, "")
        runs = f" Item {join_names(stopping)} is being stopped, and its work is kept." if stopping else ""
        return self._respond("", lambda: Notice("", f"Paused.{runs}"))

    def resume(self) -> ResponseReturnValue:
        lifted = kill_switch.resume(self._ledger).lifted_holds
        holds = f" The hold on {join_names(lifted)} is lifted." if lifted else ""
        return self._respond("", lambda: Notice("", f"Resumed.{holds}"))

    def _respond(self, item_id: str, action: Callable[[], Notice | DecisionOutcome]) -> ResponseReturnValue:
        """Do the action, and keep its notice. Text that was typed for one that is refused is kept too."""
        state = self._app_state
        notice = Notice.from_call(item_id, action)
        if notice.message:
            state.notices.add(notice)
        for field in ("note", "text"):
            key = item_id, request.form.get("path", field)
            if field in request.form and notice.is_refusal:
                state.drafts[key] = _text(field)
            elif field in request.form:
                state.drafts.pop(key, None)
        return _response(is_done=not notice.is_refusal, item_id=item_id)

    def _queue(self, action: QueuedAction, item_id: str) -> Notice:
        """Queue a decision. It is checked now, for a prompt refusal, and again when its turn comes."""
        seen = replace(_seen(), commit=None)
        if not self._ledger.missions.find(item_id):
            item = self._context.tracker.get(item_id)
            seen.check(self._context, item, self._app_state.stop)
            item_id = item.id
        commit = request.form[_COMMIT_FIELDS[action]]
        self._app_state.notices.dismiss(item_id)
        self._ledger.queued_decisions.add(item_id, action, commit, seen.run_id, seen.fingerprint)
        self._app_state.queue.wake()
        return Notice(item_id, "")

    def _withdraw(self, item_id: str) -> Notice:
        if not self._ledger.queued_decisions.withdraw(item_id):
            raise UsageError(f"it is too late to withdraw the decision on item {item_id}")
        return Notice(item_id, f"The decision on item {item_id} is withdrawn.")

    def _retry(self, item_id: str) -> DecisionOutcome:
        note, comments = _text("note").strip(), parse_comments(request.form.getlist("comment"))
        if len(note) > _LONGEST_NOTE:
            raise UsageError(f"the note has {len(note):,} characters, and the most is {_LONGEST_NOTE:,}")
        latest = self._ledger.runs.latest(item_id)
        is_blocked = latest and latest.ending and latest.ending.disposition is Disposition.BLOCKED
        if latest and is_blocked and not (latest.progress.is_answer or note or comments):
            raise UsageError(
                f"item {item_id} asks a question. Without an answer, its run would only ask again"
            )
        return retry(
            *(self._context, item_id, self._app_state.stop),
            lane=request.form.get("lane"),
            note=note,
            fresh="fresh" in request.form,
            feedback=comments,
            remember="remember" in request.form,
            seen=self._seen_unless_queued(item_id),
        )

    def _resolve(self, item_id: str) -> Notice:
        """Send a result that cannot be merged through a run, as `accept --resolve` does."""
        result = self._app_state.snapshot().inbox.find(item_id)
        if not (result and (result.base_conflicts or result.refusal)):
            raise Outdated(item_id)
        base = result.record.plan.base_branch
        feedback = Feedback(
            FeedbackKind.CONFLICT, f"it conflicts with {base} in {join_names(result.base_conflicts)}"
        )
        if result.refusal and not result.base_conflicts:
            text = f"{result.refusal.reason}\n{result.refusal.output}"
            feedback = Feedback(
                FeedbackKind.FAILED_CHECK, text, f"the gate, once the work was merged with {base}"
            )
        retry(
            *(self._context, item_id, self._app_state.stop),
            lane=None,
            note=None,
            fresh=False,
            feedback=[feedback],
            seen=self._seen_unless_queued(item_id),
        )
        self._run(item_id)
        return Notice(item_id, f"Item {item_id} is being put right. It will come back for you to read.")

    def _discard(self, item_id: str) -> DecisionOutcome:
        return decide.discard(
            self._context, item_id, self._app_state.stop, seen=self._seen_unless_queued(item_id)
        )

    def _restore(self, item_id: str) -> DecisionOutcome:
        return decide.restore(
            self._context, item_id, self._app_state.stop, seen=Seen(request.form.get("run"))
        )

    def _edit(self, item_id: str) -> Notice:
        context, path, text = self._context, request.form["path"], _text("text")
        item = context.tracker.get(item_id)
        self._seen_unless_queued(item_id).check(context, item, self._app_state.stop)
        if path == PROPOSAL_FILE:
            edit_in_editor(context, item, lambda *_: text)
        else:
            edit_test(context, item, path, lambda *_: text)
        return Notice(item_id, f"The proposal of item {item_id} is saved.")

    def _run(self, item_id: str) -> Notice:
        def run() -> Notice:
            # The gate and the limits are those of the config as it is now, not as it was at the start.
            with open_context(load_config(self._context.config.path)) as context:
                item = context.tracker.get(item_id)
                if item.status not in (Status.READY, Status.INBOX, Status.ACTIVE):
                    raise Outdated(item_id)
                options = RunOptions(kind=kind_of_run(item))
                record = dispatch(context, item, options, self._app_state.stop, lambda _: None)
            assert record.ending
            if record.is_requeued:
                return Notice(
                    item_id, f"The run of item {item_id} was interrupted.", True, [record.ending.summary]
                )
            return Notice(item_id, f"The run of item {item_id} has ended.")

        self._app_state.notices.dismiss(item_id)
        self._app_state.start_run(item_id, run)
        return Notice(item_id, "")

    def _cancel(self, item_id: str) -> Notice:
        def cancel() -> Notice:
            kill_switch.cancel_item(self._context, item_id)
            return Notice(item_id, f"Item {item_id} is out of the queue. Any work of its run is kept.")

        self._app_state.notices.add(Notice(item_id, f"Item {item_id} is being cancelled."))
        self._app_state.start_cancelling(item_id, cancel)
        return Notice(item_id, "")

    def _capture(self) -> Notice:
        context, captured = self._context, read_list(_text("text").encode(errors="replace"))
        if not captured.tasks:
            raise UsageError("there is nothing to capture. Write one thought on each line")
        project = project_for_capture(context.config, captured.tasks[0], request.form.get("project") or None)
        ids = capture_all(context.tracker, captured.tasks, project)
        skipped = f" Skipped: {one_line('; '.join(captured.skipped))}" if captured.skipped else ""
        return Notice("", f"Captured {counted(len(ids), 'item')}.{skipped}")

    def _seen_unless_queued(self, item_id: str) -> Seen:
        """Return what the form was showing. A form that is older than a queued decision is outdated."""
        if item_id in self._ledger.queued_decisions.all():
            raise Outdated(item_id, "has had a decision queued")
        return _seen()


def _seen() -> Seen:
    return Seen(*(request.form.get(field) or None for field in ("run", "seen", "commit")))


def _text(field: str) -> str:
    return request.form.get(field, "").replace("\r\n", "\n")


def _response(*, is_done: bool, item_id: str = "") -> ResponseReturnValue:
    """Say where to go next. A refusal stays with its item, and the page's script stays where it is."""
    next_item = request.form.get("next")
    address = url_for("item", item_id=next_item) if next_item else url_for("inbox")
    if is_from_script():
        return jsonify(done=is_done, next=address if is_done and next_item is not None else None)
    if not is_done and item_id and next_item is not None:
        address = url_for("item", item_id=item_id, edit=request.form.get("path"))
    return redirect(address, 303)
