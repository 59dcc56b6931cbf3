"""The bedtime check. It tries what the night will need, and changes nothing outside the state directory."""

import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

from dispatcher.config import Project
from dispatcher.domain.evidence import Candidate
from dispatcher.domain.item import Task
from dispatcher.domain.text import clip
from dispatcher.errors import DispatcherError
from dispatcher.verifier import fix_criterion, verify
from dispatcher.worker.announce import Announcer
from dispatcher.worker.night import Night
from dispatcher.worker.prepare import check_copies
from dispatcher.worker.pull_requests import repository
from dispatcher.worker.standing import Prospect, prospects
from dispatcher.worker.worker import Worker
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.commands import Site
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.environment import allowed
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor
from dispatcher.workspace.spares import remove_tree
from engines.contract import Unavailable

Level = Literal["ok", "warn", "fail"]
_HINT = "\nThe sandbox refused a write. List that path in the project's `writable`."


@dataclass(frozen=True)
class Finding:
    check: str
    level: Level
    detail: str


class Doctor:
    def __init__(self, worker: Worker, stop: Stop, *, gates: bool) -> None:
        self._worker = worker
        self._stop = stop
        self._gates = gates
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
            *(f"{step} {project}" for step in ("fetch", "setup", "gate")),
        )
        return next((f"the check of {check} failed" for check in needed if check in self._failed), None)

    def _findings(self) -> Iterator[Finding]:
        config = self._worker.config
        yield Finding("config", "ok", str(config.path))
        yield self._tracker()
        yield self._fleet() if config.fleet else self._sandbox()
        yield self._disk()
        if pause := Night(self._worker).paused():
            yield Finding("pause", "fail", pause)
        if config.notify:
            try:
                Announcer(config.notify)
                yield Finding("notify", "ok", "its URLs are understood; nothing was sent")
            except DispatcherError as error:
                yield Finding("notify", "fail", str(error))
        yield from map(self._lane, () if config.fleet else config.lanes)  # a host checks its own as it starts
        supplied = {
            config.project_for(p.item): config.project(p.item) for p in self._prospects if not p.skipped
        }
        for name, project in {**config.projects, **supplied}.items():
            if project.repo and project.gate:  # else the tracker supplies them, with an item
                yield from self._project(name, project)

    def _tracker(self) -> Finding:
        try:
            self._prospects = list(prospects(self._worker))
        except DispatcherError as error:
            return Finding("tracker", "fail", str(error))
        return Finding("tracker", "ok", f"{self._worker.config.tracker_kind}, {len(self._prospects)} ready")

    def _fleet(self) -> Finding:
        try:
            fleet = self._worker.fleet
        except DispatcherError as error:
            return Finding("fleet", "fail", str(error))
        assert fleet
        if gaps := fleet.lacks(*self._worker.config.lanes):
            return Finding("fleet", "fail", "\n".join(gaps))
        hosts = fleet.hosts()
        return Finding(
            "fleet", "ok" if hosts else "warn", ", ".join(hosts or ["Temporal does not list its hosts"])
        )

    def _sandbox(self) -> Finding:
        try:
            if self._worker.sandbox:
                return Finding("sandbox", "ok", "bubblewrap")
        except DispatcherError as error:
            return Finding("sandbox", "fail", str(error))
        return Finding("sandbox", "warn", "none: engines have your rights")

    def _disk(self) -> Finding:
        if shortage := Night(self._worker).short_of_disk():
            return Finding("disk", "fail", shortage)
        return Finding("disk", "ok", f"{Disk(self._worker.layout).free_mb:,} MB free")

    def _lane(self, name: str) -> Finding:
        lane, check, settings = self._worker.config.lanes[name], f"lane {name}", self._worker.config.service
        engine = lane.build_engine(name)
        try:
            engine.preflight(allowed(lane))
            found = engine.probe(allowed(lane)) or "its program is installed; its model was not tried"
        except Unavailable as error:
            return Finding(check, "fail", Redactor.of(Project(), lane)(str(error)))
        caps = settings.max_item_cost_usd, settings.max_night_cost_usd, lane.max_cost_usd
        if lane.prices is None and any(cap is not None for cap in caps):
            return Finding(
                check, "warn", f"{found}. It has no prices, so only a cost that it reports is capped"
            )
        return Finding(check, "ok", found)

    def _project(self, name: str, project: Project) -> Iterator[Finding]:
        mirror = Mirror(self._worker.layout, name, project)
        try:
            mirror.fetch(self._stop)
            branch, base = mirror.base()
            mirror.fetch_large_files(base, self._stop)
            if not self._worker.config.fleet:
                check_copies(mirror, base)
        except DispatcherError as error:
            yield Finding(f"fetch {name}", "fail", str(error))
            return
        yield Finding(f"fetch {name}", "ok", f"{branch} at {base[:10]}")
        yield self._push(mirror, base)
        if self._gates and "sandbox" not in self._failed and not self._worker.config.fleet:
            yield from self._gate(mirror, base)

    def _push(self, mirror: Mirror, base: str) -> Finding:
        project, check = mirror.project, f"push {mirror.name}"
        try:
            mirror.rehearse_push(base, self._stop)
            if project.pull_requests:
                repository(self._worker, mirror.name, project).read("")
        except DispatcherError as error:
            return Finding(check, "fail", str(error))
        # A rehearsal writes nothing, so it does not find out that it could not.
        if project.git_dir and not os.access(project.git_dir, os.W_OK):
            return Finding(check, "fail", f"{project.git_dir} is not writable")
        return Finding(check, "ok", project.repo)

    def _gate(self, mirror: Mirror, base: str) -> Iterator[Finding]:
        worker, project = self._worker, mirror.project
        site = Site(
            worker.layout, mirror, f"doctor-{secrets.token_hex(3)}", Redactor.of(project), worker.sandbox
        )
        (logs := worker.layout.logs(site.run_id)).mkdir()

        def said(reason: str, output: str) -> str:
            hint = _HINT if site.sandbox and "read-only file system" in output.lower() else ""
            return f"{reason}\n{clip(output.strip(), 600)}{hint}"

        try:
            candidate = Candidate(base, base, fix_criterion(mirror, base, Task(title="")))
            receipt = verify(candidate, site, self._stop)
        except DispatcherError as error:
            output = error.output if isinstance(error, SetupError) else ""
            yield Finding(f"setup {mirror.name}", "fail", said(str(error), output))
            return
        finally:
            remove_tree(logs)
        if project.setup:
            yield Finding(f"setup {mirror.name}", "ok", "passes on the base")
        if receipt.passed:
            worker.ledger.receipts.add(receipt)  # tonight's runs need not ask again
            yield Finding(
                f"gate {mirror.name}", "ok", f"green on the base, in {receipt.duration_seconds:.0f} s"
            )
        else:
            # Red may be what the items are for. But not if it cannot be run at all.
            is_fatal = project.hold_on_red_base or receipt.exit_code in (126, 127)
            detail = said(f"red on the base: {receipt.reason}", receipt.output)
            yield Finding(f"gate {mirror.name}", "fail" if is_fatal else "warn", detail)
