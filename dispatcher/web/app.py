"""The Flask app: its routes, its template filters and its error pages. Templates escape every value."""

import re
import time
from collections.abc import Callable
from functools import partial
from urllib.parse import quote, urlencode

from flask import Flask, render_template, request
from flask.typing import ResponseReturnValue
from markupsafe import Markup
from werkzeug.exceptions import HTTPException, RequestEntityTooLarge

from dispatcher.config.window import format_time
from dispatcher.dates import date_text
from dispatcher.domain.evidence import digest
from dispatcher.domain.text import clip, counted, escape_controls, join_names, money, one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.operations.reviewing import run_commits
from dispatcher.operations.session import BadConfig
from dispatcher.operations.status_line import status_line
from dispatcher.operations.worker_state import worker_state
from dispatcher.results.subject import repeat_command
from dispatcher.results.timeline import folded
from dispatcher.views import conversation
from dispatcher.views.candidates import diff_size, held_back_word
from dispatcher.views.lists import age, is_overdue, wait_text
from dispatcher.views.runs import spend
from dispatcher.web.actions import Actions
from dispatcher.web.changes import ChangeStream
from dispatcher.web.diff import diff_routes, name_html
from dispatcher.web.item_editor import editor_routes
from dispatcher.web.item_page import ItemPage
from dispatcher.web.lessons import lesson_routes
from dispatcher.web.lists import list_routes
from dispatcher.web.missions import mission_routes
from dispatcher.web.pages import Pages
from dispatcher.web.project_filter import chosen_project, project_routes
from dispatcher.web.state import AppState
from dispatcher.web.weekly import weekly_routes

_LARGEST_FORM_BYTES = 2_000_000


def create_app(app_state: AppState) -> Flask:
    app = Flask(__name__)
    app.config.update(MAX_CONTENT_LENGTH=_LARGEST_FORM_BYTES, MAX_FORM_MEMORY_SIZE=_LARGEST_FORM_BYTES)
    app.jinja_options = {
        "trim_blocks": True,
        "lstrip_blocks": True,
        # Escape characters that would reverse the text's direction, or that UTF-8 cannot carry.
        "finalize": lambda value: (
            escape_controls(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        ),
    }
    filters: list[Callable[..., object]] = [money, spend, format_time, date_text, counted, join_names, digest]
    filters += [clip, one_line, as_sentence, with_code, name_html, folded, diff_size, held_back_word]
    app.jinja_env.filters |= {each.__name__: each for each in filters}
    app.jinja_env.globals |= {each.__name__: each for each in (age, is_overdue, wait_text, this_page)}
    app.jinja_env.globals |= {
        "app_state": app_state,
        "chosen_project": lambda: chosen_project(app_state.session.config),
        "now": time.time,
        "repeat_command": repeat_command,
        "run_commits": partial(run_commits, app_state.session),
        "status_line": partial(status_line, app_state.session),
        "words": conversation,
        "worker_state": partial(worker_state, app_state.session),
    }

    changes = ChangeStream(app_state)
    pages, actions = Pages(app_state, changes), Actions(app_state)
    app.get("/")(pages.inbox)
    app.get("/items/<path:item_id>")(ItemPage(app_state, pages).item)
    app.get("/runs/<run_id>")(pages.run)
    app.get("/runs/<run_id>/changes")(pages.run_changes)
    app.get("/history")(pages.history)
    app.get("/lanes")(pages.lanes)
    app.get("/notices")(pages.notices)
    app.get("/events")(changes.events)
    app.post("/items/<path:item_id>")(actions.act)
    app.post("/accept-verified")(actions.accept_verified)
    app.post("/capture")(actions.capture)
    app.post("/notices")(actions.dismiss)
    app.post("/pause")(actions.pause)
    app.post("/resume")(actions.resume)
    app.register_blueprint(diff_routes(app_state.session))
    app.register_blueprint(project_routes())
    for routes in (list_routes, editor_routes, weekly_routes, lesson_routes, mission_routes):
        app.register_blueprint(routes(app_state, pages))
    app.register_error_handler(HTTPException, _http_error_page)
    app.register_error_handler(DispatcherError, _dispatcher_error_page)
    return app


def with_code(text: str) -> Markup:
    """Return text with whatever is in backticks set as code."""
    pieces = re.split(r"`([^`\n]+)`", escape_controls(text))
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if number % 2 else piece
        for number, piece in enumerate(pieces)
    )


def as_sentence(text: str) -> str:
    return f"{text[:1].upper()}{text[1:]}{'' if text.endswith(tuple('.?!…')) else '.'}"


def this_page(**changes: object) -> str:
    """Return the page's own address with some parameters changed. None removes one."""
    given = {name: value for name, value in request.args.items() if name != "row"}  # the script adds those
    query = urlencode({name: value for name, value in (given | changes).items() if value is not None})
    return quote(request.path) + (f"?{query}" if query else "")


def _http_error_page(error: HTTPException) -> ResponseReturnValue:
    message = error.description
    if isinstance(error, RequestEntityTooLarge):
        message = f"That is over {_LARGEST_FORM_BYTES // 10**6} MB, so nothing was changed. Shorten it."
    code = error.code or 500
    return render_template("error.html", title=error.name, message=message, code=code), code


def _dispatcher_error_page(error: DispatcherError) -> ResponseReturnValue:
    if isinstance(error, BadConfig):
        title, code = "The config cannot be used", 503
    else:
        title, code = (
            ("Not found", 404) if isinstance(error, UsageError) else ("Something is not answering", 502)
        )
    return render_template("error.html", title=title, message=str(error), code=code), code
