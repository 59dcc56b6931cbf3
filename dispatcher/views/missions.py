"""Missions as the commands show them. The JSON is a public contract: add to it, rename nothing."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict

from dispatcher.domain.constraints import micros
from dispatcher.domain.effect import EffectStatus
from dispatcher.domain.mission import Contract, Mission, MissionState, UnmetCondition
from dispatcher.domain.text import one_line
from dispatcher.missions.members import MemberStatuses
from dispatcher.operations.missions import MissionReport
from dispatcher.views import runs as run_views
from dispatcher.views.table import table

_VERIFY_AGAIN = "`dispatcher work` verifies the whole again"
_UNMET = {
    "state": ("It is {state}, and only a mission that is VERIFYING can be completed.", "`dispatcher work`"),
    "receipt": (
        "The whole has no passing receipt under this contract.",
        "`dispatcher work` makes one, once the items have succeeded",
    ),
    "hash": ("The stored evidence no longer matches its hash.", _VERIFY_AGAIN),
    "fresh": ("The receipt is over 24 hours old, or from the future.", _VERIFY_AGAIN),
    "item": ("It lacks a verified or accepted result of {of}.", "`dispatcher work` runs it"),
    "effect": (
        "A write for {of} is not known to have arrived.",
        "`dispatcher work` looks, and sends it again. `dispatcher status` has the error",
    ),
    "kill_switch": ("The kill switch is on.", "`dispatcher resume`"),
}
_REMEDIES = {
    MissionState.AWAITING_APPROVAL: "`dispatcher mission approve {id}`, or amend the contract back",
    MissionState.BLOCKED: (
        "mend what blocks it, in the config, the tracker or with `dispatcher mission amend {id}`"
    ),
    MissionState.PAUSED: "`dispatcher mission resume {id}`",
    MissionState.WAITING: "see to the items below, then `dispatcher work`",
    MissionState.RECOVERING: "`dispatcher work` runs the repair; `dispatcher logs {id}` shows it",
}


def summary_json(mission: Mission) -> run_views.Json:
    return {
        "id": mission.id,
        "title": mission.title,
        "project": mission.contract.project,
        "state": mission.state,
        "reason": mission.reason,
        "digest": mission.contract.digest,
    }


def mission_json(report: MissionReport) -> run_views.Json:
    mission, evidence = report.mission, report.evidence
    unmet = sorted(report.unmet, key=lambda each: list(_UNMET).index(each.condition))
    return {
        **summary_json(mission),
        "contract": _contract_json(mission.contract),
        "in_force": _contract_json(mission.approved or mission.contract),
        "approved_by": report.approved_by,
        "items": members_json(report.members),
        "branch": evidence.branch if evidence and evidence.stage is EffectStatus.SETTLED else None,
        "commit": evidence and evidence.receipt.commit,
        "receipt": evidence and run_views.receipt_json(evidence.receipt),
        "repairs": [run_views.record_json(run) for run in report.repairs],
        "repairs_made": report.repairs_made,
        "spent_micros": micros(report.spent.cost_usd or 0),
        "missing": [_unmet_condition_json(mission, report.members, each) for each in unmet],
        "history": [{**asdict(move), "at": run_views.timestamp(move.at)} for move in report.history],
    }


def members_json(members: MemberStatuses) -> list[run_views.Json]:
    return [
        {
            "id": member.id,
            "title": member.title,
            "mandatory": member.mandatory,
            "status": member.item and member.item.status,
            "standing": member.state,
            "why": member.why,
            "after": member.blockers,
            "depth": members.depths[member.id],
        }
        for member in members.members
    ]


def graph(items: list[run_views.Json]) -> str:
    """Return a table of a mission's items, each indented under those that it waits for."""
    rows = [
        (
            f"{'· ' * item['depth']}{item['id']}",
            " ".join(item["after"]) or "-",
            item["standing"] + ("" if item["mandatory"] else " (optional)"),
            item["title"],
        )
        for item in items
    ]
    return table([("ITEM", "AFTER", "STANDING", "TITLE"), *rows])


def mission_page(data: run_views.Json) -> Iterator[str]:
    """Yield the paragraphs of `mission show`, from the data that `mission_json` returns."""
    contract, in_force = data["contract"], data["in_force"]
    state = ": ".join(filter(None, (data["state"], data["reason"])))
    yield f"{data['id']}  {one_line(data['title'], 500)}\n{state}"
    yield graph(data["items"])
    approval = f", approved by {data['approved_by']}" if data["approved_by"] else ""
    yield "\n  ".join([f"Contract {data['digest'][:12]}{approval}:", *contract_lines(contract)])
    if in_force != contract:
        yield "\n  ".join(
            [f"In force until that is approved, {in_force['digest'][:12]}:", *contract_lines(in_force)]
        )
    if data["repairs"]:
        runs = (
            f"{run['failure_mode'] or run['disposition'] or 'running'}, {run['branch'] or 'no branch'}"
            for run in data["repairs"]
        )
        yield "\n  ".join(["Repairs:", *runs])
    if data["missing"]:
        lines = (
            f"- {one_line(unmet['problem'], 500)}\n  Remedy: {one_line(unmet['remedy'], 500)}"
            for unmet in data["missing"]
        )
        yield "Before it is complete:\n" + textwrap.indent("\n".join(lines), "  ")
    if data["state"] is MissionState.COMPLETED:
        yield f"It was verified as {data['commit'][:10]}, and pushed as {data['branch']}."
        yield "`dispatcher review` lists what is left to decide."


def _contract_json(contract: Contract) -> run_views.Json:
    return {**asdict(contract), "digest": contract.digest}


def contract_lines(contract: run_views.Json) -> Iterator[str]:
    members = (key + ("" if mandatory else " (optional)") for key, mandatory in contract["members"].items())
    yield one_line(f"items of {contract['project']}: {', '.join(members)}", 1000)
    if contract["gate"]:
        yield f"gate: {one_line(contract['gate'], 1000)}"
    yield f"repairs: at most {contract['max_repairs']}"
    for kind, value in contract["constraints"].items():
        shown = ", ".join(map(str, value)) or "none" if isinstance(value, list) else value
        yield one_line(kind if value is True else f"{kind}: {shown}", 1000)


def _unmet_condition_json(mission: Mission, members: MemberStatuses, unmet: UnmetCondition) -> run_views.Json:
    problem, remedy = _UNMET[unmet.condition]
    if unmet.condition == "state":
        remedy = _REMEDIES.get(mission.state, remedy)
    problem = problem.format(
        state=mission.state, of=f"item {unmet.item_id}" if unmet.item_id else "its own branch"
    )
    remedy = remedy.format(id=mission.id)
    if unmet.condition == "item":
        member = next((member for member in members.members if member.id == unmet.item_id), None)
        if member is None and unmet.item_id != mission.id:
            remedy = f"`dispatcher mission approve {mission.id}` lets it go"
        elif member is None or member.part:
            problem = f"The whole that was verified lacks item {unmet.item_id} as it is now."
            remedy = _VERIFY_AGAIN
        else:
            remedy = member.why or remedy
    return {"condition": unmet.condition, "item": unmet.item_id, "problem": problem, "remedy": remedy}
