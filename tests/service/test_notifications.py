"""The digest and the alerts, sent through apprise to a webhook."""

import time

from tests.support.app import FIX, eventually
from tests.support.scripted_model import error, forever

CLAIM = "finish done ok"


def test_a_drain_ends_with_one_digest_even_if_the_first_try_fails(app, webhook):
    webhook.is_down = True
    app.night(f"{FIX}; {CLAIM}", "finish blocked 'Ask @everyone which?'")
    assert "private-path" not in app.cli("work", "--drain").stderr
    webhook.is_down = False

    app.cli("work", "--drain"), app.cli("work", "--drain")

    (digest,) = webhook.messages
    assert digest["title"] == "dispatcher: 2 to review, 1 verified, 1 of them proven"
    assert "everyone which?" in digest["message"] and "@" not in digest["message"]


def test_the_service_sends_its_digest_when_the_window_closes(app, webhook):
    behind = (int(time.time()) + 12) % 86400  # a time zone in which midnight is twelve seconds away
    app.env["TZ"] = f"TEST{behind // 3600}:{behind // 60 % 60}:{behind % 60}"
    app.settings.update(window="22:00-00:00", last_start_minutes=0, poll_seconds=0.2)
    app.agent(f"{FIX}; {CLAIM}")
    app.add()
    app.start("work")
    eventually(lambda: app.item().status == "review")
    early = len(webhook.messages) and (int(time.time()) - behind) % 86400 > 60
    eventually(lambda: webhook.messages)
    time.sleep(1)
    assert (early, [message["title"] for message in webhook.messages]) == (
        False,
        ["dispatcher: 1 to review, 1 verified, 1 of them proven"],
    )


def test_a_pause_of_a_lane_is_one_alert_however_often_it_is_renewed(app, webhook):
    def alerts():
        app.cli("work", "--drain")
        return [message for message in webhook.messages if "is paused" in message["title"]]

    app.model.script(forever(error(401, "Your key has expired")))
    app.add(), app.add()
    assert ["Your key has expired" in alert["message"] for alert in alerts()] == [True]
    app.cli("run", "1", exits=1)
    assert len(alerts()) == 1
    app.cli("resume")
    assert len(alerts()) == 2


def test_a_url_that_apprise_cannot_use_is_refused_without_being_shown(app):
    app.settings["notify"] = {"urls": ["nosuchservice://secret-token"]}
    message = app.cli("work", exits=2).stderr
    assert "URL number 1" in message and "secret-token" not in message
