"""The routes. Templates escape every value, so item and engine text stays text."""

import itertools
import time
from functools import partial
from typing import Any

from flask import Flask, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from markupsafe import Markup
from werkzeug.exceptions import HTTPException

from dispatcher.config.window import format_time
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import clip, escape_controls, money, one_line
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.messages.transcript import Transcript
from dispatcher.policy.schedule import Schedule, night_start
from dispatcher.repository import history
from dispatcher.review import decide
from dispatcher.review.inbox import look_up
from dispatcher.review.queue_entry import Request
from dispatcher.review.timeline import TimelineStep, folded, timeline
from dispatcher.review.web.highlight import highlighted, paginate
from dispatcher.review.web.state import AppState
from dispatcher.service.status import active_runs

_PAGE_EVENTS = 200
_LANE_DAYS = 30


def create_app(app_state: AppState) -> Flask:
    app = Flask(__name__)
    routes = Routes(app_state)
    app.jinja_options = {
        "trim_blocks": True,
        "lstrip_blocks": True,
        # Escape characters that would reverse the text's direction, or that UTF-8 cannot carry.
        "finalize": lambda value: (
            escape_controls(value) if isinstance(value, str) and not isinstance(value, Markup) else value
        ),
    }
    app.jinja_env.filters |= {
        "money": money,
        "format_time": format_time,
        "clip": clip,
        "one_line": one_line,
        "folded": folded,
    }
    app.jinja_env.globals |= {"app_state": app_state, "timeline_of": routes.timeline_of, "now": time.time}
    app.get("/")(routes.inbox)
    app.get("/lanes")(routes.lanes)
    app.get("/notices")(routes.notices)
    app.get("/items/<path:item_id>")(routes.item)
    app.get("/runs/<run_id>")(routes.run)
    app.post("/items/<path:item_id>")(routes.act)
    app.post("/accept-verified")(routes.accept_verified)
    app.register_error_handler(HTTPException, _http_error_page)
    app.register_error_handler(DispatcherError, _dispatcher_error_page)
    return app


class Routes:
    def __init__(self, app_state: AppState) -> None:
        self._app_state = app_state
        self._context = app_state.context

    def inbox(self) -> str:
        context = self._context
        schedule = Schedule(context)
        return render_template(
            "inbox.html",
            inbox=self._app_state.inbox(),
            live=active_runs(context),
            missions=context.ledger.missions.active(),
            pause=context.ledger.kill_switch.paused(),
            holds=context.lanes.holds_in_force(),
            spent=schedule.spent_tonight(),
            night_began=night_start(context.config.service),
        )

    def lanes(self) -> str:
        lanes = self._context.ledger.decisions.by_lane(time.time() - _LANE_DAYS * 24 * 3600)
        return render_template("lanes.html", lanes=lanes, days=_LANE_DAYS)

    def notices(self) -> str:
        return render_template("notices.html")

    def item(self, item_id: str) -> str:
        inbox = self._app_state.inbox()
        result = look_up(self._context, inbox, item_id)
        green = result.green_tree if "last_green" in request.args else None
        old, new = (result.record.plan.base, green.commit) if green else (result.fork, result.work)
        mirror = self._context.state_dir.mirror(result.record.plan.project)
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
            decisions=self._context.ledger.decisions.of_item(result.item.id),
            lanes=list(self._context.config.lanes),
        )

    def run(self, run_id: str) -> str:
        if not (record := self._context.ledger.runs.find(run_id)):
            abort(404, "There is no such run.")
        count = sum(1 for _ in self._transcript(record).read_new())
        last_page = max(-(-count // _PAGE_EVENTS), 1)
        page = _page_number(last_page, default=1 if record.ending else last_page)
        events = enumerate(self._transcript(record).read_new())
        shown = itertools.islice(events, (page - 1) * _PAGE_EVENTS, page * _PAGE_EVENTS)
        return render_template("run.html", record=record, events=list(shown), page=page, last_page=last_page)

    def act(self, item_id: str) -> ResponseReturnValue:
        """Carry out the form's action on an item, and redirect to the next item or to the inbox."""
        app_state = self._app_state
        form = request.form
        arguments = self._context, item_id, app_state.stop
        match form.get("action"):
            case "accept":
                app_state.accept(Request(item_id, form["commit"]))
            case "accept-last-green":
                app_state.accept(Request(item_id, form["last_green"], last_green=True))
            case "approve":
                app_state.approve(item_id, form["proposal"])
            case "retry":
                note = form.get("note", "").replace("\r\n", "\n").strip()
                options: dict[str, Any] = {"lane": form.get("lane"), "note": note, "fresh": "fresh" in form}
                app_state.decide(
                    item_id, partial(decide.retry, *arguments, seen_run=form.get("run"), **options)
                )
            case "discard":
                app_state.decide(item_id, partial(decide.discard, *arguments, seen_run=form.get("run")))
            case "restore":
                app_state.decide(item_id, partial(decide.restore, *arguments))
            case "dismiss":
                app_state.dismiss(item_id)
            case _:
                abort(400, "There is no such action.")
        next_item = form.get("next")
        return redirect(url_for("item", item_id=next_item) if next_item else url_for("inbox"), 303)

    def accept_verified(self) -> ResponseReturnValue:
        """Accept the results that the page showed, and none that has come in since."""
        shown = zip(request.form.getlist("item"), request.form.getlist("commit"), strict=False)
        self._app_state.accept(*(Request(item_id, commit) for item_id, commit in shown))
        return redirect(url_for("inbox"), 303)

    def timeline_of(self, record: RunRecord) -> list[TimelineStep]:
        return timeline(self._transcript(record).read_new())

    def _transcript(self, record: RunRecord) -> Transcript:
        return Transcript(self._context.state_dir.logs(record.plan.run_id))


def _page_number(pages: int, default: int = 1) -> int:
    """Return the page that the request asks for with `page` or `event`, kept within 1 to `pages`."""
    if (event := request.args.get("event", type=int)) is not None:
        default = event // _PAGE_EVENTS + 1
    return min(max(request.args.get("page", default, type=int), 1), pages)


def _http_error_page(error: HTTPException) -> ResponseReturnValue:
    return render_template("error.html", title=error.name, message=error.description), error.code or 500


def _dispatcher_error_page(error: DispatcherError) -> ResponseReturnValue:
    if isinstance(error, UsageError):
        return render_template("error.html", title="Not found", message=str(error)), 404
    return render_template("error.html", title="Something is not answering", message=str(error)), 502
