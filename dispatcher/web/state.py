"""What all the pages share: the cached inbox, the work in the background, and each item's phase."""

import contextlib
import functools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

from flask import request

from dispatcher.domain.decision import Notice
from dispatcher.domain.item import Status
from dispatcher.domain.listing import CLOSED
from dispatcher.domain.mission import Mission
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.messages.transcript import Transcript
from dispatcher.operations import items, listing, missions, watching, weekly
from dispatcher.operations.decision_queue import DecisionQueue
from dispatcher.operations.listing import Listing
from dispatcher.operations.notices import Outcome, notify, recent_notices
from dispatcher.operations.pull_requests import PullRequestLinks
from dispatcher.operations.session import Session
from dispatcher.operations.watching import Activity, Snapshot, Tonight
from dispatcher.operations.weekly import Shown, WeeklyReview
from dispatcher.results.phase import Phase, phase_in_queue, phase_of_run
from dispatcher.results.result import Result
from dispatcher.results.timeline import TimelineStep, timeline
from dispatcher.web.cache import Cached
from dispatcher.web.graph import Drawing, draw
from dispatcher.web.project_filter import chosen_project
from engines.contract import Interrupted

# A change in a repository or an outside tracker gives no sign here, so they are asked again this often.
POLL_SECONDS = 30
_RELOAD_SECONDS = 2  # the same, for a page that a person has just asked for
_ACTIVITY_SECONDS = 1  # nor does the death of a worker give a sign
_MOST_REMEMBERED = 2000


