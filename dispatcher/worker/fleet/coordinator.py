"""The crew of a worker that has a fleet. It sends errands out, and follows each until it has an answer."""

import contextlib
import math
import secrets
import threading
import time
from collections.abc import Callable, Coroutine, Iterable
from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

from loguru import logger
from temporalio.client import Client, WorkflowFailureError
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.worker import Worker

from dispatcher.config import Config
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.outcome import Canceled, Cause, Infra
from dispatcher.domain.record import Report, Tally
from dispatcher.errors import DispatcherError
from dispatcher.ledger import Ledger
from dispatcher.worker.fleet.letters import (
    BEAT,
    ORDER,
    STANDARD,
    Beat,
    Order,
    Standard,
    limits_of,
    reach_of,
    receipt_in,
)
from dispatcher.worker.fleet.link import PATIENCE, Gone, Link, NoAnswer, Post, until
from dispatcher.worker.fleet.relay import Relay
from dispatcher.worker.fleet.workflows import (
    MISSED_HEARTBEATS,
    Errand,
    Result,
    RunWorkflow,
    VerificationWorkflow,
)
from dispatcher.worker.job import Job
from dispatcher.worker.journal import Journal
from dispatcher.workspace.commands import Site
from dispatcher.workspace.git import GitError
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.parcels import Parcels, sent_names, withdraw
from dispatcher.workspace.process import Stop, for_a_while_longer
from engines.contract import Interrupted

_TICK_SECONDS = 0.05
_LOOK_SECONDS = 1  # between looks at a heartbeat, or at the list of hosts
_HANDING_IN_SECONDS = 30  # for a host that has heard of a stop


