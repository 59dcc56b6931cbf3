"""Which host a token is sent to, and where a repository's name is taken from."""

import pytest

from dispatcher.config import load_config
from dispatcher.errors import UsageError
from dispatcher.forges.access import forge_access
from dispatcher.service.units import secret_names

ENTERPRISE = {"kind": "github", "url": "https://git.example.org/api/v3", "repo": "acme/tasks"}
GITEA = {"kind": "gitea", "url": "https://git.example.org/api/v1", "repo": "acme/tasks"}
THEIRS, PUBLIC = "git@git.example.org:acme/quiz.git", "https://github.com/acme/quiz"


def configure(app, tracker, repo, pull_requests):
    app.project.update(repo=repo, pull_requests=pull_requests)
    app.settings["tracker"] = tracker
    app.save()
    return load_config(app.config)


@pytest.mark.parametrize(
    ("tracker", "repo", "pull_requests", "url", "token_env"),
    [
        ({}, PUBLIC, True, "https://api.github.com", "GITHUB_TOKEN"),
        ({}, "ssh://git@ssh.github.com:443/acme/quiz.git", True, "https://api.github.com", "GITHUB_TOKEN"),
        (ENTERPRISE, THEIRS, True, ENTERPRISE["url"], "GITHUB_TOKEN"),
        (ENTERPRISE | {"token_env": "WORK"}, THEIRS, True, ENTERPRISE["url"], "WORK"),
        (ENTERPRISE, PUBLIC, {"token_env": "OWN"}, "https://api.github.com", "OWN"),
        (ENTERPRISE | {"token_env": "WORK"}, PUBLIC, True, "https://api.github.com", "GITHUB_TOKEN"),
        (
            {"kind": "github", "repo": "a/b", "token_env": "ISSUES"},
            PUBLIC,
            True,
            "https://api.github.com",
            "GITHUB_TOKEN",
        ),
        (GITEA, THEIRS, {"forge": "gitea", "token_env": "OWN"}, GITEA["url"], "OWN"),
        (GITEA, THEIRS, {"forge": "Gitea"}, GITEA["url"], "GITEA_TOKEN"),
        (GITEA, PUBLIC, True, "https://api.github.com", "GITHUB_TOKEN"),
    ],
)
def test_a_token_goes_with_its_host(app, tracker, repo, pull_requests, url, token_env):
    config = configure(app, tracker, repo, pull_requests)
    _, access = forge_access(config, "quiz", config.projects["quiz"])
    assert (access.url, access.token_env, access.repo) == (url, token_env, "acme/quiz")
    assert token_env in secret_names(config)


@pytest.mark.parametrize(
    ("tracker", "repo", "pull_requests", "message"),
    [
        (ENTERPRISE, PUBLIC, True, "is not a URL on git.example.org"),
        (ENTERPRISE, PUBLIC, {"url": "https://api.github.com"}, "is not sent to api.github.com"),
        (GITEA | {"token_env": "GITHUB_TOKEN"}, PUBLIC, True, "is not sent to api.github.com"),
        ({}, THEIRS, True, "is not a URL on api.github.com"),
        ({}, "https://github.com.example.org/acme/quiz", True, "is not a URL on api.github.com"),
        ({}, THEIRS, {"forge": "gitea"}, "url is missing"),
        ({}, THEIRS, {"forge": "gitlab"}, "gitea"),
    ],
)
def test_settings_that_would_send_a_token_elsewhere_are_refused(app, tracker, repo, pull_requests, message):
    config = configure(app, tracker, repo, pull_requests)
    with pytest.raises(UsageError, match=message):
        forge_access(config, "quiz", config.projects["quiz"])
