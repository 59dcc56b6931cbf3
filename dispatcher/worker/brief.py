"""What an engine is told at the start."""

from dispatcher.domain.evidence import Receipt
from dispatcher.worker.job import Job
from dispatcher.worker.messages import render
from dispatcher.worker.trail import Trail
from dispatcher.workspace.checkout import SetupError
from engines.contract import Brief

_ATTEMPTS_TOLD = 3


def write_brief(
    job: Job, trail: Trail, base_check: Receipt, setup_error: SetupError | None, *, can_finish: bool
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
    )
