"""Reading what providers send: their errors, their streams and their token counts."""

import pytest

from engines.failures import Fault, classify
from engines.native.apis.chat_stream import assemble
from engines.native.window import TruncationDetector


@pytest.mark.parametrize(
    ("status", "words", "fault"),
    [
        (400, "You have reached your specified workspace API usage limits.", Fault.ACCOUNT),
        (400, "Your credit balance is too low to access the API.", Fault.ACCOUNT),
        (400, "API key not valid. Please pass a valid API key.", Fault.ACCOUNT),
        (429, "insufficient_quota", Fault.ACCOUNT),
        (429, "enforced_spend_limit_reached", Fault.ACCOUNT),
        (403, "This region is not supported", Fault.ACCOUNT),
        (
            429,
            "You exceeded your current quota, please check your plan and billing details.",
            Fault.RATE_LIMIT,
        ),
        (429, "Rate limit reached. Please try again later.", Fault.RATE_LIMIT),
        (429, "Request too large for this model on tokens per min", Fault.OVERFLOW),
        (400, "request (5143 tokens) exceeds the available context size (2048 tokens)", Fault.OVERFLOW),
        (500, "error parsing tool call: raw='the context window is unsupported'", Fault.BAD_SAMPLE),
        (500, "Failed to parse tool call arguments as JSON", Fault.BAD_SAMPLE),
        (400, "registry.example/library/m does not support tools", Fault.UNSUPPORTED),
        (400, '"auto" tool choice requires --enable-auto-tool-choice', Fault.UNSUPPORTED),
        (500, "tools param requires --jinja flag", Fault.UNSUPPORTED),
        (400, "m is not a valid model ID", Fault.UNSUPPORTED),
        (400, "top_k: Extra inputs are not permitted", Fault.UNSUPPORTED),
        (403, "This model requires moderation. Your input was flagged", Fault.REFUSAL),
        (400, "Provider returned error: Overloaded", Fault.OUTAGE),
        (500, "Oops", Fault.SERVER_ERROR),
        (400, "Oops", Fault.UNKNOWN),
    ],
)
def test_a_failure_is_classed_by_its_words_and_then_by_its_status(status, words, fault):
    assert classify(status, words) is fault


def fragment(arguments, name=None, **fields):
    return {**fields, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "fragments",
    [
        [
            fragment("{", "a", index=0, id="1"),
            fragment("{", "b", index=1, id="2"),
            fragment("}", index=0),
            fragment("}", index=1),
        ],
        [fragment("{}", "a", index=0, id="1"), fragment("{}", "b", index=0, id="2")],
        [fragment("{}", "a"), fragment("{}", "b")],
        [
            fragment("{", "a", index=0, id="1"),
            fragment("}", "a", index=0, id="1"),
            fragment("{}", "b", index=1, id=""),
        ],
    ],
    ids=["interleaved", "all at index 0", "no index or id", "names repeated"],
)
def test_streamed_calls_are_put_together_however_the_server_numbers_them(fragments):
    chunks = [{"choices": [{"delta": {"tool_calls": [each]}}]} for each in fragments]
    (choice,) = assemble(iter([*chunks, {"choices": [{"finish_reason": "stop"}]}]))["choices"]
    functions = [call["function"] for call in choice["message"]["tool_calls"]]
    assert functions == [{"name": "a", "arguments": "{}"}, {"name": "b", "arguments": "{}"}]


@pytest.mark.parametrize(
    ("counts", "first_noticed"),
    [
        ([2500, 4500, 6500, 8500], None),
        ([2500, 4500, 6500, 6400], 3),
        ([2500, 4096, 4096, 4096], 2),
        ([3000, 3000, 3000, 3000], None),
        ([2500, 2010, 2020, 2005], None),
        ([0, 0, 0, 0], None),
    ],
    ids=[
        "whole",
        "messages dropped",
        "tokens dropped",
        "a fixed count",
        "only what was not cached",
        "no counts",
    ],
)
def test_truncation_is_a_count_that_stops_growing(counts, first_noticed):
    detector, step = (
        TruncationDetector(),
        "some word " * 700,
    )  # about 2,000 tokens, with its message around it
    noticed = [
        n for n, count in enumerate(counts) if detector.is_truncated(count, [step] * n, [step] if n else None)
    ]
    assert next(iter(noticed), None) == first_noticed
