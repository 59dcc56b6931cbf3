"""What `doctor` says of a project's gate and of its tests."""

import pytest


def checks(app, *flags):
    found = app.json("doctor", *flags)["checks"]
    return {check["check"].removesuffix(" quiz"): (check["level"], check["detail"]) for check in found}


@pytest.mark.parametrize(
    ("failures", "runs", "level", "words"),
    [
        (0, 1, "ok", "green on the base"),
        (1, 2, "warn", "flaky on the base"),
        (2, 2, "warn", "red on the base"),
    ],
)
def test_a_flaky_gate_is_told_from_a_red_one(app, failures, runs, level, words):
    log = app.root / "runs"
    app.project["gate"] = f"echo run >> {log}; test $(wc -l < {log}) -gt {failures}"
    found_level, detail = checks(app)["gate"]
    assert (found_level, detail.startswith(words), len(log.read_text().split())) == (level, True, runs)


def test_a_gate_with_no_outcomes_is_pointed_to_test_reports(app):
    app.project["gate"] = "true"
    level, detail = checks(app)["tests"]
    assert level == "ok" and "`test_reports`" in detail
