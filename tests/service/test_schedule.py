"""The plan for the night, the kill switch, and the two commands that report on them."""

import time

import pytest

from dispatcher.domain.item import Status
from tests.support.app import BRANCH, FIX, WIP, eventually
from tests.support.scripted_model import HANG, bash, error, finish, forever

HONEST = f"{FIX}; finish done ok"
EDITS = [bash(f"echo {number} >> notes.txt") for number in range(20)]  # each reply is 120 tokens


def window(opens_in_minutes, closes_in_minutes):
    moments = (
        time.localtime(time.time() + 60 * minutes) for minutes in (opens_in_minutes, closes_in_minutes)
    )
    return "-".join(time.strftime("%H:%M", moment) for moment in moments)


@pytest.mark.parametrize(
    ("hours", "reason"), [((120, 240), "is closed until"), ((-120, 10), "closes in under 15 minutes")]
)
def test_nothing_starts_outside_the_window_or_near_its_end_unless_a_person_runs_it(app, hours, reason):
    app.settings["window"] = window(*hours)
    app.agent(HONEST)
    app.add()
    assert reason in app.cli("work", "--drain").stderr
    assert (app.item().status, reason in app.cli("status").stdout) == ("ready", True)
    app.cli("run", "1")


def test_a_run_stops_with_its_work_when_the_window_closes(app):
    # A time zone in which midnight is eight seconds away.
    behind = (int(time.time()) + 8) % 86400
    app.env["TZ"] = f"TEST{behind // 3600}:{behind // 60 % 60}:{behind % 60}"
    app.settings.update(window="22:00-00:00", last_start_minutes=0)
    app.agent(f"{FIX}; sleep 600")
    app.add()
    (record,) = app.json("work", "--drain")
    assert (record["summary"], app.read(WIP), app.item().status) == (
        "The night's window closed.",
        "42",
        "ready",
    )


def test_the_cap_of_an_item_covers_all_its_lanes_and_is_new_once_a_person_has_acted(app):
    app.lane.update(input_usd_per_million=0, output_usd_per_million=50_000)  # a dollar a reply
    app.lane["max_output_tokens"] = 20
    lanes = {name: {**app.lane, "escalate_to": above} for name, above in (("a", "b"), ("b", "c"))}
    app.settings.update(lanes={**lanes, "c": app.lane}, default_lane="a", max_item_cost_usd=5)
    app.model.script(EDITS[0], finish("failed"), *EDITS)
    app.add()

    first, second = app.json("work", "--drain")

    assert (first["usage"]["cost_usd"], second["usage"]["cost_usd"]) == (2, 3)
    assert (second["failure_mode"], app.item().status) == ("BudgetExhausted", "waiting")
    assert app.read(second["branch"], "notes.txt").split() == ["0", "0", "1", "2"]
    assert app.run(bash(FIX), finish())["disposition"] == "done"


def test_the_cap_of_the_night_stops_the_run_blames_no_item_and_outlasts_a_restart(app):
    app.settings.update(max_night_tokens=11_000, window=window(-60, 120))
    app.model.window, app.model.count = 128_000, lambda _: 2_000
    app.model.script(bash(FIX), finish(), *EDITS)
    app.add(), app.add(), app.add()

    done, stopped = app.json("work", "--drain")

    assert (done["disposition"], stopped["disposition"], stopped["iterations"]) == ("done", "canceled", 3)
    assert "cap of 11,000 tokens is spent" in app.cli("work", "--drain").stderr
    assert [app.item(n).status for n in "23"] == ["ready", "ready"]


def test_a_claim_in_the_reply_that_spends_the_cap_still_counts(app):
    app.settings.update(max_item_cost_usd=2, max_night_cost_usd=2)
    app.lane.update(input_usd_per_million=0, output_usd_per_million=50_000, max_output_tokens=20)
    app.model.script(bash(FIX), finish())
    app.add()
    assert [record["branch"] for record in app.json("work", "--drain")] == [BRANCH]


def test_no_more_results_are_made_than_the_maintainer_will_review(app):
    app.settings.update(max_unreviewed=2, concurrency=3)
    app.agent(f"grep -q Ask && exec finish blocked Which; {HONEST}")
    app.add("Ask"), app.add(), app.add(), app.add()
    assert len(app.json("work", "--drain")) == 2
    assert "max_unreviewed" in app.json("status")["not_starting"][0]
    app.cli("move", "2", "done")
    assert [record["item_id"] for record in app.json("work", "--drain")] == ["3"]


