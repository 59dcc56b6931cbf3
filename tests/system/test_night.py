"""The plan for the night, the kill switch, and the two commands that report on them."""

import time

import pytest

from dispatcher.domain.item import Status
from tests.scripted_model import HANG, bash, error, finish, forever
from tests.shop import BRANCH, FIX, WIP, eventually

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
def test_nothing_starts_outside_the_window_or_near_its_end_unless_a_person_runs_it(shop, hours, reason):
    shop.settings["window"] = window(*hours)
    shop.agent(HONEST)
    shop.add()
    assert reason in shop.cli("work", "--drain").stderr
    assert (shop.item().status, reason in shop.cli("status").stdout) == ("ready", True)
    shop.cli("run", "1")


def test_a_run_stops_with_its_work_when_the_window_closes(shop):
    # A time zone in which midnight is eight seconds away.
    behind = (int(time.time()) + 8) % 86400
    shop.env["TZ"] = f"TEST{behind // 3600}:{behind // 60 % 60}:{behind % 60}"
    shop.settings.update(window="22:00-00:00", last_start_minutes=0)
    shop.agent(f"{FIX}; sleep 600")
    shop.add()
    (record,) = shop.json("work", "--drain")
    assert (record["summary"], shop.read(WIP), shop.item().status) == (
        "The night's window closed.",
        "42",
        "ready",
    )


def test_the_cap_of_an_item_covers_all_its_lanes_and_is_new_once_a_person_has_acted(shop):
    shop.lane.update(input_usd_per_million=5000, output_usd_per_million=25_000)  # a dollar a reply
    lanes = {name: {**shop.lane, "escalate_to": above} for name, above in (("a", "b"), ("b", "c"))}
    shop.settings.update(lanes={**lanes, "c": shop.lane}, default_lane="a", max_item_cost_usd=5)
    shop.model.script(EDITS[0], finish("failed"), *EDITS)
    shop.add()

    first, second = shop.json("work", "--drain")

    assert (first["usage"]["cost_usd"], second["usage"]["cost_usd"]) == (2, 3)
    assert (second["failure_mode"], shop.item().status) == ("BudgetExhausted", "waiting")
    assert shop.read(second["branch"], "notes.txt").split() == ["0", "0", "1", "2"]
    assert shop.run(bash(FIX), finish())["disposition"] == "done"


def test_the_cap_of_the_night_stops_the_run_blames_no_item_and_outlasts_a_restart(shop):
    shop.settings.update(max_night_tokens=500, window=window(-60, 120))
    shop.model.script(bash(FIX), finish(), *EDITS)
    shop.add(), shop.add(), shop.add()

    done, stopped = shop.json("work", "--drain")

    assert (done["disposition"], stopped["disposition"], stopped["iterations"]) == ("done", "canceled", 3)
    assert "cap of 500 tokens is spent" in shop.cli("work", "--drain").stderr
    assert [shop.item(n).status for n in "23"] == ["ready", "ready"]


def test_a_claim_in_the_reply_that_spends_the_cap_still_counts(shop):
    shop.settings.update(max_item_tokens=240, max_night_tokens=240)
    shop.model.script(bash(FIX), finish())
    shop.add()
    assert [record["branch"] for record in shop.json("work", "--drain")] == [BRANCH]


def test_no_more_results_are_made_than_the_maintainer_will_review(shop):
    shop.settings.update(max_unreviewed=2, concurrency=3)
    shop.agent(f"grep -q Ask && exec finish blocked Which; {HONEST}")
    shop.add("Ask"), shop.add(), shop.add(), shop.add()
    assert len(shop.json("work", "--drain")) == 2
    assert "max_unreviewed" in shop.json("status")["not_starting"][0]
    shop.cli("move", "2", "done")
    assert [record["item_id"] for record in shop.json("work", "--drain")] == ["3"]


def test_a_pause_stops_a_run_at_once_outlasts_everything_and_resume_goes_on_from_its_tree(shop):
    shop.settings["poll_seconds"] = 600
    shop.model.script(bash(FIX), HANG, finish())
    shop.add()
    service = shop.start("work")
    eventually(lambda: len(shop.model.requests) == 2)
    status = shop.json("status")
    assert ([run["item_id"] for run in status["running"]], status["services"]) == (["1"], [service.pid])

    shop.cli("pause", "--reason", "the disk is making a noise")

    eventually(lambda: shop.item().status == "ready")
    assert "making a noise" in shop.cli("status").stdout
    assert "dispatcher resume" in shop.cli("run", "1", exits=2).stderr
    assert shop.json("work", "--drain") == []
    shop.cli("resume")
    eventually(lambda: shop.item().status == "review")
    assert [(run["disposition"], run["attempt"]) for run in shop.json("show", "1")["runs"]] == [
        ("canceled", 1),
        ("done", 1),
    ]


