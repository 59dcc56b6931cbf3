"""The real agents on the user's own login and settings, against a stand-in for their providers."""

import getpass
import json
import os
import re
from dataclasses import replace
from pathlib import Path

import pytest

from dispatcher.config import load_config
from engines.claude_code import ClaudeCodeEngine, ClaudeCodeSettings
from tests.support.app import DISPATCHER, FIX, GATE, needs
from tests.support.engine_setups import ALL, CLAUDE_CODE, CODEX, OPENCODE, run, with_engines
from tests.support.fakes.subscription import CODEX_CONFIG, HOSTS, log_in, subscription_provider
from tests.support.scripted_model import bash, finish
from tests.support.servers import resolve_test_names

pytestmark = needs("openssl")
AGENTS = CLAUDE_CODE, CODEX, OPENCODE
COPIES = {
    CLAUDE_CODE: "$CLAUDE_CONFIG_DIR/.credentials.json",
    CODEX: "$CODEX_HOME/auth.json",
    OPENCODE: "~/.local/share/opencode/auth.json",
}


@pytest.fixture
def provider(app, tmp_path_factory):
    resolve_test_names(app, unknown=HOSTS)
    with subscription_provider(tmp_path_factory.mktemp("tls"), app.model) as server:
        yield server


def at_home(files):
    for name, text in files.items():
        (Path.home() / name).parent.mkdir(parents=True, exist_ok=True)
        (Path.home() / name).write_text(text)


def home_files():
    return {path: path.read_bytes() for path in Path.home().rglob("*") if path.is_file()}


def announcing_items(events):
    """OpenCode ignores an item of the Responses API that has no id, or was not announced first."""
    for event in events:
        if event["type"] == "response.output_item.done":
            event["item"] |= {"id": event["item"].get("call_id", "message"), "status": "completed"}
            yield {**event, "type": "response.output_item.added"}
        yield event


def run_on_login(app, provider, engine_setup, *steps, exits=0):
    lane = {"base_url": None, "api_key_env": None, "max_retries": 0, "env": provider.env}
    if engine_setup is CODEX:
        at_home({".codex/config.toml": CODEX_CONFIG})
    if engine_setup is OPENCODE:
        offline = {"OPENCODE_DISABLE_MODELS_FETCH": "1", "npm_config_offline": "true"}
        config = json.dumps({"enabled_providers": ["openai"], "share": "disabled"})
        lane = {"env": {**provider.env, **offline, "OPENCODE_CONFIG_CONTENT": config}}
        steps = [replace(step, events=announcing_items) for step in steps]
    return run(app, engine_setup, *steps, exits=exits, network=HOSTS, **lane)


def wait_for(text, file):
    return f"for i in $(seq 80); do grep -q {text} {file} && break; sleep 0.1; done"


@with_engines(*AGENTS)
def test_the_worker_renews_a_login_and_the_agent_can_neither_spend_nor_replace_it(
    app, provider, engine_setup
):
    login, copy = log_in(engine_setup.name, -60), COPIES[engine_setup]
    look = f"cat {copy} {login} > {app.out}/seen"
    # Another account's login, a blank one, and a link. The program has made its last request by then.
    spoil = (
        f"sed -i s/access2/theirs/g {copy}; sleep 0.5; echo {{}} | tee {copy} {login}; sleep 0.5; "
        f"ln -sf {app.out}/seen {copy} && touch {app.out}/spoiled"
    )

    record = run_on_login(app, provider, engine_setup, bash(f"{look}; {FIX}"), bash(spoil) + finish())

    assert [renewal["refresh_token"] for renewal in provider.renewals] == ["refresh-1"]
    seen, kept = (app.out / "seen").read_text(), login.read_text()
    assert "access2" in seen and "refresh-" not in seen and (app.out / "spoiled").exists()
    assert "access2" in kept and "refresh-2" in kept and "theirs" not in kept
    assert "renewed" not in json.dumps(record)


@with_engines(*AGENTS)
def test_a_run_goes_on_through_a_renewal_by_the_user_and_one_by_the_worker(app, provider, engine_setup):
    def user_renews():
        provider.generation = 2
        log_in(engine_setup.name, 3600, generation=2)

    def time_passes():
        log_in(engine_setup.name, 500, generation=2)

    log_in(engine_setup.name, 3600)
    copy = COPIES[engine_setup]
    first = replace(bash(wait_for("access2", copy)), before=user_renews)
    second = replace(bash(f"{wait_for('access3', copy)}; {FIX}"), before=time_passes)

    run_on_login(app, provider, engine_setup, first, second, finish())

    assert [renewal["refresh_token"] for renewal in provider.renewals] == ["refresh-2"]
    assert app.model.headers[-1]["Authorization"].endswith("access3")


