"""Both tables of moves, in the domain and in the database, and the conditions for completing a mission."""

import contextlib
import itertools
import sqlite3
import time
from dataclasses import replace

import pytest

from dispatcher.domain.decision import Decision, DecisionKind
from dispatcher.domain.effect import EffectStatus, PostComment
from dispatcher.domain.evidence import Claim, Criterion, Receipt, Verdict
from dispatcher.domain.item import Status
from dispatcher.domain.mission import Contract, Mission, MissionState
from dispatcher.domain.outcome import Done
from dispatcher.domain.plan import Dependency, RunPlan
from dispatcher.domain.progress import AttemptReport, Conclusion, RunProgress
from dispatcher.domain.run import Run, RunState
from dispatcher.domain.state_machine import AlreadyFinal, IllegalTransition, StaleRevision

CRITERION = Criterion(None, ("make test",), 900, (), ())
CONTRACT = Contract("project", {"1": True, "2": False})
INTERRUPTS = "AWAITING_APPROVAL BLOCKED PAUSED CANCELING FAILED"
MISSION_MOVES = {
    "CREATED": f"CONTRACTING {INTERRUPTS}",
    "CONTRACTING": f"PLANNING {INTERRUPTS}",
    "PLANNING": f"READY {INTERRUPTS}",
    "READY": f"RUNNING {INTERRUPTS}",
    "RUNNING": f"WAITING VERIFYING {INTERRUPTS}",
    "WAITING": f"RUNNING VERIFYING {INTERRUPTS}",
    "VERIFYING": f"COMPLETED RECOVERING {INTERRUPTS}",
    "RECOVERING": f"VERIFYING {INTERRUPTS}",
    "AWAITING_APPROVAL": "CONTRACTING BLOCKED PAUSED CANCELING FAILED",
    "BLOCKED": "CONTRACTING AWAITING_APPROVAL PAUSED CANCELING FAILED",
    "PAUSED": "CONTRACTING AWAITING_APPROVAL BLOCKED CANCELING FAILED",
    "CANCELING": "RECONCILING ABORTED BLOCKED",
    "RECONCILING": f"ABORTED {INTERRUPTS}",
}
RUN_MOVES = {
    "RUNNING": "RUNNING VERIFYING BLOCKED FAILED CANCELED",
    "VERIFYING": "RUNNING SUCCEEDED FAILED CANCELED",
}
DISPOSITIONS = {"SUCCEEDED": "done", "BLOCKED": "blocked", "FAILED": "failed", "CANCELED": "canceled"}


def receipt(commit, age=0):
    return Receipt(
        CRITERION.digest, "base", commit, "tree", Verdict.PASSED, "", 0, 1, "", "", time.time() - age
    )


def begin(ledger, run_id, item_id="1"):
    return ledger.runs.begin(
        RunPlan(run_id, item_id, "Title", 1, "project", "lane", "main", "base", CRITERION)
    )


def succeed(ledger, run_id):
    claim = Claim("done", "Did it.")
    run = ledger.runs.claim(begin(ledger, run_id), RunProgress(), claim, "commit")
    ledger.runs.end(
        run,
        Conclusion(AttemptReport(Done(claim, receipt("commit")), RunProgress(), None), "commit"),
        None,
        [PostComment()],
    )
    ledger.outbox.mark(ledger.outbox.of_run(run_id)[0], EffectStatus.SETTLED)


def prove(ledger, mission, age=0):
    mission = ledger.missions.add_evidence(
        mission, [Dependency("1", "r1", "commit")], CRITERION, receipt("whole", age)
    )
    ledger.missions.mark_push(ledger.missions.evidence(mission)[-1], EffectStatus.SETTLED, "mission/m1")
    return mission


@pytest.fixture
def mission(ledger):
    """With every condition met."""
    succeed(ledger, "r1")
    mission = ledger.missions.create("Title", CONTRACT)
    for phase in (
        MissionState.CONTRACTING,
        MissionState.PLANNING,
        MissionState.READY,
        MissionState.RUNNING,
        MissionState.VERIFYING,
    ):
        mission = ledger.missions.store(mission.to(phase))
    return prove(ledger, mission)


