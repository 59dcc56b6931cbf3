"""The part of `doctor` that runs a project's `setup` and gate on the base."""

import secrets
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from dispatcher.context import Context
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.item import Task
from dispatcher.domain.test_report import TestReport
from dispatcher.domain.text import counted, join_names, one_line
from dispatcher.environments.installers import leading_install
from dispatcher.environments.provision import Provisioner
from dispatcher.environments.store import Environment
from dispatcher.errors import DispatcherError
from dispatcher.repository.mirror import Mirror
from dispatcher.service.cause_check import CauseCheck, Findings, Outcome
from dispatcher.service.check_result import CheckResult, Level
from dispatcher.service.diagnosis import why_gate_cannot_run
from dispatcher.system.disk import remove_tree
from dispatcher.system.failure_output import excerpt
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.verifier import freeze_criterion, verify
from dispatcher.verifier.second_try import second_try
from dispatcher.workspace.access_advice import network_advice
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.missing_settings import settings_for
from dispatcher.workspace.workspace import Workspace

_GUESSES_SHOWN = 3


@contextmanager
def doctor_workspace(context: Context, mirror: Mirror, redact: Redactor) -> Iterator[Workspace]:
    """Yield a workspace for one check. Its logs are removed afterwards."""
    name = f"doctor-{secrets.token_hex(3)}"
    context.state_dir.logs(name).mkdir()
    try:
        yield Workspace(
            context.state_dir, mirror, name, redact, context.local_executor.sandbox, adds_advice=False
        )
    finally:
        remove_tree(context.state_dir.logs(name))


def check_gate(context: Context, mirror: Mirror, base: str, stop: ShouldStop) -> Iterator[CheckResult]:
    """Run `setup` and the gate on the base. Yield a result for each, and cache a green receipt."""
    project = mirror.project
    remove_tree(context.state_dir.doctor_logs(mirror.name))
    with doctor_workspace(context, mirror, Redactor.of(project)) as workspace:
        candidate = Candidate(base, base, freeze_criterion(mirror, base, Task(title="")))
        try:
            workspace.adopt_file_rules(base, context.config.writable_by_engines)
            run = partial(verify, workspace=workspace, stop=stop)
            receipt = first = run(candidate)
            if first.exit_code and not why_gate_cannot_run(first.output):
                receipt = second_try(candidate, first, run, context.ledger.flaky_tests.of(mirror.name))
        except DispatcherError as error:
            output = error.output if isinstance(error, SetupError) else ""
            detail = _keep_logs_and_describe(workspace, str(error), output)
            result = CheckResult(f"setup {mirror.name}", "fail", detail)
            check = CauseCheck(workspace, candidate, stop, is_setup=True)
            findings = check.findings(Outcome(output), may_run=True) if output else Findings()
            yield _with_advice(result, workspace, findings)
            yield from _refusals(workspace, "fail", findings)
            return
        if project.setup:
            yield CheckResult(f"setup {mirror.name}", "ok", "passes on the base")
        if project.setup and project.setup_inputs:
            environment = Provisioner(workspace, candidate, stop).environment()
            yield CheckResult(f"environment {mirror.name}", *_reuse(environment, project.setup))
        if receipt.passed:
            context.ledger.receipts.add(receipt)  # tonight's runs need not ask again
        context.ledger.flaky_tests.add(mirror.name, receipt.flaky)
        level, detail = _verdict(receipt, hold_on_red_base=project.hold_on_red_base)
        if receipt.passed and not first.passed:
            level = "warn"
            detail = f"flaky on the base: {first.reason}, and a second try passed\n{excerpt(first.output)}"
        elif level != "ok":
            detail = _keep_logs_and_describe(workspace, detail, receipt.output)
        findings = Findings()
        if receipt.exit_code != 0:
            check = CauseCheck(workspace, candidate, stop, is_setup=False)
            has_ended = receipt.exit_code is not None  # a gate that timed out would take as long each time
            findings = check.findings(Outcome(receipt.output, receipt.tests), may_run=has_ended)
        yield _with_advice(CheckResult(f"gate {mirror.name}", level, detail.strip()), workspace, findings)
        if receipt.tests or receipt.passed:  # a red gate may have stopped before its tests
            yield CheckResult(f"tests {mirror.name}", *_outcomes(receipt.tests))
        yield from _refusals(workspace, "warn" if receipt.passed else "fail", findings)


