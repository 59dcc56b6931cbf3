import os
import sys
import tracemalloc

import psutil
import pytest

from dispatcher.system import process
from dispatcher.system.redact import Redactor
from engines.contract import Interrupted
from tests.support.app import eventually, is_alive

# In its own session, orphaned, deaf to TERM, with an empty environment, and holding the output pipes.
STUBBORN = """(env -i setsid sh -c 'trap "" TERM; echo $$ > new; mv new pid; exec sleep 600' &)
    until [ -e pid ]; do sleep 0.01; done"""


@pytest.fixture
def sh(tmp_path):
    def run(script, **options):
        env = {"PATH": os.environ["PATH"]}
        return process.run(
            ["sh", "-c", script], cwd=tmp_path, env=env, redact=Redactor(["hunter22"]), **options
        )

    return run


def test_a_command_that_exits_leaves_no_descendant(sh, tmp_path):
    assert sh(f"{STUBBORN}; exit 3").code == 3
    assert not is_alive(tmp_path / "pid")


def test_a_stop_asks_politely_first_and_then_ends_everything(sh, tmp_path):
    with pytest.raises(Interrupted):
        sh(f"trap 'touch tidied; exit' TERM; {STUBBORN}; sleep 600 & wait", stop=(tmp_path / "pid").exists)
    assert (tmp_path / "tidied").exists() and not is_alive(tmp_path / "pid")


@pytest.mark.parametrize(
    "script", ["echo so far; sleep 600", "echo so far; exec >&- 2>&-; sleep 600", "yes so far"]
)
def test_a_deadline_holds_however_the_command_treats_its_output(sh, script):
    result = sh(script, timeout=1)
    assert (result.code, result.output[:7]) == (None, "so far\n")


def test_a_script_that_signals_its_own_group_reports_the_signal(sh):
    assert sh("kill -9 0").code == 137


def test_a_prompt_that_is_never_read_blocks_nothing_and_one_that_is_arrives_whole(sh):
    prompt = "x" * 1_000_000
    assert sh("true", stdin=prompt).code == 0
    assert sh("wc -c", stdin=prompt).output.strip() == "1000000"


def test_a_flood_is_kept_as_head_and_tail_in_bounded_memory(sh):
    tracemalloc.start()
    result = sh("echo first hunter22; yes | head -c 100000000; printf 'last \\377'")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert result.output.startswith("first [redacted]\n") and result.output.endswith("last \ufffd")
    assert len(result.output) < 31_000 and peak < 2_000_000


def test_a_missing_program_is_named(tmp_path):
    result = process.run(["no-such-program"], cwd=tmp_path, env={"PATH": "/bin"}, redact=Redactor())
    assert (result.code, "no-such-program" in result.output) == (127, True)


def test_no_descriptor_or_process_outlasts_a_run(sh):
    me = psutil.Process()
    sh("true")  # starts the process that forks the reapers
    descriptors, processes = me.num_fds(), set(me.children(recursive=True))
    for script in ("true", f"{sys.executable} -c 'raise SystemExit(1)'", "sleep 600 &") * 5:
        sh(script)
    # Not equal: what an earlier test left open may be closed meanwhile.
    eventually(lambda: me.num_fds() <= descriptors and set(me.children(recursive=True)) <= processes)
