"""The lists and tonight's queue, with a search and a filter by label, and the moves of their items."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from flask import Blueprint, abort, redirect, request, url_for
from flask.typing import ResponseReturnValue

from dispatcher.domain.listing import ListedItem, matches
from dispatcher.domain.lists import ListName, sort_into_lists
from dispatcher.errors import UsageError
from dispatcher.operations import reordering, undoing, weekly
from dispatcher.views.weekly import outcome_sentence
from dispatcher.web.moves import requested_move
from dispatcher.web.pages import Pages
from dispatcher.web.project_filter import chosen_project
from dispatcher.web.replies import reply
from dispatcher.web.state import AppState

_PAGE_ITEMS = 50
_QUEUE = "queue"
_HEADINGS = {
    ListName.INBOX: "Captured",
    ListName.NEXT: "Next actions",
    _QUEUE: "Queue for tonight",
    ListName.WAITING: "Waiting for",
    ListName.SOMEDAY: "Someday",
    ListName.DEFERRED: "Deferred",
    ListName.DONE: "Done",
    ListName.DROPPED: "Dropped",
}


@dataclass(frozen=True)
class _Filter:
    project: str | None
    label: str
    text: str

    def passes(self, listed: ListedItem) -> bool:
        labels = [self.label] if self.label else []
        return self.project in (None, listed.item.project) and matches(listed.item, labels, self.text)


def list_routes(app_state: AppState, pages: Pages) -> Blueprint:
    routes = Blueprint("lists", __name__)
    session = app_state.session

    def wanted() -> _Filter:
        given = request.args
        return _Filter(chosen_project(session.config), given.get("label", ""), given.get("q", "").strip())

    def lists_of(items: Sequence[ListedItem]) -> dict[str, list[ListedItem]]:
        queue = [item.id for item in app_state.tonight().queue]
        passing = {each.item.id: each for each in filter(wanted().passes, items)}
        lists = sort_into_lists(passing.values(), time.time(), queue)
        queued = [passing[item_id] for item_id in queue if item_id in passing]
        return {_QUEUE: queued, **{name.value: members for name, members in lists.items()}}

    @routes.get("/lists")
    def first() -> ResponseReturnValue:
        return redirect(url_for(".page", name=ListName.NEXT))

    @routes.get("/lists/<name>")
    def page(name: str) -> str:
        if name not in _HEADINGS:
            abort(404, "There is no such list.")
        render, busy_phase = pages.renderer(), app_state.busy_phases()
        closed = [each for each in ListName if each.is_closed]
        with_closed = name in closed or bool(wanted().text)  # they are many, so a tracker is seldom asked
        listing = app_state.listing(with_closed=with_closed)
        lists = lists_of(listing.items)
        last_page = max(-(-len(lists[name]) // _PAGE_ITEMS), 1)
        number = min(max(request.args.get("page", 1, type=int), 1), last_page)
        shown = lists[name][(number - 1) * _PAGE_ITEMS : number * _PAGE_ITEMS]
        return render(
            "lists.html",
            name=name,
            headings=_HEADINGS,
            counts={each: len(lists[each]) for each in lists if with_closed or each not in closed},
            shown=shown,
            choices=weekly.choices_of(session, shown),
            busy_phase=busy_phase,
            tonight=app_state.tonight(),
            wanted=wanted(),
            labels=sorted({label for each in listing.items for label in each.item.labels}, key=str.casefold),
            projects=app_state.projects(),
            damage=listing.damage,
            page=number,
            last_page=last_page,
        )

    @routes.post("/moves/<path:item_id>")
    def move(item_id: str) -> ResponseReturnValue:
        def choose() -> str:
            return outcome_sentence(weekly.choose(session, *requested_move(session, item_id)))

        return reply(app_state, item_id, lambda: undoing.undoable(session, item_id, choose))

    @routes.post("/queue/<any(first, up, down, last):place>/<path:item_id>")
    def reorder(place: str, item_id: str) -> ResponseReturnValue:
        """Move an item. Up and down pass the next item that the filters let through."""

        def shift() -> str:
            ids = [each.item.id for each in lists_of(app_state.listing(with_closed=False).items)[_QUEUE]]
            if item_id not in ids:
                raise UsageError(f"item {item_id} is no longer in the queue, so the order was not changed")
            index = ids.index(item_id)
            before = ids[index - 1] if place == "up" and index else None
            after = ids[index + 1] if place == "down" and ids[index + 1 :] else None
            moved = [item_id] if before or after or place in ("first", "last") else []
            queue = reordering.reorder(session, moved, before=before, after=after, last=place == "last")
            number = next((number for number, item in enumerate(queue, 1) if item.id == item_id), None)
            return f"Item {item_id} is number {number} of {len(queue)} in the queue."

        return reply(app_state, item_id, shift)

    return routes
