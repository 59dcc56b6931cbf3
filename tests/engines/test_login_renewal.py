"""The worker's renewal of a login, against a stand-in for the token endpoints."""

import json
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from engines.logins.formats import ClaudeCodeLogin, CodexLogin, LoginFile, OpenCodeLogin
from engines.logins.renewal import Renewer
from tests.support.app import needs
from tests.support.engine_setups import installed
from tests.support.fakes.subscription import CODEX_CONFIG, log_in, subscription_provider
from tests.support.scripted_model import Step, error

pytestmark = needs("openssl")
FORMATS = {"claude-code": ClaudeCodeLogin, "codex": CodexLogin, "acp": OpenCodeLogin}
each_program = pytest.mark.parametrize("engine", FORMATS)


@pytest.fixture
def provider(tmp_path, model):
    with subscription_provider(tmp_path, model) as server:
        yield server


def renewer(provider, engine, file):
    return Renewer(FORMATS[engine](file), provider.env)


def renew_in_a_process(provider, file, prefix=()):
    script = f"""import os, pathlib, time
from engines.logins.renewal import Renewer
from engines.logins.formats import CodexLogin
renewer = Renewer(CodexLogin(pathlib.Path({str(file)!r})), os.environ)
while not renewer.renew_if_due():
    print("busy", flush=True), time.sleep(0.02)
print(*renewer.problems.values())"""
    command = [*prefix, sys.executable, "-c", script]
    return subprocess.Popen(command, env=provider.env, stdout=subprocess.PIPE, text=True)


@each_program
def test_a_login_is_renewed_before_its_program_would_and_keeps_all_else(provider, engine):
    assert renewer(provider, engine, log_in(engine, 3600)).renew_if_due() and not provider.renewals
    file = log_in(engine, 400)
    file.write_text(json.dumps({**json.loads(file.read_text()), "unknown": {"kept": 1}}))

    for _ in range(2):
        renewer(provider, engine, file).renew_if_due()

    assert len(provider.renewals) == 1 and "refresh-2" in file.read_text()
    assert json.loads(file.read_text())["unknown"] == {"kept": 1}
    assert (list(file.parent.iterdir()), file.stat().st_mode & 0o777) == ([file], 0o600)


def test_each_provider_of_opencode_is_renewed_whatever_becomes_of_another(provider):
    expired = {"type": "oauth", "access": "old", "expires": 0}
    logins = {name: {**expired, "refresh": "dead"} for name in ("openai", "a-plug-in")}
    (file := log_in("acp", -60)).write_text(json.dumps(logins | {"xai": {**expired, "refresh": "refresh-1"}}))

    (ours := renewer(provider, "acp", file)).renew_if_due()

    after = json.loads(file.read_text())
    assert (after.pop("xai")["refresh"], after, list(ours.problems)) == ("refresh-2", logins, ["openai"])
    assert [each["url"] for each in provider.renewals] == [
        "auth.openai.com/oauth/token",
        "auth.x.ai/oauth2/token",
    ]


def test_two_workers_spend_one_refresh_token_once(provider):
    file, has_arrived, may_answer = log_in("codex", -60), threading.Event(), threading.Event()
    provider.on_renewal = lambda: has_arrived.set() or (may_answer.wait(60) and None)
    with renew_in_a_process(provider, file) as first:
        assert has_arrived.wait(60)
        with renew_in_a_process(provider, file) as second:
            waited = second.stdout.readline()
            may_answer.set()
            problems = [each.communicate()[0].replace("busy", "").strip() for each in (first, second)]
    assert (waited, problems, len(provider.renewals)) == ("busy\n", ["", ""], 1)


def test_the_lock_of_claude_code_is_waited_for_unless_it_is_stale_and_is_held_meanwhile(provider):
    file, held = log_in("claude-code", -60), []
    (lock := file.with_name(".oauth_refresh.lock")).mkdir()
    provider.on_renewal = lambda: held.append(time.time() - lock.stat().st_mtime < 60)
    ours = renewer(provider, "claude-code", file)
    assert (ours.renew_if_due(), held) == (False, [])

    os.utime(lock, (0, 0))
    assert (ours.renew_if_due(), held, lock.exists()) == (True, [True], False)