def move_by_hand(sql, state):
    ended = None if state in MISSION_MOVES else 1
    sql("UPDATE missions SET state = ?, ended_at = ?, revision = revision + 1", (state, ended))


@contextlib.contextmanager
def placed(sql, trigger, place):
    """Put a row in any state, behind the trigger's back, and undo all afterwards."""
    sql("BEGIN")
    ((text,),) = sql("SELECT sql FROM sqlite_master WHERE name = ?", (trigger,))
    sql(f"DROP TRIGGER {trigger}")
    place()
    sql(text)
    yield
    sql("ROLLBACK")


def is_stored(write):
    try:
        write()
    except sqlite3.IntegrityError:
        return False
    return True


@pytest.mark.parametrize(
    ("table", "states", "make"),
    [
        (
            MISSION_MOVES,
            MissionState,
            lambda state: Mission(id="m1", state=state, title="", contract=CONTRACT),
        ),
        (RUN_MOVES, RunState, lambda state: Run(id="1", state=state, base="", criterion="")),
    ],
)
def test_the_domain_makes_every_move_in_the_table_and_no_other(table, states, make):
    for old, new in itertools.product(states, repeat=2):
        if new in table.get(old, "").split():
            assert make(old).to(new) == replace(make(new), revision=1)
        else:
            with pytest.raises(IllegalTransition if old in table else AlreadyFinal):
                make(old).to(new)


def test_the_database_takes_the_same_moves_of_a_mission(mission, sql):
    for old, new in itertools.product(MissionState, repeat=2):
        with placed(sql, "a_mission_moves_by_the_rules", lambda old=old: move_by_hand(sql, old)):
            is_no_move = old is new and old in MISSION_MOVES  # an amendment, say
            expected = is_no_move or new in MISSION_MOVES.get(old, "").split()
            expected |= (old, new) == ("COMPLETED", "CONTRACTING")  # it is reopened
            assert is_stored(lambda new=new: move_by_hand(sql, new)) == expected, (old, new)


def test_the_database_takes_the_same_moves_of_a_run(ledger, sql):
    ledger.runs.claim(begin(ledger, "r1"), RunProgress(), Claim("done", ""), "commit")
    proof = ledger.receipts.add(receipt("commit"))

    def move(state):
        disposition = DISPOSITIONS.get(state)
        sql(
            """UPDATE runs SET state = ?, disposition = ?, ended_at = ?, failure_mode = ?, receipt_id = ?,
               revision = revision + 1""",
            (state, disposition, disposition and 1, "Loop" if state == "FAILED" else None, proof),
        )

    for old, new in itertools.product(RunState, repeat=2):
        with placed(sql, "a_run_moves_by_the_rules", lambda old=old: move(old)):
            assert is_stored(lambda new=new: move(new)) == (new in RUN_MOVES.get(old, "").split()), (old, new)


def decide(ledger, verb):
    decision = Decision(
        item_id="1", run_id="r1", verb=verb, by="me", at=0, was=Status.REVIEW, becomes=Status.READY
    )
    ledger.decisions.intend(decision)


def amend_and_amend_back(ledger, mission):
    mission = ledger.missions.amend(mission, replace(CONTRACT, max_repairs=0))
    ledger.missions.approve(ledger.missions.amend(mission, CONTRACT), "me")


def rewrite_receipt(sql):
    sql("DROP TRIGGER receipts_are_not_edited")
    sql("UPDATE receipts SET output = 'all fine' WHERE commit_id = 'whole'")


