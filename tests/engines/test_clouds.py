"""The real Claude Code and Codex, set up for each cloud as the manual says, against the scripted model.

The server takes a cloud's own paths and framing. It checks no signature, and is not that cloud.
"""

import base64
import json
import struct
import threading
import zlib
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from engines.claude_code import ClaudeCodeEngine, ClaudeCodeSettings
from engines.contract import Unavailable
from tests.support.app import FIX
from tests.support.engine_setups import CLAUDE_CODE, CODEX, KEY, run
from tests.support.scripted_model import Step, _Handler, bash, finish


def aws_frame(event):
    """A server-sent event as a message of AWS's binary event stream."""
    data = event.partition("data: ")[2].strip().encode()
    payload = json.dumps({"bytes": base64.b64encode(data).decode()}).encode()
    fields = {b":event-type": b"chunk", b":message-type": b"event", b":content-type": b"application/json"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    message = struct.pack(">II", len(headers) + len(payload) + 16, len(headers))
    message += struct.pack(">I", zlib.crc32(message)) + headers + payload
    return message + struct.pack(">I", zlib.crc32(message))


class Cloud(_Handler):
    def do_POST(self):
        model = self.server.model
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.calls.append(f"{self.path} {self.headers}")
        for item in request.get("input", ()):  # Codex lists its tools here for Bedrock
            request["tools"] += item.get("tools", [])
        is_aws = self.path.endswith("/invoke-with-response-stream")
        api = "/v1/responses" if "/responses" in self.path else "/v1/messages"
        step, events = model.answer(api, {"model": "scripted", "stream": is_aws, **request})
        if not is_aws:
            return self._send(step, events)
        self._send(Step(headers={"Content-Type": "application/vnd.amazon.eventstream"}), [])
        return self.wfile.write(b"".join(map(aws_frame, events)))


@pytest.fixture
def cloud(app):
    with ThreadingHTTPServer(("127.0.0.1", 0), Cloud) as server:
        server.model, server.calls = app.model, []
        server.address = f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run_directly(app, cloud, engine_setup, env, **lane):
    env = {"AWS_EC2_METADATA_DISABLED": "true", **env}
    lane |= {"base_url": None, "api_key_env": None, "network": [cloud.address], "env": env}
    return run(app, engine_setup, bash(FIX), finish(), **lane)


@pytest.mark.parametrize(
    ("name", "env", "expected"),
    [
        (
            "BEDROCK",
            {"AWS_REGION": "us-east-1", "AWS_BEARER_TOKEN_BEDROCK": KEY},
            ["/model/scripted/invoke", KEY],
        ),
        (
            "VERTEX",
            {
                "CLOUD_ML_REGION": "global",
                "ANTHROPIC_VERTEX_PROJECT_ID": "mine",
                "CLAUDE_CODE_SKIP_VERTEX_AUTH": "1",
            },
            ["/projects/mine/locations/global/publishers/anthropic/models/scripted:streamRawPredict"],
        ),
        ("FOUNDRY", {"ANTHROPIC_FOUNDRY_API_KEY": KEY}, ["/v1/messages", KEY]),
    ],
    ids=["bedrock", "vertex", "foundry"],
)
def test_claude_code_calls_a_cloud_itself_and_its_usage_is_counted(app, cloud, name, env, expected):
    env = {**env, f"CLAUDE_CODE_USE_{name}": "1", f"ANTHROPIC_{name}_BASE_URL": f"http://{cloud.address}"}
    record = run_directly(app, cloud, CLAUDE_CODE, env)
    assert all(part in cloud.calls[-1] for part in expected)
    assert record["usage"]["input_tokens"] == 200


def test_a_lane_cannot_have_both_a_cloud_and_an_endpoint():
    engine = ClaudeCodeEngine(ClaudeCodeSettings(command=["sh"], base_url="http://127.0.0.1:9"))
    with pytest.raises(Unavailable, match="with CLAUDE_CODE_USE_VERTEX, Claude Code ignores `base_url`"):
        engine.preflight({"PATH": "/bin", "CLAUDE_CODE_USE_VERTEX": "true"})


def test_codex_calls_bedrock_itself(app, cloud):
    (folder := Path.home() / ".codex").mkdir()
    (folder / "config.toml").write_text(f"""model_provider = "amazon-bedrock"
        check_for_update_on_startup = false\nanalytics.enabled = false\nfeatures.plugins = false
        model_providers.amazon-bedrock.base_url = "http://{cloud.address}/openai/v1" """)
    run_directly(app, cloud, CODEX, {"AWS_REGION": "us-east-1", "AWS_BEARER_TOKEN_BEDROCK": KEY})
    assert cloud.calls[-1].startswith("/openai/v1/responses") and f"Bearer {KEY}" in cloud.calls[-1]


@pytest.mark.parametrize(
    ("engine_setup", "root", "path"),
    [(CLAUDE_CODE, "anthropic", "/anthropic/v1/messages"), (CODEX, "openai/v1", "/openai/v1/responses")],
    ids=["claude-code", "codex"],
)
def test_the_gateway_keeps_the_path_under_which_azure_serves_an_api(app, cloud, engine_setup, root, path):
    run(app, engine_setup, bash(FIX), finish(), base_url=f"http://{cloud.address}/{root}", network=[])
    assert cloud.calls[-1].startswith(path) and KEY in cloud.calls[-1]
