"""What the parcels and the heartbeats say."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, TypeAdapter

from dispatcher.config import Config, Lane
from dispatcher.config.settings import LaneLimits, SandboxAccess
from dispatcher.domain.budget import Cap
from dispatcher.domain.evidence import Claim, Criterion, Receipt, digest
from dispatcher.domain.item import Attachment, Item
from dispatcher.domain.outcome import Blocked, Canceled, Done, Failed, Infra
from dispatcher.domain.record import AttemptReport, RunPlan, RunProgress, RunRecord, Spend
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
# A run may be under way during an upgrade, so fields and files keep the names that the first release sent.
_WIRE_FORMAT = ConfigDict(
    alias_generator=lambda name: "tally" if name == "progress" else name,
    ser_json_bytes="base64",
    val_json_bytes="base64",
)
_OUTCOMES: dict[str, TypeAdapter[Any]] = {
    kind.disposition: TypeAdapter(kind) for kind in (Done, Blocked, Failed, Infra, Canceled)
}
# A lane's limits are the coordinator's to set. Its engine, paths and variables are each host's own.
_HOSTS_OWN = {"engine", "env", "pass_env", "inherit_env", "review_with", *SandboxAccess.model_fields}


@dataclass(frozen=True)
class VerifyRequest:
    """What a verifier measures a commit against."""

    base: str
    criterion: Criterion
    base_branch: str | None = None


@dataclass(frozen=True)
class JobPayload:
    """A job, less all that belongs to one machine."""

    __pydantic_config__ = _WIRE_FORMAT

    plan: RunPlan
    item: Item
    opening: RunProgress
    earlier: tuple[RunRecord, ...]
    attachments: tuple[Attachment, ...]
    cap: Cap
    used: Usage
    limits: dict[str, Any]
    reach: str | None  # under constraints, what the coordinator checked them against

    def redacted(self, redact: Redactor) -> "JobPayload":
        """What people wrote. Commands have to stay as they are, and earlier runs are redacted already."""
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
    """A run so far."""

    __pydantic_config__ = _WIRE_FORMAT

    progress: RunProgress
    claim: tuple[Claim, str] | None = None  # and its commit, while it is being verified
    ending: tuple[str, dict[str, Any], Receipt | None] | None = None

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
    """Temporal may keep one in the history, so it holds only numbers and a hash."""

    spend: Spend
    parcel: str


class Codec(Generic[T]):
    """One kind of letter, and its file in a parcel."""

    def __init__(self, kind: type[T], file: str) -> None:
        self.file = file
        self._adapter = TypeAdapter(kind)

    def write(self, payload: T) -> str:
        """By way of the standard library, which can write a file name that is not UTF-8."""
        return json.dumps(self._adapter.dump_python(payload, mode="json", by_alias=True))

    def read(self, text: str) -> T:
        return self._adapter.validate_python(json.loads(text))


VERIFY_REQUEST = Codec(VerifyRequest, "standard.json")
JOB = Codec(JobPayload, "order.json")
PROGRESS = Codec(ProgressPayload, "news.json")
VERIFY_RESULT = Codec(VerifyResult, "finding.json")
HEARTBEAT = Codec(Heartbeat, "beat.json")


def limits_of(lane: Lane) -> dict[str, Any]:
    return lane.model_dump(include=LaneLimits.model_fields.keys() - _HOSTS_OWN)


def constraint_digest(config: Config, item: Item, lane_name: str) -> str:
    """A digest of all in a config that a constraint looks at."""
    project, names = config.project(item), filter(None, (lane_name, config.lanes[lane_name].review_with))
    lanes = {name: config.lanes[name] for name in names}
    paths = [
        str(path) for access in (project, *lanes.values()) for path in (*access.writable, *access.readable)
    ]
    models = [(lane.engine, lane.build_engine(name).provider) for name, lane in lanes.items()]
    return digest([project.environment, project.git_host, project.copy_paths, paths, models])


def latest_progress(sent: Mapping[str, str]) -> str | None:
    """The last parcel of the last host that made the attempt."""
    hosts = {
        int(sender[8:]): parcel for sender, parcel in sent.items() if re.fullmatch(r"attempt-\d+", sender)
    }
    return hosts[max(hosts)] if hosts else None


def latest_spend(*heard: Spend) -> Spend:
    """Of several words on one run, which may have overtaken each other."""
    return max(
        heard,
        key=lambda s: (s.iterations, s.requests, s.usage.input_tokens + s.usage.output_tokens, s.seconds),
    )


def receipt_in(transport: GitTransport, result: ActivityResult, stop: ShouldStop) -> Receipt:
    """As `verify` would have answered here: it raises `SetupError`, and leaves its logs."""
    if not result.parcel:
        raise (SetupError if result.cause else DispatcherError)(f"it could not be verified: {result.trouble}")
    retrying(stop, GitError)(transport.fetch, stop, result.parcel)
    transport.adopt_logs(result.parcel)
    finding = VERIFY_RESULT.read(transport.read_file(result.parcel, VERIFY_RESULT.file))
    if not finding.receipt:
        raise SetupError(finding.reason, finding.output)
    return finding.receipt
