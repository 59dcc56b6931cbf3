"""Prices, balances, and which caps can bind which lanes."""

import json
import subprocess
import sys

import pytest

from dispatcher.attempt.preflight import why_caps_cannot_bind
from dispatcher.attempt.prices import lane_prices
from dispatcher.config import Lane
from dispatcher.domain.budget import Balance, Cap, Prices, RunSpend, Scope, Spend
from dispatcher.gateway.model_apis import text_bytes
from engines.contract import Usage
from engines.usage import reported_usage

OPENAI, LOCAL = "https://api.openai.com/v1", "http://127.0.0.1:1/v1"
FREE = {"input_usd_per_million": 0, "output_usd_per_million": 0}
OWN = {"input_usd_per_million": 1, "output_usd_per_million": 20}
DOLLARS, TOKENS = Cap(usd=1), Cap(tokens=1_000)


def lane(engine, prices=None, **options):
    command = {"command": ["agent"]} if engine == "command" else {}
    return Lane(engine=engine, options=options | command, **prices or {})


def prices_of(lane, model=None, input_tokens=0):
    prices = lane_prices(lane, lane.build_engine("a"), model, input_tokens)
    return prices and (prices.input, prices.output)


@pytest.mark.parametrize(
    ("settings", "asked_for", "prices"),
    [
        (lane("native", base_url=OPENAI, model="gpt-4o"), None, (2.5, 10)),
        (lane("native", base_url="https://openrouter.ai/api/v1", model="openai/gpt-4o"), None, (2.5, 10)),
        (lane("native", base_url=LOCAL, model="gpt-4o"), None, (2.5, 10)),  # it may be a proxy
        (lane("native", base_url=LOCAL, model="qwen3:8b"), None, None),
        (lane("native", base_url=OPENAI, model="whisper-1"), None, None),  # it is not priced by tokens
        (lane("codex", OWN, base_url=OPENAI, model="gpt-4o"), "gpt-4o", (1, 20)),
        (lane("codex", OWN, base_url=OPENAI, model="gpt-4o"), "o1-pro", (150, 600)),
        (lane("codex", OWN, base_url=OPENAI, model="gpt-4o"), "unheard-of", None),
        (lane("codex", FREE, base_url=LOCAL, model="qwen3:8b"), "gpt-4o", (0, 0)),
        (lane("command", OWN, base_url=OPENAI), "gpt-4o", (2.5, 20)),
        (lane("command", OWN, base_url=LOCAL), "gpt-4o", (1, 20)),
        (lane("claude-code", OWN, model="sonnet"), "claude-unheard-of", (1, 20)),
    ],
)
def test_a_request_is_priced_by_the_lane_or_else_by_the_table(settings, asked_for, prices):
    assert prices_of(settings, asked_for) == prices


def test_a_long_request_is_priced_at_its_tier():
    tiered = lane("native", base_url=OPENAI, model="gpt-5.4")
    assert [prices_of(tiered, input_tokens=size) for size in (1_000, 300_000)] == [(2.5, 15), (5, 22.5)]


@pytest.mark.parametrize(
    ("usage", "cost"),
    [
        ({"input_tokens": 10**6}, 4),
        ({"cache_creation_input_tokens": 10**6, "cache_creation": None}, 5),
        ({"input_tokens_details": {"cache_write_tokens": 10**6}}, 5),
        ({"cache_creation_input_tokens": 10**6, "cache_creation": {"ephemeral_1h_input_tokens": 10**6}}, 8),
    ],
)
def test_writing_to_the_cache_costs_more_than_other_input(usage, cost):
    assert Prices(4, 20, 0.4).of(*reported_usage(usage)) == cost