REMOVALS = {
    "not verifying": ("state", lambda ledger, m, sql: ledger.missions.store(m.to(MissionState.RECOVERING))),
    "no evidence": ("receipt", lambda ledger, m, sql: sql("DELETE FROM mission_evidence")),
    "another commit": (
        "receipt",
        lambda ledger, m, sql: ledger.missions.store(replace(m.revised(), commit="x")),
    ),
    "red": (
        "receipt",
        lambda ledger, m, sql: ledger.missions.add_evidence(
            m, [], CRITERION, replace(receipt("red"), verdict=Verdict.CHECK_FAILED)
        ),
    ),
    "amended": ("receipt", lambda ledger, m, sql: ledger.missions.amend(m, replace(CONTRACT, gate="true"))),
    "amended back": ("receipt", lambda ledger, m, sql: amend_and_amend_back(ledger, m)),
    "not approved": (
        "receipt",
        lambda ledger, m, sql: prove(ledger, ledger.missions.amend(m, replace(CONTRACT, max_repairs=9))),
    ),
    "receipt edited": ("hash", lambda ledger, m, sql: rewrite_receipt(sql)),
    "parts edited": ("hash", lambda ledger, m, sql: sql("UPDATE mission_evidence SET parts = parts || ' '")),
    "old": ("fresh", lambda ledger, m, sql: prove(ledger, m, age=24 * 3600 + 60)),
    "from the future": ("fresh", lambda ledger, m, sql: prove(ledger, m, age=-6 * 60)),
    "item discarded": ("item", lambda ledger, m, sql: decide(ledger, DecisionKind.DISCARDED)),
    "item sent back": ("item", lambda ledger, m, sql: decide(ledger, DecisionKind.RETRIED)),
    "item running again": ("item", lambda ledger, m, sql: begin(ledger, "r2")),
    "item redone": ("item", lambda ledger, m, sql: succeed(ledger, "r2")),
    "comment unknown": ("effect", lambda ledger, m, sql: sql("UPDATE effects SET stage = 'unknown'")),
    "push unknown": ("effect", lambda ledger, m, sql: sql("UPDATE mission_evidence SET stage = 'unknown'")),
    "paused": ("kill_switch", lambda ledger, m, sql: ledger.kill_switch.pause("")),
}
REFUSALS = {
    "state": "no such transition",
    "receipt": "passing receipt",
    "hash": "matches its hash",
    "fresh": "fresh evidence",
    "item": "mandatory item",
    "effect": "every effect",
    "kill_switch": "kill switch",
}


@pytest.mark.parametrize("removal", REMOVALS)
def test_a_mission_that_lacks_one_condition_is_refused_even_by_hand(ledger, mission, sql, removal):
    condition, remove = REMOVALS[removal]
    remove(ledger, mission, sql)
    mission = ledger.missions.find("m1")
    assert [gap.condition for gap in ledger.missions.unmet_conditions(mission)] == [condition]
    assert ledger.missions.finalize(mission).state is not MissionState.COMPLETED
    with pytest.raises(sqlite3.IntegrityError, match=REFUSALS[condition]):
        move_by_hand(sql, "COMPLETED")


def test_a_mission_with_every_condition_is_completed_and_not_rewritten(ledger, mission, sql):
    assert (
        ledger.missions.finalize(mission).state is ledger.missions.find("m1").state is MissionState.COMPLETED
    )
    with pytest.raises(AlreadyFinal):
        ledger.missions.store(mission.to(MissionState.PAUSED))
    for statement in (
        "DELETE FROM missions",
        "UPDATE contracts SET body = '{}'",
        "INSERT INTO contracts (mission_id, body, widens) VALUES ('m1', '{}', 0)",
        "REPLACE INTO missions (id, title, created_at) VALUES ('m1', '', 0)",
        "INSERT INTO missions (id, title, created_at, state, ended_at) VALUES ('m2', '', 0, 'COMPLETED', 1)",
    ):
        with pytest.raises(sqlite3.IntegrityError, match=r"never|starts as"):
            sql(statement)


def test_a_reopened_mission_needs_a_new_receipt(ledger, mission):
    reopened = ledger.missions.reopen(ledger.missions.finalize(mission), "item 1 has changed")
    assert (reopened.state, ledger.missions.active()) == ("CONTRACTING", [reopened])
    assert {gap.condition for gap in ledger.missions.unmet_conditions(reopened)} == {"state", "receipt"}


def test_neither_a_receipt_nor_an_approval_slips_past_an_amendment(ledger, mission):
    widened = ledger.missions.amend(mission, replace(CONTRACT, max_repairs=3))
    ledger.missions.amend(widened, replace(CONTRACT, max_repairs=99))
    with pytest.raises(StaleRevision):
        prove(ledger, mission)
    with pytest.raises(StaleRevision):
        ledger.missions.approve(widened, "me")
    assert ledger.missions.find("m1").approved == CONTRACT
