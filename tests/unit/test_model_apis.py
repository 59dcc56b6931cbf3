"""What the gateway reads and changes in a request and its reply."""

import json

import pytest

from dispatcher.gateway.model_apis import UsageReader, longest_reply, parse_object, with_limit
from engines.contract import Usage

CHAT = "chat/completions"


@pytest.mark.parametrize(
    ("path", "request_body", "tokens"),
    [
        ("messages", {"max_tokens": 500}, 500),
        (CHAT, {"max_tokens": 10, "max_completion_tokens": 700}, 700),
        (CHAT, {"max_tokens": -1}, 16_000),
        (CHAT, {"max_tokens": "5"}, 16_000),
        ("responses", {"max_tokens": 5}, 32_000),
        ("responses/compact", {}, 32_000),
    ],
)
def test_the_longest_reply_is_the_highest_limit_that_the_api_reads(path, request_body, tokens):
    assert longest_reply(path, request_body) == tokens


def thinking(budget):
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}


@pytest.mark.parametrize(
    ("path", "asked", "tokens", "changes"),
    [
        (CHAT, {}, 50, {"max_completion_tokens": 50}),
        (CHAT, {"max_tokens": 900}, 50, {"max_tokens": 50}),
        (
            CHAT,
            {"max_tokens": 9, "max_completion_tokens": 900},
            5,
            {"max_tokens": 5, "max_completion_tokens": 5},
        ),
        (CHAT, {"stream": True, "stream_options": {}}, None, {"stream_options": {"include_usage": True}}),
        ("responses", {"stream": True}, 50, {"max_output_tokens": 50}),
        ("responses/compact", {}, 50, {}),
        ("messages", thinking(1500), 2000, {"max_tokens": 2000}),
        ("messages", thinking(2000), 2000, {"max_tokens": 2000, **thinking(1999)}),
        ("messages", thinking(2000), 1024, {"max_tokens": 1024, "thinking": {"type": "disabled"}}),
    ],
)
def test_a_limit_is_set_in_a_form_that_the_provider_takes(path, asked, tokens, changes):
    assert with_limit(path, asked, tokens) == asked | changes


ANTHROPIC = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30}
STREAMS = {
    "messages": [
        {"type": "message_start", "message": {"usage": {**ANTHROPIC, "output_tokens": 1}}},
        {"type": "message_delta", "usage": {"input_tokens": None, "output_tokens": 7}},
        {"type": "message_stop"},
    ],
    CHAT: [
        {"usage": None},
        {
            "usage": {
                "prompt_tokens": 100,
                "completion_tokens": 7,
                "prompt_tokens_details": {"cached_tokens": 60},
            }
        },
        "[DONE]",
    ],
    "a proxy that uses the names of two APIs": [
        {
            "usage": {
                **ANTHROPIC,
                "output_tokens": 7,
                "prompt_tokens": 100,
                "completion_tokens": 7,
                "prompt_tokens_details": {"cached_tokens": 60},
            }
        },
        "[DONE]",
    ],
    "responses": [
        {"type": "response.created", "response": {"usage": None}},
        {
            "type": "response.incomplete",
            "response": {
                "usage": {
                    "input_tokens": 100,
                    "output_tokens": 7,
                    "input_tokens_details": {"cached_tokens": 60},
                }
            },
        },
    ],
}


def read_stream(events, size):
    lines = (event if isinstance(event, str) else json.dumps(event) for event in events)
    data = "".join(f": comment\r\ndata: {line}\r\n\r\n" for line in lines).encode()
    reader = UsageReader()
    for start in range(0, len(data), size):
        reader.read_stream(data[start : start + size])
    return reader


@pytest.mark.parametrize("size", [1, 17, 10_000])
@pytest.mark.parametrize("path", STREAMS)
def test_the_usage_of_a_stream_is_found_however_it_is_cut(path, size):
    reader = read_stream(STREAMS[path], size)
    assert reader.reported[:2] == (Usage(100, 7), 60)
    assert reader.is_complete
    assert not read_stream(STREAMS[path][:-1], size).is_complete


@pytest.mark.parametrize(
    ("body", "usage"),
    [
        (b'{"usage": {"prompt_tokens": 3, "completion_tokens": 4, "cost": 0.5}}', Usage(3, 4, 0.5)),
        (b'{"usage": {"prompt_tokens": 3, "completion_tokens": "4", "cost": "free"}}', Usage(3, 4)),
        (b'{"usage": {"prompt_tokens": 3, "completion_tokens": NaN, "cost": {}}}', Usage(3, 0)),
        (b'{"usage": {"prompt_tokens": 0, "completion_tokens": 0}}', None),
        (b'{"usage": []}', None),
        (b"<html>", None),
    ],
)
def test_a_reply_that_gives_no_count_is_not_taken_as_free(body, usage):
    reader = UsageReader()
    reader.read_whole(body)
    assert (reader.reported and reader.reported[0]) == usage


@pytest.mark.parametrize(
    "data", [b"", b"[]", b"\xff", b"[" * 100_000], ids=["empty", "list", "bytes", "deep"]
)
def test_anything_but_an_object_is_no_request(data):
    assert parse_object(data) is None
