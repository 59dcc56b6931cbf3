"""The brief: what an engine is told at the start of a run."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

from dispatcher.attempt.job import Job
from dispatcher.attempt.starting_checks import StartingChecks
from dispatcher.attempt.state import AttemptState
from dispatcher.domain.commit_subject import is_allowed, is_automatic
from dispatcher.domain.evidence import CriterionKind, all_of
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.network import AllowList
from dispatcher.domain.outline import outline
from dispatcher.domain.text import slug
from dispatcher.domain.workdir import is_in, relative_to, without_folder
from dispatcher.messages.render import render
from dispatcher.repository.objects import Objects
from dispatcher.repository.subjects import recent_subjects
from dispatcher.test_runners.python import virtual_environments
from dispatcher.workspace.checkout import Checkout, SetupError
from engines.contract import Brief

_MAX_ATTEMPTS_SHOWN = 3
_MAX_ENVIRONMENTS_SHOWN = 3
_TEMPLATES = {
    CriterionKind.GATE_PASSES: "brief",
    CriterionKind.PROPOSAL_FAILS: "clarify_brief",
    CriterionKind.SETUP_WORKS: "setup_brief",
}
_MAX_SUBJECTS_SHOWN = 5


def write_brief(
    job: Job,
    state: AttemptState,
    worktree: Checkout,
    checks: StartingChecks,
    setup_error: SetupError | None,
    *,
    can_finish: bool,
) -> Brief:
    """Write the brief, and warn of whatever its task asks for that the run will not enforce.

    A harness that runs its own loop has its own way to finish, and is not told about ours.
    """
    for warning in job.item.warnings:
        if Finding(FindingKind.RUN, state.sanitize(warning)) not in state.progress.warnings:
            state.warn(warning)
    pins, workdir = job.plan.criterion.pins, job.plan.criterion.workdir
    lines, top_entries = _layout(state.workspace.mirror.objects, state.tree, workdir)
    network = AllowList.of(job.project.network, job.lane.network, domains=job.plan.criterion.domains)
    # From a fork, "the maintainer" would be read as the upstream's.
    is_contribution = bool(job.project.upstream) and not job.plan.is_clarifying
    text = render(
        _TEMPLATES[job.plan.criterion.kind],
        project=job.project,
        item=job.item,
        plan=job.plan,
        is_contribution=is_contribution,
        owner="the contributor" if is_contribution else "the maintainer",
        attempts=[record for record in job.previous_runs if record.spent_attempt][-_MAX_ATTEMPTS_SHOWN:],
        resumed=bool(job.previous_runs) and job.start != state.base_tree,
        base_check=checks.base_check,
        base_is_unjudged=checks.is_earlier,
        acceptance_failure=checks.acceptance_failure,
        tests_were_amended=_tests_were_amended(job),
        pins=[pin for pin in pins if not (pin.startswith("/") and pin[1:] in pins)],
        proposal_file=relative_to(workdir, job.plan.proposal_file),
        setup_error=setup_error,
        can_finish=can_finish,
        attachments=list(_save_attachments(job, worktree.home)),
        outline=lines,
        top_entries=top_entries,
        python_environments=_python_environments(worktree.root, workdir),
        has_node_programs=os.access(worktree.root / workdir / "node_modules" / ".bin", os.F_OK),
        trial_hosts=AllowList.of(job.project.network, domains=job.plan.criterion.domains).names(),
        network=network if job.sandbox else None,
        has_private_home=bool(job.sandbox and job.sandbox.has_private_home),
        recent_subjects=_example_subjects(job),
        inherited_review=state.progress.review,
    )
    return build_brief(job, state, text)


def build_brief(job: Job, state: AttemptState, text: str) -> Brief:
    """Return a `Brief` that holds `text` and the facts of the task. The host adds what is left to spend."""
    item, plan, criterion = job.item, job.plan, job.plan.criterion
    spent = job.spent + state.progress.spend
    brief = Brief(
        text=state.sanitize(text),
        task=state.sanitize(render("task", item=item, plan=plan)),
        item_id=item.id,
        attempt=plan.attempt,
        title=state.sanitize(item.title),
        criteria=tuple(map(state.sanitize, item.criteria)),
        files=tuple(map(state.sanitize, item.files)),
        gate=all_of(criterion.gates) or "",
        gate_timeout_seconds=criterion.timeout_seconds,
        pinned=tuple(file.path for file in criterion.pinned),
        iterations_left=job.lane.max_iterations - spent.iterations,
    )
    if not plan.is_clarifying:
        return brief
    proposal_file = relative_to(criterion.workdir, plan.proposal_file)
    # A harness that runs its own loop must not work towards the item's criteria, nor towards a green gate.
    return replace(
        brief,
        title=f"Write a proposal for: {brief.title}",
        criteria=(),
        files=(),
        gate=f"test -s {proposal_file}",
        proposal_file=proposal_file,
        finds_setup=plan.finds_setup,
    )


@lru_cache(maxsize=8)  # most items of a night start from the same tree
def _layout(objects: Objects, tree: str, workdir: str) -> tuple[list[str], list[str]]:
    """Return the outline of the workdir, and the entries at the top of the tree."""
    paths = [entry.path for entry in objects.entries(tree)]
    own = [without_folder(workdir, path) for path in paths if is_in(workdir, path)]
    return outline(own), sorted({"".join(path.partition("/")[:2]) for path in paths})


def _example_subjects(job: Job) -> list[str]:
    plan = job.plan
    subjects = dict.fromkeys(recent_subjects(job.mirror.path, plan.stacked_on or plan.base))
    examples = [each for each in subjects if is_allowed(plan.commit_pattern, each) and not is_automatic(each)]
    return examples[:_MAX_SUBJECTS_SHOWN]


def _tests_were_amended(job: Job) -> bool:
    now, before = job.plan.tests, job.previous_runs[-1].plan.tests if job.previous_runs else None
    return bool(now and before and now.origin != before.origin)


def _python_environments(root: Path, workdir: str) -> list[str]:
    found = (os.path.relpath(folder, root / workdir) for folder in virtual_environments(root, workdir))
    return sorted(found)[:_MAX_ENVIRONMENTS_SHOWN]


def _save_attachments(job: Job, folder: Path) -> Iterator[tuple[str, Path, str | None]]:
    """Save each attachment in `folder`, which is outside the worktree, under a safe name.

    Yield its original name, its path and, for a Markdown file, its text, which goes into the brief too.
    """
    for number, attachment in enumerate(job.attachments, 1):
        stem, _, extension = attachment.name.rpartition(".")
        path = folder / f"attachment-{number}-{slug(stem)}.{slug(extension, 8)}"
        path.write_bytes(attachment.data)
        is_text = path.suffix in (".md", ".markdown")
        yield attachment.name, path, attachment.data.decode("utf-8-sig", "replace") if is_text else None
