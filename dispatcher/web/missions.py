"""A mission's page, and the forms that pause, resume, approve and cancel it."""

from collections.abc import Callable

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from dispatcher.operations import missions
from dispatcher.views.missions import contract_lines, mission_json
from dispatcher.web.pages import Pages
from dispatcher.web.replies import reply
from dispatcher.web.state import AppState


def mission_routes(app_state: AppState, pages: Pages) -> Blueprint:
    routes = Blueprint("missions", __name__, url_prefix="/missions/<mission_id>")
    session = app_state.session

    @routes.get("")
    def page(mission_id: str) -> str:
        render = pages.renderer()
        report = missions.show(session, mission_id)
        return render("mission.html", report=report, data=mission_json(report), contract_lines=contract_lines)

    @routes.post("")
    def change(mission_id: str) -> ResponseReturnValue:
        actions: dict[str, Callable[[], missions.MissionReport]] = {
            "pause": lambda: missions.pause(session, mission_id),
            "resume": lambda: missions.resume(session, mission_id),
            "approve": lambda: missions.approve(session, mission_id, request.form["contract"]),
            "cancel": lambda: missions.cancel(session, mission_id),
        }
        action = actions.get(request.form.get("action", "")) or abort(400, "There is no such action.")
        return reply(app_state, "", lambda: f"Mission {mission_id} is {action().mission.state.words}.")

    return routes
