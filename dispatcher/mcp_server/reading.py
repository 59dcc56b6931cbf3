"""The tools that change nothing. Each docstring is what the agent is told."""

from dataclasses import replace
from typing import Annotated

from pydantic import Field

from dispatcher.domain.item import Status
from dispatcher.intake.projects import project_named, project_of
from dispatcher.mcp_server.replies import untrusted
from dispatcher.mcp_server.session import Id, Session, never
from dispatcher.messages.transcript import Transcript
from dispatcher.operations.items import choose_run, item_and_runs
from dispatcher.results.inbox import look_up, open_inbox, open_inbox_for
from dispatcher.service.status import service_status
from dispatcher.views import results as result_views
from dispatcher.views import runs as run_views
from dispatcher.views.status import status_json

Offset = Annotated[int, Field(ge=0, description="How many to skip.")]
_PAGE_ITEMS = 100
_PAGE_RESULTS = 20
_PAGE_EVENTS = 60


class ReadingTools:
    def __init__(self, session: Session) -> None:
        self._session = session

    def list_(self, status: Status | None = None, project: str | None = None, offset: Offset = 0) -> str:
        """List items, 100 at a time. Without `status`, closed ones are left out."""
        statuses = (
            [status] if status else [each for each in Status if each not in (Status.DONE, Status.CANCELLED)]
        )
        with self._session.context() as context:
            wanted = project and project_named(context.config, context.tracker, project)
            listed = (
                replace(item, project=project_of(context.config, item))
                for item in context.tracker.items(*statuses)
            )
            items = [item for item in listed if not wanted or item.project == wanted]
        page = items[offset : offset + _PAGE_ITEMS]
        return untrusted({"total": len(items), "items": list(map(run_views.item_summary, page))})

    def show(self, item: Id) -> str:
        """Show an item with its text, comments, runs and decisions."""
        with self._session.context() as context:
            return untrusted(run_views.show_json(context, *item_and_runs(context, item)))

    def status(self) -> str:
        """Show whether a worker is up, what is running or on hold, and the projects and lanes."""
        with self._session.context() as context:
            current, config = service_status(context), context.config
        names = {"projects": list(config.projects), "lanes": list(config.lanes)}
        return untrusted({"is_worker_up": bool(current.services), **status_json(current), **names})

    def review(self, item: Id | None = None, offset: Offset = 0) -> str:
        """List the results that await a decision, 20 at a time. With `item`, show one with its diff.

        The group `verified` means that the worker ran the gate itself. A summary is only the engine's word.
        """
        with self._session.context() as context:
            if item:
                inbox = open_inbox_for(context, item, never)
                result = result_views.result_json(context, inbox, look_up(context, inbox, item))
                return untrusted(result | {"runs": None})  # `show` has them
            inbox = open_inbox(context, never)
            rows = [result_views.row_json(inbox, each) for each in inbox.results[offset:][:_PAGE_RESULTS]]
            gates = context.ledger.agent_requests.gates()
        return untrusted({"total": len(inbox.results), "results": rows, "unapproved_gates": gates})

    def logs(self, item: Id, run: str | None = None, offset: Offset | None = None) -> str:
        """Show 60 events of an item's latest run, or of `run`. Without `offset`, they are the last 60."""
        with self._session.context() as context:
            run_id = choose_run(context, item, run).plan.run_id
            events = list(Transcript(context.state_dir.logs(run_id)).read_new())
        start = max(len(events) - _PAGE_EVENTS, 0) if offset is None else offset
        page = [{"kind": event.kind, "text": event.text} for event in events[start : start + _PAGE_EVENTS]]
        return untrusted({"run_id": run_id, "total": len(events), "offset": start, "events": page})
