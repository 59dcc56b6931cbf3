"""Writing a proven `setup` and gate into the config."""

from collections.abc import Mapping
from typing import Any

from dispatcher.context import Context
from dispatcher.decisions.decide import DecisionOutcome, decision_on
from dispatcher.domain.decision import DecisionKind
from dispatcher.domain.item import Status, Task
from dispatcher.results.proposal_result import ProposalResult
from dispatcher.system.process import ShouldStop
from dispatcher.worker.apply import apply_decision


def approve_setup(context: Context, result: ProposalResult, stop: ShouldStop) -> DecisionOutcome:
    """Write the settings, and then close the item. So approving again finishes after a crash."""
    assert result.proposal
    item, project, settings = result.item, result.record.plan.project, result.proposal.settings
    earlier = write_settings(context, project, settings)
    decision = decision_on(context, item, DecisionKind.APPROVED, Status.DONE)
    apply_decision(context, context.ledger.decisions.intend(decision), decision, stop)
    message = (
        f"Item {item.id} is approved, and [projects.{project}] of {context.config.path} has its settings."
    )
    details = [f"They replace:\n{earlier}"] if earlier else []
    return DecisionOutcome(item.id, message, decision, details, advice="`dispatcher doctor` checks the rest.")


def write_settings(context: Context, project: str, settings: Mapping[str, Any]) -> str:
    """Write settings into a project's table, and return the lines of the values that they replace."""
    from dispatcher.config.editing import as_toml, update_project  # tomlkit is slow to import

    config = context.config
    project = config.project_for(Task(title="", project=project))  # raises if it has been removed since
    before = config.projects[project].model_dump(mode="json") if project in config.projects else {}
    with context.state_dir.lock("config", ""):
        update_project(config.path, project, settings)
    return as_toml(_replaced(before, settings)).strip()


def _replaced(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    old = {key: before[key] for key in after if before.get(key, after[key]) != after[key]}
    inner = {key: _replaced(value, after[key]) for key, value in old.items() if isinstance(value, dict)}
    return {key: value for key, value in (old | inner).items() if value}
