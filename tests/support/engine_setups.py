"""How each engine is put in front of the scripted model.

Outside agents come from this checkout's own install, and get a scratch HOME, a dummy key and no
telemetry. The worker empties the rest of their environment. Every engine runs in the sandbox.
"""

import json
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

from tests.support.scripted_model import Step

ROOT = Path(__file__).parents[2]
AGENTS = (ROOT / ".agents").resolve()  # a sandbox shows a folder only under its real name
KEY = "sk-dummy-0123456789"


@dataclass(frozen=True)
class EngineSetup:
    name: str
    lane: object  # from the model's URL to the lane's settings
    prefix: str = ""  # of `finish` and `run_checks`
    shell: object = lambda command: ("bash", {"command": command})
    takes_messages: bool = True
    pauses: bool = True  # between iterations, so that it never runs ahead of the worker
    streams: bool = True

    def install(self, app):
        app.sandboxed()
        app.lane.clear()
        # Stated, so that a lane with a login of its own never gets its provider's real hosts.
        app.lane.update(
            {"wall_clock_seconds": 200, "network": [app.model.address], **self.lane(app.model.url)}
        )
        app.env["MODEL_KEY"] = KEY

    def step(self, step: Step):
        """The same step, in this engine's names for its tools."""
        calls = (
            self.shell(args["command"])
            if name == "bash"
            else (self.prefix + name, args)
            if name in OURS
            else (name, args)
            for name, args in step.calls
        )
        return replace(step, calls=tuple(calls))


OURS = ("finish", "run_checks", "capture")


def installed(path):
    if not (AGENTS / path).exists():
        pytest.skip(f"{Path(path).name} is not installed: `make programs` installs it")
    return str(AGENTS / path)


def _provider(engine, url, **more):
    return {
        "engine": engine,
        "base_url": url,
        "model": "scripted",
        "api_key_env": "MODEL_KEY",
        "max_retries": 0,
        **more,
    }


def _opencode(url):
    model = {"name": "scripted", "limit": {"context": 100_000, "output": 4096}}
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": url, "apiKey": KEY},
        "models": {"scripted": model},
    }
    config = {
        "model": "local/scripted",
        "share": "disabled",
        "enabled_providers": ["local"],
        "provider": {"local": provider},
    }
    offline = {
        f"OPENCODE_DISABLE_{part}": "1" for part in ("MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
    }
    env = {**offline, "OPENCODE_CONFIG_CONTENT": json.dumps(config), "npm_config_offline": "true"}
    return {"engine": "acp", "command": [installed("node_modules/.bin/opencode"), "acp"], "env": env}


def _fake(engine, script, **more):
    command = [sys.executable, str(ROOT / "tests" / "support" / "fakes" / script)]
    return lambda url: {"engine": engine, "command": command, "env": {"MODEL_URL": url}, **more}


NATIVE = EngineSetup("native", lambda url: _provider("native", url))
CLAUDE_CODE = EngineSetup(
    "claude-code",
    lambda url: _provider("claude-code", url, command=[installed("node_modules/.bin/claude")]),
    prefix="mcp__worker__",
    shell=lambda command: ("Bash", {"command": command}),
)
CODEX = EngineSetup(
    "codex",
    lambda url: _provider("codex", url, command=[installed("node_modules/.bin/codex")]),
    shell=lambda command: ("exec_command", {"cmd": command}),
    pauses=False,
)
OPENCODE = EngineSetup(
    "acp",
    _opencode,
    prefix="worker_",
    shell=lambda command: ("bash", {"command": command, "description": "A command"}),
    pauses=False,
)
COMMAND = EngineSetup("command", _fake("command", "script.py"), streams=False)
TALOS = EngineSetup("talos", _fake("talos", "talos.py"), takes_messages=False, streams=False)
RUSTY = EngineSetup(
    "rusty", _fake("rusty", "rusty.py", model="scripted"), takes_messages=False, streams=False
)
ALL = NATIVE, CLAUDE_CODE, CODEX, OPENCODE, COMMAND, TALOS, RUSTY


def with_engines(*engine_setups):
    return pytest.mark.parametrize("engine_setup", engine_setups, ids=lambda engine_setup: engine_setup.name)


def run(app, engine_setup, *steps, exits=0, **lane):
    engine_setup.install(app)
    app.lane.update(lane)
    return app.run(*map(engine_setup.step, steps), exits=exits)


def user_texts(request):
    """What the model was told as the user's own words. Tool results are not among them."""
    for message in request.get("messages") or request["input"]:
        if message.get("role") == "user":
            content = message["content"]
            yield from [content] if isinstance(content, str) else (b["text"] for b in content if "text" in b)


def was_told(words):
    """How many user messages of a request hold these words."""
    return lambda request: sum(words in text for text in user_texts(request))
