"""Running every fixture on every lane a number of times, under one cap on spend."""

import contextlib
import os
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from loguru import logger

from dispatcher.config import Config
from dispatcher.domain.budget import Balance, Cap, RunSpend, Scope
from dispatcher.domain.evidence import digest
from dispatcher.domain.outcome import Cause
from dispatcher.domain.text import slug
from dispatcher.evaluation.fixture import Fixture
from dispatcher.evaluation.trial import Trial
from dispatcher.evaluation.trial_env import EvalSettings
from dispatcher.system.disk import file_digest
from dispatcher.system.environment import child_environment
from dispatcher.system.process import ShouldStop
from dispatcher.worker.recorder import LiveStatus, StatusCallback
from engines.contract import Interrupted

_OF_CANDIDATES = {"candidates", "stop_at_proven"}
_MAX_OUTAGES = 3  # in a row, after which a lane's other trials are left for later


def plan_trials(
    eval_settings: EvalSettings, fixtures: Sequence[Fixture], lanes: Sequence[str], count: int, results: Path
) -> list[Trial]:
    """Return the trials round by round, so that the lanes are comparable if the evaluation stops early.

    A trial's folder is named with a hash of everything that affects it. So an edit to a lane or a fixture
    runs those trials again, and no others.
    """
    settings = {
        lane: [
            version("gtd-dispatcher"),
            eval_settings.sandboxed,
            eval_settings.engine_version(lane),
            _lane_fingerprint(eval_settings.config, lane),
        ]
        for lane in filter(None, {*lanes, eval_settings.clarify_lane})
    }

    def folder(fixture: Fixture, lane: str) -> Path:
        clarifier = []
        if name := eval_settings.clarify_lane:  # then the solutions affect the result too
            clarifier = [name, settings[name], [file_digest(patch) for patch in fixture.patches]]
        identity = digest([fixture.name, fixture.digest, lane, settings[lane], *clarifier])
        return results / "trials" / f"{slug(fixture.name)}-{slug(lane)}-{identity[:10]}"

    return [
        Trial(fixture, lane, number, folder(fixture, lane) / str(number))
        for number in range(1, count + 1)
        for fixture in fixtures
        for lane in lanes
    ]


def _lane_fingerprint(config: Config, name: str) -> object:
    """Return the lane's settings, hashes of the files that its command names, and its critic's settings."""
    lane = config.lanes[name]
    if lane.candidates:
        return lane.model_dump(mode="json"), [_lane_fingerprint(config, each) for each in lane.candidates]
    program, *arguments = lane.options.get("command") or [""]
    words = [shutil.which(program, path=child_environment(lane)["PATH"]) or program, *arguments]
    # A word may be too long for a file name, which would make `Path.is_file` raise.
    files = [file_digest(Path(word)) for word in words if os.path.isfile(word)]  # noqa: PTH113
    critic = lane.review_with and config.lanes[lane.review_with].model_dump(
        mode="json", exclude=_OF_CANDIDATES
    )
    return lane.model_dump(mode="json", exclude=_OF_CANDIDATES), files, critic


class Matrix:
    """Runs the trials that have no grade yet, until the cap is spent or it is told to stop."""

    def __init__(
        self, eval_settings: EvalSettings, trials: Sequence[Trial], cap: Cap, stop: ShouldStop
    ) -> None:
        self.trials = [trial.reloaded() for trial in trials]
        self.eval_settings = eval_settings
        self.cap = cap
        self._asked_to_stop = stop
        self._has_crashed = False
        self._spend_lock = threading.Lock()
        self._spend_by_run: dict[str, RunSpend] = {}
        for trial in self.trials:
            self._count_ended(trial)
        self._outages = Counter[str]()
        config = eval_settings.config
        self._lane_slots = {
            name: threading.Semaphore(lane.concurrency or config.service.concurrency)
            for name, lane in config.lanes.items()
        }

    def run(self, on_status: StatusCallback, on_trial_end: Callable[[Trial], None]) -> None:
        due = [index for index, trial in enumerate(self.trials) if not trial.grade]
        with ThreadPoolExecutor(self.eval_settings.config.service.concurrency) as pool:
            for future in [pool.submit(self._run_trial, index, on_status, on_trial_end) for index in due]:
                future.result()

    @property
    def stopped(self) -> str | None:
        """Why some trials have not been run, or None if all have."""
        if all(trial.verdict != "pending" for trial in self.trials):
            return None
        if spent := self._limit_reached():
            return f"the cap of {spent} is spent"
        down = [lane for lane, outages in self._outages.items() if outages >= _MAX_OUTAGES]
        return f"lane {', '.join(down)} is not answering" if down else "it was interrupted"

    def _limit_reached(self) -> str | None:
        with self._shared_caps() as balances:
            return next((balance.exhausted for balance in balances), None)

    @contextlib.contextmanager
    def _shared_caps(self) -> Iterator[Sequence[Balance]]:
        """Each trial has a ledger of its own, so what they spend together is added up here."""
        with self._spend_lock:
            runs = list(self._spend_by_run.values())
            yield [Balance.of(Scope.EVALUATION, self.cap, runs)] if self.cap.is_set else []

    def _count_ended(self, trial: Trial) -> None:
        for run in (each for whole in trial.runs for each in whole.candidates or [whole]):
            self._spend_by_run[run.plan.run_id] = RunSpend(run.progress.spend, False, run.progress.unpaid)

    @contextlib.contextmanager
    def _slots_for(self, lane: str) -> Iterator[None]:
        """Wait for a slot of the lane and of each of its candidates. One order prevents a deadlock."""
        with contextlib.ExitStack() as slots:
            for name in sorted({lane, *self.eval_settings.config.members(lane)}):
                slots.enter_context(self._lane_slots[name])
            yield

    def _should_stop(self) -> bool:
        return self._has_crashed or self._asked_to_stop()

    def _run_trial(
        self, index: int, on_status: StatusCallback, on_trial_end: Callable[[Trial], None]
    ) -> None:
        trial = self.trials[index]
        label = f"{trial.fixture.name} on {trial.lane}, trial {trial.number}"

        def track_status(status: LiveStatus) -> None:
            self._spend_by_run[status.plan.run_id] = RunSpend(status.spend, is_live=not status.ended)
            on_status(replace(status, plan=replace(status.plan, item_id="", title=trial.fixture.name)))

        with self._slots_for(trial.lane), logger.contextualize(about=label):
            if self._should_stop() or self._limit_reached() or self._outages[trial.lane] >= _MAX_OUTAGES:
                return
            try:
                with contextlib.suppress(Interrupted):
                    trial.run(self.eval_settings, self._shared_caps, self._should_stop, track_status)
            except BaseException:
                self._has_crashed = True
                raise
        trial = self.trials[index] = trial.reloaded()
        self._count_ended(trial)
        is_outage = trial.ending and trial.ending.cause in (Cause.ACCOUNT, Cause.LANE)
        self._outages[trial.lane] = self._outages[trial.lane] + 1 if is_outage else 0
        on_trial_end(trial)
