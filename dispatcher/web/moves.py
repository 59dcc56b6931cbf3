"""Reading the form that moves an item. The lists, an item's page and the weekly review all have it."""

from flask import abort, request

from dispatcher.domain.weekly import Choice
from dispatcher.operations import weekly
from dispatcher.operations.session import Session
from dispatcher.operations.weekly import Shown


def requested_move(session: Session, item_id: str) -> tuple[Shown, Choice, str]:
    """Return the item, the choice and its text. Raises `Outdated` if the form showed another version."""
    form = request.form
    choice = Choice.__members__.get(form.get("action", "").upper()) or abort(400, "There is no such move.")
    shown = weekly.look_again(session, item_id, form["version"], form.get("seen"))
    return shown, choice, form.get("text", "").strip()
