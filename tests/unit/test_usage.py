"""What a reply's `usage` comes to, in the shapes that providers give it."""

import pytest

from engines.contract import CacheWrites, Usage
from engines.usage import UsageTally, reported_usage

CHAT = {"prompt_tokens": 100, "completion_tokens": 10}
THOUGHT = {"completion_tokens_details": {"reasoning_tokens": 5_000}}
OUTPUTS = {
    "gemini": CHAT | {"total_tokens": 5_110},
    "xai": CHAT | THOUGHT | {"total_tokens": 5_110},
    "no total": CHAT | THOUGHT,
    "openai": CHAT | THOUGHT | {"completion_tokens": 5_010, "total_tokens": 5_110},
    "openai with no total": CHAT | THOUGHT | {"completion_tokens": 5_010},
    "responses": {"input_tokens": 100, "output_tokens": 10, "total_tokens": 5_110},
    "nothing but thinking": {"prompt_tokens": 100, "total_tokens": 5_110},
    "a total that is too low": CHAT | {"completion_tokens": 5_010, "total_tokens": 100},
}
CACHED = {
    "anthropic": {"input_tokens": 40, "cache_read_input_tokens": 60, "output_tokens": 10},
    "deepseek": CHAT | {"prompt_cache_hit_tokens": 60, "prompt_cache_miss_tokens": 40},
    "moonshot": CHAT | {"cached_tokens": 60},
    "openrouter": CHAT | {"prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 0}},
    "two names": CHAT | {"cached_tokens": 60, "prompt_tokens_details": {"cached_tokens": 60}},
    "beside the prompt": CHAT | {"prompt_tokens": 40, "cache_read_input_tokens": 60, "total_tokens": 110},
}


@pytest.mark.parametrize("shape", OUTPUTS)
def test_thinking_is_output_and_is_counted_once(shape):
    assert reported_usage(OUTPUTS[shape])[0] == Usage(100, 5_010)


@pytest.mark.parametrize("shape", CACHED)
def test_what_was_read_from_a_cache_is_a_part_of_the_input(shape):
    assert reported_usage(CACHED[shape]) == (Usage(100, 10), 60, CacheWrites())


def test_a_summary_that_anthropic_made_is_added_to_the_reply_that_followed_it():
    message = {"input_tokens": 100, "output_tokens": 10}
    summary = {"input_tokens": 1_000, "cache_read_input_tokens": 500, "output_tokens": 200}
    usage = message | {"iterations": [summary | {"type": "compaction"}, message | {"type": "message"}]}
    assert reported_usage(usage) == (Usage(1_600, 210), 500, CacheWrites())


@pytest.mark.parametrize(
    ("fields", "cost"),
    [
        ({"cost": 0.5, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.5}}, 0.5),
        ({"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 5}}, 5.25),
        ({"cost": 0, "is_byok": True, "cost_details": {"upstream_inference_cost": None}}, None),
        ({"cost": 0}, 0),
        ({"cost": -1}, None),
        ({"cost_in_usd_ticks": 400_000_000}, 0.04),
    ],
)
def test_a_stated_cost_is_all_that_the_request_was_billed(fields, cost):
    assert reported_usage(CHAT | fields)[0].cost_usd == cost


@pytest.mark.parametrize(
    "events",
    [
        [{"usage": CHAT | {"completion_tokens": so_far}} for so_far in (0, 4, 10)],
        [{"usage": CHAT}, {"usage": {"prompt_tokens": 0, "completion_tokens": None}}, {"usage": None}],
        [{"usage": None, "choices": [{"usage": CHAT}]}],
        [{"choices": [{}], "x_groq": {"usage": CHAT}}],
    ],
    ids=["totals in each chunk", "zeros after the totals", "moonshot", "groq"],
)
def test_a_stream_comes_to_its_last_totals(events):
    tally = UsageTally()
    assert list(tally.reading(iter(events))) == events
    assert tally.reported[0] == Usage(100, 10)
