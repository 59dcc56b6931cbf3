"""Each constraint, as a project's and as a mission's."""

import pytest

from tests.support.app import FIX, eventually
from tests.support.fakes.github import GitHub
from tests.support.scripted_model import bash, error, finish, forever


@pytest.fixture(params=["project", "mission"])
def constrain(request, app):
    """Puts the constraint on item 1, and on as many more as are asked for."""

    def constrain(kind, value=True, items=1):
        ids = [app.add() for _ in range(items)]
        if request.param == "project":
            app.project["constraints"] = {kind: value}
        else:
            text = ",".join(value) if isinstance(value, list) else value
            app.wait(
                app.start("mission", "create", "M", *ids, "--constraint", f"{kind}={text}"), exits=(0, 10)
            )

    app.model.script(forever(bash(FIX) + finish()))
    return constrain


def is_denied(app, reason):
    said = app.cli("work", "--drain").stderr
    return reason in said and reason in app.cli("run", "1", exits=2).stderr and not app.model.requests


def runs(app):
    return app.json("work", "--drain")


def test_environment(app, constrain):
    constrain("environment", "staging")
    assert is_denied(app, "it must be staging, and the project's is not set")
    app.project["environment"] = "Staging"
    assert runs(app)[0]["disposition"] == "done"


def test_domains(app, constrain):
    constrain("domains", ["localhost"])
    assert is_denied(app, "the model of lane local, 127.0.0.1, is not on the list")
    app.lane["base_url"] = app.model.url.replace("127.0.0.1", "localhost")
    app.project["repo"] = app.model.url
    assert is_denied(app, "the git remote, 127.0.0.1, is not on the list")
    app.project["repo"], app.settings["sandbox"] = "repo", "off"
    assert is_denied(app, 'Set sandbox = "bubblewrap"')
    app.sandboxed()
    assert runs(app)[0]["disposition"] == "done"


def test_approved_datasets(app, constrain):
    constrain("approved_datasets", ["public.csv", "shared"])
    (app.repo / "public.csv").touch(), (app.repo / "private.csv").touch()
    app.project["copy"] = ["public.csv", "private.csv"]
    assert is_denied(app, "private.csv is not on the list")
    app.project["copy"], app.lane["readable"] = ["public.csv"], ["shared/../secret"]
    assert is_denied(app, "secret is not on the list")
    app.lane["readable"] = ["shared/maps"]
    assert runs(app)[0]["disposition"] == "done"


def test_max_spend_micros(app, constrain):
    app.settings["concurrency"] = 3
    constrain("max_spend_micros", 25_000, items=6)
    assert is_denied(app, "no prices are known")
    app.lane.update(input_usd_per_million=0, output_usd_per_million=100, max_output_tokens=20)
    app.model.script(*(bash(f"echo {number} > count") for number in range(100)))
    records = runs(app)
    assert {run["disposition"] for run in records} == {"canceled"}  # no item is blamed
    spent = sum(run["usage"]["cost_usd"] or 0 for run in records)
    assert spent == pytest.approx(0.024)  # 2,000 for each reply, and the thirteenth would not fit


def test_no_source_deletion(app, constrain):
    constrain("no_source_deletion")
    app.model.script(bash(f"{FIX}; rm tests/check.txt") + finish(), bash("git checkout tests") + finish())
    (run,) = runs(app)
    assert (run["disposition"], run["claims"]["check_error"]) == ("done", 1)
    assert "tests/check.txt" in app.model.told[1]


def test_no_production_writes(app, constrain):
    constrain("no_production_writes")
    app.project["production"] = True
    runs(app)
    for target in ("1", "--verified"):
        assert "marked production" in app.cli("accept", target, exits=20).stderr
    assert app.read("main") == "41"
    app.project["production"] = False
    app.cli("accept", "--verified")
    assert app.read("main") == "42"


@pytest.mark.parametrize("constraint", [("no_external_messaging", True), ("domains", ["localhost"])])
def test_no_pull_request_or_notification_goes_out(app, constrain, webhook, constraint):
    app.sandboxed()
    with GitHub() as hub:
        app.project["pull_requests"] = {"url": hub.url, "token_env": "WEBHOOK", "repo": "acme/quiz"}
        app.lane["base_url"] = app.model.url.replace("127.0.0.1", "localhost")
        constrain(*constraint, items=2)
        app.model.script(bash(FIX) + finish(), forever(error(401)))
        done, _ = runs(app)
        assert done["branch"] and (done["pull_request"], hub.requests, webhook.messages) == (None, [], [])
        assert constraint[0] in app.comment


def test_a_digest_leaves_out_what_it_may_not_tell(app, webhook):
    app.agent(f"{FIX}; finish done ok")
    app.add("Public"), app.add("Private")
    app.cli("mission", "create", "Private too", "2", "--constraint", "no_external_messaging")
    runs(app)
    (digest,) = webhook.messages
    assert "Public" in digest["message"] and "Private" not in digest["message"]


def test_a_push_that_a_narrowing_denies_is_kept_until_it_is_allowed(app):
    app.agent(f"{FIX}; touch $ROOT/started; [ -e $ROOT/go ] || sleep 600; finish done ok")
    app.cli("mission", "create", "M", app.add())
    working = app.start("work", "--drain")
    eventually((app.root / "started").exists)
    app.cli("mission", "amend", "m1", "--constraint", "environment=staging", exits=10), app.wait(working)
    assert not app.branches() and "environment" in app.json("status")["undelivered"][0]["effects"][0]["error"]
    app.project["environment"] = "staging"
    (app.root / "go").touch()
    assert runs(app)[0]["disposition"] == "done" and len(app.branches()) == 3
