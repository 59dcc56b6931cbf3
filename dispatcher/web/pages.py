"""The pages other than an item's: the inbox, a run, a mission, the history and the lanes."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator

from flask import render_template, request

from dispatcher.domain.decision import Notice
from dispatcher.domain.record import RunRecord
from dispatcher.operations import history, watching
from dispatcher.results.phase import Phase
from dispatcher.results.result import Result
from dispatcher.results.revisions import own_range
from dispatcher.web.changes import ChangeStream
from dispatcher.web.diff import diff_view
from dispatcher.web.project_filter import chosen_project, in_chosen_project
from dispatcher.web.rows import Row, lay_out
from dispatcher.web.state import AppState

_PAGE_EVENTS = 200
_PAGE_DECISIONS = 100
_LANE_DAYS = 30

Render = Callable[..., str]


class Pages:
    def __init__(self, app_state: AppState, changes: ChangeStream) -> None:
        self._app_state = app_state
        self._session = app_state.session
        self._changes = changes

    def renderer(self) -> Render:
        """Return `render_template` with the present versions. Call it first, so that no change is missed."""
        versions = self._changes.versions()
        return lambda template, **values: render_template(template, versions=versions, **values)

    def row(self, result: Result, phase: Phase, fingerprint: str, notice: Notice | None) -> Row:
        link = self._app_state.pull_requests.of(result, notice.pull_request if notice else None)
        return Row(result, phase, fingerprint, notice, link)

    def inbox(self) -> str:
        render, state = self.renderer(), self._app_state
        busy_phase = state.busy_phases()
        snapshot, phase_of = state.phases()
        notices, project = state.notices(), chosen_project(self._session.config)
        inbox = in_chosen_project(snapshot.inbox, self._session.config)

        def rows(item_ids: list[str]) -> Iterator[Row]:
            for item_id in item_ids:
                result = listed.get(item_id) or self._decided(item_id)
                if result and project in (None, result.record.plan.project):
                    fingerprint = snapshot.fingerprints.get(item_id, "")
                    yield self.row(result, phase_of(item_id, None), fingerprint, notices.get(item_id))

        listed = {result.item.id: result for result in snapshot.inbox.results}
        layout = lay_out(inbox.results, request.args.getlist("row"))
        sections = {group: shown for group, ids in layout.items() if (shown := list(rows(ids)))}
        open_rows = {row.id: row for rows in sections.values() for row in rows if row.is_open}
        undecided = (each for each in listed.values() if not busy_phase(each.item.id))
        return render(
            "inbox.html",
            inbox=inbox,
            sections=sections,
            undecided=len(open_rows),
            by_project=Counter(result.record.plan.project for result in undecided),
            clear=[open_rows[r.item.id] for r in inbox.clear_to_accept() if r.item.id in open_rows],
            tonight=state.tonight(),
            activity=state.activity(),
            busy_phase=busy_phase,
            projects=state.projects(),
            project=project,
        )

    def run(self, run_id: str) -> str:
        render, state = self.renderer(), self._app_state
        record, _ = history.find_run(self._session, run_id)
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
        render = self.renderer()
        record, mirror = history.find_run(self._session, run_id)
        between = own_range(mirror, record)
        view = diff_view(mirror, *between, commentable=False) if between else None
        return render("run_changes.html", record=record, view=view)

    def history(self) -> str:
        render = self.renderer()
        page = min(max(request.args.get("page", 1, type=int), 1), 10**6)
        entries = history.past_decisions(self._session, _PAGE_DECISIONS + 1, (page - 1) * _PAGE_DECISIONS)
        has_more = len(entries) > _PAGE_DECISIONS
        return render("history.html", entries=entries[:_PAGE_DECISIONS], page=page, has_more=has_more)

    def lanes(self) -> str:
        render = self.renderer()
        lanes = history.lane_stats(self._session, _LANE_DAYS)
        candidates = history.candidate_stats(self._session, _LANE_DAYS)
        return render("lanes.html", lanes=lanes, candidates=candidates, days=_LANE_DAYS)

    def notices(self) -> str:
        return render_template("notices.html")

    def _phase_of_run(self, record: RunRecord) -> Phase | None:
        """Return what is going on in a run. None once it is over."""
        running = self._app_state.activity().running.get(record.plan.item_id)
        if running and running.plan.run_id == record.plan.part_of and not record.ending:
            return Phase.RUNNING
        if running and running.plan.run_id == record.plan.run_id:
            return Phase.CROSS_CHECKING if record.ending else Phase.RUNNING
        record, _ = history.find_run(self._session, record.plan.run_id)  # it may have ended meanwhile
        return None if record.ending else Phase.ORPHANED

    def _decided(self, item_id: str) -> Result | None:
        """Return a result that has left the inbox, as it was last listed if this server has listed it."""
        listed = self._app_state.last_listed
        if item_id not in listed and (result := watching.decided_result(self._session, item_id)):
            listed[item_id] = result
        return listed.get(item_id)
