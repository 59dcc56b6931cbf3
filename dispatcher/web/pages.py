"""The pages other than an item's: the inbox, a run, a mission, the history and the lanes."""

import contextlib
import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from flask import abort, render_template, request

from dispatcher.domain.decision import Decision
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError
from dispatcher.policy.schedule import Schedule, night_start
from dispatcher.results.inbox import ended_runs
from dispatcher.results.phase import Phase, is_restorable
from dispatcher.results.result import Result
from dispatcher.results.revisions import own_range
from dispatcher.trackers.contract import UnknownItem
from dispatcher.web.changes import ChangeStream
from dispatcher.web.diff import diff_view
from dispatcher.web.rows import Row, lay_out
from dispatcher.web.state import AppState

_PAGE_EVENTS = 200
_PAGE_DECISIONS = 100
_LANE_DAYS = 30

Render = Callable[..., str]


@dataclass(frozen=True)
class HistoryEntry:
    decision: Decision
    title: str
    may_restore: bool


class Pages:
    def __init__(self, app_state: AppState, changes: ChangeStream) -> None:
        self._app_state = app_state
        self._context = app_state.context
        self._changes = changes

    def renderer(self) -> Render:
        """Return `render_template` with the present versions. Call it first, so that no change is missed."""
        versions = self._changes.versions()
        return lambda template, **values: render_template(template, versions=versions, **values)

    def row(self, result: Result, phase: Phase, fingerprint: str) -> Row:
        notice = self._app_state.notices.of(result.item.id)
        link = self._app_state.pull_requests.of(result, notice.pull_request if notice else None)
        return Row(result, phase, fingerprint, notice, link)

    def inbox(self) -> str:
        render, context, state = self.renderer(), self._context, self._app_state
        snapshot, phase_of = state.phases()

        def rows(item_ids: list[str]) -> Iterator[Row]:
            for item_id in item_ids:
                if result := state.last_listed.get(item_id) or self._unlisted(item_id):
                    result = listed.get(item_id, result)
                    yield self.row(result, phase_of(item_id, None), snapshot.fingerprints.get(item_id, ""))

        listed = {result.item.id: result for result in snapshot.inbox.results}
        layout = lay_out(snapshot.inbox.results, request.args.getlist("row"))
        sections = {group: list(rows(item_ids)) for group, item_ids in layout.items()}
        open_rows = {row.id: row for rows in sections.values() for row in rows if row.is_open}
        return render(
            "inbox.html",
            inbox=snapshot.inbox,
            sections=sections,
            undecided=len(open_rows),
            clear=[open_rows[r.item.id] for r in snapshot.inbox.clear_to_accept() if r.item.id in open_rows],
            tonight=state.tonight(),
            missions=context.ledger.missions.active(),
            holds=context.lanes.holds_in_force(),
            spent=Schedule(context).spent_tonight(),
            night_began=night_start(context.config.service),
            projects=list(context.config.projects),
        )

    def run(self, run_id: str) -> str:
        render, record, state = self.renderer(), self._record(run_id), self._app_state
        count = sum(1 for _ in state.transcript(run_id).read_new())
        last_page = max(-(-count // _PAGE_EVENTS), 1)
        # A page that was opened on a live run goes on following its end, even after the run has ended.
        follows_end = request.args.get("page") == "last" or not (record.ending or request.args)
        wanted = last_page if follows_end else request.args.get("event", 0, type=int) // _PAGE_EVENTS + 1
        page = min(max(request.args.get("page", wanted, type=int), 1), last_page)
        events = enumerate(state.transcript(run_id).read_new())
        shown = list(itertools.islice(events, (page - 1) * _PAGE_EVENTS, page * _PAGE_EVENTS))
        paging = {"page": page, "last_page": last_page, "follows_end": follows_end}
        return render("run.html", record=record, phase=self._phase_of_run(record), events=shown, **paging)

    def run_changes(self, run_id: str) -> str:
        render, record = self.renderer(), self._record(run_id)
        mirror = self._context.mirror_for(record)
        between = own_range(mirror, record)
        view = diff_view(mirror, *between, commentable=False) if between else None
        return render("run_changes.html", record=record, view=view)

    def mission(self, mission_id: str) -> str:
        render, ledger = self.renderer(), self._context.ledger
        if not (mission := ledger.missions.find(mission_id)):
            abort(404, "There is no such mission.")
        return render("mission.html", mission=mission, repairs=ledger.runs.history(mission.id))

    def history(self) -> str:
        render, decisions = self.renderer(), self._context.ledger.decisions
        page = min(max(request.args.get("page", 1, type=int), 1), 10**6)
        recent = decisions.recent(_PAGE_DECISIONS + 1, (page - 1) * _PAGE_DECISIONS)
        entries = [
            HistoryEntry(
                each, self._title(each), is_restorable(each) and decisions.current(each.item_id) == each
            )
            for each in recent[:_PAGE_DECISIONS]
        ]
        return render("history.html", entries=entries, page=page, has_more=len(recent) > _PAGE_DECISIONS)

    def lanes(self) -> str:
        render = self.renderer()
        lanes = self._context.ledger.decisions.by_lane(time.time() - _LANE_DAYS * 24 * 3600)
        return render("lanes.html", lanes=lanes, days=_LANE_DAYS)

    def notices(self) -> str:
        return render_template("notices.html")

    def _record(self, run_id: str) -> RunRecord:
        return self._context.ledger.runs.find(run_id) or abort(404, "There is no such run.")

    def _phase_of_run(self, record: RunRecord) -> Phase | None:
        """Return what is going on in a run. None once it is over."""
        running = self._app_state.activity().running.get(record.plan.item_id)
        if running and running.plan.run_id == record.plan.run_id:
            return Phase.CROSS_CHECKING if record.ending else Phase.RUNNING
        return None if self._record(record.plan.run_id).ending else Phase.ORPHANED

    def _title(self, decision: Decision) -> str:
        if decision.run_id:
            return self._context.ledger.runs.record(decision.run_id).plan.title
        with contextlib.suppress(DispatcherError):  # a captured line, which only the tracker has
            return self._context.tracker.get(decision.item_id).title
        return f"Item {decision.item_id}"

    def _unlisted(self, item_id: str) -> Result | None:
        """Return enough of a result for its row, if it was decided before this server started."""
        with contextlib.suppress(UnknownItem):
            if runs := ended_runs(self._context.ledger, item_id):
                result = Result(self._context.tracker.get(item_id), runs, None, runs[-1].plan.base, ())
                return self._app_state.last_listed.setdefault(item_id, result)
        return None
