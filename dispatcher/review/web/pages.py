"""The routes. Templates escape every value, so item and engine text stays text."""

import itertools
import time
from functools import partial
from typing import Any

from flask import Flask, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from markupsafe import Markup
from werkzeug.exceptions import HTTPException

from dispatcher.domain.record import Record
from dispatcher.domain.text import clip, money, one_line, visible
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.review import decide
from dispatcher.review.inbox import look_up
from dispatcher.review.timeline import Step, folded, timeline
from dispatcher.review.web.desk import Desk
from dispatcher.review.web.highlight import highlighted, paginate
from dispatcher.worker.night import Night, when
from dispatcher.worker.standing import holds_in_force, under_way
from dispatcher.worker.transcript import Transcript
from dispatcher.workspace import history

_PAGE_EVENTS = 200
_LANE_DAYS = 30


def create_app(desk: Desk) -> Flask:
    app, pages = Flask(__name__), Pages(desk)
    app.jinja_options = {
        "trim_blocks": True,
        "lstrip_blocks": True,
        # Nothing that would turn the text around it, or that UTF-8 cannot carry.
        "finalize": lambda value: (
            visible(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        ),
    }
    app.jinja_env.filters |= {
        "money": money,
        "when": when,
        "clip": clip,
        "one_line": one_line,
        "folded": folded,
    }
    app.jinja_env.globals |= {"desk": desk, "timeline_of": pages.timeline_of, "now": time.time}
    app.get("/")(pages.inbox)
    app.get("/lanes")(pages.lanes)
    app.get("/notices")(pages.notices)
    app.get("/items/<path:item_id>")(pages.item)
    app.get("/runs/<run_id>")(pages.run)
    app.post("/items/<path:item_id>")(pages.act)
    app.post("/accept-verified")(pages.accept_verified)
    app.register_error_handler(HTTPException, _refused)
    app.register_error_handler(DispatcherError, _failed)
    return app


class Pages:
    def __init__(self, desk: Desk) -> None:
        self._desk = desk
        self._worker = desk.worker

    def inbox(self) -> str:
        worker, night = self._worker, Night(self._worker)
        return render_template(
            "inbox.html",
            inbox=self._desk.inbox(),
            live=under_way(worker),
            missions=worker.ledger.missions.active(),
            pause=worker.ledger.halts.paused(),
            holds=holds_in_force(worker),
            spent=night.spent(),
            night_began=night.began,
        )

    def lanes(self) -> str:
        lanes = self._worker.ledger.decisions.by_lane(time.time() - _LANE_DAYS * 24 * 3600)
        return render_template("lanes.html", lanes=lanes, days=_LANE_DAYS)

    def notices(self) -> str:
        return render_template("notices.html")

    def item(self, item_id: str) -> str:
        inbox = self._desk.inbox()
        result = look_up(self._worker, inbox, item_id)
        green = result.green_tree if "last_green" in request.args else None
        old, new = (result.record.plan.base, green.commit) if green else (result.fork, result.work)
        mirror = self._worker.layout.mirror(result.record.plan.project)
        pages = paginate(history.diffs(mirror, old, new) if new else [])
        page = _page_number(len(pages))
        ids = [other.item.id for other in inbox.results]
        place = ids.index(result.item.id) if result.item.id in ids else None
        return render_template(
            "item.html",
            result=result,
            green=green,
            parts=highlighted(pages[page - 1]),
            page=page,
            pages=pages,
            place=place,
            ids=ids,
            decisions=self._worker.ledger.decisions.of_item(result.item.id),
            lanes=list(self._worker.config.lanes),
        )

    def run(self, run_id: str) -> str:
        if not (record := self._worker.ledger.runs.find(run_id)):
            abort(404, "There is no such run.")
        count = sum(1 for _ in self._transcript(record).unread())
        last_page = max(-(-count // _PAGE_EVENTS), 1)
        page = _page_number(last_page, default=1 if record.ending else last_page)
        events = enumerate(self._transcript(record).unread())
        shown = itertools.islice(events, (page - 1) * _PAGE_EVENTS, page * _PAGE_EVENTS)
        return render_template("run.html", record=record, events=list(shown), page=page, last_page=last_page)

    def act(self, item_id: str) -> ResponseReturnValue:
        desk, form = self._desk, request.form
        arguments = self._worker, item_id, desk.stop
        match form.get("action"):
            case "accept":
                desk.accept(item_id, form["commit"])
            case "accept-last-green":
                desk.accept(item_id, form["last_green"], last_green=True)
            case "retry":
                note = form.get("note", "").replace("\r\n", "\n").strip()
                options: dict[str, Any] = {"lane": form.get("lane"), "note": note, "fresh": "fresh" in form}
                desk.decide(item_id, partial(decide.retry, *arguments, seen_run=form.get("run"), **options))
            case "discard":
                desk.decide(item_id, partial(decide.discard, *arguments, seen_run=form.get("run")))
            case "restore":
                desk.decide(item_id, partial(decide.restore, *arguments))
            case "dismiss":
                desk.dismiss(item_id)
            case _:
                abort(400, "There is no such action.")
        following = form.get("next")
        return redirect(url_for("item", item_id=following) if following else url_for("inbox"), 303)

    def accept_verified(self) -> ResponseReturnValue:
        """Those that the page showed, and no result that has come in since."""
        for item_id, commit in zip(
            request.form.getlist("item"), request.form.getlist("commit"), strict=False
        ):
            self._desk.accept(item_id, commit)
        return redirect(url_for("inbox"), 303)

    def timeline_of(self, record: Record) -> list[Step]:
        return timeline(self._transcript(record).unread())

    def _transcript(self, record: Record) -> Transcript:
        return Transcript(self._worker.layout.logs(record.plan.run_id))


def _page_number(pages: int, default: int = 1) -> int:
    if (event := request.args.get("event", type=int)) is not None:
        default = event // _PAGE_EVENTS + 1
    return min(max(request.args.get("page", default, type=int), 1), pages)


def _refused(error: HTTPException) -> ResponseReturnValue:
    return render_template("error.html", title=error.name, message=error.description), error.code or 500


def _failed(error: DispatcherError) -> ResponseReturnValue:
    status, title = (
        (404, "Not found") if isinstance(error, UsageError) else (502, "Something is not answering")
    )
    return render_template("error.html", title=title, message=str(error)), status