def _outcomes(tests: TestReport | None) -> tuple[Level, str]:
    """Say how many tests the gate has reported."""
    if not tests:
        return "ok", "the gate gives no outcome for each test. `test_reports` can supply them from JUnit XML"
    counts = Counter("failed" if each.has_failed else each.status for each in tests.outcomes)
    if not (tests.passed or tests.failed):
        return "warn", "the gate runs no test" + (f", and skips {counts.total():,}" if counts else "")
    parts = (f"{counts[status]:,} {status}" for status in ("passed", "failed", "skipped") if counts[status])
    return "ok", f"{counted(counts.total(), 'test')}: {', '.join(parts)}"


def _with_advice(result: CheckResult, workspace: Workspace, findings: Findings) -> CheckResult:
    """Add the lines of config to a result. A cause that is known fails it, since no item can mend that."""
    if not (causes := [*findings.proven, *findings.likely, *findings.guessed[:_GUESSES_SHOWN]]):
        return result
    mirror = workspace.mirror
    lines = [cause.reason for cause in causes]
    lines.append(f"{_certainty(findings)}. In [projects.{mirror.name}], set:")
    lines += (setting.line for setting in settings_for(mirror.project, causes))
    if any(cause.key in ("copy", "readable", "pass_env") for cause in causes):
        lines.append("An agent can read what you add, and send it to any host in `network`.")
    level = "fail" if findings.proven or findings.likely else result.level
    return CheckResult(result.check, level, "\n".join([result.detail, *map(workspace.redact, lines)]))


def _certainty(findings: Findings) -> str:
    if findings.is_green:
        return "It passed when it was run again with this"
    if not findings.proven:
        return "This is a guess, which no run has proved"
    proven = join_names([cause.entry for cause in findings.proven])
    rest = ". The rest is a guess" if findings.likely else ""
    return f"More tests passed when it was run again with {proven}, though it stayed red{rest}"


def _refusals(workspace: Workspace, level: Level, findings: Findings) -> Iterator[CheckResult]:
    """Name the refused hosts, unless the advice has. They fail no gate that is known to pass without them."""
    is_advised = any(cause.key == "network" for cause in findings.likely)
    if (refused := workspace.refused_hosts.since()) and not is_advised:
        mirror = workspace.mirror
        advice = network_advice(
            f"projects.{mirror.name}", mirror.project.network, map(workspace.redact, refused)
        )
        level = "warn" if findings.is_green else level
        yield CheckResult(f"network {mirror.name}", level, f"in setup or the gate: {advice}")


def _reuse(environment: Environment | None, setup: str) -> tuple[Level, str]:
    """Say which part of `setup` is reused, or why none is."""
    if not (install := leading_install(setup)):
        reason = "it does not start with a plain `uv sync`, `npm ci`, `npm install` or `pnpm install`"
    elif not environment:
        return "warn", "what setup made could not be kept, so it runs in each checkout"
    elif environment.why_not_reusable:
        reason = environment.why_not_reusable
    else:
        rest = ". The rest of setup runs in each checkout" if install.rest else ""
        return "ok", f"what `{install.command}` made is reused until a file that it depends on changes{rest}"
    return "ok", f"setup runs in each checkout, since {reason}"


def _verdict(receipt: Receipt, *, hold_on_red_base: bool) -> tuple[Level, str]:
    """Return the check's level and its reason.

    A red base is normally only a warning, since the items may be meant to fix it. A gate that cannot run is a
    failure, since it would fail every item.
    """
    cause = why_gate_cannot_run(receipt.output)
    if receipt.passed:
        if cause and receipt.output.rstrip().endswith(cause.rstrip()):  # as in `pytest | tail`
            return "warn", f"the gate exits 0 on the base, but it may test nothing: {one_line(cause)}"
        return "ok", f"green on the base, in {receipt.duration_seconds:.0f} s"
    if cause and receipt.exit_code:
        return "fail", f"the gate cannot run on the base. Correct `gate`, or `setup`: {one_line(cause)}"
    is_fatal = hold_on_red_base or receipt.exit_code in (126, 127)
    return "fail" if is_fatal else "warn", f"red on the base: {receipt.reason}"


def _keep_logs_and_describe(workspace: Workspace, reason: str, output: str) -> str:
    """Keep the logs, and describe the failure. Each project keeps only those of its latest check."""
    lines = [reason, excerpt(output)]
    logs = workspace.logs
    kept = workspace.state_dir.doctor_logs(workspace.mirror.name)
    kept.mkdir(parents=True, exist_ok=True)
    if moved := [log.replace(kept / log.name) for log in sorted(logs.glob("*.log"))]:
        lines.append(f"The whole output is in {moved[-1]}")
    return "\n".join(filter(None, lines))
