"""The inbox as the terminal shows it. The JSON is a public contract: add to it, rename nothing."""

import re
import shlex
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict

from jinja2 import Environment, PackageLoader, StrictUndefined

from dispatcher.config import Config
from dispatcher.config.window import format_time
from dispatcher.domain.decision import Notice
from dispatcher.domain.diff import FileStat
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.finding import sentences
from dispatcher.domain.text import (
    escape_controls,
    escape_invisible,
    escape_name,
    join_names,
    money,
    one_line,
    strip_controls,
)
from dispatcher.domain.weighing import UNSEEN_TESTS
from dispatcher.operations.reviewing import ResultDetails, Review
from dispatcher.repository import history
from dispatcher.repository.quick_fetch import FailedFetch
from dispatcher.results.inbox import Inbox
from dispatcher.results.proposal_result import ProposalResult
from dispatcher.results.result import Group, Result
from dispatcher.results.revisions import revisions_of
from dispatcher.views import runs as run_views
from dispatcher.views.candidates import candidates_table
from dispatcher.views.conversation import conversation_json, turn_text
from dispatcher.views.missions import graph, members_json
from dispatcher.views.proposals import proposal_json
from dispatcher.views.table import table
from dispatcher.views.unchecked import excerpts, unchecked_json

_ADVICE = {
    Group.VERIFIED: "accept ITEM, or accept --verified for all without warnings",
    Group.UNCLAIMED: "accept ITEM if you judge it finished",
    Group.CHANGED: "read review ITEM; accept ITEM runs the gate on it",
    Group.PROPOSAL: "review ITEM shows it and how its gate ends; approve ITEM applies it",
    Group.ANSWERED: "review ITEM shows the answer; accept ITEM closes the item",
    Group.QUESTION: 'retry ITEM --note "your answer"',
    Group.BASE_FAILING: "fix the base, or discard ITEM",
    Group.FAILED: "retry ITEM goes on from the branch",
    Group.EMPTY: "retry ITEM, or discard ITEM",
}
_COLUMNS = "ITEM", "EVIDENCE", "PROJECT", "LANE", "DIFF", "GATE", "COST", "TITLE"


def row_json(review: Review, result: Result) -> run_views.Json:
    notice = review.refusals.get(result.item.id)
    record = run_views.record_json(result.record)
    green = result.standing.green_tree
    shared = (
        "run_id",
        "kind",
        "approved_tests",
        "project",
        "lane",
        "disposition",
        "failure_mode",
        "summary",
        "branch",
        "pull_request",
        "captured",
        "candidates",
        "why_chosen",
    )
    mission = result.as_mission or result.relations.part_of
    return {
        "id": result.item.id,
        "title": result.item.title,
        "status": result.item.status,
        "group": result.group,
        "evidence": result.evidence,
        "evidence_text": result.evidence_text,
        "proposal": _proposal(result),
        **{key: record[key] for key in shared},
        "commit": result.commit,
        "diffstat": {"files": len(result.files), "added": result.added, "removed": result.removed},
        "gate": {"green_on_base": result.record.progress.base_green, "green": result.judgement.is_green},
        "cross_check": run_views.cross_check_json(
            None if result.branch_was_changed else result.record.cross_check
        ),
        **{key: None if result.branch_was_changed else record[key] for key in ("tests", "held_back")},
        **unchecked_json(result.unchecked),
        "last_green": green
        and {"commit": green.commit, "files": _files(green.files), "warnings": sentences(green.warnings)},
        "warnings": sentences(result.warnings),
        "in_base_since": result.standing.in_base_since,
        "conflicts": {"base": result.standing.base_conflicts, "items": result.relations.conflicting_items},
        "refused": result.standing.refusal
        and {"reason": result.standing.refusal.reason, "at": run_views.timestamp(result.standing.refusal.at)},
        "last_refusal": notice
        and {"message": notice.message, "details": notice.details, "at": run_views.timestamp(notice.at)},
        "failed_effects": [{"kind": e.intent.kind, "error": e.error} for e in result.record.failed_effects],
        "usage": asdict(result.usage),
        "stack": {
            "beneath": result.relations.depends_on,
            "above": result.relations.dependents,
            "undermined": result.standing.stale_reason,
        },
        "mission": mission and mission.id,
        "parts": [part.item.id for part in result.members],
        "unreachable": _failed_fetch(review.inbox.unreachable.get(result.record.plan.project)),
    }


