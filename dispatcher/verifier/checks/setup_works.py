"""The check of a proposed `setup` and gate: they have to pass the trial, on the base and nothing else."""

import shlex
from collections.abc import Mapping
from dataclasses import replace

from dispatcher.domain.evidence import Candidate, Verdict
from dispatcher.domain.proposal import Proposal
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.verifier.gate_run import Examination
from dispatcher.verifier.proposal import read_proposal
from dispatcher.verifier.trial import try_project
from dispatcher.workspace.access_advice import missing_hosts
from dispatcher.workspace.workspace import Workspace
from engines.contract import Exit

# The hooks that report each test's outcome are loaded through these, so what the worker puts there stays.
_KEPT = {"PYTHONPATH": '"${PYTHONPATH:+$PYTHONPATH:}"', "NODE_OPTIONS": '"${NODE_OPTIONS:-} "'}


def check(candidate: Candidate, workspace: Workspace, stop: ShouldStop) -> Examination:
    """Try the candidate's settings. No test outcomes are kept, so nothing takes them for the base's."""
    try:
        proposal = read_proposal(workspace.mirror, candidate)
    except UsageError as error:
        return Examination(Verdict.CHECK_ERROR, str(error))
    workspace = _with_settings(workspace, proposal)
    trial = try_project(workspace, candidate.base, stop)
    verdict, reason = trial.verdict, trial.reason
    if verdict is not Verdict.PASSED:
        reason += _what_the_trial_lacked(proposal, candidate, workspace)
    elif not trial.tests:
        reason += ". No test's outcome could be read, so only its exit code shows that it runs any"
    failures = trial.tests.failure_text if trial.tests else ""
    return Examination(verdict, reason, Exit(trial.gate.code, failures + trial.gate.output))


def _with_settings(workspace: Workspace, proposal: Proposal) -> Workspace:
    """Return a workspace where the engine's commands reach only what the project's do, and fill no cache."""
    mirror, settings = workspace.mirror, dict(proposal.settings)
    variables = settings.pop("env", {})
    for name in ("setup", "gate"):
        settings[name] = _exporting(variables, settings[name])
    settings["env"] = {name: value for name, value in mirror.project.env.items() if name not in variables}
    project = mirror.project.model_copy(update=settings)
    return replace(
        workspace, mirror=Mirror(mirror.state_dir, mirror.name, project).hidden_store, is_cold=True
    )


def _exporting(variables: Mapping[str, str], script: str) -> str:
    """Set the variables in the script itself. A project's `env` also reaches what starts the sandbox."""
    if not (variables and script):
        return script
    words = (f"{name}={_KEPT.get(name, '')}{shlex.quote(value)}" for name, value in variables.items())
    export = " ".join(["export", *words])
    separator = "\n" if "\n" in script.strip() else "; "  # a gate of one line ends by other rules
    return export + separator + script


def _what_the_trial_lacked(proposal: Proposal, candidate: Candidate, workspace: Workspace) -> str:
    mirror = workspace.mirror
    remarks = ""
    changes = mirror.changes(candidate.base, candidate.commit)
    if edited := [change.path for change in changes if change.status != "A"]:
        remarks += f". The trial is on the base, without the changes to {join_names(edited)}"
    if workspace.sandbox and (hosts := missing_hosts(mirror.project.network, proposal.hosts)):
        remarks += f". It could not reach {join_names(hosts)}, which only the maintainer can allow"
    return remarks
