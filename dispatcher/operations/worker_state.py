"""What the worker is doing, in the one sentence that every part of the page shows."""

from dataclasses import dataclass

from dispatcher.domain.text import counted
from dispatcher.operations.session import Session
from dispatcher.operations.watching import running_and_orphaned
from dispatcher.service.status import service_pids


@dataclass(frozen=True)
class WorkerState:
    is_up: bool  # a worker is up that has not been told to stop
    is_stopping: bool
    is_paused: bool
    runs: int  # under way in any process, since `run` and the page start runs without a worker
    orphans: int  # runs whose worker has died

    @property
    def sentence(self) -> str:
        return " ".join(filter(None, (self._of_worker, self._of_runs, self._of_orphans)))

    @property
    def _of_worker(self) -> str:
        if self.is_up:
            return f"The worker is up{', but starts nothing during the pause' if self.is_paused else ''}."
        worker = "The worker is stopping" if self.is_stopping else "No worker is up"
        return f"{worker}, and {'the queue is paused' if self.is_paused else 'the queue waits'}."

    @property
    def _of_runs(self) -> str:
        if not self.runs:
            return ""
        is_ending = self.is_paused or (self.is_stopping and not self.is_up)
        doing = "being stopped, and the work is kept" if is_ending else "under way"
        return f"{counted(self.runs, 'run')} {'is' if self.runs == 1 else 'are'} {doing}."

    @property
    def _of_orphans(self) -> str:
        return f"The worker of {counted(self.orphans, 'run')} has died." if self.orphans else ""


def worker_state(session: Session) -> WorkerState:
    with session.open() as context:
        state_dir = context.state_dir
        workers, stopping = set(service_pids(state_dir)), set(service_pids(state_dir, "stopping"))
        running, orphaned = running_and_orphaned(context)
        return WorkerState(
            is_up=bool(workers - stopping),
            is_stopping=bool(stopping),
            is_paused=context.ledger.kill_switch.paused() is not None,
            runs=len(running),
            orphans=len(orphaned),
        )
