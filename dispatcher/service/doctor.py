"""`dispatcher doctor`: try what a night's runs will need, changing nothing outside the state directory."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from dispatcher.attempt.preflight import check_caps
from dispatcher.config import Project
from dispatcher.context import Context
from dispatcher.database import StateError
from dispatcher.domain.item import Status, Task
from dispatcher.domain.text import counted, join_names
from dispatcher.errors import reportable
from dispatcher.policy.schedule import Schedule
from dispatcher.repository.file_rules import attribute_files, filters_named_in
from dispatcher.repository.git_version import checked_git_version
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.upstream import Upstream
from dispatcher.service.check_result import CheckResult
from dispatcher.service.gate_check import check_gate
from dispatcher.service.network_check import check_network
from dispatcher.service.notifier import Notifier
from dispatcher.service.status import PlannedItem, plan_queue
from dispatcher.system.copied_files import matching_files, plain_paths
from dispatcher.system.disk import Disk
from dispatcher.system.environment import child_environment
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.trackers.builtin import DamagedItem
from dispatcher.trackers.contract import AccessProblem
from dispatcher.verifier import freeze_criterion
from dispatcher.verifier.criterion import unmatched_pins
from dispatcher.worker.pull_requests import forge_for
from dispatcher.workspace.workspace import Workspace
from engines.contract import Interrupted, Unavailable

_DAMAGED_ROWS_SHOWN = 10
_FLAKY_SHOWN = 20
_ANSWER_SECONDS = 20  # for a repository to list its refs. The fetch itself may take longer


class Doctor:
    def __init__(self, context: Context, stop: ShouldStop, *, thorough: bool) -> None:
        self._context = context
        self._stop = stop
        self._is_remote = context.config.fleet is not None  # then this machine runs no engine and no gate
        self._thorough = thorough  # gates are run, and models are asked for a tool call
        self._planned: list[PlannedItem] = []
        self._failed: set[str] = set()
        self._lanes_with_tools = [name for name, lane in context.config.lanes.items() if lane.mcp_servers]

    def run_checks(self) -> Iterator[CheckResult]:
        """Run every check, and yield each result as soon as it is known."""
        for result in self._results():
            if result.level == "fail":
                self._failed.add(result.check)
            yield result

    def planned_items(self) -> list[PlannedItem]:
        """Return the ready items, each with the reason if it would not run. Call this after `run_checks`."""
        return [replace(p, skipped=p.skipped or self._failure_for(p)) for p in self._planned]

    def _failure_for(self, planned: PlannedItem) -> str | None:
        config = self._context.config
        project = config.project_for(planned.item)
        of_project = (f"{step} {project}" for step in ("fetch", "filters", "setup", "gate"))
        members = config.members(planned.lane) if planned.lane else ()
        of_lanes = (f"{step} {name}" for name in members for step in ("lane", "tools"))
        needed = "sandbox", f"lane {planned.lane}", *of_lanes, *of_project
        return next((f"the check of {check} failed" for check in needed if check in self._failed), None)

    def _results(self) -> Iterator[CheckResult]:
        config = self._context.config
        yield CheckResult("config", "ok", str(config.path))
        yield from _guarded("git", lambda: [CheckResult("git", "ok", f"version {checked_git_version()}")])
        self._context.check_pages()
        yield from _guarded("ledger", self._check_ledger)
        yield from _guarded("tracker", self._check_tracker)
        if self._is_remote:
            yield from _guarded("fleet", lambda: [self._check_fleet()])
        else:
            yield from _guarded("sandbox", lambda: [self._check_sandbox()])
        yield from _guarded("disk", lambda: [self._check_disk()])
        if pause := Schedule(self._context).paused():
            yield CheckResult("pause", "fail", pause)
        yield from _guarded("notify", self._check_notify)
        for name in () if self._is_remote else config.lanes:  # a runner checks its own as it starts
            yield from _guarded(f"lane {name}", partial(self._check_lane, name))
        planned_projects = {
            config.project_for(p.item): config.project(p.item) for p in self._planned if not p.skipped
        }
        for name, project in {**config.projects, **planned_projects}.items():
            if project.repo and project.gate:  # else the tracker supplies them, with an item
                yield from _guarded(f"fetch {name}", partial(self._check_project, name, project))
            elif not config.tracker_supplies_projects:
                yield CheckResult(f"gate {name}", "fail", config.advice_on_missing(name, "gate"))
            yield from _guarded(f"flaky {name}", partial(self._check_flaky_tests, name))
        for name in config.projects:
            yield from _guarded(f"network {name}", partial(check_network, self._context, name))

    def _check_ledger(self) -> Iterator[CheckResult]:
        if errors := list(islice(self._context.ledger.damaged_rows(), _DAMAGED_ROWS_SHOWN)):
            yield CheckResult("ledger", "fail", "\n".join(map(str, errors)))

    def _check_tracker(self) -> Iterator[CheckResult]:
        config = self._context.config
        yield from _access_results("tracker token", self._context.tracker.access_problems())
        self._planned = list(plan_queue(self._context))
        items = self._context.tracker.items(*Status) if config.tracker_kind == "builtin" else ()
        if errors := [str(item.skip) for item in items if isinstance(item, DamagedItem)]:
            yield CheckResult("tracker", "fail", "\n".join(errors[:_DAMAGED_ROWS_SHOWN]))
        else:
            yield CheckResult("tracker", "ok", f"{config.tracker_kind}, {len(self._planned)} ready")

    def _check_notify(self) -> Iterator[CheckResult]:
        if settings := self._context.config.notify:
            Notifier(settings)
            yield CheckResult("notify", "ok", "its URLs are understood; nothing was sent")

    def _check_fleet(self) -> CheckResult:
        executor = self._context.executor
        if gaps := executor.missing_runners(*self._context.config.lanes):
            return CheckResult("fleet", "fail", "\n".join(gaps))
        if runners := executor.runners():
            return CheckResult("fleet", "ok", ", ".join(runner.name for runner in runners))
        return CheckResult("fleet", "warn", "Temporal does not list its hosts")

    def _check_sandbox(self) -> CheckResult:
        if self._context.local_executor.sandbox:
            return CheckResult("sandbox", "ok", "bubblewrap")
        return CheckResult("sandbox", "warn", "off: engines have your rights")

    def _check_disk(self) -> CheckResult:
        if shortage := Schedule(self._context).short_of_disk():
            return CheckResult("disk", "fail", shortage)
        return CheckResult("disk", "ok", f"{Disk(self._context.state_dir).free_mb:,} MB free")

    def _check_lane(self, name: str) -> Iterator[CheckResult]:
        lane = self._context.config.lanes[name]
        check = f"lane {name}"
        if lane.candidates:  # each of them has a check of its own
            check_caps(self._context.config, name, self._context.config.service.caps)
            yield CheckResult(check, "ok", f"its candidates are {', '.join(lane.candidates)}")
            return
        engine = lane.build_engine(name)
        try:
            environment = child_environment(lane)
            engine.preflight(environment)
            check_caps(self._context.config, name, self._context.config.service.caps)
            detail = engine.probe(environment) or "its program is installed; its model was not tried"
            if self._thorough and (tried := engine.try_model(environment, self._raise_if_stopped)):
                detail = f"{detail}; {tried}"
        except Interrupted:
            raise
        except Exception as error:
            reason = error if isinstance(error, Unavailable) else reportable(error)
            yield CheckResult(check, "fail", Redactor.of(Project(), lane)(str(reason)))
            return
        key = lane.options.get("api_key_env")
        is_passed = any(key in project.pass_env for project in self._context.config.projects.values())
        if is_passed or (lane.engine == "native" and key in lane.pass_env):
            yield CheckResult(
                f"key {name}", "warn", f"{key} is in `pass_env`, where an agent or its code can read it"
            )
        yield CheckResult(check, "ok", detail)

    def _raise_if_stopped(self) -> None:
        if self._stop():
            raise Interrupted

    def _check_project(self, name: str, project: Project) -> Iterator[CheckResult]:
        mirror = Mirror(self._context.state_dir, name, project)
        mirror.fetch(self._stop, answer_seconds=_ANSWER_SECONDS)
        branch, base = mirror.base()
        mirror.large_files.fetch(base, self._stop)
        self._context.executor.check_copies(mirror, base)
        source = f", from {project.upstream}" if project.upstream else ""
        yield CheckResult(f"fetch {name}", "ok", f"{branch} at {base[:10]}{source}")
        if (upstream := Upstream.of(mirror, branch)) and (lag := upstream.lag(self._stop)):
            yield CheckResult(f"base {name}", "warn", lag)
        if pins := unmatched_pins(project.pins, freeze_criterion(mirror, base, Task(title=""))):
            yield CheckResult(f"pins {name}", "warn", f"no file of the base matches {join_names(pins)}")
        patterns = () if self._is_remote else set(project.copy_paths).difference(plain_paths(project))
        if unmatched := [p for p in patterns if not matching_files(project.copy_from, [p.removeprefix("!")])]:
            detail = f"no untracked file in {project.copy_from} matches {join_names(unmatched)}"
            yield CheckResult(f"copy {name}", "warn", detail)
        yield from _guarded(f"filters {name}", partial(self._check_filters, mirror, base))
        yield from _guarded(f"push {name}", lambda: [self._check_push(mirror, base)])
        if project.pull_requests:
            yield from _guarded(f"pull requests {name}", partial(self._check_forge, name, project))
        if {"sandbox", f"filters {name}"} & self._failed or self._is_remote:
            return
        if self._thorough:
            yield from _guarded(f"gate {name}", partial(check_gate, self._context, mirror, base, self._stop))
        while self._lanes_with_tools:  # each is tried in the first project that can be checked out
            lane = self._lanes_with_tools.pop(0)
            yield from _guarded(f"tools {lane}", partial(self._check_tools, mirror, lane))

    def _check_flaky_tests(self, project: str) -> Iterator[CheckResult]:
        if flaky := Counter(self._context.ledger.flaky_tests.of(project)):
            lines = [f"{counted(len(flaky), 'test')} both failed and passed on one commit:"]
            lines += (f"{name} ({counted(times, 'time')})" for name, times in flaky.most_common(_FLAKY_SHOWN))
            if len(flaky) > _FLAKY_SHOWN:
                lines.append(f"and {len(flaky) - _FLAKY_SHOWN:,} more")
            yield CheckResult(f"flaky {project}", "warn", "\n".join(lines))

    def _check_tools(self, mirror: Mirror, lane: str) -> Iterator[CheckResult]:
        from dispatcher.service.mcp_check import check_mcp_servers  # slow to import

        return check_mcp_servers(
            self._context, mirror, lane, self._stop, self._raise_if_stopped, set_up=self._thorough
        )

    def _check_filters(self, mirror: Mirror, base: str) -> Iterator[CheckResult]:
        context = self._context
        filters = filters_named_in(attribute_files(mirror.path, base).values()) - {"lfs"}
        if "sandbox" not in self._failed:
            workspace = Workspace(
                context.state_dir, mirror, "doctor", Redactor(), context.local_executor.sandbox
            )
            workspace.adopt_file_rules(base, context.config.writable_by_engines)
        if filters:
            yield CheckResult(f"filters {mirror.name}", "ok", f"as in your own git: {join_names(filters)}")

    def _check_forge(self, name: str, project: Project) -> Iterator[CheckResult]:
        check = f"pull requests {name}"
        if project.is_checkout:
            reason = "so its branches are never on the forge. Set repo to the forge's URL"
            yield CheckResult(check, "fail", f"{project.repo} is a local checkout, {reason}")
            return
        forge = forge_for(self._context, name, project)
        forge.check_access()
        yield CheckResult(check, "ok", f"{forge.access.repo} at {forge.access.url}")
        follow = bool(project.pull_requests and project.pull_requests.follow)
        yield from _access_results(f"token {name}", forge.access_problems(follow=follow))

    def _check_push(self, mirror: Mirror, base: str) -> CheckResult:
        project = mirror.project
        check = f"push {mirror.name}"
        mirror.dry_run_push(base, self._stop)
        # The rehearsal writes nothing, so it does not notice a read-only repository.
        if project.git_dir and not os.access(project.git_dir, os.W_OK):
            return CheckResult(check, "fail", f"{project.git_dir} is not writable")
        return CheckResult(check, "ok", project.repo)


def _access_results(check: str, problems: Iterable[AccessProblem]) -> Iterator[CheckResult]:
    return (CheckResult(check, "fail" if problem.is_fatal else "warn", problem.text) for problem in problems)


def _guarded(check: str, examine: Callable[[], Iterable[CheckResult]]) -> Iterator[CheckResult]:
    """Turn an error in one check into that check's failure, so that the other checks still run."""
    try:
        yield from examine()
    except (Interrupted, StateError):
        raise
    except Exception as error:
        yield CheckResult(check, "fail", str(reportable(error)))