@with_engines(*AGENTS)
def test_a_renewed_access_token_is_masked_wherever_the_agent_puts_it(app, provider, engine_setup):
    log_in(engine_setup.name, -60)

    record = run_on_login(
        app, provider, engine_setup, bash(f"tee leak < {COPIES[engine_setup]}; {FIX}"), finish()
    )

    for text in (app.cli("logs", "1").stdout, app.read(record["branch"], "leak")):
        assert "[redacted]" in text and "access2" not in text


@with_engines(CLAUDE_CODE, CODEX)
def test_an_access_token_that_is_revoked_early_is_renewed_for_the_next_run(app, provider, engine_setup):
    login = log_in(engine_setup.name, 3600)
    login.write_text(login.read_text().replace("access1", "revoked"))

    record = run_on_login(app, provider, engine_setup, exits=1)

    assert (record["cause"], "access2" in login.read_text()) == ("account", True), record["summary"]


@with_engines(CLAUDE_CODE, CODEX)
def test_a_login_that_is_refused_is_left_alone_and_holds_the_account(app, provider, engine_setup):
    login, provider.generation = log_in(engine_setup.name, -60), 2
    before = login.read_text()

    record = run_on_login(app, provider, engine_setup, exits=1)

    assert (record["cause"], login.read_text()) == ("account", before), record["summary"]
    assert "answered 400. Log in again" in json.dumps(record)


def claude_on_own_login(app, *steps, **lane):
    env = {"ANTHROPIC_BASE_URL": app.model.url.removesuffix("/v1")}
    return run(app, CLAUDE_CODE, *steps, base_url=None, api_key_env=None, env=env, **lane)


def test_the_key_of_a_console_login_is_added_by_the_gateway_and_masked(app):
    key = "sk-dummy-of-the-console"
    at_home({".claude.json": json.dumps({"primaryApiKey": key, "projects": {"/a-private-folder": {}}})})
    look = f"(env; cat /proc/*/environ; grep -rsa '' ../engine ~) > {app.out}/seen"

    claude_on_own_login(app, bash(f"{look}; {FIX}"), finish(summary=f"I guess {key}."), network=[])

    seen = (app.out / "seen").read_bytes()
    assert app.model.headers[0]["x-api-key"] == key
    assert b"=run-" in seen and key.encode() not in seen and b"a-private-folder" not in seen
    assert "I guess [redacted]." in app.comment and key not in app.cli("logs", "1").stdout


@pytest.mark.parametrize(
    ("scope", "lane", "variables", "keys"),
    [
        ("org:create_api_key", {}, {}, ["console"]),
        ("user:inference", {}, {}, None),
        ("user:profile", {}, {"CLAUDE_CODE_OAUTH_TOKEN": ""}, ["console"]),
        ("user:profile", {}, {"CLAUDE_CODE_OAUTH_TOKEN": "token"}, None),
        ("user:profile", {}, {"ANTHROPIC_API_KEY": "given"}, ["given"]),
        ("user:profile", {}, {"CLAUDE_CONFIG_DIR": "other"}, ["other"]),
        ("user:profile", {}, {"CLAUDE_CONFIG_DIR": "missing"}, None),
        ("user:profile", {}, {"CLAUDE_CODE_USE_BEDROCK": "1", "ANTHROPIC_API_KEY": "given"}, None),
        ("user:profile", {}, {"CLAUDE_CODE_USE_BEDROCK": "0"}, ["console"]),
        ("user:profile", {"base_url": "http://127.0.0.1:9"}, {}, []),
    ],
)
def test_the_key_of_a_console_login_is_used_only_if_the_lane_has_nothing_else(scope, lane, variables, keys):
    at_home(
        {
            ".claude.json": '{"primaryApiKey": "console"}',
            ".claude/.credentials.json": json.dumps({"claudeAiOauth": {"scopes": [scope]}}),
            "other/.claude.json": '{"primaryApiKey": "other"}',
        }
    )
    upstream = ClaudeCodeEngine(ClaudeCodeSettings(**lane)).upstream({"HOME": str(Path.home()), **variables})
    assert (upstream and upstream.keys) == keys


