"""The tools that `--allow-decisions` adds. Each docstring is what the agent is told."""

from typing import Annotated

from pydantic import Field

from dispatcher.decisions.seen import Seen
from dispatcher.domain.decision import QueuedAction
from dispatcher.mcp_server.arguments import Id
from dispatcher.mcp_server.replies import untrusted
from dispatcher.operations import deciding
from dispatcher.operations.agent_limits import check_touched
from dispatcher.operations.decision_queue import DecisionQueue
from dispatcher.operations.session import Session
from dispatcher.views.decisions import outcome_json

_WAIT_SECONDS = 15  # a client gives up on a call after a minute or so


class DecidingTools:
    """A gate can take long, so acceptances and approvals go through the same stored queue as the page's."""

    def __init__(self, session: Session, queue: DecisionQueue) -> None:
        self._session = session
        self._queue = queue

    def accept(
        self,
        item: Id,
        commit: Annotated[
            str | None,
            Field(description="The commit that `review` showed. It is refused if the branch has moved."),
        ] = None,
        candidate: Annotated[
            str | None, Field(description="The name of a candidate to take in place of the chosen one.")
        ] = None,
    ) -> str:
        """Merge a result, if the gate passes on the merged tree. Do this only if the maintainer asks.

        If that takes over 15 seconds it stays queued, and `show` has the decision later.
        """
        return self._queue_and_wait(item, "accept", Seen(commit=commit, candidate=candidate))

    def approve(self, item: Id) -> str:
        """Approve an item's proposal, which makes it ready to run. Do this only if the maintainer asks."""
        return self._queue_and_wait(item, "approve", Seen())

    def discard(self, item: Id) -> str:
        """Cancel an item and remove its branches. The maintainer can undo that for 30 days."""
        check_touched(self._session, item)
        return untrusted(outcome_json(deciding.discard(self._session, item)))

    def _queue_and_wait(self, item_id: str, action: QueuedAction, seen: Seen) -> str:
        check_touched(self._session, item_id)
        item_id = self._queue.add(action, item_id, seen)
        notice = self._queue.wait_for(item_id, _WAIT_SECONDS)
        if not notice:
            message = "`show` and `review` will have the outcome."
            return untrusted({"id": item_id, "queued": True, "message": message})
        fields = {name: getattr(notice, name) for name in ("message", "details", "pull_request")}
        return untrusted({"id": item_id, "ok": notice.verb is not None, **fields})
