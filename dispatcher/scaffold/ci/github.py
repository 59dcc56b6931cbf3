"""The workflows of GitHub Actions. Gitea and Forgejo use the same format."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import islice, product

from dispatcher.scaffold.ci.contract import Job, Script
from dispatcher.scaffold.ci.expression import Context, Unknown, may_hold, substituted
from dispatcher.scaffold.project_files import ProjectFiles, Table

_FILES = [f"/.{forge}/workflows/*.y*ml" for forge in ("github", "gitea", "forgejo")]
_MAIN_WORKFLOW = re.compile(r"/(ci|tests?|main|build|checks?)\.ya?ml$", re.IGNORECASE)
_FOR_CHANGES = "pull_request", "merge_group"
_MOST_CELLS = 256  # as on GitHub
_MOST_NESTING = 3
_OTHER_SYSTEM = re.compile("windows|macos", re.IGNORECASE)
_UNUSUAL_CELL = re.compile(r"pypy|graal|nightly|beta|-dev\b|\dt\b|\bmin|lowest|oldest", re.IGNORECASE)
# These give a job what this machine has already, or carry files between machines.
_PROVISIONING_ACTION = re.compile(r"checkout|setup|cache|install|toolchain|artifact|harden|mise-action")
_COMMANDS_OF_ACTIONS = {
    "pre-commit/action": "pre-commit run --all-files",
    "j178/prek-action": "pre-commit run --all-files",
    "astral-sh/ruff-action": "ruff {args}",
    "chartboost/ruff-action": "ruff {args}",
    "psf/black": "black --check .",
    "golangci/golangci-lint-action": "golangci-lint run",
    "actions-rs/cargo": "cargo {command} {args}",
}


def jobs(files: ProjectFiles) -> Iterator[Job]:
    for file in sorted(files.matching(*_FILES), key=lambda name: not _MAIN_WORKFLOW.search(name)):
        workflow = files.yaml(file)
        if event := _event(workflow):
            context = {"github.event_name": event, "github.ref": "refs/heads/", "github.ref_type": "branch"}
            context |= {"github.workspace": ".", "runner.os": "Linux", "runner.temp": "$TMPDIR"}
            yield from _jobs(files, file, workflow, context, _MOST_NESTING)


def _event(workflow: Table) -> str | None:
    """Return the event by which a change starts the workflow. The push of a tag is no change."""
    events = [*workflow.texts("on"), *workflow.table("on")]
    if any(event in events for event in _FOR_CHANGES):
        return "pull_request"
    push = workflow.table("on", "push")
    return "push" if "push" in events and ("branches" in push or "tags" not in push) else None


def _jobs(files: ProjectFiles, file: str, workflow: Table, around: Context, depth: int) -> Iterator[Job]:
    for name in workflow.table("jobs"):
        job = workflow.table("jobs", name)
        if not may_hold(job.text("if"), around):
            continue
        for cell in _cells(job):
            context = _with(_with({**around, **cell}, "env", workflow.table("env")), "env", job.table("env"))
            if (uses := job.text("uses")).startswith("./") and depth:
                called = files.yaml(uses[1:])
                inputs = _inputs(context, called.table("on", "workflow_call"), job)
                yield from _jobs(files, uses[1:], called, inputs, depth - 1)
            elif reason := _why_left_out(job, context):
                yield Job(file, name, why_left_out=reason)
            else:
                defaults = Table(workflow.table("defaults", "run") | job.table("defaults", "run"))
                yield Job(file, name, tuple(_scripts(files, job, defaults, context, depth)))


def _why_left_out(job: Table, context: Context) -> str | None:
    steps = job.tables("steps")
    with suppress(Unknown):
        if _OTHER_SYSTEM.search(substituted(job.text("runs-on"), context)):
            return "It does not run on Linux."
    if job.text("uses"):
        return "It is defined in another repository."
    if any("download-artifact" in step.text("uses") for step in steps):
        return "It needs files that another job makes."
    return "CI passes without it." if job.text("continue-on-error") == "true" else None


def _cells(job: Table) -> list[Context]:
    """Return the cells of the job's matrix for the usual versions on Linux, or else one of the others."""
    matrix = job.table("strategy", "matrix")
    axes = {
        key: each if isinstance(each, list) else [None]
        for key, each in matrix.items()
        if key not in ("include", "exclude")
    }
    combinations = islice(product(*axes.values()), _MOST_CELLS) if axes else ()
    cells = [dict(zip(axes, values, strict=True)) for values in combinations]
    cells = [cell for cell in cells if not any(_has(cell, each) for each in matrix.tables("exclude"))]
    original = list(cells)
    for extra in matrix.tables("include")[:_MOST_CELLS]:
        extended = [cell for cell in original if _has(cell, {k: v for k, v in extra.items() if k in axes})]
        for cell in extended:
            cell.update(extra)
        if not extended:
            cells.append(extra)
    flat: list[Context] = [dict(_flattened("matrix", cell)) for cell in cells or [{}]]
    on_linux = [cell for cell in flat if not _OTHER_SYSTEM.search(str([*cell.values()]))]
    return [cell for cell in on_linux if not _UNUSUAL_CELL.search(str([*cell.values()]))] or (
        on_linux or flat
    )[:1]


