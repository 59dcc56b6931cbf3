"""Each constraint, as a project's and as a mission's."""

import pytest

from tests.scripted_model import bash, error, finish, forever
from tests.shop import FIX, eventually
from tests.stand_ins.github import GitHub


@pytest.fixture(params=["project", "mission"])
def constrain(request, shop):
    """Puts the constraint on item 1, and on as many more as are asked for."""

    def constrain(kind, value=True, items=1):
        ids = [shop.add() for _ in range(items)]
        if request.param == "project":
            shop.project["constraints"] = {kind: value}
        else:
            text = ",".join(value) if isinstance(value, list) else value
            shop.wait(
                shop.start("mission", "create", "M", *ids, "--constraint", f"{kind}={text}"), exits=(0, 10)
            )

    shop.model.script(forever(bash(FIX) + finish()))
    return constrain


def is_denied(shop, reason):
    said = shop.cli("work", "--drain").stderr
    return reason in said and reason in shop.cli("run", "1", exits=2).stderr and not shop.model.requests


def runs(shop):
    return shop.json("work", "--drain")


def test_environment(shop, constrain):
    constrain("environment", "staging")
    assert is_denied(shop, "it must be staging, and the project's is not set")
    shop.project["environment"] = "Staging"
    assert runs(shop)[0]["disposition"] == "done"


def test_domains(shop, constrain):
    constrain("domains", ["localhost"])
    assert is_denied(shop, "the model of lane local, 127.0.0.1, is not on the list")
    shop.lane["base_url"] = shop.model.url.replace("127.0.0.1", "localhost")
    shop.project["repo"] = shop.model.url
    assert is_denied(shop, "the git remote, 127.0.0.1, is not on the list")
    shop.project["repo"] = "repo"
    assert runs(shop)[0]["disposition"] == "done"


def test_approved_datasets(shop, constrain):
    constrain("approved_datasets", ["public.csv", "shared"])
    (shop.repo / "public.csv").touch(), (shop.repo / "private.csv").touch()
    shop.project["copy"] = ["public.csv", "private.csv"]
    assert is_denied(shop, "private.csv is not on the list")
    shop.project["copy"], shop.lane["readable"] = ["public.csv"], ["shared/../secret"]
    assert is_denied(shop, "secret is not on the list")
    shop.lane["readable"] = ["shared/maps"]
    assert runs(shop)[0]["disposition"] == "done"


def test_max_spend_micros(shop, constrain):
    shop.settings["concurrency"] = 3
    constrain("max_spend_micros", 25_000, items=6)
    assert is_denied(shop, "lane local cannot report its cost")
    shop.lane.update(input_usd_per_million=0, output_usd_per_million=100, max_output_tokens=20)
    shop.model.script(*(bash(f"echo {number} > count") for number in range(100)))
    spent = sum(run["usage"]["cost_usd"] or 0 for run in runs(shop))
    assert spent == pytest.approx(0.024)  # 2,000 for each reply, and the thirteenth would not fit


def test_no_source_deletion(shop, constrain):
    constrain("no_source_deletion")
    shop.model.script(bash(f"{FIX}; rm tests/check.txt") + finish(), bash("git checkout tests") + finish())
    (run,) = runs(shop)
    assert (run["disposition"], run["claims"]["check_error"]) == ("done", 1)
    assert "tests/check.txt" in shop.model.told[1]


def test_no_production_writes(shop, constrain):
    constrain("no_production_writes")
    shop.project["production"] = True
    runs(shop)
    for target in ("1", "--verified"):
        assert "marked production" in shop.cli("accept", target, exits=20).stderr
    assert shop.read("main") == "41"
    shop.project["production"] = False
    shop.cli("accept", "--verified")
    assert shop.read("main") == "42"


@pytest.mark.parametrize("constraint", [("no_external_messaging", True), ("domains", ["localhost"])])
def test_no_pull_request_or_notification_goes_out(shop, constrain, phone, constraint):
    with GitHub() as hub:
        shop.project["pull_requests"] = {"url": hub.url, "token_env": "PHONE", "repo": "acme/quiz"}
        shop.lane["base_url"] = shop.model.url.replace("127.0.0.1", "localhost")
        constrain(*constraint, items=2)
        shop.model.script(bash(FIX) + finish(), forever(error(401)))
        done, _ = runs(shop)
        assert done["branch"] and (done["pull_request"], hub.requests, phone.messages) == (None, [], [])
        assert constraint[0] in shop.comment


def test_a_digest_leaves_out_what_it_may_not_tell(shop, phone):
    shop.agent(f"{FIX}; finish done ok")
    shop.add("Public"), shop.add("Private")
    shop.cli("mission", "create", "Private too", "2", "--constraint", "no_external_messaging")
    runs(shop)
    (digest,) = phone.messages
    assert "Public" in digest["message"] and "Private" not in digest["message"]


def test_a_push_that_a_narrowing_denies_is_kept_until_it_is_allowed(shop):
    shop.agent(f"{FIX}; touch $SHOP/started; [ -e $SHOP/go ] || sleep 600; finish done ok")
    shop.cli("mission", "create", "M", shop.add())
    working = shop.start("work", "--drain")
    eventually((shop.root / "started").exists)
    shop.cli("mission", "amend", "m1", "--constraint", "environment=staging", exits=10), shop.wait(working)
    assert (
        not shop.branches() and "environment" in shop.json("status")["undelivered"][0]["effects"][0]["error"]
    )
    shop.project["environment"] = "staging"
    (shop.root / "go").touch()
    assert runs(shop)[0]["disposition"] == "done" and len(shop.branches()) == 3
