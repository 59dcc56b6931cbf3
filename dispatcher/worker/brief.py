"""What an engine is told at the start."""

from collections.abc import Iterator
from pathlib import Path

from dispatcher.domain.evidence import Receipt
from dispatcher.domain.text import slug
from dispatcher.worker.job import Job
from dispatcher.worker.messages import render
from dispatcher.worker.trail import Trail
from dispatcher.workspace.checkout import SetupError
from engines.contract import Brief

_ATTEMPTS_TOLD = 3


def write_brief(
    job: Job,
    trail: Trail,
    folder: Path,
    base_check: Receipt,
    setup_error: SetupError | None,
    *,
    can_finish: bool,
) -> Brief:
    """A harness that runs its own loop has its own way to finish, and is not told about ours."""
    item, plan, criterion = job.item, job.plan, job.plan.criterion
    text = render(
        "brief",
        item=item,
        plan=plan,
        attempts=[record for record in job.earlier if record.spent_attempt][-_ATTEMPTS_TOLD:],
        resumed=job.start != trail.base_tree,
        base_check=base_check,
        setup_error=setup_error,
        can_finish=can_finish,
        attachments=list(_save_attachments(job, folder)),
    )
    gates = criterion.gates
    return Brief(
        text=trail.clean(text),
        item_id=item.id,
        attempt=plan.attempt,
        title=trail.clean(item.title),
        criteria=tuple(map(trail.clean, item.criteria)),
        files=tuple(map(trail.clean, item.files)),
        gate=gates[0] if len(gates) == 1 else " && ".join(f"(\n{gate}\n)" for gate in gates),
        gate_timeout_seconds=criterion.timeout_seconds,
        pinned=tuple(file.path for file in criterion.pinned),
        iterations_left=job.lane.max_iterations - job.spent.iterations,
        usd_left=None if job.cap.usd is None else job.cap.usd - (job.used.cost_usd or 0),
    )


def _save_attachments(job: Job, folder: Path) -> Iterator[tuple[str, Path, str | None]]:
    """Outside the tree, under names of our own. The text of a Markdown file is for the brief too."""
    for number, attachment in enumerate(job.attachments, 1):
        stem, _, ending = attachment.name.rpartition(".")
        path = folder / f"attachment-{number}-{slug(stem)}.{slug(ending, 8)}"
        path.write_bytes(attachment.data)
        is_text = path.suffix in (".md", ".markdown")
        yield attachment.name, path, attachment.data.decode("utf-8-sig", "replace") if is_text else None
