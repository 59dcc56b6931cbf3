"""The tools that change nothing. Each docstring is what the agent is told."""

import time
from typing import Annotated

from pydantic import Field

from dispatcher.domain.item import Status
from dispatcher.domain.listing import CLOSED
from dispatcher.domain.summary import shortened
from dispatcher.domain.weekly import DONE_DAYS
from dispatcher.mcp_server.arguments import Id, Text
from dispatcher.mcp_server.replies import Uncut, untrusted
from dispatcher.messages.transcript import Transcript
from dispatcher.operations import items, listing, reviewing, weekly
from dispatcher.operations import status as status_operations
from dispatcher.operations.session import Session
from dispatcher.views import results as result_views
from dispatcher.views import runs as run_views
from dispatcher.views.lists import listed_json
from dispatcher.views.status import status_json
from dispatcher.views.weekly import weekly_json

Offset = Annotated[int, Field(ge=0, description="How many to skip.")]
_PAGE_ITEMS = 100
_PAGE_RESULTS = 20
_PAGE_EVENTS = 60
_PAGE_CHARACTERS = 20_000  # of a summary


class ReadingTools:
    def __init__(self, session: Session) -> None:
        self._session = session

    def list_(
        self,
        status: Status | None = None,
        project: str | None = None,
        labels: Annotated[list[Text] | None, Field(description="Labels that an item must all have.")] = None,
        text: Annotated[Text, Field(description="Words that an item's text must all have.")] = "",
        offset: Offset = 0,
    ) -> str:
        """List items, 100 at a time. Without `status`, closed ones are left out."""
        statuses = [status] if status else [each for each in Status if each not in CLOSED]
        listed = listing.list_items(self._session, statuses, project or None, labels or (), text).items
        page = listed[offset : offset + _PAGE_ITEMS]
        return untrusted({"total": len(listed), "items": [listed_json(each, time.time()) for each in page]})

    def weekly(
        self, project: str | None = None, days: Annotated[int, Field(ge=1, le=3650)] = DONE_DAYS
    ) -> str:
        """Show the weekly review: the inbox, what waits, is stale, due, someday or deferred, and the cost.

        `done` has what was done in the last `days`. Use `move`, `edit` and `clarify` to act on an item.
        """
        return untrusted(weekly_json(weekly.weekly(self._session, project or None, days)))

    def show(self, item: Id) -> str:
        """Show an item with its text, comments, runs and decisions. `review` has a long answer whole."""
        return untrusted(run_views.show_json(items.show(self._session, item)))

    def status(self) -> str:
        """Show whether a worker is up, what is running or on hold, and the projects and lanes."""
        current, config = status_operations.status(self._session), self._session.config
        names = {"projects": list(config.projects), "lanes": list(config.lanes)}
        return untrusted({"is_worker_up": bool(current.services), **status_json(current), **names})

    def review(self, item: Id | None = None, offset: Offset = 0, candidate: str | None = None) -> str:
        """List the results that await a decision, 20 at a time. With `item`, show one with its diff.

        The group `verified` means that the worker ran the gate itself. A summary is only the engine's word.
        `unchecked` has the lines to read first: the gate passes without them too.
        With `item`, a long summary or answer comes in parts: for the next, pass `next_offset` as `offset`.
        `candidate` names one of the item's `candidates`, to show in place of the chosen one.
        """
        if item:
            result = result_views.result_json(*reviewing.review_item(self._session, item, candidate))
            summary, end = result["summary"], offset + _PAGE_CHARACTERS
            part = {"summary": Uncut(summary[offset:end]), "next_offset": end if summary[end:] else None}
            in_show = {"runs": None, "conversation": None}  # `show` has the runs, comments and decisions
            return untrusted(part if offset else result | part | in_show)
        review = reviewing.review(self._session)
        results = review.inbox.results
        rows = [result_views.row_json(review, each) for each in results[offset:][:_PAGE_RESULTS]]
        rows = [row | {"summary": shortened(row["summary"])} for row in rows]
        gates = {item.id: gate for item, gate in reviewing.open_requests(self._session).gates}
        about = {group: review.inbox.about(group) for group in review.inbox.groups()}
        return untrusted({"total": len(results), "results": rows, "groups": about, "unapproved_gates": gates})

    def logs(self, item: Id, run: str | None = None, offset: Offset | None = None) -> str:
        """Show 60 events of an item's latest run, or of `run`. Without `offset`, they are the last 60."""
        run_id, folder = items.logs(self._session, item, run)
        events = list(Transcript(folder).read_new())
        start = max(len(events) - _PAGE_EVENTS, 0) if offset is None else offset
        page = [{"kind": event.kind, "text": event.text} for event in events[start : start + _PAGE_EVENTS]]
        return untrusted({"run_id": run_id, "total": len(events), "offset": start, "events": page})