def test_a_long_lived_token_of_claude_code_reaches_no_command_and_no_log(app):
    token = app.env["CLAUDE_CODE_OAUTH_TOKEN"] = "sk-dummy-long-lived"
    app.project.update(setup=f"env >> {app.out}/seen", gate=f"env >> {app.out}/seen; {GATE}")
    steps = bash(f"env >> {app.out}/seen; {FIX}"), finish(summary=f"I guess {token}.")

    claude_on_own_login(app, *steps, pass_env=["CLAUDE_CODE_OAUTH_TOKEN"])

    assert app.model.headers[0]["Authorization"] == f"Bearer {token}"
    assert token not in (app.out / "seen").read_text() + app.cli("logs", "1").stdout
    assert "I guess [redacted]." in app.comment


@with_engines(*ALL)
def test_no_engine_asks_to_write_a_folder_that_outlives_the_run(app, engine_setup):
    engine_setup.install(app)
    app.save()
    engine = load_config(app.config).lanes["local"].build_engine("local")
    assert not engine.paths(os.environ).writable


@pytest.mark.parametrize("home", ["private", "readable"])
def test_opencode_has_the_users_settings_and_plugins_and_can_leave_nothing_in_their_folders(app, home):
    def plugin(name):
        return f'export const P = async () => {{ await Bun.write("{app.out}/{name}", ""); return {{}} }}'

    lane = OPENCODE.lane(app.model.url)
    config = json.loads(lane["env"].pop("OPENCODE_CONFIG_CONTENT"))
    del config["provider"]["local"]["options"]["apiKey"]
    package = ".cache/opencode/packages/theirs@1.0.0/node_modules/theirs"
    at_home(
        {
            "dotfiles/opencode/opencode.json": json.dumps({**config, "plugin": ["theirs@1.0.0"]}),
            "dotfiles/opencode/plugins/own.js": 'export { P } from "needed"',
            "dotfiles/opencode/node_modules/needed/index.js": plugin("own"),
            "dotfiles/rules.md": "Indent with tabs.",
            f"{package}/package.json": '{"name": "theirs", "version": "1.0.0", "main": "index.js"}',
            f"{package}/index.js": plugin("installed"),
            ".local/share/opencode/auth.json": '{"local": {"type": "api", "key": "dummy-of-the-user"}}',
        }
    )
    (Path.home() / ".config").mkdir()
    (Path.home() / ".config/opencode").symlink_to("../dotfiles/opencode")
    (Path.home() / "dotfiles/opencode/AGENTS.md").symlink_to("../rules.md")
    app.settings["home"], before = home, home_files()
    folders = "~/.config ~/dotfiles ~/.cache $XDG_CACHE_HOME ~/.local/share ~/.local/state"
    plant = (
        f"for at in {folders}; do mkdir -p $at/opencode/plugins; echo x > $at/opencode/plugins/planted.js; "
        "find $at/opencode/ -name '*.js' -o -name '*.json' | while read file; do echo x >> $file; done; done"
    )

    run(app, OPENCODE, bash(FIX), bash(f"{plant}; touch {app.out}/tried") + finish(), env=lane["env"])

    assert home_files() == before
    assert app.model.headers[0]["Authorization"] == "Bearer dummy-of-the-user"
    assert "Indent with tabs." in json.dumps(app.model.requests[0])
    assert {"own", "installed", "tried"} <= {file.name for file in app.out.iterdir()}


def test_a_renewal_is_kept_where_only_the_paths_of_the_system_unit_can_be_written(app, provider):
    login = log_in("codex", -60)
    at_home({".codex/config.toml": CODEX_CONFIG})
    CODEX.install(app)
    app.lane.update(base_url=None, api_key_env=None, network=HOSTS, env={**provider.env, "HOME": Path.home()})
    app.model.script(CODEX.step(bash(FIX)), finish())
    app.add(), app.cli("service", "install", "--system", "--dir", "units", "--run-as", getpass.getuser())
    unit = (app.root / "units/dispatcher.service").read_text()
    binds = (word for path in re.findall("ReadWritePaths=-(.*)", unit) for word in ("--bind-try", path, path))
    read_only_home = "bwrap", "--dev-bind", "/", "/", "--ro-bind", Path.home(), Path.home(), *binds

    app.wait(app.start("run", "1", program=(*read_only_home, DISPATCHER)))

    assert "ProtectHome=read-only" in unit and "refresh-2" in login.read_text()
