import pytest

from dispatcher.attempt.lane_sandbox import lane_hosts
from dispatcher.config import load_config
from dispatcher.domain.item import Task
from dispatcher.errors import UsageError
from dispatcher.workspace.sandbox import choose_sandbox
from tests.support.app import repository

CONFIG = """\
state_dir = "state"
concurrency = 2
default_lane = "local"

[tracker]
kind = "builtin"

[projects.widgets]
repo = "../widgets"
gate = "make test"
pins = ["tests/**"]

[lanes.local]
engine = "native"
api = "openai"
base_url = "http://127.0.0.1:11434/v1"
model = "small"
patience = 30
escalate_to = "script"

[lanes.script]
engine = "command"
command = ["my-agent", "--yes"]
env = { My_Mode = "Batch" }
"""


@pytest.fixture
def load(tmp_path):
    repository(tmp_path / "widgets", {"src/file": ""})
    path = tmp_path / "etc" / "dispatcher.toml"
    path.parent.mkdir()

    def load(text, encoding="utf-8"):
        path.write_bytes(text.encode(encoding))
        return load_config(path)

    return load


def test_paths_are_relative_to_the_file_and_the_environment_overrides_it(load, tmp_path, monkeypatch):
    monkeypatch.setenv("DISPATCHER_CONCURRENCY", "5")
    config = load(CONFIG)
    assert config.service.state_dir == tmp_path / "etc" / "state"
    assert config.projects["widgets"].repo == str(tmp_path / "widgets")
    assert config.service.concurrency == 5


def test_a_file_as_people_save_it_reads_like_a_clean_one(load):
    shouted = (
        CONFIG.replace("gate =", "Gate =").replace('"native"', '"Native"').replace("[tracker]", "[Tracker]")
    )
    shouted = shouted.replace('"script"', '"Script"').replace('"local"', '"LOCAL"')
    assert load("\ufeff\n" + shouted.replace("\n", "\r\n\r\n")) == load(CONFIG)
    assert load(CONFIG).lanes["script"].env == {"My_Mode": "Batch"}


def test_a_lane_comes_from_the_flag_the_item_the_project_or_the_default(load):
    config = load(CONFIG.replace("pins =", 'lane = "script"\npins ='))
    assert config.lane_for(Task(title="", lane="script"), "local") == "local"
    assert config.lane_for(Task(title="", lane="LOCAL")) == "local"
    assert config.lane_for(Task(title="")) == "script"
    assert load(CONFIG).lane_for(Task(title="")) == "local"
    with pytest.raises(UsageError, match=r"several lanes.*default_lane"):
        load(CONFIG.replace("default_lane", "#")).lane_for(Task(title=""))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("concurrency", "concurency", "concurency is not a setting. Did you mean concurrency?"),
        ("concurrency = 2", "concurrency = 0", "concurrency: should be greater than or equal to 1"),
        ("concurrency = 2", "concurrency = ", "not valid TOML: Invalid value (at line 2"),
        ("patience", "patince", "lanes.local.patince is not a setting. Did you mean patience?"),
        ("model =", "modle =", "lanes.local.modle is not a setting. Did you mean model?"),
        ('model = "small"', "", "lanes.local.model is required"),
        ('gate = "make test"', "", "projects.widgets.gate is required"),
        ('"native"', '"nativ"', "lanes.local.engine: 'nativ' is not installed. Did you mean native?"),
        ('= "local"', '= "remote"', "default_lane: unknown lane 'remote'. Choose from: local, script."),
        ('= "script"', '= "scrip"', "lanes.local.escalate_to: unknown lane 'scrip'. Did you mean script?"),
        ('["tests/**"]', '"tests/**"', "projects.widgets.pins must be a list"),
        ('["my-agent", "--yes"]', "[]", "lanes.script.command must not be empty"),
        ("../widgets", "../widgets/src", "is not the top of a git repository"),
        ("../widgets", "https://me:hunter22@localhost/x", "projects.widgets.repo: holds a login"),
        ("http://127", "127", "lanes.local.base_url: must be a URL"),
        ("patience = 30", 'api_key_env = "sk-hunter22"', "lanes.local.api_key_env: must be the name"),
        ("pins =", 'copy = ["../x"]\npins =', "projects.widgets.copy.0: must be a path inside"),
        ("[projects.widgets]", "[projects]", "each of the projects needs a name"),
        ("env =", 'claim_pattern = "("\nenv =', "lanes.script.claim_pattern: should be a valid regular"),
        ("env =", 'escalate_to = "local"\nenv =', "escalate_to makes a cycle (local -> script -> local)"),
        ('"native"', '"claude-code"', "lanes.local.api: should be 'anthropic'"),
        ("patience = 30", 'extra_headers = { X = "a\\nb" }', "the value of X must be one line"),
        ("patience = 30", 'effort = "very high"', "lanes.local.effort: must be one word"),
        ('gate = "make test"', 'gate = " "', "projects.widgets.gate: is empty"),
        ("patience = 30", 'default_lane = "local"', "default_lane belongs at the top of the file"),
    ],
)
def test_a_mistake_is_named_with_its_fix_and_no_secret_is_repeated(load, old, new, message):
    with pytest.raises(UsageError) as caught:
        load(CONFIG.replace(old, new))
    assert message in str(caught.value) and "dispatcher.toml" in str(caught.value)
    assert "hunter22" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a = " + "[" * 5000 + "]" * 5000, "nested more than"),
        ("a = " + "{b = " * 5000 + "1" + "}" * 5000, "nested more than"),
        ("[tracker]\na = " + "[" * 300 + "]" * 300, "nested more than"),
        ("a." * 400_000 + "a = 1", "nested more than"),
        ("[" + '"a" . ' * 100_000 + "a]", "nested more than"),
        ("# comment\n" * 200_000, "larger than 1,000,000 bytes"),
        ("concurrency = " + "9" * 5000, "does not fit in 64 bits"),
        ("min_free_mb = 0x" + "f" * 5000, "min_free_mb is an integer that does not fit"),
        ('state_dir = "a\\u0000"', "state_dir holds a NUL"),
        ("a" * 500_000 + " = 1", "is not a setting"),
    ],
    ids=lambda value: value[:20],
)
def test_an_absurd_file_is_refused_in_a_few_lines(load, text, message):
    with pytest.raises(UsageError, match=message) as caught:
        load(text)
    assert len(str(caught.value)) < 2500


