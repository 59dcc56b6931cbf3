"""Which checks count as failed on GitHub, and their logs, against a stand-in."""

import pytest
from loguru import logger

from dispatcher.domain.feedback import Feedback, FeedbackKind
from dispatcher.forges.contract import Forge, ForgeAccess
from dispatcher.forges.github import GitHubForge
from dispatcher.service.job_logs import with_job_logs
from tests.support.fakes.github import GitHub
from tests.support.fakes.github.checks import SIGNATURE
from tests.support.fakes.github.tokens import Classic, FineGrained, Installation
from tests.support.fakes.server import TOKEN
from tests.support.forge_drivers import with_forges

HEAD = "c0ffee"
SECRET = "dummy-deploy-key-0123"
LOG = f"""\
\ufeff2026-01-01T10:00:00.1000000Z ##[group]Run mypy
2026-01-01T10:00:00.2000000Z ##[endgroup]
2026-01-01T10:00:05.1000000Z ##[error]Process completed with exit code 2.
2026-01-01T10:00:05.2000000Z ##[group]Run pytest
2026-01-01T10:00:05.3000000Z \x1b[36;1mpytest\x1b[0m
2026-01-01T10:00:05.3000000Z shell: /usr/bin/bash -e {{0}}
2026-01-01T10:00:05.4000000Z ##[endgroup]
2026-01-01T10:00:08.0000000Z ## Logging in with {SECRET}
2026-01-01T10:00:09.0000000Z \x1b[31mFAILED\x1b[0m test_paths - assert 1 == 2
2026-01-01T10:00:09.5000000Z ##[error]Process completed with exit code 1.
2026-01-01T10:00:09.6000000Z Post job cleanup.
2026-01-01T10:00:09.7000000Z [command]/usr/bin/git version
""".encode()
STEPS = [
    {"name": name, "conclusion": conclusion}
    | {"started_at": f"2026-01-01T10:00:0{start}Z", "completed_at": f"2026-01-01T10:00:0{end}Z"}
    for name, conclusion, start, end in [("Types", "success", 0, 5), ("Tests", "failure", 5, 9)]
]
JOB = {"steps": STEPS, "log": LOG}
TIMED_OUT = {
    "conclusion": "cancelled",
    "notes": [("failure", "The job has exceeded the maximum execution time of 20m0s")],
    "steps": [STEPS[0], STEPS[1] | {"conclusion": "cancelled"}],
    "log": LOG.replace(b"Process completed with exit code 1.", b"The operation was canceled."),
}
every_token = pytest.mark.parametrize("token", [Classic, FineGrained, Installation])


@pytest.fixture
def github(request):
    with GitHub() as server:
        server.rename(f"acme/{request.node.originalname}")  # a process warns once for each repository
        yield server


@pytest.fixture
def client(github, monkeypatch):
    monkeypatch.setenv("LOGIN", TOKEN)
    forge = GitHubForge(ForgeAccess(github.url, github.name, "LOGIN", "token_env"))
    yield forge
    forge.close()


@pytest.fixture
def warnings():
    lines = []
    handler = logger.add(lines.append, level="WARNING")
    yield lines
    logger.remove(handler)


def failed(client):
    return sorted(check.source for check in client.failed_checks(HEAD))


def with_logs(client):
    return with_job_logs(client, HEAD, client.failed_checks(HEAD))


@every_token
def test_failed_jobs_and_statuses_are_found_on_every_page_with_any_token(github, client, token):
    github.token = token()
    github.statuses[HEAD] = {
        name: {"context": name, "state": state}
        for name, state in {"a": "success", "b": "pending", "c": "error"}.items()
    }
    github.run_workflow(HEAD, {"a": "success", "b": "skipped", "test": "failure"})
    github.run_workflow(HEAD, {"test": "timed_out"}, file="nightly.yml")
    github.run_workflow(HEAD, {"test": "success"}, "success", file="docs.yml")
    github.run_workflow("0ther", {"old": "failure"})

    assert failed(client) == ["c", "ci.yml / test", "nightly.yml / test"]