def test_cancel_stops_one_run_keeps_its_work_and_takes_the_item_out_of_the_queue(shop):
    shop.settings["poll_seconds"] = 600
    shop.agent(f"grep -q Stuck || {{ {HONEST}; exit; }}; {FIX}; touch $SHOP/started; sleep 600")
    shop.add("Stuck"), shop.add(), shop.add()
    shop.start("work")
    eventually((shop.root / "started").exists)

    assert shop.json("cancel", "2") == {"id": "2", "status": "waiting", "branch": None}
    assert shop.json("cancel", "1") == {"id": "1", "status": "waiting", "branch": "wip/1-stuck-1"}

    eventually(lambda: shop.item("3").status == "review")
    assert [len(shop.json("show", n)["runs"]) for n in "12"] == [1, 0]
    assert "neither running nor in the queue" in shop.cli("cancel", "3", exits=2).stderr


def test_status_shows_a_hold_with_its_reason_and_resume_lifts_it(shop):
    shop.run(forever(error(401, "Your key has expired")), exits=1)
    assert "Your key has expired" in shop.cli("status").stdout
    assert len(shop.json("resume")["lifted"]) == 1
    assert shop.json("status")["holds"] == []


def test_a_red_base_can_hold_the_project(shop):
    shop.project["hold_on_red_base"] = True
    shop.add(), shop.add()
    (record,) = shop.json("work", "--drain")
    assert (record["cause"], "expected 42" in record["summary"], shop.model.requests) == ("project", True, [])


def verdicts(report):
    return {check["check"]: check["level"] for check in report["checks"] if check["level"] != "ok"}


def test_doctor_tries_everything_changes_nothing_and_says_what_will_run(shop):
    shop.sandboxed()
    shop.project["setup"] = "true"
    shop.settings["max_unreviewed"] = 1
    shop.add(), shop.add(after=["1"]), shop.add(lane="retired"), shop.add()

    report = shop.json("doctor")

    names = "config,git,tracker,sandbox,disk,lane local,fetch quiz,push quiz,setup quiz,gate quiz"
    assert ([check["check"] for check in report["checks"]], verdicts(report)) == (
        names.split(","),
        {"gate quiz": "warn"},
    )
    runs, *skipped = (item["skipped"] for item in report["tonight"])
    assert runs is None
    assert all(map(str.__contains__, skipped, ["waits for 1", "unknown lane", "max_unreviewed"]))
    assert (shop.branches(), shop.model.requests, shop.item().status) == (set(), [], Status.READY)


@pytest.mark.parametrize(
    ("table", "change", "check", "words"),
    [
        ("lane", {"api_key_env": "OLD_KEY"}, "lane local", "401"),
        ("lane", {"api_key_env": "UNSET_KEY"}, "lane local", "not set"),
        ("project", {"base": "mian"}, "fetch quiz", "main?"),
        ("project", {"setup": "touch ~/.cargo"}, "setup quiz", "`writable`"),
        ("project", {"gate": "no-such-runner"}, "gate quiz", "not found"),
        ("settings", {"min_free_mb": 10**9}, "disk", "min_free_mb"),
    ],
)
def test_doctor_names_what_would_spoil_the_night(shop, table, change, check, words):
    shop.sandboxed()
    shop.env["OLD_KEY"] = "revoked-key"
    shop.project["gate"] = "true"
    getattr(shop, table).update(change)
    shop.add()
    report = shop.json("doctor", exits=1)
    assert verdicts(report) == {check: "fail"}
    assert words in next(found["detail"] for found in report["checks"] if found["check"] == check)
    assert report["tonight"][0]["skipped"]


def test_doctor_finds_an_endpoint_that_is_down_and_a_repository_that_takes_no_push(shop, model):
    with type(model)() as gone:
        shop.lane["base_url"] = gone.url
    shop.project["repo"] = f"file://{shop.repo}"
    shop.git("config", "receive.unpackLimit", "nonsense")  # only the receiving end reads this
    text = shop.cli("doctor", "--quick", exits=1).stdout
    assert "Connection refused" in text and "FAIL  push quiz" in text and "ok    fetch quiz" in text
