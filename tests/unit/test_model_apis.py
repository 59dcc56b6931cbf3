"""What the gateway reads and changes in a request and its reply."""

import json

import pytest

from dispatcher.gateway.model_apis import Demand, Outgoing, UsageReader, longest_reply, parse_object
from engines.chat_dialect import ChatDialect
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
        (CHAT, {}, 50, {"max_tokens": 50}),
        (CHAT, {"max_completion_tokens": 900}, None, {}),
        (CHAT, {"max_tokens": 900}, 50, {"max_tokens": 50}),
        (CHAT, {"stream": True, "stream_options": {}}, None, {"stream_options": {"include_usage": True}}),
        ("responses", {"stream": True}, 50, {"max_output_tokens": 50}),
        ("responses/compact", {}, 50, {}),
        ("messages", thinking(1500), 2000, {"max_tokens": 2000}),
        ("messages", thinking(2000), 2000, {"max_tokens": 2000, **thinking(1999)}),
        ("messages", thinking(2000), 1024, {"max_tokens": 1024, "thinking": {"type": "disabled"}}),
    ],
)
def test_a_limit_is_set_in_a_form_that_the_provider_takes(path, asked, tokens, changes):
    assert Outgoing(path, asked, tokens, ChatDialect()).body == asked | changes


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
def test_under_a_cap_the_limit_has_only_the_name_that_the_server_takes(field):
    asked = {"max_tokens": 9, "max_completion_tokens": 900}
    assert Outgoing(CHAT, asked, 5, ChatDialect(field)).body == {field: 5}


@pytest.mark.parametrize(
    ("asked", "tokens", "error", "next_body"),
    [
        ({}, 16_000, "the valid range of max_tokens is [1, 8192]", {"max_tokens": 8_000}),
        ({}, 16_000, "you requested 20000 tokens (16000 in the completion)", {"max_tokens": 8_000}),
        ({}, 2_000, "max_tokens is too large", None),
        ({}, 16_000, "Prompt exceeds max length", None),
        ({"max_tokens": 16_000}, 16_000, "the valid range of max_tokens is [1, 8192]", None),
        ({"max_tokens": 50}, None, "Use 'max_completion_tokens' instead.", None),
        ({"stream": True, "stream_options": {"include_usage": True}}, None, "stream_options", None),
    ],
)
def test_a_request_is_sent_again_only_for_what_the_gateway_added(asked, tokens, error, next_body):
    adapted = Outgoing(CHAT, asked, tokens, ChatDialect()).after(error)
    assert (adapted and adapted.body) == next_body


@pytest.mark.parametrize(("ttl", "is_for_an_hour"), [("5m", False), ("1h", True)])
def test_a_request_for_the_dearer_cache_is_noticed(ttl, is_for_an_hour):
    request = {"system": [{"type": "text", "text": "1h", "cache_control": {"type": "ephemeral", "ttl": ttl}}]}
    assert Demand.of("messages", request, 100).caches_for_an_hour is is_for_an_hour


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
    chunks = (data[start : start + size] for start in range(0, len(data), size))
    assert b"".join(reader.read_stream(chunks)) == data
    return reader


@pytest.mark.parametrize("size", [1, 17, 10_000])
@pytest.mark.parametrize("path", STREAMS)
def test_the_usage_of_a_stream_is_found_however_it_is_cut(path, size):
    reader = read_stream(STREAMS[path], size)
    assert reader.reported[:2] == (Usage(100, 7), 60)
    assert reader.is_complete
    assert not read_stream(STREAMS[path][:-1], size).is_complete


def test_a_stream_that_has_a_finish_reason_is_complete_at_its_end_though_it_does_not_say_done():
    assert read_stream([{"choices": [{"finish_reason": "stop"}]}], 17).is_complete
    assert not read_stream([{"choices": [{"finish_reason": None}]}], 17).is_complete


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