@every_token
@pytest.mark.parametrize("later", [None, "success"])
@pytest.mark.parametrize("how", ["another attempt", "another run"])
def test_a_failure_that_is_run_again_no_longer_counts(github, client, token, later, how):
    github.token = token()
    run = github.run_workflow(HEAD, {"test": "failure"})
    assert failed(client) == ["ci.yml / test"]

    if how == "another attempt":
        github.attempt(run, {"test": later}, later)
    else:
        github.run_workflow(HEAD, {"test": later}, later)

    assert failed(client) == []


def test_a_new_attempt_at_an_older_run_is_the_latest_result(github, client):
    older = github.run_workflow(HEAD, {"test": "failure"})
    github.run_workflow(HEAD, {"test": "failure"})
    github.attempt(older, {"test": "success"}, "success")
    assert failed(client) == []


def test_neither_a_skipped_run_nor_one_for_another_event_hides_a_failure(github, client):
    github.run_workflow(HEAD, {"test": "failure"})
    github.run_workflow(HEAD, {"test": "skipped"}, "skipped")
    github.run_workflow(HEAD, {"test": "success"}, "success", event="push")
    assert failed(client) == ["ci.yml / test"]

    github.run_workflow(HEAD, {"test": "failure"}, event="push")
    assert failed(client) == ["ci.yml / test"]


@pytest.mark.parametrize(
    ("jobs", "conclusion", "expected"),
    [
        pytest.param({"a": "failure", "b": "cancelled"}, "failure", ["ci.yml / a"], id="fail-fast"),
        pytest.param({"a": "failure", "b": "success"}, "success", [], id="continue-on-error"),
        pytest.param({"a": "failure", "b": None}, None, [], id="unfinished"),
        pytest.param({"a": "cancelled", "all green": "failure"}, "cancelled", [], id="cancelled"),
        pytest.param({}, "action_required", [], id="from a fork, and not yet approved"),
        pytest.param({}, "startup_failure", ["ci.yml"], id="not started"),
        pytest.param({}, "failure", ["ci.yml"], id="invalid file"),
    ],
)
def test_a_job_counts_only_if_its_run_has_failed(github, client, jobs, conclusion, expected):
    github.run_workflow(HEAD, jobs, conclusion)
    assert failed(client) == expected


@pytest.mark.parametrize(
    ("conclusion", "expected"),
    [("cancelled", ["ci.yml / slow"]), ("failure", ["ci.yml / slow"]), ("success", []), (None, [])],
)
def test_a_job_that_is_cancelled_at_its_time_limit_has_failed(github, client, conclusion, expected):
    stopped = {"conclusion": "cancelled", "notes": [("failure", "The operation was canceled.")]}
    run = github.run_workflow(HEAD, {"slow": TIMED_OUT, "stopped": stopped}, conclusion)
    assert failed(client) == expected

    github.attempt(run, {"slow": stopped, "all green": "failure"}, "cancelled")
    assert failed(client) == []


def test_a_job_that_timed_out_has_its_limit_and_the_end_of_the_step_that_hung(github, client):
    github.run_workflow(HEAD, {"slow": TIMED_OUT}, "cancelled")

    (check,) = with_logs(client)

    assert 'The step "Tests" failed.' in check.text and "execution time of 20m0s" in check.text
    assert "test_paths" in check.excerpt and "mypy" not in check.excerpt


@with_forges("github")
def test_a_failure_that_an_earlier_release_acted_on_starts_no_second_revision(app, forge):
    """That release stored a job under its bare name, as this one still does with a commit status."""
    app.add()
    (record,) = app.json("work", "--drain")
    (app.root / "script").write_text("finish answered 'It is flaky.'; exit")
    forge.set_status(record["commit"], "unit / test", "failure")
    assert len(app.json("work", "--drain")) == 1

    forge.server.run_workflow(record["commit"], {"unit / test": "failure"})
    assert app.json("work", "--drain") == []


def test_the_latest_check_run_of_each_app_counts_with_its_output(github, client):
    notes = [("warning", "Deprecated"), ("notice", "Slow"), ("failure", "Expected 2")]
    github.add_check_run(HEAD, "test", "failure", title="1 failed", notes=notes)
    github.add_check_run(HEAD, "test", "success", app="CircleCI", suite=2)
    github.add_check_run(HEAD, "lint", "failure")
    github.add_check_run(HEAD, "lint", None)
    github.add_check_run(HEAD, "licence", "action_required")

    (check,) = with_logs(client)

    assert (check.source, check.text) == ("Buildkite / test", "1 failed\nnotes.txt:1: Expected 2")