def test_a_file_in_another_encoding_is_refused_by_name(load):
    with pytest.raises(UsageError, match="not UTF-8"):
        load(CONFIG, "utf-16")


def test_the_keys_that_are_left_out_take_their_safe_values(load):
    config = load(CONFIG)
    assert (config.service.sandbox, config.service.home) == ("bubblewrap", "private")
    assert config.projects["widgets"].network == ()


@pytest.mark.parametrize("mode", ["auto", "Auto"])
def test_the_sandbox_mode_that_is_gone_names_the_lines_that_replace_it(load, mode):
    with pytest.raises(UsageError, match=r'sandbox = "bubblewrap", or sandbox = "off"'):
        load(f'sandbox = "{mode}"\n{CONFIG}')


@pytest.mark.parametrize(
    ("before", "line", "named"),
    [
        ("state_dir", 'home = "private"', 'home = "private"'),
        ("state_dir", 'clarify = "auto"', 'clarify = "auto"'),
        ("pins", "network = []", "projects.widgets.network"),
        ("pins", "gate_network = false", "projects.widgets.gate_network = false"),
        ("pins", 'hidden = ["~/diary"]', "projects.widgets.hidden"),
        ("patience", 'network = ["*"]', "lanes.local.network"),
    ],
)
def test_without_the_sandbox_a_setting_that_needs_it_is_refused(load, before, line, named):
    text = f'sandbox = "off"\n{CONFIG}'
    assert choose_sandbox(load(text)) is None
    with pytest.raises(UsageError, match=f"{named} needs the sandbox"):
        choose_sandbox(load(text.replace(before, f"{line}\n{before}")))


@pytest.mark.parametrize(
    ("lines", "hosts"),
    [
        ('engine = "claude-code"', ("api.anthropic.com", "platform.claude.com")),
        ('engine = "codex"', ("chatgpt.com", "auth.openai.com", "api.openai.com")),
        ('engine = "codex"\nnetwork = []', ()),
        ('engine = "claude-code"\napi_key_env = "KEY"', ()),
    ],
)
def test_a_lane_with_a_login_of_its_own_reaches_its_provider_unless_it_has_a_list(load, lines, hosts):
    lane = load(f"{CONFIG}[lanes.agent]\n{lines}").lanes["agent"]
    assert lane_hosts(lane, lane.build_engine("agent"), {"KEY": "dummy"}) == hosts
