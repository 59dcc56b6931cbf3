"""Answering a form: do what it asks, and say where to go next."""

from collections.abc import Callable

from flask import jsonify, redirect, render_template, url_for
from flask.typing import ResponseReturnValue

from dispatcher.operations import notices
from dispatcher.operations.notices import Outcome
from dispatcher.web.state import AppState, is_from_script


def reply(
    app_state: AppState, item_id: str, action: Callable[[], Outcome | None], next_page: str | None = None
) -> ResponseReturnValue:
    """Do an action. The script gets its refusal, which may quote what was typed, and nobody else does."""
    if not is_from_script():
        app_state.report(item_id, action)
        return redirect(next_page or url_for("lists.first"), 303)
    try:
        if outcome := action():
            notices.notify(app_state.session, item_id, outcome)
    except Exception as error:
        refusal = render_template("notices.html", own_refusal=notices.notice_of(item_id, error))
        return jsonify(done=False, refusal=refusal)
    return jsonify(done=True, next=next_page)
