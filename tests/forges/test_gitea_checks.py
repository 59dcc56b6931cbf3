"""Jobs of Gitea Actions and their logs, on the real server, with a scripted runner."""

import base64

import pytest
from loguru import logger

from dispatcher.forges.contract import ForgeAccess
from dispatcher.forges.gitea import GiteaForge
from dispatcher.service.job_logs import with_job_logs
from tests.support.gitea_runner import ScriptedRunner

WORKFLOW = """\
name: CI
on: push
jobs:
  docs: {runs-on: host, steps: [{run: make docs}]}
  lint: {runs-on: host, steps: [{run: make lint}]}
  test: {runs-on: host, steps: [{run: make test}]}
"""
LOG = """\
⭐ Run Main make test
\x1b[31mFAILED\x1b[0m test_paths
  ❌  Failure - Main make test
exitcode '1': failure
⭐ Run Post Checkout
🏁  Job failed"""
END = "⭐ Run Main make test\nFAILED test_paths\n  ❌  Failure - Main make test"


@pytest.fixture(scope="module")
def failed_run(gitea):
    """The job fails in a second repository, so that its id and its run's differ from their positions."""
    for results in (["success"] * 3, ["success", "cancelled", "failure"]):
        name = gitea.create_repository()
        file = {"content": base64.b64encode(WORKFLOW.encode()).decode()}
        made = gitea.call("maintainer", "POST", f"/repos/{name}/contents/.gitea/workflows/ci.yml", file)
        runner = ScriptedRunner(gitea, name)
        for result in results:
            runner.finish_next_job(result, LOG if result == "failure" else "Another job")
    return name, made["commit"]["sha"]


@pytest.mark.parametrize(
    ("user", "is_private", "log"),
    [("maintainer", True, END), ("robot", False, END), ("robot", True, "")],
    ids=["the owner", "a writer of a public repository", "a writer of a private one"],
)
def test_a_failed_job_comes_with_its_log_or_a_warning_and_a_cancelled_one_does_not_count(
    gitea, failed_run, monkeypatch, request, user, is_private, log
):
    name, commit = failed_run
    gitea.call("maintainer", "PATCH", f"/repos/{name}", {"private": is_private})
    monkeypatch.setenv("LOGIN", gitea.tokens[user])
    forge = GiteaForge(ForgeAccess(f"{gitea.url}/api/v1", name, "LOGIN", "token_env"))
    warnings = []
    handler = logger.add(warnings.append, level="WARNING")
    request.addfinalizer(lambda: (forge.close(), logger.remove(handler)))

    for _ in range(2):
        (check,) = with_job_logs(forge, commit, forge.failed_checks(commit))

    assert (check.source, check.excerpt) == ("CI / test (push)", log)
    assert ["token of an owner" in line for line in warnings] == ([] if log else [True])
