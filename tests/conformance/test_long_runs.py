"""The native engine in a small window, on a budget, and with a reviewer."""

import itertools
import json
import signal
from dataclasses import replace

import pytest

from tests.scripted_model import (
    CHECKS,
    HANG,
    ScriptedModel,
    Step,
    bash,
    call,
    error,
    finish,
    forever,
    history,
    say,
    words,
)
from tests.shop import BRANCH, BREAK, FIX, WIP, commit, eventually

each_api = pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
EDITS = [bash(f"echo {number} >> notes.txt") for number in range(30)]
PROSE = "".join(f"line {number} of a long file, with some ordinary words in it\n" for number in range(2000))


def said(request):
    return "\n".join(words(message) for message in history(request) if message.get("role") == "user")


def unmarked(request):
    """Its messages, without the mark for the cache, which moves along."""
    text = json.dumps(history(request)).replace(', "cache_control": {"type": "ephemeral"}', "")
    return [("content" in m and words(m)) or m for m in json.loads(text)]


@each_api
def test_five_hundred_iterations_in_a_window_of_twelve_thousand_tokens(shop, api):
    commit(shop.repo, {"long.txt": PROSE})
    shop.lane.update(api=api, context_tokens=12_000, max_iterations=500)
    shop.model.window = 12_000
    kinds = itertools.cycle(
        [
            lambda n: say(f"Step {n}.") + call("read_file", path="long.txt", offset=n),
            lambda n: call("write_file", path="draft.txt", content=PROSE[n : n + 900]),
            lambda n: bash(f"seq {n} 9999"),
            lambda n: call("search", pattern=f"line {n % 9}") + call("list_files") + bash("cat long.txt"),
        ]
    )
    early = bash(BREAK), finish(), bash(FIX), say("Fixed.")  # a refusal, and a nudge

    record = shop.run(*early, *(next(kinds)(n) for n in range(495)), finish())

    model = shop.model
    assert (record["iterations"], record["requests"]) == (500, 500 + len(model.asides))
    assert 0 < len(model.asides) < 100 and max(model.sizes) <= 12_000
    assert all(model.brief in said(request) for request in (*model.requests, *model.asides))
    assert all(
        message in said(request)
        for request in model.requests[4:]
        for message in (model.told[2], model.told[4])
    )
    pairs = itertools.pairwise(map(unmarked, model.requests))
    assert sum(later[: len(earlier)] == earlier for earlier, later in pairs) > 250
    print(f"largest request {max(model.sizes)}, {len(model.asides)} summaries")


def test_old_output_is_trimmed_before_anything_is_summarised_and_can_still_be_read(shop):
    shop.lane["context_tokens"] = shop.model.window = 40_000
    floods = [
        bash(f"yes 'flood {'abcdefghijkl'[n]} of plain words' | head -n 5000; echo end") for n in range(11)
    ]
    shop.run(bash(f"{FIX}; seq 100000"), *floods, call("read_output", id=1, offset=288_888), finish())

    first, *_, latest, rest = shop.model.results
    assert shop.model.asides == [] and len(first) < 300 and "read_output(id=1," in first
    assert latest.startswith("flood k") and latest.endswith("end\n\n[exit code 0]") and len(latest) > 10_000
    assert rest.startswith("50000\n50001\n")


def test_anthropic_is_asked_to_cache_and_cached_tokens_have_their_own_price(shop):
    shop.lane.update(
        api="anthropic", input_usd_per_million=10, output_usd_per_million=0, cached_usd_per_million=1
    )
    use = {"type": "tool_use", "id": "1", "name": "bash", "input": {"command": FIX}}
    cached = Step(body={"content": [use], "usage": {"input_tokens": 0, "cache_read_input_tokens": 1000}})
    assert shop.run(cached, finish())["usage"]["cost_usd"] == pytest.approx(0.001 + 0.001)
    request = shop.model.requests[1]
    assert (
        "cache_control" in request["system"][-1] and "cache_control" in request["messages"][-1]["content"][-1]
    )
    assert json.dumps(request).count("cache_control") == 2


@each_api
def test_a_window_that_is_smaller_than_the_lane_says_is_learned_from_the_overflow(shop, api):
    commit(shop.repo, {"long.txt": PROSE})
    shop.lane["api"], shop.model.window = api, 7_000
    reads = (call("read_file", path="long.txt", offset=n) + EDITS[n] for n in range(20))
    assert shop.run(*reads, bash(FIX), finish())["iterations"] == 22
    assert 0 < sum(size > 7_000 for size in shop.model.sizes) < 10


def test_long_refusals_and_a_runaway_reply_do_not_choke_a_small_window(shop):
    shop.lane["context_tokens"] = shop.model.window = 12_000
    shop.project["gate"] = "grep -q 42 answer.txt || { seq -f 'FAILED test_%g - assert 0' 600; exit 1; }"
    runaway = replace(say("and again " * 4_000), truncated=True)
    record = shop.run(bash(BREAK), *[finish()] * 4, runaway, bash(FIX), finish())
    assert (record["claims"]["check_failed"], max(shop.model.sizes) <= 12_000) == (4, True)


def test_a_budget_that_retries_use_up_is_the_fault_of_the_outage(shop):
    shop.lane["max_requests"] = 2
    assert shop.run(forever(error(503)), exits=1)["cause"] == "lane"


