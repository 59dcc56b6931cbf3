"""What `init` says of the config that it has written."""

import textwrap
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from dispatcher.domain.text import one_line
from dispatcher.scaffold.ci_plans import LeftOut
from dispatcher.scaffold.detect import DetectedConfig
from dispatcher.scaffold.lanes import ProposedLane
from dispatcher.scaffold.plan_runner import TriedPlan
from dispatcher.scaffold.search import Found
from dispatcher.system.failure_output import excerpt

MODELS_SHOWN = 8
_LEFT_OUT_SHOWN = 6  # for each reason
_NEXT_STEPS = """\
Check those, then:

    dispatcher doctor
    dispatcher capture "Fix the bug in ..."
    dispatcher clarify 1
    dispatcher approve 1
    dispatcher run 1"""


def summary(detected: DetectedConfig, found: Found | None, path: Path, why_untried: str | None) -> str:
    paragraphs = [
        f"Wrote {path}",
        _facts(detected, found),
        *_notes_on_trial(detected, found),
        why_untried,
        _left_out(found.left_out) if found else None,
        _note_on_repo(detected),
        *_notes_on_lanes(detected),
        _NEXT_STEPS,
    ]
    return "\n\n".join(filter(None, paragraphs))


def failures(tried: Sequence[TriedPlan]) -> str:
    """Say what was tried and how each ended, for an engine that is to find something better."""
    return "\n\n".join(
        f"setup: {each.plan.setup or '(none)'}\ngate: {each.plan.gate}\nIt failed: {each.reason}\n"
        + excerpt(each.examination.gate.output)
        for each in tried
    )


def _facts(detected: DetectedConfig, found: Found | None) -> str:
    settings = found.settings if found else {}
    facts = {
        "repo": detected.remote.url if detected.remote else "this checkout",
        "base": detected.base,
        "workdir": detected.files.workdir,
        "setup": settings.get("setup"),
        "gate": settings.get("gate") or "none found: set `gate` before anything will run",
        "network": ", ".join(settings.get("network", ())),
        "lane": _lane(detected.lane),
    }
    shown = {name: fact for name, fact in facts.items() if fact}
    width = max(map(len, shown)) + 3
    return "\n".join(
        f"{name + ':':{width}}{fact}".replace("\n", "\n" + " " * width) for name, fact in shown.items()
    )


def _notes_on_trial(detected: DetectedConfig, found: Found | None) -> Iterator[str]:
    tried = found.tried if found else None
    if tried and tried.has_passed:
        yield f"In the sandbox, {tried.reason}."
        return
    if found and tried:
        tests = tried.examination.tests
        output = (tests.failure_text if tests else "") or tried.examination.gate.output
        yield f"No candidate passed the trial. This one came nearest, but {tried.reason}."
        yield textwrap.indent(excerpt(output), "    ")
        yield from (
            f"{each.reason} In [projects.{detected.name}], set:\n    {each.line}" for each in found.missing
        )
    if folders := detected.subprojects:
        yield f"These folders are projects of their own, and `init` can be run in each: {', '.join(folders)}"
    if tried or not found:
        yield "`dispatcher find-setup` has an engine work out `setup` and the gate, for you to approve."


def _left_out(steps: Sequence[LeftOut]) -> str | None:
    lines = ["These were left out of the gate:"]
    for why, group in groupby(sorted(steps, key=lambda step: step.why), key=lambda step: step.why):
        names = [f"    {one_line(step.what, 100)}" for step in group]
        more = [f"    and {len(names) - _LEFT_OUT_SHOWN} more"] if names[_LEFT_OUT_SHOWN:] else []
        lines += f"  {one_line(why, 300)}", *names[:_LEFT_OUT_SHOWN], *more
    return "\n".join(lines) if steps else None


def _lane(lane: ProposedLane) -> str:
    if lane.engine != "native":
        return f"{lane.engine}, which is installed, with its own login"
    key = f", key in ${lane.key}" if lane.key else ""
    return f"{one_line(lane.model) or 'no model yet'} at {lane.base_url}{key}"


def _notes_on_lanes(detected: DetectedConfig) -> Iterator[str]:
    lane = detected.lane
    if lane.trouble and not lane.model:
        yield f"No model could be proposed, so set `model` first: {one_line(lane.trouble, 400)}"
    if others := [name for name in lane.listed if name != lane.model][:MODELS_SHOWN]:
        yield f"The model is from the endpoint's list, which also has {one_line(', '.join(others), 600)}."
    for other in detected.other_lanes:
        yield f"{other.engine} is installed, and needs no key. Its lane is commented out in the config."


def _note_on_repo(detected: DetectedConfig) -> str | None:
    remote, origin, upstream = detected.remote, detected.origin, detected.upstream
    if remote:
        source, target = (upstream.url, f"to {remote.url}") if upstream else (remote.url, "there")
        note = f"Runs start from {detected.base} at {source}, and their branches are pushed {target}."
        note += (
            f"\nNo pull request is opened{' on the upstream' if upstream else ''} until you uncomment "
            "`pull_requests` in the config. Check its `forge`.\n"
            "Each result then gets one, before you have read it."
        )
        if remote.had_login or (upstream and upstream.had_login):
            note += "\nThe login in that URL was left out. Give it to a git credential helper, or use ssh."
        return note
    if origin is None:
        return None
    return (
        f"Runs start from your local {detected.base}, even when it is behind {origin.name}, "
        "and results stay on this machine.\n"
        f"To work on {origin.url} instead, use the `repo` line that is commented out in the config.\n"
        f"`dispatcher init --repo {origin.name}` chooses that from the start"
        + (f", and contributes from there to {upstream.url}." if upstream else ".")
    )