class AppState:
    def __init__(self, session: Session, queue: DecisionQueue) -> None:
        self.session = session
        self.queue = queue
        self.pull_requests = PullRequestLinks(session)
        self.started: dict[str, Phase] = {}  # the items that this server has been asked to run or prove
        self.last_listed: dict[str, Result] = {}  # so that a row can stay once its result is decided
        self._snapshot = Cached(self._take_snapshot, self.version)
        self._tonight = Cached(partial(watching.tonight, session), self.version)
        self._activity = Cached(
            partial(watching.activity, session), lambda: watching.versions(session).ledger
        )
        self._listings: dict[bool, Cached[Listing]] = {}
        self._reviews: dict[str | None, Cached[WeeklyReview]] = {}
        self._drawings: dict[str, Cached[Drawing]] = {}
        self._ended_timeline = functools.lru_cache(maxsize=1000)(self._timeline)
        self._runs = ThreadPoolExecutor(session.config.service.concurrency, thread_name_prefix="run")
        self._short_jobs = ThreadPoolExecutor(thread_name_prefix="job")

    def version(self) -> object:
        """A notice counts too, as the only sign that a request has changed an outside tracker."""
        return watching.versions(self.session).inbox, list(self.notices().values())

    def notices(self) -> dict[str, Notice]:
        return recent_notices(self.session)

    def snapshot(self) -> Snapshot:
        return self._snapshot.get(_max_age())

    def tonight(self) -> Tonight:
        """Return the whole queue, whose order is one for all projects, and the chosen project's requests."""
        tonight, config = self._tonight.get(_max_age()), self.session.config
        project = chosen_project(config)
        return replace(tonight, requests=tonight.requests.of_project(config, project)) if project else tonight

    def activity(self) -> Activity:
        return self._activity.get(_ACTIVITY_SECONDS)

    def listing(self, *, with_closed: bool) -> Listing:
        statuses = [status for status in Status if with_closed or status not in CLOSED]
        cached = Cached(partial(listing.list_items, self.session, statuses, None), self.version)
        return self._listings.setdefault(with_closed, cached).get(_max_age())

    def weekly(self, project: str | None) -> WeeklyReview:
        cached = Cached(partial(weekly.weekly, self.session, project), self.version)
        return self._reviews.setdefault(project, cached).get(_max_age())

    def look_at(self, item_id: str) -> Shown | None:
        """Return an item with the moves that fit it, or None for a mission, which is on no list."""
        with contextlib.suppress(UsageError):
            return None if missions.find(self.session, item_id) else weekly.look_at(self.session, item_id)
        return None

    def projects(self) -> list[str]:
        """Return the projects to choose from: the config's, and any that the tracker gives its open items."""
        config = self.session.config
        listed = self.listing(with_closed=False).items if config.tracker_supplies_projects else ()
        names = (
            *config.projects,
            *sorted({each.item.project or "" for each in listed}),
            chosen_project(config),
        )
        return list(dict.fromkeys(filter(None, names)))

    def drawing(self, mission: Mission) -> Drawing:
        def work_out() -> Drawing:
            return draw(missions.members(self.session, mission))

        return self._drawings.setdefault(mission.id, Cached(work_out, self.version)).get(_max_age())

    def transcript(self, run_id: str) -> Transcript:
        return Transcript(items.log_folder(self.session, run_id))

    def timeline(self, record: RunRecord) -> list[TimelineStep]:
        return (self._ended_timeline if record.ending else self._timeline)(record.plan.run_id)

    def busy_phases(self) -> Callable[[str], Phase | None]:
        """Return a function from an item to its phase, if something is being done with it at this moment."""
        under_way, started = self.queue.under_way, dict(self.started)
        activity = self.activity()

        def busy_phase(item_id: str) -> Phase | None:
            if item_id in activity.queued:
                return phase_in_queue(activity.queued[item_id], is_under_way=item_id in under_way)
            if record := activity.running.get(item_id):
                return phase_of_run(record)
            return started.get(item_id)

        return busy_phase

    def phases(self) -> tuple[Snapshot, Callable[[str, Status | None], Phase]]:
        """Return the inbox, and a function from an item and its status to its phase, which agrees with that.

        What is busy is read first. So work that ends meanwhile is seen as busy or as ended, never as neither.
        """
        busy_phase, activity, snapshot = self.busy_phases(), self.activity(), self.snapshot()

        def phase_of(item_id: str, status: Status | None) -> Phase:
            if phase := busy_phase(item_id):
                return phase
            if item_id in snapshot.fingerprints:
                return Phase.OPEN
            if item_id in activity.orphaned:
                return Phase.ORPHANED
            return watching.phase_at_rest(self.session, item_id, status)

        return snapshot, phase_of

    def start(self, item_id: str, phase: Phase, action: Callable[[], Outcome]) -> None:
        """Call `action` in the background, unless one is under way. The item has this phase meanwhile."""
        if item_id not in self.started:
            self.started[item_id] = phase
            threads = self._runs if phase is Phase.STARTING else self._short_jobs
            threads.submit(self.report, item_id, action).add_done_callback(
                lambda _: self.started.pop(item_id)
            )

    def start_cancelling(self, item_id: str, cancel: Callable[[], Outcome]) -> None:
        self._short_jobs.submit(self.report, item_id, cancel)

    def close(self) -> None:
        self.pull_requests.close()
        for threads in (self._runs, self._short_jobs):
            threads.shutdown(cancel_futures=True)

    def report(self, item_id: str, action: Callable[[], Outcome | None]) -> Notice | None:
        """Do an action, and store what comes of it, even an error. A background thread would not show one."""
        try:
            outcome = action()
        except Interrupted:
            return None
        except Exception as error:
            outcome = error
        return notify(self.session, item_id, outcome) if outcome else None

    def _timeline(self, run_id: str) -> list[TimelineStep]:
        return timeline(self.transcript(run_id).read_new())

    def _take_snapshot(self) -> Snapshot:
        snapshot = watching.snapshot(self.session)
        listed = {result.item.id: result for result in snapshot.inbox.results}
        earlier = [pair for pair in self.last_listed.items() if pair[0] not in listed]
        self.last_listed = dict(earlier[-_MOST_REMEMBERED:]) | listed
        return snapshot


def is_from_script() -> bool:
    """Return whether the page's own script made this request, to refresh itself or to send a form."""
    return request.headers.get("X-Requested-With") == "fetch"


def _max_age() -> float:
    return POLL_SECONDS - 1 if is_from_script() else _RELOAD_SECONDS
