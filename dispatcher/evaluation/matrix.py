"""Fixtures by lanes by trials, under one cap on spend."""

import contextlib
import os
import shutil
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

from loguru import logger

from dispatcher.config import Config
from dispatcher.domain.budget import Cap
from dispatcher.domain.evidence import digest
from dispatcher.domain.outcome import Cause
from dispatcher.domain.text import slug
from dispatcher.evaluation.fixture import Fixture, file_digest
from dispatcher.evaluation.trial import Trial
from dispatcher.evaluation.trial_env import EvalSettings
from dispatcher.system.environment import child_environment
from dispatcher.system.process import ShouldStop
from dispatcher.worker.recorder import LiveStatus, StatusCallback
from engines.contract import Interrupted, Usage

_OUTAGES = 3  # in a row, after which a lane's other trials are left for later


def plan_trials(
    eval_settings: EvalSettings, fixtures: Sequence[Fixture], lanes: Sequence[str], count: int, results: Path
) -> list[Trial]:
    """Round by round, so that a stop leaves the lanes comparable.

    A trial's folder is named for all that bears on it. So an edit to a lane or a fixture runs those
    trials again, and no others.
    """
    settings = {
        lane: [
            version("gtd-dispatcher"),
            eval_settings.sandboxed,
            eval_settings.engine_version(lane),
            _identity(eval_settings.config, lane),
        ]
        for lane in lanes
    }

    def folder(fixture: Fixture, lane: str) -> Path:
        identity = digest([fixture.name, fixture.digest, lane, settings[lane]])
        return results / "trials" / f"{slug(fixture.name)}-{slug(lane)}-{identity[:10]}"

    return [
        Trial(fixture, lane, number, folder(fixture, lane) / str(number))
        for number in range(1, count + 1)
        for fixture in fixtures
        for lane in lanes
    ]


def _identity(config: Config, name: str) -> object:
    """The lane's settings, the content of the files that its command names, and its reviewer's settings."""
    lane = config.lanes[name]
    program, *arguments = lane.options.get("command") or [""]
    words = [shutil.which(program, path=child_environment(lane)["PATH"]) or program, *arguments]
    files = [file_digest(Path(word)) for word in words if os.path.isfile(word)]  # noqa: PTH113 - as in lab
    reviewer = lane.review_with and config.lanes[lane.review_with].model_dump(mode="json")
    return lane.model_dump(mode="json"), files, reviewer


class Matrix:
    def __init__(
        self, eval_settings: EvalSettings, trials: Sequence[Trial], cap: Cap, stop: ShouldStop
    ) -> None:
        self.trials = [trial.reloaded() for trial in trials]
        self._eval_settings = eval_settings
        self._cap = cap
        self._asked_to_stop = stop
        self._broken = False
        self._live = [Usage()] * len(trials)  # what each trial's present run has used
        self._settled = [trial.spend.usage for trial in self.trials]
        self._outages = Counter[str]()
        config = eval_settings.config
        self._places = {
            name: threading.Semaphore(lane.concurrency or config.service.concurrency)
            for name, lane in config.lanes.items()
        }

    def run(self, on_status: StatusCallback, ended: Callable[[Trial], None]) -> None:
        due = [index for index, trial in enumerate(self.trials) if not trial.grade]
        with ThreadPoolExecutor(self._eval_settings.config.service.concurrency) as pool:
            for future in [pool.submit(self._try, index, on_status, ended) for index in due]:
                future.result()

    @property
    def stopped(self) -> str | None:
        """Why some trials have not been run."""
        if all(trial.verdict != "pending" for trial in self.trials):
            return None
        if spent := self._overspent():
            return f"the cap of {spent} is spent"
        down = [lane for lane, outages in self._outages.items() if outages >= _OUTAGES]
        return f"lane {', '.join(down)} is not answering" if down else "it was interrupted"

    def _overspent(self) -> str | None:
        return self._cap.reached(sum((*self._settled, *self._live), Usage())) if self._cap.is_set else None

    def _stop(self) -> bool:
        return self._broken or self._asked_to_stop() or self._overspent() is not None

    def _try(self, index: int, on_status: StatusCallback, ended: Callable[[Trial], None]) -> None:
        trial = self.trials[index]
        label = f"{trial.fixture.name} on {trial.lane}, trial {trial.number}"

        def watch(status: LiveStatus) -> None:
            self._live[index] = status.usage
            on_status(replace(status, plan=replace(status.plan, item_id="", title=trial.fixture.name)))

        with self._places[trial.lane], logger.contextualize(about=label):
            if self._stop() or self._outages[trial.lane] >= _OUTAGES:
                return
            try:
                with contextlib.suppress(Interrupted):
                    trial.run(self._eval_settings, self._stop, self._asked_to_stop, watch)
            except BaseException:
                self._broken = True
                raise
        trial = self.trials[index] = trial.reloaded()
        self._settled[index], self._live[index] = trial.spend.usage, Usage()
        is_outage = trial.ending and trial.ending.cause in (Cause.ACCOUNT, Cause.LANE)
        self._outages[trial.lane] = self._outages[trial.lane] + 1 if is_outage else 0
        ended(trial)
