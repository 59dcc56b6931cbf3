"""What the sandbox and the gateway add to an item."""

import itertools
import json
import time
from statistics import median

from tests.benchmarks.overhead import INSTANT, ROUNDS, report, shop_of
from tests.support.scripted_model import ScriptedModel, Step, forever

BATCH = 8
REQUESTS = 10
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
TOKEN = '-H "Authorization: Bearer $OPENAI_API_KEY"'


def curl(url, **more):
    body = json.dumps({"model": "scripted", "messages": [{"role": "user", "content": "Hi"}], **more})
    return f"curl -fsS {url}/chat/completions -d '{body}' {TOKEN}"


def agent(url):
    return f"for n in $(seq {REQUESTS}); do {curl(url)} || exit; done; {INSTANT}"


def seconds_per_item(app):
    items = [app.add() for _ in range(BATCH + 2)]
    assert {record["disposition"] for record in app.json("work", "--drain")} == {"done"}
    with app.context() as context:
        starts = [context.ledger.runs.latest(item).started_at for item in items]
    return [later - earlier for earlier, later in itertools.pairwise(starts[1:])]


def request_seconds(app, url, **lane):
    """Return the times of requests as the agent's own curl measures them, with a pause between them."""
    request = f"{curl(url, tools=TOOLS)} -o /dev/null -w '%{{time_total}} '; sleep 0.03"
    app.agent(
        f'echo $DISPATCHER_RUN_ID > answer.txt; finish done "$(for n in $(seq 40); do {request}; done)"',
        **lane,
    )
    return [float(each) for each in app.json("run", app.add())["summary"].split()]


def per_request():
    direct, through = [], []
    with shop_of(50, "bubblewrap") as app, ScriptedModel() as model:
        model.script(forever(Step(text="Hello.", before=lambda: time.sleep(0.02))))
        for _ in range(ROUNDS):
            app.settings["sandbox"], app.project["network"] = "off", None
            direct += request_seconds(app, model.url)
            app.settings["sandbox"] = "bubblewrap"
            through += request_seconds(app, "$OPENAI_BASE_URL", base_url=model.url)
    report("a request through the gateway", median(through), median(direct), "one made directly")


def main():
    per_request()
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
