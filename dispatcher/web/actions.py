"""What the forms do. Each form has one action, and says what it was showing."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from flask import abort, request, url_for
from flask.typing import ResponseReturnValue

from dispatcher.decisions.seen import Outdated, Seen
from dispatcher.domain.decision import QueuedAction
from dispatcher.domain.evidence import digest
from dispatcher.domain.item import Status
from dispatcher.domain.proposal import PROPOSAL_FILE, SETUP_FILE
from dispatcher.domain.text import counted, one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.operations import (
    accepting,
    capturing,
    deciding,
    editing,
    items,
    kill_switch,
    notices,
    retrying,
    running,
    undoing,
    verifying,
)
from dispatcher.operations.notices import Outcome
from dispatcher.results.phase import Phase
from dispatcher.views.captures import skipped_text
from dispatcher.web.diff import parse_comments
from dispatcher.web.replies import reply
from dispatcher.web.state import AppState

_LONGEST_NOTE = 10_000  # characters. A brief has no more of a comment
_COMMIT_FIELDS: dict[QueuedAction, str] = {
    "accept": "commit",
    "accept-last-green": "last_green",
    "approve": "proposal",
}


class Actions:
    def __init__(self, app_state: AppState) -> None:
        self._app_state = app_state
        self._session = app_state.session

    def act(self, item_id: str) -> ResponseReturnValue:
        """Carry out the form's action on an item."""
        session = self._session
        handlers: dict[str, Callable[[str], Outcome | None]] = {
            **{action: partial(self._queue, action) for action in _COMMIT_FIELDS},
            "withdraw": self._withdraw,
            "retry": self._retry,
            "resolve": self._resolve,
            "discard": partial(deciding.discard, session, seen=_seen()),
            "restore": partial(deciding.restore, session, seen=Seen(request.form.get("run"))),
            "edit": self._edit,
            "check-hunks": self._check_hunks,
            "prove": self._prove,
            "run": self._run,
            "cancel": self._cancel,
            "requeue": partial(undoing.requeue, session),
            "undo": partial(undoing.undo, session, notice_at=request.form.get("notice", 0.0, type=float)),
            "dismiss": partial(notices.dismiss, session),
        }
        handler = handlers.get(request.form.get("action", "")) or abort(400, "There is no such action.")
        return reply(self._app_state, item_id, partial(handler, item_id), _next_page())

    def accept_verified(self) -> ResponseReturnValue:
        """Accept the results that the page showed, and none that has come in since."""
        form = request.form
        fingerprints = dict(zip(form.getlist("item"), form.getlist("seen"), strict=False))
        commits = zip(form.getlist("item"), form.getlist("commit"), strict=False)
        shown = {item_id: Seen(None, fingerprints.get(item_id), commit) for item_id, commit in commits}
        return self._do(partial(self._app_state.queue.add_all, "accept-verified", shown))

    def dismiss(self) -> ResponseReturnValue:
        return self._do(partial(notices.dismiss, self._session, request.form.get("item", "")))

    def capture(self) -> ResponseReturnValue:
        return reply(self._app_state, "", self._capture)

    def pause(self) -> ResponseReturnValue:
        return self._do(partial(kill_switch.pause, self._session, ""))

    def resume(self) -> ResponseReturnValue:
        return self._do(partial(kill_switch.resume, self._session))

    def _do(self, operation: Callable[[], object]) -> ResponseReturnValue:
        """Call an operation that stores its own notice, or needs none."""

        def action() -> None:
            operation()

        return reply(self._app_state, "", action)

    def _queue(self, action: QueuedAction, item_id: str) -> None:
        seen = replace(_seen(), commit=request.form[_COMMIT_FIELDS[action]])
        self._app_state.queue.add(action, item_id, seen)

    def _withdraw(self, item_id: str) -> str:
        self._app_state.queue.withdraw(item_id)
        return f"The decision on item {item_id} is withdrawn."

    def _retry(self, item_id: str) -> Outcome:
        return retrying.retry(
            self._session,
            item_id,
            note=_note(),
            feedback=parse_comments(request.form.getlist("comment")),
            lane=request.form.get("lane"),
            fresh="fresh" in request.form,
            remember="remember" in request.form,
            seen=_seen(),
        )

    def _resolve(self, item_id: str) -> None:
        """Send a result that cannot be merged through a run, as `accept --resolve` does."""
        comments = parse_comments(request.form.getlist("comment"))
        accepting.send_back_to_resolve(self._session, item_id, _seen(), _note(), comments)
        self._run(item_id)

    def _edit(self, item_id: str) -> str:
        """Save a proposal or one of its tests, and prove it again. Or amend a test that has been approved."""

        def editor(present: str, _name: str) -> str:
            if request.form.get("was") not in (None, digest(present)):
                raise Outdated(item_id, "has had that text changed")
            return _text("text")

        path = request.form["path"]
        test = None if path in (PROPOSAL_FILE, SETUP_FILE) else path
        edited = editing.edit_text(self._session, item_id, editor, test, _seen())
        if edited.needs_proof:
            self._prove(item_id)
        return f"{test or 'The proposal'} of item {item_id} is saved."

    def _prove(self, item_id: str) -> None:
        def prove() -> str:
            if not (proof := verifying.verify(self._session, item_id, None)).passed:
                return f"The proposal of item {item_id} cannot be approved: {proof.reason}."
            return f"The proposal of item {item_id} is proven again. Read how its gate ends now."

        self._app_state.start(item_id, Phase.PROVING, prove)

    def _check_hunks(self, item_id: str) -> None:
        """Work out a run's unchecked lines. They are stored even if the page is left meanwhile."""
        verifying.check_hunks(self._session, item_id, request.form["run"])

    def _run(self, item_id: str) -> None:
        def run() -> str:
            record = running.run(self._session, item_id, lambda _: None, kind=None).record
            if record.ending and record.is_requeued:
                raise DispatcherError(f"the run of item {item_id} was interrupted: {record.ending.summary}")
            return f"The run of item {item_id} has ended."

        item = items.show(self._session, item_id).item
        what = "Clarifying" if item and item.status is Status.INBOX else "The run of"
        notices.dismiss(self._session, item_id)
        # The item's own notice would be removed as soon as its run begins.
        notices.notify(self._session, "", f"{what} item {item_id} has been started.")
        self._app_state.start(item_id, Phase.STARTING, run)

    def _cancel(self, item_id: str) -> None:
        def cancel() -> str:
            cancelled = kill_switch.cancel(self._session, item_id)
            status = cancelled.item.status if cancelled.item else None
            if status in (None, Status.READY, Status.ACTIVE):
                return f"Item {item_id} is cancelled, and will be waiting once its work is delivered."
            where = "on the waiting list" if status is Status.WAITING else f"its status is {status}"
            work = " Its work is kept." if cancelled.runs else ""
            return f"Item {item_id} is out of the queue, and {where}.{work}"

        notices.notify(self._session, item_id, f"Item {item_id} is being cancelled.")
        self._app_state.start_cancelling(item_id, partial(undoing.undoable, self._session, item_id, cancel))

    def _capture(self) -> str:
        text = _text("text").encode(errors="replace")
        captured = capturing.capture(self._session, text, request.form.get("project") or None)
        skipped = one_line(" ".join(map(skipped_text, captured.skipped)), 500)
        return f"Captured {counted(len(captured.new), 'item')}. {skipped}".strip()


def _seen() -> Seen:
    return Seen(*(request.form.get(field) or None for field in ("run", "seen", "commit", "candidate")))


def _note() -> str:
    """Return the note. Line comments on an earlier commit come as further parts of it."""
    note = "\n\n".join(request.form.getlist("note")).replace("\r\n", "\n").strip()
    if len(note) > _LONGEST_NOTE:
        raise UsageError(f"the note has {len(note):,} characters, and the most is {_LONGEST_NOTE:,}")
    return note


def _text(field: str) -> str:
    return request.form.get(field, "").replace("\r\n", "\n")


def _next_page() -> str | None:
    """Return where the form leads: to an item, or to the inbox if it names none. Most lead nowhere."""
    if "next" not in request.form:
        return None
    return url_for("item", item_id=request.form["next"]) if request.form["next"] else url_for("inbox")
