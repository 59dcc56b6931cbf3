"""A host's two activities. Each unpacks its errand, and calls the function that one machine would."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from loguru import logger
from temporalio import activity
from temporalio.client import Client, WorkflowUpdateFailedError
from temporalio.exceptions import ApplicationError

from dispatcher.config import Config, Project
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.outcome import Canceled, Cause
from dispatcher.domain.record import Tally
from dispatcher.domain.text import one_line
from dispatcher.errors import DispatcherError
from dispatcher.verifier import verify
from dispatcher.worker.attempt import attempt
from dispatcher.worker.crew import ThisMachine
from dispatcher.worker.fleet.courier import Courier, Pulse, every
from dispatcher.worker.fleet.leftovers import forget, keep_unsent, salvage
from dispatcher.worker.fleet.letters import (
    BEAT,
    FINDING,
    NEWS,
    ORDER,
    STANDARD,
    Finding,
    News,
    Order,
    latest_news,
    latest_spend,
    reach_of,
    receipt_in,
)
from dispatcher.worker.fleet.link import Gone, Link, NoAnswer, until
from dispatcher.worker.fleet.workflows import ATTEMPT, VERIFY, Errand, Result
from dispatcher.worker.job import Job
from dispatcher.worker.transcript import Transcript
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.commands import Site
from dispatcher.workspace.disk import Disk
from dispatcher.workspace.git import GitError
from dispatcher.workspace.layout import Layout, holding
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.parcels import Parcels
from dispatcher.workspace.process import Stop, for_a_while_longer
from dispatcher.workspace.redact import Redactor
from dispatcher.workspace.sandbox import Sandbox
from engines.contract import Interrupted

_LEAVING_SECONDS = 30  # for the last push of a host that is being stopped


class _Final(DispatcherError):
    """Another host would fare no better, so the run ends as `infra`."""

    def __init__(self, cause: Cause, reason: str) -> None:
        super().__init__(reason)
        self.cause = cause


class Errands:
    def __init__(
        self,
        config: Config,
        name: str,
        link: Link,
        sandbox: Sandbox | None,
        hidden: tuple[Path, ...],
        stop: Stop,
    ) -> None:
        self._config = config
        self._layout = Layout(config.service.state_dir)
        self._name = name
        self._link = link
        self._sandbox = sandbox
        self._hidden = hidden
        self._stop = stop
        self.under_way: set[Pulse] = set()
        self._here = ThisMachine(_BaseReceipts(), config.edited_at)

    @activity.defn(name=ATTEMPT, no_thread_cancel_exception=True)
    def attempt(self, errand: Errand) -> Result:
        return self._carry_out(errand, errand.name, self._attempt)

    @activity.defn(name=VERIFY, no_thread_cancel_exception=True)
    def verify(self, errand: Errand) -> Result:
        info = activity.info()
        return self._carry_out(
            errand, f"{errand.name}-verify-{info.activity_id}-{info.attempt}", self._verify
        )

    def _carry_out(
        self, errand: Errand, local_name: str, work: Callable[[Errand, Site, Pulse], str]
    ) -> Result:
        """An error goes into the workflow's history, so it is short and redacted, with no traceback."""
        project = self._config.projects.get(errand.project, Project(copy_from=self._config.path.parent))
        project = project.model_copy(
            update={"repo": project.repo or errand.repo, "hidden": (*project.hidden, *self._hidden)}
        )
        mirror, redact = Mirror(self._layout, errand.project, project), Redactor.of(project)
        site = Site(self._layout, mirror, local_name, redact, self._sandbox)
        pulse = Pulse(
            self._link, errand.heartbeat_seconds, lambda: self._stop() or Disk(self._layout).is_full
        )
        own = self._layout.lock("run", local_name)  # this host may still be letting go of an earlier try
        self.under_way.add(pulse)
        try:
            with (
                logger.contextualize(run=errand.name, about=f"run {errand.name}"),
                every(errand.heartbeat_seconds, pulse.beat),
                holding(own, pulse.must_stop),
            ):
                if errand.project not in self._config.projects and not self._config.tracker_supplies_projects:
                    raise _Final(Cause.PROJECT, f"{self._config.path} has no project {errand.project}")
                mirror.fetch(pulse.must_stop)
                salvage(site)
                self._layout.logs(local_name).mkdir()
                parcel = work(errand, site, pulse)
                forget(site)
                return Result(parcel)
        except Interrupted:
            raise ApplicationError(f"host {self._name} was stopped") from None
        except Exception as error:
            said = one_line(redact(f"on host {self._name}: {error}"), 500)
            logger.error("{}", said)
            if isinstance(error, GitError | OSError | Gone):  # it may pass, or be this host's alone
                raise ApplicationError(
                    said, type=Cause.PROJECT if isinstance(error, GitError) else None
                ) from None
            return Result(cause=error.cause if isinstance(error, _Final) else None, trouble=said)
        finally:
            self.under_way.remove(pulse)

    def _attempt(self, errand: Errand, site: Site, pulse: Pulse) -> str:
        logs, stop = site.layout.logs(site.run_id), pulse.must_stop
        parcels = Parcels(site.mirror, errand.name, logs)
        sent = parcels.fetch(stop)
        order = ORDER.read(parcels.letter(errand.parcel, ORDER.file))
        news = News(order.opening)
        if last := latest_news(sent):
            if (news := NEWS.read(parcels.letter(last, NEWS.file))).ending:
                return last  # its host got as far as that, and the answer was lost
            parcels.unpack(last)
        spend = latest_spend(news.tally.spend, *(BEAT.read(beat).spend for beat in pulse.details))
        tally = replace(
            news.tally, spend=spend, host=self._name, sandbox="bubblewrap" if self._sandbox else "off"
        )
        job = self._job(order, site, tally, pulse.seconds)
        for commit in filter(None, (order.plan.base, tally.checkpoint)):
            site.mirror.large_files.fetch(commit, stop)

        give_up = for_a_while_longer(self._stop, _LEAVING_SECONDS)
        courier = Courier(parcels, Transcript(logs), pulse, tally, give_up)
        courier.event("note", said := f"{'taken over by' if last else 'on'} host {self._name}")
        logger.info("item {}, {}", order.plan.item_id, said)
        courier.send_now(stop)

        def check(candidate: Candidate) -> Receipt:
            if candidate.commit != courier.claimed:
                return self._here.check(candidate, job.site, stop)
            with courier.idling():
                receipt = receipt_in(parcels, self._have_judged(errand, candidate.commit, stop), stop)
            courier.idle_seconds -= receipt.duration_seconds  # the gate's own time counts, as on one machine
            return receipt

        with every(pulse.seconds, courier.send_if_due):
            report = attempt(job, courier, check, stop)
        is_final = pulse.is_cancelled or not isinstance(report.outcome, Canceled)
        try:
            parcel = courier.hand_in(report, is_final=is_final)
        except (Interrupted, GitError):
            where = keep_unsent(site, report.tally.checkpoint)
            if not courier.refusal or pulse.is_replaced or not is_final:
                raise Interrupted from None
            raise _Final(
                Cause.UNEXPLAINED, f"{where}The repository would not take it: {courier.refusal}"
            ) from None
        if not is_final:
            forget(site)
            raise Interrupted
        logger.info("item {} is handed in as {}", order.plan.item_id, report.outcome.disposition)
        return parcel

    def _job(self, order: Order, site: Site, tally: Tally, heartbeat_seconds: float) -> Job:
        config, plan = self._config, order.plan
        if order.reach not in (None, order.reach and reach_of(config, order.item, plan.lane)):
            raise _Final(
                Cause.LANE,
                f"the item is under constraints, and lane {plan.lane} or its project has another model, "
                "environment or paths here than on the coordinator. Make them the same",
            )
        lane = config.lanes[plan.lane].model_copy(update=order.limits)
        often = min(lane.checkpoint_seconds, heartbeat_seconds)
        return Job(
            plan=plan,
            item=order.item,
            project=site.mirror.project,
            lane=lane.model_copy(update={"checkpoint_seconds": often}),
            reviewer=config.lanes[lane.review_with] if lane.review_with else None,
            layout=site.layout,
            start=site.mirror.tree(tally.checkpoint or plan.base),
            earlier=order.earlier,
            attachments=order.attachments,
            sandbox=site.sandbox,
            cap=order.cap,
            used=order.used + tally.spend.usage,
            so_far=tally,
        )

    def _have_judged(self, errand: Errand, commit: str, stop: Stop) -> Result:
        asking = f"{commit}-{time.time_ns()}"  # so that asking again, after an outage, is the same question

        async def ask(client: Client) -> Result:
            workflow = client.get_workflow_handle(errand.name)
            result: Result = await workflow.execute_update("judge", commit, id=asking, result_type=Result)
            return result

        try:
            return self._link.insist(ask, stop)
        except (Gone, WorkflowUpdateFailedError):
            raise Interrupted from None

    def _verify(self, errand: Errand, site: Site, pulse: Pulse) -> str:
        stop, mirror = pulse.must_stop, site.mirror
        # Under a name of its own, since this host may be making the attempt too.
        parcels = Parcels(mirror, errand.name, site.layout.logs(site.run_id), kept_as=site.run_id)
        parcels.fetch(stop)
        standard = STANDARD.read(parcels.letter(errand.parcel, STANDARD.file))
        mirror.large_files.fetch(errand.commit, stop)
        try:
            site.adopt_file_rules(standard.base, self._config.writable_by_engines)
            candidate = Candidate(standard.base, errand.commit, standard.criterion, standard.base_branch)
            finding = Finding(verify(candidate, site, stop))
        except SetupError as error:
            finding = Finding(None, f"{error} (on host {self._name})", error.output)
        with contextlib.suppress(NoAnswer):
            pulse.beat()
        if stop():  # then a red gate may only mean that the disk is full
            raise Interrupted
        sender = site.run_id.removeprefix(f"{errand.name}-")
        return until(stop, GitError, pulse.seconds, tries=3)(
            parcels.send, sender, {FINDING.file: FINDING.write(finding)}, (), stop
        )


class _BaseReceipts:
    """A host has no ledger. It remembers its gate's result on a base for as long as it runs."""

    def __init__(self) -> None:
        self._known: dict[tuple[str, str], Receipt] = {}

    def add(self, receipt: Receipt) -> None:
        if receipt.commit == receipt.base:
            fresh = {key: known for key, known in self._known.copy().items() if known.is_fresh(time.time())}
            self._known = fresh | {(receipt.base, receipt.criterion): receipt}

    def fresh(self, candidate: Candidate) -> Receipt | None:
        known = self._known.get((candidate.base, candidate.criterion.digest))
        return known if known and known.is_fresh(time.time()) else None
