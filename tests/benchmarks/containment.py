"""What the sandbox and the gateway add to an item."""

import itertools
from statistics import median

from tests.benchmarks.overhead import INSTANT, ROUNDS, report, shop_of
from tests.support.scripted_model import ScriptedModel

BATCH = 8
REQUESTS = 10
TOKEN = '-H "Authorization: Bearer $OPENAI_API_KEY"'


def agent(url):
    body = '{"model": "scripted", "messages": [{"role": "user", "content": "Hi"}]}'
    request = f"curl -fsS {url}/chat/completions -d '{body}' {TOKEN}"
    return f"for n in $(seq {REQUESTS}); do {request} || exit; done; {INSTANT}"


def seconds_per_item(app):
    items = [app.add() for _ in range(BATCH + 2)]
    assert {record["disposition"] for record in app.json("work", "--drain")} == {"done"}
    with app.context() as context:
        starts = [context.ledger.runs.latest(item).started_at for item in items]
    return [later - earlier for earlier, later in itertools.pairwise(starts[1:])]


def main():
    plain, closed, with_gateway = [], [], []
    with shop_of(50, "bubblewrap") as app, ScriptedModel() as model:
        for _ in range(ROUNDS):
            app.settings["sandbox"], app.project["network"] = "off", None
            app.agent(agent(model.url))
            plain += seconds_per_item(app)
            app.settings["sandbox"], app.project["network"] = "bubblewrap", [model.address]
            closed += seconds_per_item(app)
            app.agent(agent("$OPENAI_BASE_URL"), base_url=model.url)
            with_gateway += seconds_per_item(app)
    report("item, in the sandbox", median(closed), median(plain), "without it")
    report(
        f"item, and {REQUESTS} requests through the gateway",
        median(with_gateway),
        median(plain),
        "without them",
    )
