"""The bedtime check. It tries what the night will need, and changes nothing outside the state directory."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from dispatcher.config import Project
from dispatcher.database import StateError
from dispatcher.domain.item import Status, Task
from dispatcher.domain.text import listed
from dispatcher.errors import reportable
from dispatcher.trackers.builtin import DamagedItem
from dispatcher.verifier import fix_criterion
from dispatcher.verifier.criterion import unmatched_pins
from dispatcher.worker.announce import Announcer
from dispatcher.worker.finding import Finding
from dispatcher.worker.gate_check import check_gate
from dispatcher.worker.night import Night
from dispatcher.worker.prepare import check_copies
from dispatcher.worker.pull_requests import repository
from dispatcher.worker.standing import Prospect, prospects
from dispatcher.worker.worker import Worker
from dispatcher.workspace.commands import Site
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.environment import allowed
from dispatcher.workspace.file_rules import attribute_files, filters_named_in
from dispatcher.workspace.git_version import checked_git_version
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor
from dispatcher.workspace.upstream import Upstream
from engines.contract import Interrupted, Unavailable

_DAMAGED_ROWS_SHOWN = 10


class Doctor:
    def __init__(self, worker: Worker, stop: Stop, *, thorough: bool) -> None:
        self._worker = worker
        self._stop = stop
        self._thorough = thorough  # gates are run, and models are asked for a tool call
        self._prospects: list[Prospect] = []
        self._failed: set[str] = set()

    def examine(self) -> Iterator[Finding]:
        for finding in self._findings():
            if finding.level == "fail":
                self._failed.add(finding.check)
            yield finding

    def tonight(self) -> list[Prospect]:
        """After `examine`."""
        return [replace(p, skipped=p.skipped or self._failure_for(p)) for p in self._prospects]

    def _failure_for(self, prospect: Prospect) -> str | None:
        project = self._worker.config.project_for(prospect.item)
        needed = (
            "sandbox",
            f"lane {prospect.lane}",
            *(f"{step} {project}" for step in ("fetch", "filters", "setup", "gate")),
        )
        return next((f"the check of {check} failed" for check in needed if check in self._failed), None)

    def _findings(self) -> Iterator[Finding]:
        config = self._worker.config
        yield Finding("config", "ok", str(config.path))
        yield from _guarded("git", lambda: [Finding("git", "ok", f"version {checked_git_version()}")])
        self._worker.check_pages()
        yield from _guarded("ledger", self._ledger)
        yield from _guarded("tracker", lambda: [self._tracker()])
        if config.fleet:
            yield from _guarded("fleet", lambda: [self._fleet()])
        else:
            yield from _guarded("sandbox", lambda: [self._sandbox()])
        yield from _guarded("disk", lambda: [self._disk()])
        if pause := Night(self._worker).paused():
            yield Finding("pause", "fail", pause)
        yield from _guarded("notify", self._notify)
        for name in () if config.fleet else config.lanes:  # a host checks its own as it starts
            yield from _guarded(f"lane {name}", partial(self._lane, name))
        supplied = {
            config.project_for(p.item): config.project(p.item) for p in self._prospects if not p.skipped
        }
        for name, project in {**config.projects, **supplied}.items():
            if project.repo and project.gate:  # else the tracker supplies them, with an item
                yield from _guarded(f"fetch {name}", partial(self._project, name, project))

    def _ledger(self) -> Iterator[Finding]:
        if errors := list(islice(self._worker.ledger.damaged_rows(), _DAMAGED_ROWS_SHOWN)):
            yield Finding("ledger", "fail", "\n".join(map(str, errors)))

    def _tracker(self) -> Finding:
        config = self._worker.config
        self._prospects = list(prospects(self._worker))
        items = self._worker.tracker.items(*Status) if config.tracker_kind == "builtin" else ()
        if errors := [str(item.skip) for item in items if isinstance(item, DamagedItem)]:
            return Finding("tracker", "fail", "\n".join(errors[:_DAMAGED_ROWS_SHOWN]))
        return Finding("tracker", "ok", f"{config.tracker_kind}, {len(self._prospects)} ready")

    def _notify(self) -> Iterator[Finding]:
        if settings := self._worker.config.notify:
            Announcer(settings)
            yield Finding("notify", "ok", "its URLs are understood; nothing was sent")

    def _fleet(self) -> Finding:
        fleet = self._worker.fleet
        assert fleet
        if gaps := fleet.lacks(*self._worker.config.lanes):
            return Finding("fleet", "fail", "\n".join(gaps))
        hosts = fleet.hosts()
        return Finding(
            "fleet", "ok" if hosts else "warn", ", ".join(hosts or ["Temporal does not list its hosts"])
        )

    def _sandbox(self) -> Finding:
        if self._worker.sandbox:
            return Finding("sandbox", "ok", "bubblewrap")
        return Finding("sandbox", "warn", "none: engines have your rights")

    def _disk(self) -> Finding:
        if shortage := Night(self._worker).short_of_disk():
            return Finding("disk", "fail", shortage)
        return Finding("disk", "ok", f"{Disk(self._worker.layout).free_mb:,} MB free")

    def _lane(self, name: str) -> Iterator[Finding]:
        lane, check, settings = self._worker.config.lanes[name], f"lane {name}", self._worker.config.service
        engine = lane.build_engine(name)
        try:
            engine.preflight(allowed(lane))
            found = engine.probe(allowed(lane)) or "its program is installed; its model was not tried"
            if self._thorough and (tried := engine.try_model(allowed(lane), self._check_stop)):
                found = f"{found}; {tried}"
        except Interrupted:
            raise
        except Exception as error:
            reason = error if isinstance(error, Unavailable) else reportable(error)
            yield Finding(check, "fail", Redactor.of(Project(), lane)(str(reason)))
            return
        caps = settings.max_item_cost_usd, settings.max_night_cost_usd, lane.max_cost_usd
        if lane.prices is None and any(cap is not None for cap in caps):
            yield Finding(
                check, "warn", f"{found}. It has no prices, so only a cost that it reports is capped"
            )
        else:
            yield Finding(check, "ok", found)

    def _check_stop(self) -> None:
        if self._stop():
            raise Interrupted

    def _project(self, name: str, project: Project) -> Iterator[Finding]:
        mirror = Mirror(self._worker.layout, name, project)
        mirror.fetch(self._stop)
        branch, base = mirror.base()
        mirror.large_files.fetch(base, self._stop)
        if not self._worker.config.fleet:
            check_copies(mirror, base)
        yield Finding(f"fetch {name}", "ok", f"{branch} at {base[:10]}")
        if (upstream := Upstream.of(mirror, branch)) and (lag := upstream.lag(self._stop)):
            yield Finding(f"base {name}", "warn", lag)
        if pins := unmatched_pins(project.pins, fix_criterion(mirror, base, Task(title=""))):
            yield Finding(f"pins {name}", "warn", f"no file of the base matches {listed(pins)}")
        yield from _guarded(f"filters {name}", partial(self._filters, mirror, base))
        yield from _guarded(f"push {name}", lambda: [self._push(mirror, base)])
        if self._thorough and not (
            {"sandbox", f"filters {name}"} & self._failed or self._worker.config.fleet
        ):
            yield from _guarded(f"gate {name}", partial(check_gate, self._worker, mirror, base, self._stop))

    def _filters(self, mirror: Mirror, base: str) -> Iterator[Finding]:
        worker, named = self._worker, filters_named_in(attribute_files(mirror.path, base).values()) - {"lfs"}
        if "sandbox" not in self._failed:
            site = Site(worker.layout, mirror, "doctor", Redactor(), worker.sandbox)
            site.adopt_file_rules(base, worker.config.writable_by_engines)
        if named:
            yield Finding(f"filters {mirror.name}", "ok", f"as in your own git: {listed(named)}")

    def _push(self, mirror: Mirror, base: str) -> Finding:
        project, check = mirror.project, f"push {mirror.name}"
        mirror.rehearse_push(base, self._stop)
        if project.pull_requests:
            repository(self._worker, mirror.name, project).read("")
        # A rehearsal writes nothing, so it does not find out that it could not.
        if project.git_dir and not os.access(project.git_dir, os.W_OK):
            return Finding(check, "fail", f"{project.git_dir} is not writable")
        return Finding(check, "ok", project.repo)


def _guarded(check: str, examine: Callable[[], Iterable[Finding]]) -> Iterator[Finding]:
    """Turn an error in one check into that check's failure, so that the other checks still run."""
    try:
        yield from examine()
    except (Interrupted, StateError):
        raise
    except Exception as error:
        yield Finding(check, "fail", str(reportable(error)))
