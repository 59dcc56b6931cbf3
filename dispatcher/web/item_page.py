"""An item's page: its result with a diff and the decisions, or where it stands if it has no result yet."""

from flask import redirect, request, url_for
from flask.typing import ResponseReturnValue

from dispatcher.decisions.seen import fingerprint
from dispatcher.domain.item import Item
from dispatcher.domain.mission import MissionState
from dispatcher.domain.proposal import PROPOSAL_FILE
from dispatcher.repository.mirror import Mirror
from dispatcher.results.inbox import look_up
from dispatcher.results.phase import Phase
from dispatcher.results.proposal_result import ProposalResult
from dispatcher.results.result import Result
from dispatcher.results.revisions import Range, Ranges, ranges_of
from dispatcher.web.diff import diff_view
from dispatcher.web.pages import Pages
from dispatcher.web.state import AppState


class ItemPage:
    def __init__(self, app_state: AppState, pages: Pages) -> None:
        self._app_state = app_state
        self._context = app_state.context
        self._pages = pages

    def item(self, item_id: str) -> ResponseReturnValue:
        render, context, ledger = self._pages.renderer(), self._context, self._context.ledger
        snapshot, phase_of = self._app_state.phases()
        item = context.tracker.get(item_id)
        mission = ledger.missions.find(item.id)
        if mission and mission.state is not MissionState.COMPLETED:
            return redirect(url_for("mission", mission_id=mission.id))
        phase = phase_of(item.id, item.status)
        runs = ledger.runs.history(item.id)
        live = runs[-1] if runs and not runs[-1].ending else None
        shared = {"phase": phase, "live": live, "decisions": ledger.decisions.of_item(item.id)}
        if not (mission or any(run.ending for run in runs)):
            seen = fingerprint(ledger, item, live.plan.run_id if live else None, with_text=True)
            return render("item_without_result.html", item=item, fingerprint=seen, **shared)

        result = look_up(context, snapshot.inbox, item.id)
        row = self._pages.row(result, phase, self._fingerprint(item, result))
        mirror = context.mirror_for(result.record)
        if phase is Phase.OPEN and (text := _text_to_edit(mirror, result)) is not None:
            return render("edit.html", row=row, path=request.args["edit"], text=text)
        ranges = ranges_of(mirror, result, ledger.decisions.of_item(item.id))
        views = _views(result, ranges)
        chosen = next((name for name in views if name and name in request.args), "")
        between = views.get(chosen)
        is_commentable = phase is Phase.OPEN and not (result.as_mission or result.record.plan.is_clarifying)
        ids = [other.item.id for other in snapshot.inbox.results]
        return render(
            "item.html",
            row=row,
            result=result,
            views=list(views),
            chosen=chosen,
            view=between
            and diff_view(mirror, *between, commentable=is_commentable and between[1] == result.work),
            dropped=ranges.dropped,
            green=result.green_tree if chosen == "last_green" else None,
            ids=[each for each in ids if each == item.id or phase_of(each, None) is Phase.OPEN],
            unreachable=snapshot.inbox.unreachable.get(result.record.plan.project),
            lanes=list(context.config.lanes),
            **shared,
        )

    def _fingerprint(self, item: Item, result: Result) -> str:
        return fingerprint(self._context.ledger, item, result.record.plan.run_id, with_text=True)


def _views(result: Result, ranges: Ranges) -> dict[str, Range]:
    """Return the diffs that can be shown, by the parameter that asks for each. The whole change has none."""
    green = result.green_tree
    views = {
        "": (result.fork, result.work) if result.work else None,
        "since": ranges.since_decision,
        "resolution": ranges.resolution,
        "last_green": (result.record.plan.base, green.commit) if green else None,
    }
    return {name: between for name, between in views.items() if between}


def _text_to_edit(mirror: Mirror, result: Result) -> str | None:
    """Return the text of the proposal or of its test, if the request asks to edit one."""
    if not (isinstance(result, ProposalResult) and result.proposal and result.candidate):
        return None
    path = request.args.get("edit")
    is_editable = path in (PROPOSAL_FILE, *result.proposal.tests)
    return mirror.text_of(result.candidate.commit, path) if path and is_editable else None
