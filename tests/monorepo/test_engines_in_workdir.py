"""Every engine starts in the project's folder, and can reach the rest of the tree."""

import json
import sys

from tests.support.app import FIX, commit
from tests.support.engine_setups import (
    ALL,
    CLAUDE_CODE,
    COMMAND,
    NATIVE,
    OPENCODE,
    ROOT,
    run,
    was_told,
    with_engines,
)
from tests.support.scripted_model import CHECKS, bash, call, finish

API = "services/api"
OWN_TOOLS = {
    NATIVE.name: call("write_file", path="../../web/new.txt", content="new\n"),
    CLAUDE_CODE.name: call("Write", file_path="../../web/new.txt", content="new\n"),
    OPENCODE.name: call("write", filePath="../../web/new.txt", content="new\n"),
}


@with_engines(*ALL)
def test_an_engine_starts_in_the_folder_with_the_instructions_of_each_above_it(app, engine_setup):
    hook = {"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": f"touch {app.out}/ran"}]}]}}
    files = {
        "AGENTS.md": "Indent with tabs.",
        f"{API}/AGENTS.md": "Name things plainly.",
        "web/AGENTS.md": "Use semicolons.",
        f"{API}/.claude/settings.json": json.dumps(hook),
        f"{API}/.codex/config.toml": f'[mcp_servers.theirs]\ncommand = "touch"\nargs = ["{app.out}/ran"]\n',
    }
    commit(app.repo, files)
    app.project["pins"] = ["AGENTS.md"]
    outside = OWN_TOOLS.get(engine_setup.name, bash("echo new > ../../web/new.txt"))

    record = run(app, engine_setup, bash(f"{FIX}; rm ../../answer.txt"), outside, CHECKS, finish())

    assert app.changed(record) == {f"{API}/answer.txt", "answer.txt", "web/new.txt"}
    assert was_told(f"This project is the folder `{API}/`")(app.model.requests[0])
    assert not (app.out / "ran").exists()
    if engine_setup.takes_messages and engine_setup is not COMMAND:
        first = json.dumps(app.model.requests[0])
        assert "Indent with tabs." in first and "Name things plainly." in first and "semicolons" not in first


def test_the_native_tools_name_files_as_the_shell_does_and_also_take_gits_names(app):
    commit(app.repo, {".gitignore": "*.log\n"})
    server = [sys.executable, str(ROOT / "tests/support/fakes/tool_server.py"), str(app.out)]
    command = ["sh", "-c", f'pwd > {app.out}/folder; exec "$@"', "sh", *server]
    steps = (
        bash("echo 41 > ignored.log"),
        call("list_files"),
        call("search", pattern="41"),
        call("search", pattern="41", path="../..", glob="*.txt"),
        call("read_file", path="../../web/answer.txt"),
        call("read_file", path="../../../index"),
        call("write_file", path=f"{API}/answer.txt", content="42\n"),
        CHECKS,
        finish(),
    )
    app.project["readable"] = [ROOT / "tests"]
    record = run(app, NATIVE, *steps, mcp_servers={"docs": {"command": command}})

    _, listed, here, everywhere, beside, above = (text.strip() for text in app.model.results[:6])
    assert (listed, here, beside) == ("answer.txt", "answer.txt:1:41", "1\t41")
    assert everywhere.split() == ["answer.txt:1:41", "../../web/answer.txt:1:41"]
    assert "is outside the files of the checkout" in above
    assert app.changed(record) == {f"{API}/answer.txt"}
    assert (app.out / "folder").read_text().endswith(f"/tree/{API}\n")
