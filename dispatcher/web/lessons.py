"""The page that lists the lessons."""

from flask import Blueprint

from dispatcher.web.pages import Pages
from dispatcher.web.state import AppState


def lesson_routes(app_state: AppState, pages: Pages) -> Blueprint:
    routes = Blueprint("lessons", __name__)

    @routes.get("/lessons")
    def page() -> str:
        render = pages.renderer()
        return render("lessons.html")

    return routes
