"""The tools that `--allow-decisions` adds. Each docstring is what the agent is told."""

import time
from typing import Annotated

from pydantic import Field

from dispatcher.context import Context
from dispatcher.decisions import decide
from dispatcher.domain.decision import QueuedAction
from dispatcher.mcp_server.replies import untrusted
from dispatcher.mcp_server.session import Id, Session, never
from dispatcher.operations.decision_queue import DecisionQueue
from dispatcher.operations.notices import Notices
from dispatcher.views.decisions import outcome_json

_WAIT_SECONDS = 15  # a client gives up on a call after a minute or so
_POLL_SECONDS = 0.05


class DecidingTools:
    """A gate can take long, so acceptances and approvals go through the same stored queue as the page's."""

    def __init__(self, session: Session, context: Context) -> None:
        self._session = session
        self._context = context
        self._notices = Notices()
        self._queue = DecisionQueue(context, self._notices, never)
        self._queue.start()

    def close(self) -> None:
        self._queue.close()

    def accept(
        self,
        item: Id,
        commit: Annotated[
            str | None,
            Field(description="The commit that `review` showed. It is refused if the branch has moved."),
        ] = None,
    ) -> str:
        """Merge a result, if the gate passes on the merged tree. Do this only if the maintainer asks.

        If that takes over 15 seconds it stays queued, and `show` has the decision later.
        """
        return self._queue_and_wait(item, "accept", commit)

    def approve(self, item: Id) -> str:
        """Approve an item's proposal, which makes it ready to run. Do this only if the maintainer asks."""
        return self._queue_and_wait(item, "approve", None)

    def discard(self, item: Id) -> str:
        """Cancel an item and remove its branches. The maintainer can undo that for 30 days."""
        with self._session.context() as context:
            return untrusted(outcome_json(decide.discard(context, item, never)))

    def _queue_and_wait(self, item_id: str, action: QueuedAction, commit: str | None) -> str:
        ledger = self._context.ledger
        item_id = self._context.tracker.get(item_id).id
        latest = ledger.runs.latest(item_id)
        self._notices.dismiss(item_id)
        ledger.queued_decisions.add(
            item_id, action, commit, latest.plan.run_id if latest else None, None, self._context.via
        )
        self._queue.wake()
        deadline = time.monotonic() + _WAIT_SECONDS
        while item_id in ledger.queued_decisions.all() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        if not (notice := self._notices.of(item_id)):  # or the page's server has carried it out
            return untrusted(
                {"id": item_id, "queued": True, "message": "`show` and `review` will have the outcome."}
            )
        reply = {
            "id": item_id,
            "ok": notice.verb is not None,
            "message": notice.message,
            "details": notice.details,
        }
        return untrusted(reply | {"pull_request": notice.pull_request})
