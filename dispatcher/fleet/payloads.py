"""The payloads that parcels and heartbeats carry, and how they are written as JSON."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, TypeAdapter

from dispatcher.config import Config, Lane
from dispatcher.config.repository_urls import host_of
from dispatcher.config.settings import LaneLimits, SandboxAccess
from dispatcher.domain.budget import Cap, Spend
from dispatcher.domain.evidence import Claim, Criterion, Receipt, digest
from dispatcher.domain.item import Attachment, Item
from dispatcher.domain.outcome import Blocked, Canceled, Done, Failed, Infra
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.progress import AttemptReport, RunProgress
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError
from dispatcher.fleet.client import retrying
from dispatcher.fleet.transport import GitTransport
from dispatcher.fleet.workflows import ActivityResult
from dispatcher.repository.git import GitError
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.workspace.checkout import SetupError
from engines.contract import Usage

T = TypeVar("T")
_FORMAT = 3  # raise it in each release that changes a payload
_OUTCOMES: dict[str, TypeAdapter[Any]] = {
    kind.disposition: TypeAdapter(kind) for kind in (Done, Blocked, Failed, Infra, Canceled)
}
# A lane's limits are the coordinator's to set. Its engine, paths and variables are each runner's own.
_RUNNER_SETTINGS = {
    "engine",
    "env",
    "pass_env",
    "inherit_env",
    "review_with",
    "mcp_servers",
    "provider_tools",
    *SandboxAccess.model_fields,
}


class OtherVersion(DispatcherError):
    """A parcel was sent by another version of dispatcher."""


@dataclass(frozen=True)
class VerifyRequest:
    """What a verifier measures a commit against."""

    base: str
    criterion: Criterion
    base_branch: str | None = None


@dataclass(frozen=True)
class JobPayload:
    """A `Job` without the parts that belong to one machine, such as its paths and its sandbox."""

    __pydantic_config__ = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    plan: RunPlan
    item: Item
    initial_progress: RunProgress
    previous_runs: tuple[RunRecord, ...]
    attachments: tuple[Attachment, ...]
    cap: Cap
    used: Usage
    limits: dict[str, Any]  # the lane's limits, from `limits_of`
    constraint_digest: str | None  # the coordinator's, if the item is under constraints

    def redacted(self, redact: Redactor) -> "JobPayload":
        """Return a copy with secrets masked in the text that people wrote.

        Commands have to stay as they are, and earlier runs are redacted already.
        """
        item = self.item
        lists: dict[str, Any] = {
            key: tuple(map(redact, getattr(item, key)))
            for key in ("criteria", "files", "scope_out", "warnings")
        }
        item = replace(
            item,
            title=redact(item.title),
            description=redact(item.description),
            text=redact(item.text),
            text_parts=tuple((name, redact(text)) for name, text in item.text_parts),
            comments=tuple(replace(comment, text=redact(comment.text)) for comment in item.comments),
            **lists,
        )
        attachments = (
            Attachment(redact(a.name), os.fsencode(redact(os.fsdecode(a.data)))) for a in self.attachments
        )
        return replace(self, item=item, attachments=tuple(attachments))


@dataclass(frozen=True)
class ProgressPayload:
    """A runner's report of a run so far."""

    progress: RunProgress
    claim: tuple[Claim, str] | None = None  # and its commit, while it is being verified
    ending: tuple[str, dict[str, Any], Receipt | None] | None = None  # disposition, outcome, exit check

    @classmethod
    def of(cls, report: AttemptReport) -> "ProgressPayload":
        kind = report.outcome.disposition
        outcome = _OUTCOMES[kind].dump_python(report.outcome, mode="json")
        return cls(report.progress, ending=(kind, outcome, report.exit_check))

    @property
    def report(self) -> AttemptReport | None:
        if not self.ending:
            return None
        kind, outcome, exit_check = self.ending
        return AttemptReport(_OUTCOMES[kind].validate_python(outcome), self.progress, exit_check)


