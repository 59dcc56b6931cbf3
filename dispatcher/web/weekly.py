"""The weekly review, one item at a time. The ledger knows which have had a decision today."""

import time
from collections import deque

from flask import Blueprint, request
from flask.typing import ResponseReturnValue

from dispatcher.dates import day_of, start_of
from dispatcher.domain.weekly import Choice, Section, still_to_review
from dispatcher.errors import UsageError
from dispatcher.operations import weekly
from dispatcher.operations.weekly import Decided
from dispatcher.views.weekly import HEADINGS, outcome_sentence
from dispatcher.web.moves import requested_move
from dispatcher.web.pages import Pages
from dispatcher.web.project_filter import chosen_project
from dispatcher.web.replies import reply
from dispatcher.web.state import AppState

_MOST_UNDONE = 500


def weekly_routes(app_state: AppState, pages: Pages) -> Blueprint:
    routes = Blueprint("weekly", __name__)
    session = app_state.session
    undoable: deque[Decided] = deque(maxlen=_MOST_UNDONE)

    @routes.get("/weekly")
    def page() -> str:
        render = pages.renderer()
        review = app_state.weekly(chosen_project(session.config))
        since = request.args.get("since", start_of(day_of(time.time())), type=float)
        left = still_to_review(review.sections, since)
        unfinished = [section for section, items in left.items() if items]
        asked = (each for each in unfinished if each == request.args.get("list"))
        section = next(asked, next(iter(unfinished), None))
        return render(
            "weekly.html",
            review=review,
            headings=HEADINGS | {Section.INBOX: "Captured"},  # on the page, the inbox has the results
            every_choice=list(Choice),
            left=left,
            section=section,
            shown=section and weekly.look_at(session, left[section][0].item.id),
            closing={each: review.sections[each] for each in Section if not each.needs_decisions},
            last=next(iter(list(undoable)[-1:]), None),
            projects=app_state.projects(),
        )

    @routes.post("/weekly/<path:item_id>")
    def decide(item_id: str) -> ResponseReturnValue:
        def carry_out() -> str:
            decided = weekly.decide(session, *requested_move(session, item_id))
            undoable.append(decided)
            return outcome_sentence(decided)

        return reply(app_state, item_id, carry_out)

    @routes.post("/weekly-undo/<path:item_id>")
    def undo(item_id: str) -> ResponseReturnValue:
        """Take back the latest decision on the item that the button named."""

        def take_back() -> str:
            earlier = [each for each in list(undoable) if each.before.listed.item.id == item_id]
            if not earlier:
                raise UsageError(f"the decision on item {item_id} can no longer be undone here")
            undoable.remove(earlier[-1])
            weekly.undo(session, earlier[-1])
            return f"Item {item_id} is back as it was."

        return reply(app_state, item_id, take_back)

    return routes
