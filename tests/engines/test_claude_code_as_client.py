"""The real Claude Code, with a scripted model, as the maintainer's own agent on `dispatcher mcp`."""

import json
import os
import subprocess
from pathlib import Path

from tests.support.app import DISPATCHER
from tests.support.engine_setups import KEY, installed
from tests.support.scripted_model import call, say


def test_it_files_a_chain_and_reads_the_results_after_a_night(app):
    app.project["gate"] = "true"
    app.obey_descriptions(), app.save()
    quiet = dict.fromkeys(
        ("DISABLE_TELEMETRY", "DISABLE_AUTOUPDATER", "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC"), "1"
    )
    model = {
        "ANTHROPIC_BASE_URL": app.model.url[:-3],
        "ANTHROPIC_API_KEY": KEY,
        "ANTHROPIC_MODEL": "scripted",
    }
    env = {
        "PATH": f"{DISPATCHER.parent}:{os.defpath}",
        "HOME": str(Path.home()),
        "MCP_TIMEOUT": "60000",
        # Or on a busy machine it starts the turn before the server is up, and has none of its tools.
        "MCP_CONNECT_TIMEOUT_MS": "60000",
        "MCP_CONNECTION_NONBLOCKING": "0",
        **quiet,
        **model,
    }

    def claude(*arguments):
        command = installed("node_modules/.bin/claude"), *arguments
        subprocess.run(
            command, cwd=app.root, env=env, input=b"", capture_output=True, check=True, timeout=120
        )

    def converse(*steps):
        app.model.script(*steps, say("Done."))
        claude("--print", "Go on.", "--allowedTools", "mcp__dispatcher")
        return [json.dumps(result) for result in app.model.results]

    def add(name, *after):
        earlier = " ".join(" abc"[int(each)] for each in after)
        script = f"ls . {earlier} && touch {name} && finish done 'Made {name}.'"
        return call("mcp__dispatcher__add", title=f"Make {name}", description=script, after=list(after))

    claude("mcp", "add", "dispatcher", "--", "dispatcher", "mcp")  # the line in the manual
    converse(add("a"), add("b", "1"), add("c", "2"))
    assert [item["blocked_by"] for item in app.json("list")] == [[], ["1"], ["2"]]

    app.cli("work", "--drain")

    inbox, last = converse(call("mcp__dispatcher__review"), call("mcp__dispatcher__review", item="3"))
    assert inbox.count("verified") >= 3 and "Made b." in inbox and "untrusted" in inbox
    assert "diff --git a/c b/c" in last
