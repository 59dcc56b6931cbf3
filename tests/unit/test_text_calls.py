import pytest

from engines.native.apis.chat import ChatCompletions
from engines.native.apis.contract import Reply
from engines.native.settings import NativeSettings
from engines.native.text_calls import looks_like_a_call, with_calls_from_text

API = ChatCompletions(NativeSettings(base_url="http://model.invalid", model="m"))
TOOLS = ["bash", "finish"]
ARGUMENTS = '{"command": "ls"}'
CALL = f'{{"name": "bash", "arguments": {ARGUMENTS}}}'


def calls_in(text):
    return [
        (call.name, call.arguments) for call in with_calls_from_text(Reply(text, (), ()), TOOLS, API).calls
    ]


@pytest.mark.parametrize(
    "text",
    [
        f"<tool_call>{CALL}</tool_call>",
        f"Let me look.\n<tool_call>\n{CALL}\n</tool_call>\n",
        f"<think>Or <tool_call>rm</tool_call>?</think><tool_call>{CALL}",
        f"<tool_call>[{CALL}]</tool_call>",
        CALL,
        f"I will now call `bash` to list them.\n\n{CALL}",
        f"```json\n{CALL}\n```",
        f"[TOOL_CALLS] [{CALL}]",
        f"[TOOL_CALLS]bash[ARGS]{ARGUMENTS}",
        f'<|python_tag|>{{"name": "bash", "parameters": {ARGUMENTS}}}',
        f"<function=bash>{ARGUMENTS}</function>",
        '{"type": "function", "function": {"name": "bash", "arguments": "{\\"command\\": \\"ls\\"}"}}',
        "<tool_call>\n<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
        "<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
        '<invoke name="bash"><parameter name="command">ls</parameter></invoke>',
        "<tool_call>bash\n<arg_key>command</arg_key>\n<arg_value>ls</arg_value>\n</tool_call>",
    ],
)
def test_a_reply_that_is_plainly_a_call_is_read_as_one(text):
    assert calls_in(text) == [("bash", {"command": "ls"})]


def test_several_calls_are_read_in_order_and_may_hold_tags():
    other = '{"name": "finish", "arguments": {"summary": "</tool_call>"}}'
    found = calls_in(f"<tool_call>{CALL}</tool_call>\n<tool_call>{other}</tool_call>")
    assert found == [("bash", {"command": "ls"}), ("finish", {"summary": "</tool_call>"})]


@pytest.mark.parametrize(
    "text",
    [
        f"I could use <tool_call>{CALL}</tool_call>",
        f"<tool_call>{CALL}</tool_call> would list them, but I will not.",
        f"The README shows:\n```\n<tool_call>{CALL}</tool_call>\n```",
        f"For example:\n\n{CALL}",
        f"Here is one.\n\n{CALL}\n\nI will not run it.",
        f"The README shows:\n```\nAn example.\n\n{CALL}\n```",
        f"For example:\n```json\n{CALL}\n```",
        f"<tool_call>{CALL[:-1]}</tool_call>",
        f"<tool_call>{CALL}</tool_call><tool_call>{{",
        "<function=bash>\n<parameter=command>\nls",
        '[bash(command="ls")]',
        "<tool_call>" + "[" * 100_000,
    ],
    ids=lambda text: text[:40],
)
def test_a_call_that_is_quoted_or_broken_is_noticed_and_not_run(text):
    assert (calls_in(text), looks_like_a_call(text, TOOLS)) == ([], True)


@pytest.mark.parametrize(
    "text", ["I ran bash, and it is done.", '{"name": "widget", "arguments": {}}', "[1]"]
)
def test_other_text_is_no_call(text):
    assert (calls_in(text), looks_like_a_call(text, TOOLS)) == ([], False)
