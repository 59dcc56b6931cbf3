"""A lane's caps on requests, tokens and money, with the native engine."""

import signal

import pytest

from tests.support.app import FIX, WIP, eventually
from tests.support.engine_setups import RUSTY, run
from tests.support.providers import CLAUDE, GEMINI, MOONSHOT, XAI
from tests.support.scripted_model import HANG, bash, error, finish, forever

EDITS = [bash(f"echo {number} >> notes.txt") for number in range(30)]


def test_a_budget_that_retries_use_up_is_the_fault_of_the_outage(app):
    app.lane["max_requests"] = 2
    assert app.run(forever(error(503)), exits=1)["cause"] == "lane"


@pytest.mark.parametrize(
    ("budget", "used"),
    [
        ({"max_requests": 8}, lambda record: record["requests"] / 8),
        ({"max_tokens": 20_000}, lambda record: sum(list(record["usage"].values())[:2]) / 20_000),
        (
            {"max_cost_usd": 0.12, "input_usd_per_million": 3, "output_usd_per_million": 15},
            lambda record: record["usage"]["cost_usd"] / 0.12,
        ),
    ],
    ids=["requests", "tokens", "cost"],
)
def test_a_budget_is_never_passed_and_the_model_is_warned_once(app, budget, used):
    app.lane.update(budget)
    app.model.window = 128_000
    record = app.run(*EDITS, exits=20)
    assert (record["failure_mode"], 0.8 < used(record) <= 1) == ("BudgetExhausted", True)
    assert len(app.read(WIP, "notes.txt").split()) == record["iterations"] == len(app.model.requests)
    assert ["less than a quarter" in message for message in app.model.told.values()] == [True]


@pytest.mark.parametrize(
    ("provider", "output_tokens", "cost"),
    [(GEMINI, 5_020, 100 + 5_020 * 2), (XAI, 5_020, 0.25), (MOONSHOT, 20, 40 + 60 * 0.5 + 20 * 2)],
)
def test_a_stream_is_charged_what_its_provider_bills(app, provider, output_tokens, cost):
    app.model.provider = provider
    app.lane.update(input_usd_per_million=1e6, output_usd_per_million=2e6, cached_usd_per_million=0.5e6)
    usage = app.run(bash(FIX) + finish())["usage"]
    assert usage == {"input_tokens": 100, "output_tokens": output_tokens, "cost_usd": cost}


@pytest.mark.parametrize(
    ("extra_body", "cap", "cost"),
    [({}, 36, 25), ({"cache_control": {"type": "ephemeral", "ttl": "1h"}}, 58, 40)],
    ids=["five minutes", "an hour"],
)
def test_a_cap_binds_requests_that_write_to_the_cache(app, extra_body, cap, cost):
    """Each request has 10,000 tokens, which would cost $10 without the cache. A third must not be sent."""
    app.model.provider, app.model.window, app.model.count = CLAUDE, 128_000, lambda _: 10_000
    app.lane.update(api="anthropic", extra_body=extra_body, max_cost_usd=cap)
    app.lane.update(input_usd_per_million=1_000, output_usd_per_million=0)
    assert app.run(*EDITS, exits=20)["usage"]["cost_usd"] == cost


def test_a_429_is_refunded_and_a_request_of_unknown_usage_stays_charged(app):
    app.lane.update(max_requests=3, max_output_tokens=500)
    record = app.run(error(429), error(429), bash(FIX), error(500), finish())
    assert (record["requests"], record["usage"]["input_tokens"]) == (3, 200)
    assert (
        record["unsettled_usage"]["output_tokens"] == 500 and record["unsettled_usage"]["input_tokens"] > 100
    )


@pytest.mark.parametrize(("budget", "requests"), [({"max_requests": 5}, 5), ({"max_tokens": 4_000}, 2)])
def test_a_budget_holds_across_a_kill_in_the_middle_of_a_request(app, budget, requests):
    app.lane.update(budget)
    app.model.script(EDITS[0], HANG, *EDITS)
    process = app.start("run", app.add())
    eventually(lambda: len(app.model.requests) == 2)
    process.kill()
    app.wait(process, exits=-signal.SIGKILL)

    (record,) = app.json("work", "--drain")

    assert (record["failure_mode"], len(app.model.requests)) == ("BudgetExhausted", requests)
    assert app.changed(record) == {"notes.txt"}


def test_a_cap_in_dollars_is_refused_until_the_model_has_prices(app):
    app.settings["max_night_cost_usd"] = 1
    app.add()
    for command in (["run", "1"], ["work", "--drain"]):
        assert "`input_usd_per_million = PRICE`" in app.cli(*command, exits=2).stderr
    assert "[lanes.local]" in app.cli("doctor", "--quick", exits=1).stdout
    app.lane["model"] = "gpt-4o"
    assert app.run(bash(FIX) + finish())["usage"]["cost_usd"] == pytest.approx((100 * 2.5 + 20 * 10) / 1e6)


def test_a_harness_that_knows_only_tokens_is_given_a_cap_in_dollars_at_the_dearer_price(app):
    app.settings["max_item_cost_usd"] = 1
    run(app, RUSTY, bash(FIX), finish(), model="gpt-4o")  # its output costs $10 a million
    assert "--max-budget-tokens 100000 " in app.cli("logs", "1").stdout
