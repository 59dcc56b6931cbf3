"""The page that lists the lessons, and the forms that change them."""

from collections.abc import Callable

from flask import Blueprint, abort, request
from flask.typing import ResponseReturnValue

from dispatcher.domain.lesson import Lesson
from dispatcher.operations import lessons
from dispatcher.web.pages import Pages
from dispatcher.web.project_filter import chosen_project
from dispatcher.web.replies import reply
from dispatcher.web.state import AppState


def lesson_routes(app_state: AppState, pages: Pages) -> Blueprint:
    routes = Blueprint("lessons", __name__)
    session = app_state.session

    @routes.get("/lessons")
    def page() -> str:
        render = pages.renderer()
        listed = lessons.list_lessons(session, chosen_project(session.config))
        return render("lessons.html", lessons=listed[::-1], projects=app_state.projects())

    @routes.post("/lessons")
    def add() -> ResponseReturnValue:
        def store() -> str:
            lesson = lessons.add(session, request.form.get("project"), request.form["text"], _files())
            return f"Lesson {lesson.id} is added to project {lesson.project}."

        return reply(app_state, "", store)

    @routes.post("/lessons/<lesson_id>")
    def change(lesson_id: str) -> ResponseReturnValue:
        """The notice quotes the lesson, so that one which is removed by mistake can be added again."""
        actions: dict[str, tuple[str, Callable[[], Lesson]]] = {
            "approve": ("approved", lambda: lessons.approve(session, lesson_id)),
            "remove": ("removed", lambda: lessons.remove(session, lesson_id)),
            "edit": ("saved", lambda: lessons.edit(session, lesson_id, request.form["text"], _files())),
        }
        done, action = actions.get(request.form.get("action", "")) or abort(400, "There is no such action.")
        return reply(app_state, "", lambda: f"Lesson {lesson_id} is {done}: {action().text}")

    return routes


def _files() -> list[str]:
    return [path.strip() for path in request.form.get("files", "").split(",") if path.strip()]