def _has(cell: Mapping[str, object], values: Mapping[str, object]) -> bool:
    return all(cell.get(key) == value for key, value in values.items())


def _flattened(name: str, value: object) -> Iterator[tuple[str, str | None]]:
    if isinstance(value, dict) and name.count(".") < _MOST_NESTING:
        for key, inner in value.items():
            yield from _flattened(f"{name}.{key}".lower(), inner)
    else:
        yield name, value if isinstance(value, str) else None


def _with(context: Context, kind: str, table: Table) -> Context:
    """Return the context with a table of variables or inputs. A variable keeps its letter case too."""
    values: dict[str, str | None] = {}
    for name in table:
        values[f"{kind}.{name}".lower()] = None
        with suppress(Unknown):
            value = values[f"{kind}.{name}".lower()] = substituted(table.text(name), context)
            values |= {f"${name}": value} if kind == "env" else {}
    return {**context, **values}


def _inputs(context: Context, declaration: Table, caller: Table) -> Context:
    defaults = {
        name: declaration.table("inputs", name).text("default") for name in declaration.table("inputs")
    }
    return _with(context, "inputs", Table(defaults | caller.table("with")))


def _scripts(
    files: ProjectFiles, job: Table, defaults: Table, around: Context, depth: int
) -> Iterator[Script]:
    for step in job.tables("steps"):
        context = _with(around, "env", step.table("env"))
        action, text = step.text("uses").partition("@")[0], step.text("run")
        if not may_hold(step.text("if"), context):
            continue
        if action.startswith("./") and depth:
            local = files.yaml(f"{action[1:]}/action.yml") or files.yaml(f"{action[1:]}/action.yaml")
            yield from _scripts(files, local.table("runs"), Table(), _inputs(context, local, step), depth - 1)
        elif action.lower() in _COMMANDS_OF_ACTIONS:
            given = {key: step.table("with").text(key) for key in ("command", "args")}
            command = _COMMANDS_OF_ACTIONS[action.lower()].format(**given).strip()
            yield _script("ruff check" if command == "ruff" else command, step, defaults, context)
        elif text:
            yield _script(text, step, defaults, context)
        elif action and not _PROVISIONING_ACTION.search(action):
            yield Script(action, why_left_out="It is an action, which only the forge can run.")


def _script(text: str, step: Table, defaults: Table, context: Context) -> Script:
    settings = Table(defaults | step)
    name = step.text("name")
    if step.text("continue-on-error") == "true":
        return Script(text, name, why_left_out="CI passes without it.")
    if not re.match(r"(ba)?sh\b", settings.text("shell") or "sh"):
        return Script(text, name, why_left_out="It is not written for the shell.")
    env = tuple((key[1:], value) for key, value in context.items() if key[0] == "$" and value)
    folder = ""
    with suppress(Unknown):  # as when CI checks the repository out in a place of its own
        folder = substituted(settings.text("working-directory"), context)
    try:
        return Script(substituted(text, context), name, folder, env)
    except Unknown:
        return Script(text, name, folder, why_left_out="It needs a value that only CI has.")
