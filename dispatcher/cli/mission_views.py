"""Missions as the commands show them. The JSON is a public contract: add to it, rename nothing."""

import textwrap
from collections.abc import Iterator
from dataclasses import asdict

from loguru import logger

from dispatcher.cli import views
from dispatcher.cli.terminal import table
from dispatcher.domain.constraints import micros
from dispatcher.domain.effect import Stage
from dispatcher.domain.mission import Contract, Mission, Phase
from dispatcher.domain.text import one_line
from dispatcher.ledger.missions import Shortfall
from dispatcher.trackers.contract import TrackerError
from dispatcher.worker.missions.as_items import repairs_made
from dispatcher.worker.missions.survey import Footing, Member, Survey, survey
from dispatcher.worker.worker import Worker

_AGAIN = "`dispatcher work` verifies the whole again"
_SHORTFALLS = {
    "state": ("It is {state}, and only a mission that is VERIFYING can be completed.", "`dispatcher work`"),
    "receipt": (
        "The whole has no passing receipt under this contract.",
        "`dispatcher work` makes one, once the items have succeeded",
    ),
    "hash": ("The stored evidence no longer matches its hash.", _AGAIN),
    "fresh": ("The receipt is over 24 hours old, or from the future.", _AGAIN),
    "item": ("It lacks a verified or accepted result of {of}.", "`dispatcher work` runs it"),
    "effect": (
        "A write for {of} is not known to have arrived.",
        "`dispatcher work` looks, and sends it again. `dispatcher status` has the error",
    ),
    "kill_switch": ("The kill switch is on.", "`dispatcher resume`"),
}
_WAY_ON = {
    Phase.AWAITING_APPROVAL: "`dispatcher mission approve {id}`, or amend the contract back",
    Phase.BLOCKED: "mend what blocks it, in the config, the tracker or with `dispatcher mission amend {id}`",
    Phase.PAUSED: "`dispatcher mission resume {id}`",
    Phase.WAITING: "see to the items below, then `dispatcher work`",
    Phase.RECOVERING: "`dispatcher work` runs the repair; `dispatcher logs {id}` shows it",
}


def summary_json(mission: Mission) -> views.Json:
    return {
        "id": mission.id,
        "title": mission.title,
        "project": mission.contract.project,
        "state": mission.state,
        "reason": mission.reason,
        "digest": mission.contract.digest,
    }


def mission_json(worker: Worker, mission: Mission) -> views.Json:
    ledger, members = worker.ledger, _surveyed(worker, mission)
    evidence = ledger.missions.evidence(mission)
    proof = evidence[-1] if evidence and evidence[-1].is_current else None
    gaps = sorted(ledger.missions.shortfalls(mission), key=lambda gap: list(_SHORTFALLS).index(gap.condition))
    is_over = mission.is_final or mission.is_cancelled
    return {
        **summary_json(mission),
        "contract": _contract_json(mission.contract),
        "in_force": _contract_json(mission.approved or mission.contract),
        "approved_by": ledger.missions.approver(mission),
        "items": members_json(members),
        "branch": proof.branch if proof and proof.stage is Stage.SETTLED else None,
        "commit": proof and proof.receipt.commit,
        "receipt": proof and views.receipt_json(proof.receipt),
        "repairs": [views.record_json(run) for run in ledger.runs.history(mission.id)],
        "repairs_made": repairs_made(ledger, mission),
        "spent_micros": sum(map(micros, ledger.runs.costs("mission", mission.id))),
        "missing": [] if is_over else [_explained(mission, members, s) for s in gaps],
        "history": [
            {**asdict(move), "at": views.timestamp(move.at)} for move in ledger.missions.history(mission)
        ],
    }


def members_json(members: Survey) -> list[views.Json]:
    return [
        {
            "id": member.id,
            "title": member.title,
            "mandatory": member.mandatory,
            "status": member.item and member.item.status,
            "standing": member.footing,
            "why": member.why,
            "after": member.blockers,
            "depth": members.depths[member.id],
        }
        for member in members.members
    ]


def graph(items: list[views.Json]) -> str:
    """Each item is set in beneath those that it waits for."""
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


def mission_page(data: views.Json) -> Iterator[str]:
    """Paragraphs."""
    contract, in_force = data["contract"], data["in_force"]
    state = ": ".join(filter(None, (data["state"], data["reason"])))
    yield f"{data['id']}  {one_line(data['title'], 500)}\n{state}"
    yield graph(data["items"])
    approval = f", approved by {data['approved_by']}" if data["approved_by"] else ""
    yield "\n  ".join([f"Contract {data['digest'][:12]}{approval}:", *_terms(contract)])
    if in_force != contract:
        yield "\n  ".join([f"In force until that is approved, {in_force['digest'][:12]}:", *_terms(in_force)])
    if data["repairs"]:
        runs = (
            f"{run['failure_mode'] or run['disposition'] or 'running'}, {run['branch'] or 'no branch'}"
            for run in data["repairs"]
        )
        yield "\n  ".join(["Repairs:", *runs])
    if data["missing"]:
        lines = (
            f"- {one_line(gap['problem'], 500)}\n  Remedy: {one_line(gap['remedy'], 500)}"
            for gap in data["missing"]
        )
        yield "Before it is complete:\n" + textwrap.indent("\n".join(lines), "  ")
    if data["state"] is Phase.COMPLETED:
        yield f"It was verified as {data['commit'][:10]}, and pushed as {data['branch']}."
        yield "`dispatcher review` lists what is left to decide."


def _surveyed(worker: Worker, mission: Mission) -> Survey:
    try:
        return survey(worker, mission)
    except TrackerError as error:
        logger.warning("showing the ledger alone: {}", error)
        why, listed = "the tracker does not answer", mission.contract.members
        members = [Member(key, mandatory, None, Footing.WAITING, why) for key, mandatory in listed.items()]
        return Survey(members, dict.fromkeys(listed, 0), None)


def _contract_json(contract: Contract) -> views.Json:
    return {**asdict(contract), "digest": contract.digest}


def _terms(contract: views.Json) -> Iterator[str]:
    members = (key + ("" if mandatory else " (optional)") for key, mandatory in contract["members"].items())
    yield one_line(f"items of {contract['project']}: {', '.join(members)}", 1000)
    if contract["gate"]:
        yield f"gate: {one_line(contract['gate'], 1000)}"
    yield f"repairs: at most {contract['max_repairs']}"
    for kind, value in contract["constraints"].items():
        said = ", ".join(map(str, value)) or "none" if isinstance(value, list) else value
        yield one_line(kind if value is True else f"{kind}: {said}", 1000)


def _explained(mission: Mission, members: Survey, gap: Shortfall) -> views.Json:
    problem, remedy = _SHORTFALLS[gap.condition]
    if gap.condition == "state":
        remedy = _WAY_ON.get(mission.state, remedy)
    problem = problem.format(
        state=mission.state, of=f"item {gap.item_id}" if gap.item_id else "its own branch"
    )
    remedy = remedy.format(id=mission.id)
    if gap.condition == "item":
        member = next((member for member in members.members if member.id == gap.item_id), None)
        if member is None and gap.item_id != mission.id:
            remedy = f"`dispatcher mission approve {mission.id}` lets it go"
        elif member is None or member.part:
            problem, remedy = f"The whole that was verified lacks item {gap.item_id} as it is now.", _AGAIN
        else:
            remedy = member.why or remedy
    return {"condition": gap.condition, "item": gap.item_id, "problem": problem, "remedy": remedy}
