import json
from pathlib import Path

import pytest

from dispatcher.config import Lane, Project
from dispatcher.system.redact import Redactor


def test_the_tokens_of_a_lanes_login_are_masked_before_and_after_a_renewal(tmp_path):
    def log_in(token):
        document = {"tokens": {"access_token": token, "account_id": "account-1"}}
        (tmp_path / "auth.json").write_text(json.dumps(document))

    redact = Redactor.of(Project(), Lane(engine="codex", env={"CODEX_HOME": str(tmp_path)}))
    assert redact("access-token-1") == "access-token-1"
    log_in("access-token-1")
    assert redact("access-token-1 of account-1") == "[redacted] of account-1"
    log_in("access-token-2")
    assert {"access-token-1", "access-token-2"} <= set(redact.unmistakable)


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("DB_PASS=abc", "DB_PASS=[redacted]"),
        ("{'DB_PASS': 'abc'}", "{'DB_PASS': '[redacted]'}"),
        ("cannot reach postgres://app:postgres@db/app", "cannot reach postgres://app:[redacted]@db/app"),
        ("import abc; DB_PASS = abc.read(); DB_PASS=abcd", "import abc; DB_PASS = abc.read(); DB_PASS=abcd"),
    ],
)
def test_a_short_secret_is_masked_only_where_the_text_says_that_it_is_one(text, shown):
    redact = Redactor.of(Project(env={"DB_PASS": "abc", "DB": "postgres://app:postgres@db/app"}))
    assert redact(text) == shown


@pytest.mark.parametrize(
    ("options", "name", "text"),
    [
        ({}, ".codex/config.toml", "env_key = 'OTHER_API_KEY'\nenv = { GITHUB_TOKEN = 'ghp_0123456789' }"),
        ({}, ".codex/config.toml", 'http_headers = { "Authorization" = "Bearer ghp_0123456789" }'),
        (
            {"command": ["opencode", "acp"]},
            ".config/opencode/opencode.jsonc",
            '// Mine\n{"apiKey": "ghp_0123456789", "token": "{env:OTHER_API_KEY}"}',
        ),
    ],
)
def test_a_secret_in_an_agents_settings_is_masked_and_the_name_of_a_variable_is_not(options, name, text):
    file = Path.home() / name
    file.parent.mkdir(parents=True)
    file.write_text(text)
    redact = Redactor.of(Project(), Lane(engine="acp" if options else "codex", **options))
    assert redact("ghp_0123456789 {env:OTHER_API_KEY}") == "[redacted] {env:OTHER_API_KEY}"