@each_program
def test_logging_in_or_out_during_a_renewal_stands(provider, engine):
    provider.on_renewal = lambda: log_in(engine, 3600, generation=7) and None
    renewer(provider, engine, file := log_in(engine, -60)).renew_if_due()
    assert "refresh-7" in file.read_text()

    provider.on_renewal = file.unlink
    renewer(provider, engine, log_in(engine, -60, generation=2)).renew_if_due()
    assert (provider.generation, list(file.parent.iterdir())) == (3, [])


@pytest.mark.parametrize(
    "answer",
    [error(400, "refresh-1"), error(503), Step(body="<html>refresh-1"), Step(body={"access_token": ""})],
)
def test_an_answer_without_tokens_changes_nothing_and_is_not_asked_for_again_at_once(provider, answer):
    file = log_in("claude-code", -60)
    before, ours = file.read_text(), renewer(provider, "claude-code", file)
    provider.on_renewal = lambda: answer
    ours.renew_if_due(), ours.renew_if_due()
    (problem,) = ours.problems.values()
    assert (file.read_text(), list(file.parent.iterdir()), len(provider.renewals)) == (before, [file], 1)
    assert str(file) in problem and "refresh-1" not in problem


@each_program
def test_a_refresh_token_that_is_not_replaced_is_kept(provider, engine):
    provider.on_renewal = lambda: Step(body={"access_token": "only-this"})
    renewer(provider, engine, file := log_in(engine, -60)).renew_if_due()
    assert "only-this" in file.read_text() and "refresh-1" in file.read_text()


@each_program
@pytest.mark.parametrize(
    "text", ["", "[]", '{"tokens": null, "claudeAiOauth": 1, "openai": {"type": "oauth"}}']
)
def test_a_file_that_holds_no_login_is_left_alone(provider, engine, text):
    (file := log_in(engine, -60)).write_text(text)
    assert renewer(provider, engine, file).renew_if_due() and file.read_text() == text


def test_a_login_that_is_a_link_stays_one(provider):
    file = log_in("codex", -60)
    file.symlink_to(real := file.rename(Path.home() / "auth.json"))
    renewer(provider, "codex", file).renew_if_due()
    assert file.is_symlink() and "refresh-2" in real.read_text()


@needs("bwrap")
def test_no_refresh_token_is_spent_where_the_next_could_not_be_saved(provider):
    file = log_in("codex", -60)
    with renew_in_a_process(provider, file, ["bwrap", "--ro-bind", "/", "/", "--dev", "/dev"]) as process:
        assert "Read-only file system" in process.communicate()[0] and not provider.renewals


def test_a_copy_has_every_key_and_access_token_but_no_refresh_token():
    oauth = {"type": "oauth", "access": "a", "refresh": "r"}
    logins = {"unknown": oauth, "github-copilot": oauth, "keyed": {"type": "api", "key": "k"}}
    copy = OpenCodeLogin(Path()).without_refresh_tokens(logins)
    assert copy == {**logins, "unknown": {**oauth, "refresh": ""}}
    servers = {"docs": [{"tokens": {"accessToken": "a", "refreshToken": "r"}}]}
    assert '"r"' not in json.dumps(LoginFile(Path()).without_refresh_tokens(servers))


@pytest.mark.parametrize(
    ("engine", "command"),
    [("claude-code", "claude --print Hi"), ("codex", "codex exec --skip-git-repo-check Hi")],
)
def test_the_worker_asks_as_the_real_program_does_which_then_accepts_the_file(provider, engine, command):
    def run_program():
        program, *arguments = command.split()
        quiet = {"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1", "DISABLE_TELEMETRY": "1"}
        env = {"PATH": os.environ["PATH"], "HOME": str(Path.home()), **provider.env, **quiet}
        argv = [installed(f"node_modules/.bin/{program}"), *arguments]
        subprocess.run(
            argv, env=env, cwd=Path.home(), input=b"", capture_output=True, check=True, timeout=100
        )

    file = log_in(engine, -60)
    file.with_name("config.toml").write_text(CODEX_CONFIG)
    run_program()
    renewer(provider, engine, log_in(engine, -60, generation=2)).renew_if_due()
    run_program()

    theirs, ours = (
        [each[key] for key in ("url", "type", "grant_type", "client_id")] for each in provider.renewals
    )
    assert ours == theirs and provider.model.headers[-1]["Authorization"].endswith("access3")