class Coordinator:
    def __init__(self, config: Config, ledger: Ledger) -> None:
        assert config.fleet
        self._config = config
        self._ledger = ledger
        self._link = Link(config.fleet, ledger.worker)
        self._queue = f"{config.fleet.prefix}-runs-of-{ledger.worker}"
        self._lock = threading.Lock()
        self._serving: tuple[Worker, Future[None]] | None = None
        self._census: tuple[float, list[Post] | NoAnswer | None] = -math.inf, None

    def attempt(self, job: Job, sink: Journal, stop: Stop) -> Report:
        plan, site = job.plan, job.site
        is_bound = job.project.constraints or plan.terms
        reach = reach_of(self._config, job.item, plan.lane) if is_bound else None
        order = Order(
            plan,
            job.item,
            job.opening,
            job.earlier,
            job.attachments,
            job.cap,
            job.used,
            limits_of(job.lane),
            reach,
        )
        letters = {ORDER.file: ORDER.write(order.redacted(site.redact))}
        try:
            inherited = job.opening.checkpoint, job.opening.last_green
            errand = self._errand(
                site, Standard(plan.base, plan.criterion, plan.base_branch), letters, inherited, stop
            )
            for reason in self.lacks(plan.lane):
                logger.info("waiting: {}", reason)
            self._start(RunWorkflow.run, replace(errand, lane_queue=self._link.lane_queue(plan.lane)), stop)
        except GitError as error:
            return Report(
                Infra(Cause.PROJECT, f"The job could not be sent to the hosts: {error}"), job.opening, None
            )
        except Interrupted:  # should it have started after all, its host finds the job withdrawn
            return Report(Canceled("The run was stopped before a host had it."), job.opening, None)
        return self.follow(site, job.opening, sink, stop)

    def follow(self, site: Site, tally: Tally, journal: Journal, stop: Stop) -> Report:
        """Raises `Interrupted`, with the run still live, if a stop gets no answer. It is picked up later."""
        relay = Relay(site, tally, journal)
        called_off: list[str] = []

        def must_stop() -> bool:
            if not called_off and (reason := "it was called off" if stop() else relay.overspent):
                called_off.append(reason)
            return bool(called_off)

        seconds = _HANDING_IN_SECONDS + MISSED_HEARTBEATS * self._link.settings.heartbeat_seconds
        give_up = for_a_while_longer(must_stop, seconds)
        try:
            result = self._await(site.run_id, must_stop, give_up, lambda beat: relay.hear(beat, give_up))
        except Gone:
            result = Result(cause=Cause.WORKER, trouble="Temporal has no record of this run.")
        report = until(give_up, GitError)(relay.finish, result, give_up)
        if report and not isinstance(report.outcome, Canceled):
            return report
        ending: Canceled | Infra = Infra(
            Cause(result.cause or Cause.UNEXPLAINED), result.trouble or "Its workflow was ended by hand."
        )
        if called_off:
            ending = Canceled(f"The run was stopped: {called_off[0]}.")
        # A cancellation's summary is replaced by its reason, and where a tree is must not go with it.
        is_stranded = called_off and result.cause
        return Report(ending, relay.tally.warned(result.trouble) if is_stranded else relay.tally, None)

    def verify(self, candidate: Candidate, site: Site, stop: Stop) -> Receipt:
        aside = replace(site, run_id=f"{site.run_id}-check-{secrets.token_hex(3)}")
        give_up = for_a_while_longer(stop, PATIENCE.total_seconds())
        try:
            errand = self._errand(
                aside,
                Standard(candidate.base, candidate.criterion, candidate.base_branch),
                {},
                [candidate.commit],
                stop,
            )
            self._start(VerificationWorkflow.run, replace(errand, commit=candidate.commit), stop)
            result = self._await(aside.run_id, stop, give_up, lambda _: None)
            if stop():
                raise Interrupted
            return receipt_in(Parcels(site.mirror, aside.run_id, site.layout.logs(site.run_id)), result, stop)
        finally:
            with contextlib.suppress(GitError, Interrupted):
                withdraw(site.mirror, sent_names(site.mirror, give_up).get(aside.run_id, ()), give_up)
                site.mirror.forget(aside.run_id, give_up)

    def tidy(self, mirror: Mirror, stop: Stop) -> None:
        """Remove the parcels of each delivered run. A host that was frozen may have sent one late."""
        with contextlib.suppress(GitError, Interrupted):
            sent = sent_names(mirror, stop)
            records = {name: self._ledger.runs.find(name.partition("-check-")[0]) for name in sent}
            over = (
                name for name, record in records.items() if record and record.ending and record.is_settled
            )
            withdraw(mirror, [ref for name in over for ref in sent[name]], stop)

    def hosts(self) -> dict[str, list[Post]] | None:
        hosts: dict[str, list[Post]] = {}
        if not isinstance(posts := self._posts(), list):
            return None
        for post in sorted(posts, key=lambda post: (post.host, post.lane or "")):
            hosts.setdefault(post.host, []).append(post)
        return hosts

    def lacks(self, *lanes: str) -> list[str]:
        """Why a run on these lanes would only wait."""
        if not isinstance(posts := self._posts(), list):
            return [str(posts)] if posts else []
        gaps: dict[str | None, str] = {
            lane: f"lane {lane} has no host. Start one with `dispatcher host --lane {lane}`" for lane in lanes
        }
        gaps[None] = "no host verifies. Start one with `dispatcher host --verify`"
        return [gap for lane, gap in gaps.items() if all(post.lane != lane for post in posts)]

    def outage(self) -> NoAnswer | None:
        return posts if isinstance(posts := self._posts(), NoAnswer) else None

    def _posts(self) -> list[Post] | NoAnswer | None:
        if time.monotonic() - self._census[0] >= _LOOK_SECONDS:
            try:
                posts: list[Post] | NoAnswer | None = self._link.posts()
            except NoAnswer as error:
                posts = error
            self._census = time.monotonic(), posts
        return self._census[1]

    def close(self) -> None:
        if self._serving:
            worker, deadline = self._serving[0], time.monotonic() + 2
            with contextlib.suppress(DispatcherError, Interrupted):
                self._link.call(lambda _: worker.shutdown(), lambda: time.monotonic() > deadline)
        self._link.close()

    def _errand(
        self, site: Site, standard: Standard, letters: dict[str, str], carry: Iterable[str | None], stop: Stop
    ) -> Errand:
        mirror, link = site.mirror, self._link
        parcel = Parcels(mirror, site.run_id, site.layout.logs(site.run_id)).send(
            "order",
            {**letters, STANDARD.file: STANDARD.write(standard)},
            [standard.base, *carry],
            stop,
        )
        return Errand(
            site.run_id,
            mirror.name,
            mirror.project.repo,
            parcel,
            link.settings.heartbeat_seconds,
            link.verify_queue,
        )

    def _start(
        self, workflow: Callable[[Any, Errand], Coroutine[Any, Any, Result]], errand: Errand, stop: Stop
    ) -> None:
        async def start(client: Client) -> None:
            with contextlib.suppress(WorkflowAlreadyStartedError):  # an earlier try arrived
                await client.start_workflow(
                    workflow,
                    errand,
                    id=errand.name,
                    task_queue=self._queue,
                    id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                    rpc_timeout=PATIENCE,
                )

        self._link.insist(start, stop)

    def _await(self, name: str, stop: Stop, give_up: Stop, hear: Callable[[Beat], None]) -> Result:
        """Through outages of the server. A stop is passed on, and then the host's answer is waited for."""
        link, is_told = self._link, False

        async def result(client: Client) -> Result:
            try:
                ended: Result = await client.get_workflow_handle(name, result_type=Result).result()
            except WorkflowFailureError:
                return Result()
            return ended

        async def heartbeat(client: Client) -> Beat | None:
            described = await client.get_workflow_handle(name).describe(rpc_timeout=PATIENCE)
            beats = (a.heartbeat_details.payloads for a in described.raw_description.pending_activities)
            details = await client.data_converter.decode(next(filter(None, beats), []))
            return BEAT.read(details[0]) if details else None

        def follow() -> Result:
            nonlocal is_told
            self._serve(give_up)
            ending, looked_at = link.start(result), time.monotonic()
            try:
                while not wait([ending], _TICK_SECONDS).done:
                    if give_up():
                        raise Interrupted
                    if stop() and not is_told:
                        with contextlib.suppress(Gone):  # it has just ended
                            link.call(
                                lambda c: c.get_workflow_handle(name).cancel(rpc_timeout=PATIENCE), give_up
                            )
                        is_told = True
                    if time.monotonic() - looked_at >= _LOOK_SECONDS:
                        if beat := link.call(heartbeat, give_up):
                            hear(beat)
                        looked_at = time.monotonic()
                return ending.result()
            finally:
                ending.cancel()

        return until(give_up, NoAnswer)(follow)

    def _serve(self, stop: Stop) -> None:
        """Workflows are run here alone, so that a frozen host can hold none up."""

        async def create(client: Client) -> Worker:
            # With no cache, a task never waits for the coordinator that had the one before.
            workflows = [RunWorkflow, VerificationWorkflow]
            return Worker(client, task_queue=self._queue, workflows=workflows, max_cached_workflows=0)

        with self._lock:
            if not self._serving or self._serving[1].done():
                worker = self._link.call(create, stop)
                self._serving = worker, self._link.run(worker.run())
