"""Recording a run: writing its progress to the ledger and the transcript, and reporting live status."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace

from loguru import logger

from dispatcher.attempt.sink import SharedCaps
from dispatcher.context import Context
from dispatcher.domain.budget import Spend
from dispatcher.domain.evidence import Claim
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import RunProgress
from dispatcher.domain.run import Run, RunState
from dispatcher.domain.text import one_line
from dispatcher.messages.transcript import Event, GateStatus, Transcript


@dataclass(frozen=True)
class LiveStatus:
    """What the terminal shows of a run while it goes on."""

    plan: RunPlan
    spend: Spend = Spend()
    action: str = ""
    gate: GateStatus | None = None
    nudges: int = 0
    ended: bool = False


StatusCallback = Callable[[LiveStatus], None]


class RunRecorder:
    """Implements `LedgerSink`."""

    def __init__(
        self,
        context: Context,
        plan: RunPlan,
        run: Run,
        on_status: StatusCallback = lambda _: None,
        *,
        unattended: bool = False,
        shared_caps: SharedCaps = lambda: nullcontext(()),
    ) -> None:
        self.plan = plan
        self.run = run
        self.idle_seconds = 0.0
        self.is_unattended = unattended
        self.shared_caps = shared_caps
        self._context = context
        self._runs = context.ledger.store_of(plan)
        self._on_status = on_status
        self._status = LiveStatus(plan)
        logs = context.state_dir.logs(plan.run_id)
        logs.mkdir(exist_ok=True)
        self._transcript = Transcript(logs)

    def for_candidate(self, plan: RunPlan) -> "RunRecorder":
        return RunRecorder(
            self._context,
            plan,
            plan.new_run,
            self._on_status,
            unattended=self.is_unattended,
            shared_caps=self.shared_caps,
        )

    @property
    def is_verifying(self) -> bool:
        return self.run.state is RunState.VERIFYING

    def save_progress(self, progress: RunProgress) -> None:
        self.run = self._runs.save_progress(self.run, progress)
        self._report(replace(self._status, spend=progress.spend, nudges=progress.nudges))

    def record_claim(self, progress: RunProgress, claim: Claim, candidate: str) -> None:
        self.run = self._runs.claim(self.run, progress, claim, candidate)

    def void_claim(self, progress: RunProgress) -> None:
        self.run = self._runs.void_claim(self.run, progress)

    def event(self, event: Event) -> None:
        self._transcript.append(event)
        self.show(event)

    def show(self, event: Event) -> None:
        match event.kind:
            case "call":
                self._report(replace(self._status, action=one_line(event.text)))
            case "gate":
                self._report(replace(self._status, gate=event.gate))
            case "claim" | "nudge" | "reminder" | "refusal":
                logger.info("{}: {}", event.kind, one_line(event.text.partition("\n")[0], 160))
            case "warning":
                logger.warning("{}", event.text)
            case "end":
                self._report(replace(self._status, ended=True))

    def _report(self, status: LiveStatus) -> None:
        self._status = status
        self._on_status(status)