def test_a_check_run_that_a_step_made_counts_until_its_workflow_runs_again(github, client):
    run = github.run_workflow(HEAD, {"test": "success"}, "success")
    github.add_check_run(HEAD, "report", "failure", "GitHub Actions", run["check_suite_id"])
    assert failed(client) == ["GitHub Actions / report"]

    github.run_workflow(HEAD, {"test": None}, None)
    assert failed(client) == []


def test_each_listing_that_is_refused_is_said_once_with_its_permission(github, client, warnings):
    github.token = FineGrained(statuses=None, actions=None)

    assert failed(client) == failed(client) == []

    statuses, check_runs, actions = warnings
    assert "Commit statuses: read" in statuses and "Actions: read" in actions
    assert "a fine-grained token has no permission for Checks" in check_runs


def test_an_app_that_may_not_read_actions_sees_failed_jobs_as_check_runs(github, client):
    github.token = Installation(actions=None)
    github.run_workflow(HEAD, {"test": "failure"})
    assert failed(client) == ["GitHub Actions / test"]


def test_the_token_does_not_go_to_the_host_of_a_log(github, client, tmp_path, monkeypatch):
    (tmp_path / "netrc").write_text(f"default login robot password {TOKEN}")
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    github.run_workflow(HEAD, {"test": JOB})

    (check,) = with_logs(client)

    (request,) = github.storage.requests
    assert "assert 1 == 2" in check.excerpt and "Authorization" not in request.headers


@pytest.mark.parametrize("trouble", ["expired signature", "no answer", 403, 404, 410, 500])
def test_a_log_that_cannot_be_had_leaves_the_summary_and_its_address_is_not_logged(
    github, client, warnings, trouble
):
    github.run_workflow(HEAD, {"test": {"steps": STEPS, "notes": [("failure", "Expected 2")]}})
    if trouble == "no answer":
        github.storage.fail(lambda request: True, "refused")
    elif trouble != "expired signature":
        github.fail(lambda request: request.path.endswith("/logs"), trouble)

    (check,) = with_logs(client)

    assert check.text.startswith('The step "Tests" failed.\nnotes.txt:1: Expected 2') and not check.excerpt
    (warning,) = warnings
    assert "without the log of ci.yml / test" in warning and SIGNATURE not in warning


def test_a_large_matrix_gets_a_few_logs_and_takes_none_from_another_job(github, client):
    github.run_workflow(HEAD, {f"test (3.{minor})": JOB for minor in range(8)} | {"lint": JOB})

    fetched = [check.source for check in with_logs(client) if check.excerpt]

    assert len(fetched) == len(github.storage.requests) == 5 and "ci.yml / lint" in fetched


@with_forges("github")
def test_the_engine_gets_the_failing_steps_end_which_is_fetched_once(app, forge, monkeypatch):
    monkeypatch.setenv("DEPLOY_KEY", SECRET)
    forge.server.token = FineGrained()
    forge.settings["max_follow_ups"] = 1
    app.add()
    (record,) = app.json("work", "--drain")
    forge.server.run_workflow(record["commit"], {"test": JOB})

    (revision,) = app.json("work", "--drain")

    brief = (app.root / "brief").read_text()
    assert "## Failed check: ci.yml / test" in brief and 'The step "Tests" failed.' in brief
    assert "\n    ## Logging in with [redacted]\n    FAILED test_paths - assert 1 == 2\n" in brief
    assert "mypy" not in brief and "git version" not in brief

    forge.server.run_workflow(revision["commit"], {"test": JOB})
    assert app.json("work", "--drain") == [] and len(forge.server.storage.requests) == 1


def test_a_forge_that_knows_nothing_of_logs_keeps_its_checks_as_they_are():
    released = "check_access find get open update close_unmerged comment reviews failed_checks"
    forge = type("Plugin", (Forge,), dict.fromkeys(released.split()))(ForgeAccess("", "", "", ""))
    checks = [Feedback(FeedbackKind.FAILED_CHECK, "1 failed", "test")]
    assert with_job_logs(forge, HEAD, checks) == checks
