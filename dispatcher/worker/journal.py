"""The sink of a run on this machine: the ledger, the transcript, and whoever is looking on."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from loguru import logger

from dispatcher.domain.evidence import Claim
from dispatcher.domain.record import Plan, Tally
from dispatcher.domain.run import Run
from dispatcher.domain.text import one_line
from dispatcher.worker.night import Night
from dispatcher.worker.transcript import Kind, Transcript
from dispatcher.worker.worker import Worker
from engines.contract import Usage


@dataclass(frozen=True)
class Progress:
    """A live run at a glance."""

    plan: Plan
    iterations: int = 0
    action: str = ""
    gate: str = ""
    nudges: int = 0
    usage: Usage = Usage()
    ended: bool = False


Onlooker = Callable[[Progress], None]


class Journal:
    def __init__(
        self,
        worker: Worker,
        plan: Plan,
        run: Run,
        onlooker: Onlooker = lambda _: None,
        *,
        unattended: bool = False,
    ) -> None:
        self.idle_seconds = 0.0
        self.is_unattended = unattended
        self._night = Night(worker) if unattended else None
        self.run = run
        self._runs = worker.ledger.runs
        self._onlooker = onlooker
        self._progress = Progress(plan)
        logs = worker.layout.logs(plan.run_id)
        logs.mkdir(exist_ok=True)
        self._transcript = Transcript(logs)

    def tally(self, tally: Tally) -> None:
        self.run = self._runs.carry_on(self.run, tally)
        spend = tally.spend
        self._show(
            replace(self._progress, iterations=spend.iterations, nudges=tally.nudges, usage=spend.usage)
        )

    def claim(self, tally: Tally, claim: Claim, candidate: str) -> None:
        self.run = self._runs.claim(self.run, tally, claim, candidate)

    def event(self, kind: Kind, text: str) -> None:
        self._transcript.append(kind, text)
        self.show(kind, text)

    def show(self, kind: Kind, text: str) -> None:
        match kind:
            case "call":
                self._show(replace(self._progress, action=one_line(text)))
            case "gate":
                self._show(replace(self._progress, gate=text.partition(" ")[0]))
            case "claim" | "nudge" | "reminder" | "refusal":
                logger.info("{}: {}", kind, one_line(text.partition("\n")[0], 160))
            case "warning":
                logger.warning("{}", text)
            case "end":
                self._show(replace(self._progress, ended=True))

    def overspent(self) -> str | None:
        return self._night.overspent() if self._night else None

    def _show(self, progress: Progress) -> None:
        self._progress = progress
        self._onlooker(progress)
