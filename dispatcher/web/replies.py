"""Answering a form: do what it asks, and say where to go next."""

from collections.abc import Callable
from urllib.parse import urlsplit

from flask import jsonify, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from dispatcher.operations import notices
from dispatcher.operations.notices import Outcome
from dispatcher.web.state import AppState, is_from_script


def reply(
    app_state: AppState, item_id: str, action: Callable[[], Outcome | None], next_page: str | None = None
) -> ResponseReturnValue:
    """Do an action, and lead to `next_page`. With none, or on a refusal, the browser stays on its page.

    The script gets its refusal, which may quote what was typed, and nobody else does.
    """
    if not is_from_script():
        notice = app_state.report(item_id, action)
        is_refused = notice and notice.is_refusal
        return redirect(next_page if next_page and not is_refused else _page_of_form(), 303)
    try:
        if outcome := action():
            notices.notify(app_state.session, item_id, outcome)
    except Exception as error:
        refusal = render_template("notices.html", own_refusal=notices.notice_of(item_id, error))
        return jsonify(done=False, refusal=refusal)
    return jsonify(done=True, next=next_page)


def _page_of_form() -> str:
    referrer = request.referrer or ""
    return referrer if urlsplit(referrer).netloc == request.host else url_for("inbox")
