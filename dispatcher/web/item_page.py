"""An item's page: its result with a diff and the decisions, or where it stands if it has no result yet."""

from dataclasses import replace

from flask import abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from dispatcher.domain.mission import MissionState
from dispatcher.domain.unchecked import Span
from dispatcher.operations import items, missions, reviewing, watching
from dispatcher.operations.approved_tests import approved_tests
from dispatcher.repository.mirror import Mirror
from dispatcher.results.conversation import conversation
from dispatcher.results.inbox import Inbox
from dispatcher.results.phase import Phase
from dispatcher.results.proposal_result import ProposalResult
from dispatcher.results.result import Result
from dispatcher.results.revisions import Range, Ranges, ranges_of
from dispatcher.web.diff import diff_view
from dispatcher.web.pages import Pages
from dispatcher.web.project_filter import in_chosen_project
from dispatcher.web.state import AppState


class ItemPage:
    def __init__(self, app_state: AppState, pages: Pages) -> None:
        self._app_state = app_state
        self._session = app_state.session
        self._pages = pages

    def item(self, item_id: str) -> ResponseReturnValue:
        render, session = self._pages.renderer(), self._session
        snapshot, phase_of = self._app_state.phases()
        history = items.show(session, item_id)
        item = history.item or abort(502, "The tracker does not answer.")
        mission = missions.find(session, item.id)
        if mission and mission.state is not MissionState.COMPLETED:
            return redirect(url_for("missions.page", mission_id=mission.id))
        phase = phase_of(item.id, item.status)
        notice = self._app_state.notices().get(item.id)
        live = next((run for run in history.runs[-1:] if not run.ending), None)
        tests = approved_tests(session, item)
        if amended := next((test for test in tests if test.path == request.args.get("edit")), None):
            seen = watching.fingerprint_of(
                session, item, history.runs[-1].plan.run_id if history.runs else None
            )
            return render("edit.html", item=item, seen=seen, path=amended.path, text=amended.text)
        shared = {"phase": phase, "live": live, "approved_tests": tests}
        if not (mission or any(run.ending for run in history.runs)):
            seen = watching.fingerprint_of(session, item, live.plan.run_id if live else None)
            turns = conversation(item.comments, history.runs, history.decisions)
            return render(
                "item_without_result.html",
                item=item,
                fingerprint=seen,
                notice=notice,
                turns=turns,
                **shared,
            )

        details = reviewing.result_details(session, snapshot.inbox, item.id, request.args.get("candidate"))
        result, mirror = details.result, details.mirror
        seen = watching.fingerprint_of(session, item, result.record.plan.run_id)
        row = self._pages.row(result, phase, seen, notice)
        if phase is Phase.OPEN and (text := _text_to_edit(mirror, result)) is not None:
            return render(
                "edit.html",
                item=item,
                seen=seen,
                plan=result.record.plan,
                path=request.args["edit"],
                text=text,
            )
        ranges = ranges_of(mirror, result, details.decisions)
        views = _views(result, ranges)
        chosen = next((name for name in views if name and name in request.args), "")
        between = views.get(chosen)
        is_commentable = row.may_retry and not (result.record.plan.is_clarifying or result.record.preferred)
        is_commentable &= between is not None and between[1] == result.commit
        view = between and diff_view(
            mirror, *between, commentable=is_commentable, unchecked=_marked(result, chosen)
        )
        ids = [other.item.id for other in in_chosen_project(snapshot.inbox, session.config).results]
        return render(
            "item.html",
            row=row,
            result=result,
            views=list(views),
            chosen=chosen,
            view=view.of_unchecked_lines() if view and chosen == "unchecked" else view,
            details=details,
            about_group=Inbox([result]).about(result.group) if row.is_open else (),
            dropped=ranges.dropped,
            green=result.standing.green_tree if chosen == "last_green" else None,
            ids=[each for each in ids if each == item.id or phase_of(each, None) is Phase.OPEN],
            unreachable=snapshot.inbox.unreachable.get(result.record.plan.project),
            lanes=list(session.config.lanes),
            **shared,
        )


def _views(result: Result, ranges: Ranges) -> dict[str, Range]:
    """Return the diffs that can be shown, by the parameter that asks for each. The whole change has none."""
    green = result.standing.green_tree
    whole = (result.work.fork, result.work.commit) if result.work else None
    views = {
        "": whole,
        "unchecked": whole if result.unchecked and result.unchecked.spans else None,
        "since": ranges.since_decision,
        "resolution": ranges.resolution,
        "last_green": (result.record.plan.base, green.commit) if green else None,
    }
    return {name: between for name, between in views.items() if between}


def _marked(result: Result, view: str) -> list[Span]:
    """Return the unchecked lines that a view can mark. They are numbered as in the whole change."""
    spans = result.unchecked.spans if result.unchecked else ()
    if view == "since":  # only its new side is the same
        return [replace(span, removed=range(0)) for span in spans if span.added]
    return list(spans) if view in ("", "unchecked") else []


def _text_to_edit(mirror: Mirror, result: Result) -> str | None:
    """Return the text of the proposal or of its test, if the request asks to edit one."""
    if not (isinstance(result, ProposalResult) and result.proposal and result.candidate):
        return None
    path = request.args.get("edit")
    is_editable = path in (result.record.plan.proposal_file, *result.proposal.all_tests)
    return mirror.text_of(result.candidate.commit, path) if path and is_editable else None
