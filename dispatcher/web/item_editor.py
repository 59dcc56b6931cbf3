"""The form in which an item is added or edited."""

import json
from functools import partial

from flask import Blueprint, abort, request, url_for
from flask.typing import ResponseReturnValue

from dispatcher.domain.item import Priority
from dispatcher.operations import item_form
from dispatcher.web.pages import Pages
from dispatcher.web.project_filter import own_page
from dispatcher.web.replies import reply
from dispatcher.web.state import AppState


def editor_routes(app_state: AppState, pages: Pages) -> Blueprint:
    routes = Blueprint("editor", __name__)
    session = app_state.session

    @routes.get("/add")
    @routes.get("/edit/<path:item_id>")
    def page(item_id: str | None = None) -> str:
        render = pages.renderer()
        return render(
            "item_editor.html",
            form=item_form.open_form(session, item_id),
            back=_way_back(item_id),
            priorities=list(Priority),
            projects=app_state.projects(),
            lanes=list(session.config.lanes),
        )

    @routes.post("/add")
    def add() -> ResponseReturnValue:
        def store(typed: dict[str, str]) -> str:
            return f"Item {item_form.add(session, typed).id} is added."

        return reply(app_state, "", partial(store, _typed(_shown())), url_for("lists.first"))

    @routes.post("/edit/<path:item_id>")
    def edit(item_id: str) -> ResponseReturnValue:
        def store(shown: dict[str, str]) -> str:
            return item_form.edit(session, item_id, shown, _typed(shown)).message

        return reply(app_state, item_id, partial(store, _shown()), _way_back(item_id))

    return routes


def _shown() -> dict[str, str]:
    """Return the texts that the form was filled with."""
    try:
        return {name: str(text) for name, text in json.loads(request.form["shown"]).items()}
    except (ValueError, AttributeError):
        abort(400, "The form does not say what it was showing.")


def _typed(shown: dict[str, str]) -> dict[str, str]:
    """Return the texts that have been changed."""
    sent = {name: _as_sent(request.form[name]) for name in shown if name in request.form}
    return {name: text for name, text in sent.items() if text != _as_sent(shown[name])}


def _as_sent(text: str) -> str:
    """Return the text as it is after a round trip through a browser, but with plain line ends."""
    return text.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")


def _way_back(item_id: str | None) -> str:
    """Return the list or the review that the person came from, or else the item's page."""
    usual = url_for("item", item_id=item_id) if item_id else url_for("lists.first")
    return own_page(request.values.get("back", "")) or usual
