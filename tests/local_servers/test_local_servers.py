"""The native engine against real llama.cpp and Ollama servers. The model is too small for any task."""

import contextlib
import inspect
import json
from dataclasses import dataclass

import pytest
import requests

from engines.failures import Fault
from engines.native.client import Client, ProviderError
from engines.native.conversation import user_message
from engines.native.settings import NativeSettings
from engines.native.window import TruncationDetector
from engines.transport import Transport
from tests.local_servers import servers
from tests.support.app import FIX, commit, eventually
from tests.support.scripted_model import bash, call, finish

WINDOW = 4096  # Ollama's default on a small machine
MODEL = servers.name_of(servers.TINY)
each_api = pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])


@dataclass(frozen=True)
class Server:
    kind: str
    url: str

    @contextlib.contextmanager
    def client(self, on_wait=lambda: None, **settings):
        with contextlib.closing(Transport({}, on_wait)) as transport:
            yield Client(NativeSettings(base_url=f"{self.url}/v1", model=MODEL, **settings), transport)


@pytest.fixture(scope="module")
def running():
    for program in (servers.OLLAMA, servers.LLAMA_SERVER):
        if not program.exists():
            pytest.skip(f"{program.name} is not installed: `make programs` installs it")
    with servers.llama_cpp(servers.TINY, WINDOW) as llama_cpp, servers.ollama(WINDOW) as ollama:
        yield {"llama.cpp": Server("llama.cpp", llama_cpp), "ollama": Server("ollama", ollama)}


@pytest.fixture(params=["llama.cpp", "ollama"])
def server(request, running, app):
    app.lane.update(base_url=f"{running[request.param].url}/v1", model=MODEL, max_output_tokens=16)
    return running[request.param]


def ask(client, *messages, tokens=12):
    request = client.api.request("Be brief.", messages, ())
    return client.send(request, client.api.reply_limit(tokens, is_needed=True), 300)


@each_api
def test_a_run_reads_the_window_and_records_the_usage(app, server, api):
    app.lane.update(api=api, max_iterations=2)
    record = app.run(exits=20)
    assert "4,096 tokens" in record["warnings"][0] and record["iterations"] == record["requests"] == 2
    assert (
        2 * 1_000 < record["usage"]["input_tokens"] < 2 * WINDOW
        and 0 < record["usage"]["output_tokens"] <= 32
    )
    assert record["unsettled_usage"]["input_tokens"] == 0


@each_api
def test_a_streamed_reply_is_the_reply_that_would_have_come_whole(server, api):
    replies = []
    for stream in (False, True):
        with server.client(api=api, extra_body={"stream": stream, "temperature": 0}) as client:
            replies.append(ask(client, user_message("What is the capital of France?"), tokens=5))
    whole, streamed = replies
    assert (streamed.text, streamed.reported[0]) == (whole.text, whole.reported[0])
    assert "capital" in whole.text


def test_a_stop_makes_llama_cpp_stop_generating(running):
    server = running["llama.cpp"]

    def slot():
        return requests.get(f"{server.url}/slots").json()[0]

    def stop_once_it_writes():
        if (now := slot())["is_processing"] and now["next_token"][0]["n_decoded"] > 3:
            raise KeyboardInterrupt

    with (
        server.client(stop_once_it_writes, extra_body={"ignore_eos": True}) as client,
        pytest.raises(KeyboardInterrupt),
    ):
        ask(client, user_message("Count."), tokens=4000)
    eventually(lambda: not slot()["is_processing"])
    assert slot()["next_token"][0]["n_decoded"] < 1000


def test_a_task_that_cannot_fit_is_never_sent_and_holds_the_lane(app, server):
    app.add(description="Mind the heron by the river. " * 2_000)
    record = app.run(exits=1)
    assert (record["cause"], record["requests"], "4,096 tokens" in record["summary"]) == ("lane", 0, True)


@each_api
def test_the_overflow_error_of_llama_cpp_is_known(running, api):
    with running["llama.cpp"].client(api=api) as client, pytest.raises(ProviderError) as raised:
        ask(client, user_message("word " * 2 * WINDOW))
    assert raised.value.fault is Fault.OVERFLOW


def test_the_silent_truncation_of_ollama_is_noticed_at_once(running):
    detector, messages, noticed = TruncationDetector(), [], []
    with running["ollama"].client() as client:
        for name in ("red", "green", "blue", "black", "white"):
            messages.append(user_message(text := f"{name} word " * 450))
            count = ask(client, *messages, tokens=1).input_tokens
            noticed.append(detector.is_truncated(count, [m["content"] for m in messages], [text]))
            messages.append({"role": "assistant", "content": "Yes."})
    assert noticed == [False, False, False, False, True]


def test_doctor_finds_the_model_and_fails_it_for_calling_no_tool(app, server):
    app.lane["max_output_tokens"] = 3
    assert f"lists {MODEL}" in app.cli("doctor", "--quick").stdout
    assert "asked for a tool call, and made none" in app.cli("doctor", exits=1).stdout


def test_a_real_tokenizer_finds_no_request_over_the_window_and_no_truncation_is_imagined(app, running):
    """Here the model is scripted, and llama.cpp only counts."""
    url = running["llama.cpp"].url

    def count(request):
        prompt = requests.post(f"{url}/apply-template", json=request).json()["prompt"]
        return len(
            requests.post(f"{url}/tokenize", json={"content": prompt, "parse_special": True}).json()["tokens"]
        )

    files = {
        "code.py": inspect.getsource(inspect),
        "data.json": json.dumps([{"n": n} for n in range(999)], indent=8),
    }
    commit(app.repo, files | {"rules.txt": ("-" * 100 + "\n") * 500, "kanji.txt": "漢字かな交じり文\n" * 900})
    app.lane["context_tokens"] = app.model.window = 12_000
    app.model.count = count
    paths = [*files, "rules.txt", "kanji.txt"]
    reads = [call("read_file", path=path, offset=20 * n) for n in range(10) for path in paths]

    record = app.run(*reads, bash(FIX), finish())

    assert (record["warnings"], 6_000 < max(app.model.sizes) <= 12_000) == ([], True)