def result_json(review: Review, details: ResultDetails) -> run_views.Json:
    result = details.result
    revisions = revisions_of(details.mirror, result, details.decisions)
    return {
        **row_json(review, result),
        "item": run_views.item_json(result.item),
        "files": _files(result.files),
        "diff": _utf8(_patch(details)),
        "diff_since_decision": _utf8(revisions.since_decision) or None,
        "resolution_diff": _utf8(revisions.resolution) or None,
        "last_green_diff": _utf8(_green_patch(details)) or None,
        "graph": details.members and members_json(details.members),
        "repeat": result.repeat_command,
        "runs": [
            {**run_views.record_json(run), "diff": _utf8(revisions.own.get(run.plan.run_id, ""))}
            for run in result.runs
        ],
        "decisions": [run_views.decision_json(d) for d in details.decisions],
        "conversation": conversation_json(details.conversation),
        "pick_up": [asdict(step) for step in details.pick_up],
        "commits": [{"commit": commit, "name": name} for commit, name in details.commits.names.items()],
        "fetch_commits": details.commits.fetch,
    }


def inbox_page(config: Config, review: Review, *, markdown: bool) -> str:
    if not review.inbox.results:
        return "Nothing waits for a decision."
    shows_project = config.tracker_supplies_projects or len(config.projects) > 1
    columns = [column for column in _COLUMNS if shows_project or column != "PROJECT"]
    lines = _markdown_inbox(review, columns) if markdown else _text_inbox(review, columns)
    return "\n".join(lines).strip("\n")