def test_the_table_is_not_loaded_at_start_up():
    script = "import sys, dispatcher.cli, dispatcher.worker.dispatch; sys.exit('genai_prices' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize(
    ("settings", "scope", "cap", "advice"),
    [
        (lane("native", base_url=LOCAL, model="qwen3:8b"), Scope.NIGHT, TOKENS, None),
        (lane("native", base_url=LOCAL, model="qwen3:8b"), Scope.ITEM, DOLLARS, "with 0 if the model costs"),
        (lane("native", FREE, base_url=LOCAL, model="qwen3:8b"), Scope.NIGHT, DOLLARS, None),
        (lane("claude-code"), Scope.NIGHT, DOLLARS, None),
        (lane("codex", model="gpt-5"), Scope.MISSION, DOLLARS, None),
        (lane("codex", model="unheard-of"), Scope.MISSION, DOLLARS, "no prices are known"),
        (lane("command"), Scope.NIGHT, Cap(), None),
        (lane("command"), Scope.NIGHT, TOKENS, "add `base_url`"),
        (lane("command", OWN), Scope.ITEM, DOLLARS, "does not report"),
        (lane("command", FREE), Scope.NIGHT, Cap(1, 1_000), None),
        (lane("command", FREE), Scope.ATTEMPT, Cap(requests=3), "Remove the cap"),
        (lane("command", api_key_env="SET_ONLY_ON_A_HOST"), Scope.NIGHT, TOKENS, None),
        (lane("acp"), Scope.ATTEMPT, DOLLARS, "does not report"),
        (lane("talos"), Scope.EVALUATION, TOKENS, "does not report"),
        (lane("rusty", model="gpt-4o"), Scope.ITEM, Cap(1, 1_000), None),
        (lane("rusty", model="gpt-4o"), Scope.NIGHT, TOKENS, "only at its end"),
    ],
)
def test_a_cap_that_cannot_bind_a_lane_is_refused(settings, scope, cap, advice):
    reason = why_caps_cannot_bind("a", settings, [(scope, cap)])
    assert advice in reason if advice else reason is None


def test_what_a_run_held_when_it_ended_is_spent_and_what_a_live_one_holds_is_not():
    spend = Spend(usage=Usage(100), unsettled=Usage(50), pending=Usage(30))
    live, ended = (Balance.of(Scope.NIGHT, TOKENS, [RunSpend(spend, is_live)]) for is_live in (True, False))
    assert (live.left.tokens, live.unreserved.tokens) == (880, 850)
    assert (ended.left.tokens, ended.unreserved.tokens) == (850, 850)


def test_a_cap_that_could_not_pay_for_a_request_starts_no_run_until_it_is_raised():
    runs = [RunSpend(Spend(usage=Usage(900)), is_live=False, unpaid=Usage(150, 200))]
    assert Balance.of(Scope.NIGHT, TOKENS, runs).exhausted == "1,000 tokens"
    assert Balance.of(Scope.NIGHT, Cap(tokens=2_000), runs).exhausted is None


def test_the_shares_of_hosts_never_add_up_to_more_than_the_cap():
    runs = [RunSpend(Spend(usage=Usage(100)), is_live=False)]
    for free_slots in (3, 2, 1):
        share = Balance.of(Scope.NIGHT, TOKENS, runs).share(free_slots)
        runs.append(RunSpend(Spend(usage=Usage(40)), is_live=True, shares=(share,)))
        assert share.cap == Cap(tokens=300)
    assert Balance.of(Scope.NIGHT, TOKENS, runs).is_all_reserved


def test_a_share_has_room_for_the_request_at_which_the_last_one_ran_out():
    runs = [RunSpend(Spend(), is_live=False, unpaid=Usage(200, 200))]
    assert Balance.of(Scope.NIGHT, TOKENS, runs).share(10).cap == Cap(tokens=800)


@pytest.mark.parametrize(
    ("part", "is_image"),
    [
        ({"source": {"media_type": "image/png", "data": "A" * 10**6}}, True),
        ({"image_url": {"url": "data:image/png;base64," + "A" * 10**6}}, True),
        ({"text": "data:image/png;base64," + "A" * 10**6}, False),
    ],
)
def test_an_image_is_not_reserved_as_if_it_were_text(part, is_image):
    request = {"messages": [{"content": [part]}]}
    assert (text_bytes(request, len(json.dumps(request))) < 30_000) == is_image
