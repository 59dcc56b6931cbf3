"""A lane `best` whose candidates are shell scripts."""

from tests.support.app import FIX

CLAIM = "finish done ok"
RIGHT = f"{FIX}; {CLAIM}"
LONG = f"{FIX}; seq 5 > extra.txt; {CLAIM}"


def candidates(app, settings=None, **scripts):
    """Each script is a lane. `settings` are those of `best`, which is the default lane."""
    app.out.mkdir(exist_ok=True)
    lanes = {
        name: {
            "engine": "command",
            "command": ["sh", "-c", script],
            "env": {"ROOT": app.root},
            "max_nudges": 0,
        }
        for name, script in scripts.items()
    }
    app.settings["lanes"] = {**lanes, "best": {"candidates": list(scripts), **(settings or {})}}
    app.settings["default_lane"] = "best"


def endings(record):
    return {each["name"]: each["failure_mode"] or each["disposition"] for each in record["candidates"]}


def chosen(record):
    (name,) = (each["name"] for each in record["candidates"] if each["chosen"])
    return name


def branch_of(name, attempt=1):
    return f"wip/1-fix-the-answer-{name}-{attempt}"


def after(*names):
    """A script that waits until other scripts have made these files in `out`."""
    return "".join(f'until [ -e "$ROOT/out/{name}" ]; do sleep 0.05; done; ' for name in names)