@dataclass(frozen=True)
class VerifyResult:
    """A verifier's answer: a receipt, or why even the base could not be set up."""

    receipt: Receipt | None
    reason: str = ""
    output: str = ""


@dataclass(frozen=True)
class Heartbeat:
    """A heartbeat's details. Temporal may keep them in its history, so they are only numbers and a hash."""

    spend: Spend
    parcel: str  # the last one that the runner pushed, or ""


class Codec(Generic[T]):
    """Writes and reads one type of payload, and names its file in a parcel."""

    def __init__(self, kind: type[T], name: str) -> None:
        self.file = f"{name}-{_FORMAT}.json"
        self._adapter = TypeAdapter(kind)

    def write(self, payload: T) -> str:
        """Return the payload as JSON. The standard library is used, as it can write a non-UTF-8 file name."""
        return json.dumps(self._adapter.dump_python(payload, mode="json"))

    def read(self, text: str) -> T:
        return self._adapter.validate_python(json.loads(text))

    def load(self, transport: GitTransport, parcel: str) -> T:
        """Return the payload that a parcel holds. Raises `OtherVersion` if it has none in this format."""
        if all(entry.path != self.file for entry in transport.mirror.entries(parcel)):
            raise OtherVersion("the coordinator and a host run different versions. Upgrade them together")
        return self.read(transport.read_file(parcel, self.file))


VERIFY_REQUEST = Codec(VerifyRequest, "verify-request")
JOB = Codec(JobPayload, "job")
PROGRESS = Codec(ProgressPayload, "progress")
VERIFY_RESULT = Codec(VerifyResult, "verify-result")
HEARTBEAT = Codec(Heartbeat, "heartbeat")


def limits_of(lane: Lane) -> dict[str, Any]:
    """Return the lane's settings that the coordinator sets for every runner."""
    return lane.model_dump(include=LaneLimits.model_fields.keys() - _RUNNER_SETTINGS)


def constraint_digest(config: Config, item: Item, lane_name: str) -> str:
    """Return a digest of every setting that a constraint looks at, to compare two machines' configs."""
    project = config.project(item)
    lanes = config.lanes_used_by(lane_name)
    paths = [
        str(path) for access in (project, *lanes.values()) for path in (*access.writable, *access.readable)
    ]
    models = [(lane.engine, lane.build_engine(name).provider) for name, lane in lanes.items()]
    upstream = [host_of(project.upstream)] if project.upstream else []
    return digest([project.environment, project.git_host, project.copy_paths, paths, models, *upstream])


def latest_progress_parcel(sent: Mapping[str, str]) -> str | None:
    """Return the last parcel of the last runner that worked on the attempt, given each sender's last."""
    by_try = {
        int(sender.removeprefix("attempt-")): parcel
        for sender, parcel in sent.items()
        if re.fullmatch(r"attempt-\d+", sender)
    }
    return by_try[max(by_try)] if by_try else None


def latest_spend(*reports: Spend) -> Spend:
    """Return the most advanced of several reports of one run's spend, which may arrive out of order."""
    return max(
        reports,
        key=lambda s: (s.iterations, s.requests, s.usage.input_tokens + s.usage.output_tokens, s.seconds),
    )


def fetch_receipt(transport: GitTransport, result: ActivityResult, logs: Path, stop: ShouldStop) -> Receipt:
    """Return a remote verifier's receipt. Like `verify`, this leaves logs and may raise `SetupError`."""
    if not result.parcel:
        error_type = SetupError if result.cause else DispatcherError
        raise error_type(f"it could not be verified: {result.trouble}")
    retrying(stop, GitError)(transport.fetch, stop, result.parcel)
    transport.adopt_logs(result.parcel, logs)
    verify_result = VERIFY_RESULT.load(transport, result.parcel)
    if not verify_result.receipt:
        raise SetupError(verify_result.reason, verify_result.output)
    return verify_result.receipt