@pytest.mark.parametrize("knows", [True, False])
def test_a_window_that_nothing_fits_ends_the_run_and_says_so(shop, knows):
    shop.model.window = 1_000
    shop.lane["context_tokens"] = 1_000 if knows else 128_000
    record = shop.run(exits=20)
    assert (record["failure_mode"], "window is too small" in record["summary"]) == ("BudgetExhausted", True)
    assert len(shop.model.sizes) == (0 if knows else 3)


@pytest.mark.parametrize(
    ("budget", "used"),
    [
        ({"max_requests": 8}, lambda record: record["requests"] / 8),
        ({"max_tokens": 20_000}, lambda record: sum(list(record["usage"].values())[:2]) / 20_000),
        (
            {"max_cost_usd": 0.06, "input_usd_per_million": 3, "output_usd_per_million": 15},
            lambda record: record["usage"]["cost_usd"] / 0.06,
        ),
    ],
    ids=["requests", "tokens", "cost"],
)
def test_a_budget_is_never_passed_and_the_model_is_warned_once(shop, budget, used):
    shop.lane.update(budget)
    shop.model.window = 128_000
    record = shop.run(*EDITS, exits=20)
    assert (record["failure_mode"], 0.8 < used(record) <= 1) == ("BudgetExhausted", True)
    assert len(shop.read(WIP, "notes.txt").split()) == record["iterations"] == len(shop.model.requests)
    assert ["less than a quarter" in message for message in shop.model.told.values()] == [True]


def test_a_429_is_refunded_and_a_request_of_unknown_usage_stays_charged(shop):
    shop.lane.update(max_requests=3, max_output_tokens=500)
    record = shop.run(error(429), error(429), bash(FIX), error(500), finish())
    assert (record["requests"], record["usage"]["input_tokens"]) == (3, 200)
    assert (
        record["unsettled_usage"]["output_tokens"] == 500 and record["unsettled_usage"]["input_tokens"] > 100
    )


@pytest.mark.parametrize(("budget", "requests"), [({"max_requests": 5}, 5), ({"max_tokens": 2_500}, 2)])
def test_a_budget_holds_across_a_kill_in_the_middle_of_a_request(shop, budget, requests):
    shop.lane.update(budget)
    shop.model.script(EDITS[0], HANG, *EDITS)
    process = shop.start("run", shop.add())
    eventually(lambda: len(shop.model.requests) == 2)
    process.kill()
    shop.wait(process, exits=-signal.SIGKILL)

    (record,) = shop.json("work", "--drain")

    assert (record["failure_mode"], len(shop.model.requests)) == ("BudgetExhausted", requests)
    assert shop.changed(record) == {"notes.txt"}


def test_a_dollar_budget_that_nothing_can_be_held_to_is_pointed_out(shop):
    shop.lane["max_cost_usd"] = 1
    assert "Give the lane prices" in shop.run(bash(FIX), finish())["warnings"][0]


@pytest.fixture
def reviewer(shop):
    with ScriptedModel() as reviewer:
        lane = {"engine": "native", "base_url": reviewer.url, "model": "careful", "max_retries": 0}
        shop.settings["lanes"]["careful"], shop.settings["default_lane"] = lane, "local"
        shop.lane["review_with"] = "careful"
        shop.add(criteria=("There are notes",))
        yield reviewer


def test_a_reviewer_reads_once_changes_nothing_and_its_findings_go_back_and_on_record(shop, reviewer):
    scribble = call("write_file", path="answer.txt", content="0")
    reviewer.script(scribble, call("read_file", path="answer.txt"), say("The notes are missing."))

    record = shop.run(bash(FIX), finish(), EDITS[0], finish())

    assert "There are notes" in reviewer.brief and "+42" in reviewer.brief
    assert ["no tool" in reviewer.results[0], reviewer.results[1]] == [True, "1\t42"]
    assert "The notes are missing." in shop.model.told[2] and "The notes are missing." in shop.comment
    assert record["review"] == {"lane": "careful", "findings": "The notes are missing."}
    assert (record["requests"], record["iterations"], shop.worktrees()) == (7, 4, [])


@pytest.mark.parametrize(
    ("verdict", "afterwards", "lane"),
    [
        (finish(summary="No findings."), HANG, {}),
        (error(401), HANG, {}),
        (finish("failed", "Reject this."), finish(), {}),
        (say("Reject this."), forever(CHECKS), {}),
        (say("Reject this."), HANG, {"max_requests": 3}),
        (forever(call("list_files")), HANG, {"max_requests": 5}),
    ],
    ids=[
        "content",
        "down",
        "overruled",
        "ignored",
        "nothing left to answer with",
        "nothing left to review with",
    ],
)
def test_a_reviewer_never_keeps_a_true_claim_from_being_accepted(shop, reviewer, verdict, afterwards, lane):
    reviewer.script(verdict)
    shop.lane.update(lane)
    assert shop.run(bash(FIX), finish(), afterwards)["branch"] == BRANCH


def test_nor_does_it_get_a_false_one_accepted_or_write_in_its_copy(shop, reviewer):
    shop.sandboxed()
    script = f"{FIX} && echo 'It let me write.' || echo 'No findings.'"
    shop.settings["lanes"]["careful"] = {"engine": "command", "command": ["sh", "-c", script]}
    record = shop.run(bash(BREAK), finish(), finish("failed"), exits=20)
    assert (record["review"]["findings"], record["claims"]["check_failed"]) == ("No findings.", 1)