def test_a_pause_stops_a_run_at_once_outlasts_everything_and_resume_goes_on_from_its_tree(app):
    app.settings["poll_seconds"] = 600
    app.model.script(bash(FIX), HANG, finish())
    app.add()
    service = app.start("work")
    eventually(lambda: len(app.model.requests) == 2)
    status = app.json("status")
    assert ([run["item_id"] for run in status["running"]], status["services"]) == (["1"], [service.pid])

    app.cli("pause", "--reason", "the disk is making a noise")

    eventually(lambda: app.item().status == "ready")
    assert "making a noise" in app.cli("status").stdout
    assert "dispatcher resume" in app.cli("run", "1", exits=2).stderr
    assert app.json("work", "--drain") == []
    app.cli("resume")
    eventually(lambda: app.item().status == "review")
    assert [(run["disposition"], run["attempt"]) for run in app.json("show", "1")["runs"]] == [
        ("canceled", 1),
        ("done", 1),
    ]


def test_cancel_stops_one_run_keeps_its_work_and_takes_the_item_out_of_the_queue(app):
    app.settings["poll_seconds"] = 600
    app.agent(f"grep -q Stuck || {{ {HONEST}; exit; }}; {FIX}; touch $ROOT/started; sleep 600")
    app.add("Stuck"), app.add(), app.add()
    app.start("work")
    eventually((app.root / "started").exists)

    assert app.json("cancel", "2") == {"id": "2", "status": "waiting", "branch": None}
    assert app.json("cancel", "1") == {"id": "1", "status": "waiting", "branch": "wip/1-stuck-1"}

    eventually(lambda: app.item("3").status == "review")
    assert [len(app.json("show", n)["runs"]) for n in "12"] == [1, 0]
    assert "neither running nor in the queue" in app.cli("cancel", "3", exits=2).stderr


def test_status_shows_a_hold_with_its_reason_and_resume_lifts_it(app):
    app.run(forever(error(401, "Your key has expired")), exits=1)
    assert "Your key has expired" in app.cli("status").stdout
    assert len(app.json("resume")["lifted"]) == 1
    assert app.json("status")["holds"] == []


def test_a_red_base_can_hold_the_project(app):
    app.project["hold_on_red_base"] = True
    app.add(), app.add()
    (record,) = app.json("work", "--drain")
    assert (record["cause"], "expected 42" in record["summary"], app.model.requests) == ("project", True, [])


def verdicts(report):
    return {check["check"]: check["level"] for check in report["checks"] if check["level"] != "ok"}


def test_doctor_tries_everything_changes_nothing_and_says_what_will_run(app):
    app.sandboxed()
    app.project["setup"] = "true"
    app.settings["max_unreviewed"] = 1
    app.add(), app.add(after=["1"]), app.add(lane="retired"), app.add()

    report = app.json("doctor")

    names = "config,git,tracker,sandbox,disk,lane local,fetch quiz,push quiz,setup quiz,gate quiz"
    assert ([check["check"] for check in report["checks"]], verdicts(report)) == (
        names.split(","),
        {"gate quiz": "warn"},
    )
    runs, *skipped = (item["skipped"] for item in report["tonight"])
    assert runs is None
    assert all(map(str.__contains__, skipped, ["waits for 1", "unknown lane", "max_unreviewed"]))
    assert (app.branches(), len(app.model.requests), app.item().status) == (set(), 1, Status.READY)


@pytest.mark.parametrize(
    ("table", "change", "check", "words"),
    [
        ("lane", {"api_key_env": "OLD_KEY"}, "lane local", "401"),
        ("lane", {"api_key_env": "UNSET_KEY"}, "lane local", "not set"),
        ("project", {"base": "mian"}, "fetch quiz", "main?"),
        ("project", {"setup": "touch ../beside"}, "setup quiz", "Read-only file system"),
        ("project", {"gate": "no-such-runner"}, "gate quiz", "not found"),
        ("settings", {"min_free_mb": 10**9}, "disk", "min_free_mb"),
    ],
)
def test_doctor_names_what_would_spoil_the_night(app, table, change, check, words):
    app.sandboxed()
    app.env["OLD_KEY"] = "revoked-key"
    app.project["gate"] = "true"
    getattr(app, table).update(change)
    app.add()
    report = app.json("doctor", exits=1)
    assert verdicts(report) == {check: "fail"}
    assert words in next(found["detail"] for found in report["checks"] if found["check"] == check)
    assert report["tonight"][0]["skipped"]


def test_doctor_finds_an_endpoint_that_is_down_and_a_repository_that_takes_no_push(app, model):
    with type(model)() as gone:
        app.lane["base_url"] = gone.url
    app.project["repo"] = f"file://{app.repo}"
    app.git("config", "receive.unpackLimit", "nonsense")  # only the receiving end reads this
    text = app.cli("doctor", "--quick", exits=1).stdout
    assert "Connection refused" in text and "FAIL  push quiz" in text and "ok    fetch quiz" in text