def result_page(review: Review, details: ResultDetails, *, markdown: bool) -> str:
    """Render one result as text or as Markdown. Both use one template, with different filters."""
    templates = Environment(
        loader=PackageLoader("dispatcher.views"),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {
        "heading": (lambda text: f"## {text}\n") if markdown else str.upper,
        "inline": _escape_markdown if markdown else lambda text: one_line(text, 2000),
        "block": _fenced if markdown else lambda text, language="": _indented(text, language),
        "shell": shlex.quote,
        "escape_controls": escape_controls,
        "escape_invisible": escape_invisible,
        "escape_name": escape_name,
        "money": money,
        "format_time": format_time,
        "turn_text": turn_text,
        "candidates_table": candidates_table,
    }
    result = details.result
    page = templates.get_template("proposal.j2" if result.record.plan.is_clarifying else "result.j2")
    return page.render(
        result=result,
        patch=escape_invisible(_patch(details)),
        unchecked="\n".join(_unchecked_excerpts(details)),
        green_patch=escape_invisible(_green_patch(details)),
        about_group=Inbox([result]).about(result.group),
        conversation=details.conversation,
        pick_up=details.pick_up,
        commits=details.commits,
        refused=_other_refusal(review, result),
        revisions=revisions_of(details.mirror, result, details.decisions),
        graph=details.members and graph(members_json(details.members)),
        markdown=markdown,
    )


def _failed_fetch(failure: FailedFetch | None) -> run_views.Json | None:
    if not failure:
        return None
    fetched_at = failure.fetched_at and run_views.timestamp(failure.fetched_at)
    return {"fetched_at": fetched_at, "message": str(failure)}


def _proposal(result: Result) -> run_views.Json | None:
    if not (isinstance(result, ProposalResult) and result.proposal):
        return None
    return {**proposal_json(result.proposal, result.proof), "gates": result.gates, "edited": result.is_edited}


def _other_refusal(review: Review, result: Result) -> Notice | None:
    """Return the refusal of the latest request on a result, unless the result's own warning tells of it."""
    return None if result.standing.refusal else review.refusals.get(result.item.id)


def _patch(details: ResultDetails) -> str:
    result = details.result
    return history.patch(details.mirror.path, result.work.fork, result.work.commit) if result.work else ""


def _unchecked_excerpts(details: ResultDetails) -> Iterator[str]:
    result = details.result
    if result.commit and result.unchecked and result.unchecked.spans:
        yield from excerpts(details.mirror, result.record.plan.untouched, result.commit, result.unchecked)


def _green_patch(details: ResultDetails) -> str:
    plan, green = details.result.record.plan, details.result.standing.green_tree
    return history.patch(details.mirror.path, plan.base, green.commit) if green else ""


def _utf8(patch: str) -> str:
    return patch.encode(errors="replace").decode()


def _files(files: Iterable[FileStat]) -> list[run_views.Json]:
    return [{**asdict(file), "path": strip_controls(file.path)} for file in files]


def _cells(result: Result, columns: Sequence[str]) -> list[str]:
    plan = result.record.plan
    cost = money(result.usage.cost_usd)
    cells = (
        result.item.id,
        result.evidence or "-",
        plan.project,
        plan.lane,
        result.size,
        result.judgement.gate,
        cost,
        result.item.title,
    )
    return [cell for column, cell in zip(_COLUMNS, cells, strict=True) if column in columns]


def _remarks(review: Review, result: Result) -> list[str]:
    """Return the lines that the inbox shows under a result's row."""
    remarks = [result.judgement.reason] if result.judgement.reason else []
    if result.checks_text:
        remarks.append(result.checks_text)
    if choice := result.record.progress.choice:
        remarks.append(f"{choice.name} was chosen of {len(result.record.candidates)}. {choice.reason}")
    if result.evidence and result.has_unseen_tests:
        remarks.append(UNSEEN_TESTS)
    for part in result.members:
        blockers = join_names([dependency.item_id for dependency in part.record.plan.foundations])
        after = f" (after {blockers})" if blockers else ""
        remarks.append(f"{part.item.id}{after}: {part.item.title}")
    remarks += [f"! {warning}" for warning in result.warnings]
    remarks += sentences(result.notes)
    if notice := _other_refusal(review, result):
        remarks.append(f"! At {format_time(notice.at)}: {notice.message}")
    if result.standing.green_tree:
        remarks += [f"! In that green tree: {warning}" for warning in result.standing.green_tree.warnings]
    return remarks


def _text_inbox(review: Review, columns: Sequence[str]) -> Iterator[str]:
    inbox = review.inbox
    yield from (f"! {one_line(warning, 500)}\n" for warning in inbox.warnings)
    header, *rows = table([columns, *(_cells(result, columns) for result in inbox.results)]).split("\n")
    yield f"  {header}"
    for group, results in inbox.groups().items():
        yield f"\n{group.heading} ({len(results)}): {_ADVICE[group]}"
        yield from (f"  {one_line(sentence, 2000)}" for sentence in inbox.about(group))
        for result in results:
            yield f"  {rows.pop(0)}"
            yield from (f"        {one_line(remark, 300)}" for remark in _remarks(review, result))
    if legend := _legend(inbox):
        yield "\n" + "\n".join(legend)
    yield "\n`dispatcher review ITEM` shows one in full, and `dispatcher web` serves them all as a page."


def _markdown_inbox(review: Review, columns: Sequence[str]) -> Iterator[str]:
    inbox = review.inbox
    yield from map(_escape_markdown, inbox.warnings)
    for group, results in inbox.groups().items():
        yield f"\n## {group.heading} ({len(results)})\n"
        yield from (f"{_escape_markdown(sentence)}\n" for sentence in inbox.about(group))
        yield f"| {' | '.join(columns).lower()} | notes |\n{'|---' * (len(columns) + 1)}|"
        for result in results:
            cells = [*_cells(result, columns), " ".join(_remarks(review, result))]
            yield f"| {' | '.join(map(_escape_markdown, cells))} |"
    yield "\n" + "\n".join(f"- {line}" for line in _legend(inbox))


def _legend(inbox: Inbox) -> list[str]:
    shown = {result.evidence for result in inbox.results}
    return [
        f"{evidence.capitalize()} means that {evidence.meaning}."
        for evidence in Evidence
        if evidence in shown
    ]


def _escape_markdown(text: str) -> str:
    """Escape text so that it cannot form a link, an image, a tag, a mention or the end of a table cell."""
    return re.sub(r"[\\`*_\[\]<>|&~#]", r"\\\g<0>", one_line(text, 2000)).replace("@", "@&#8203;")


def _fenced(text: str, language: str = "") -> str:
    """Return text as a Markdown code block, with a fence longer than any run of backticks in it."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", strip_controls(text)))])
    return f"{fence}{language}\n{strip_controls(text).strip(chr(10))}\n{fence}"


def _indented(text: str, language: str) -> str:
    """Indent a block of text. A patch or a command is left at the margin, since its spaces matter."""
    if language in ("diff", "sh"):
        return text.strip("\n")
    return textwrap.indent(strip_controls(text).strip("\n"), "    ")
