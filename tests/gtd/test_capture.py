"""`capture` through the command and over MCP. The formats are in tests/unit/test_list_formats.py."""

from dispatcher.domain.item import Status
from tests.support.clarifying import agents
from tests.support.mcp_client import connected

GATED = "---\ntitle: Fix it\n---\n```gate\nmake check\n```\n"
# It has no dates, and its first answer about "Lost" is lost after the item is made.
PLUGIN = """\
from dispatcher.trackers.builtin import BuiltinTracker
from dispatcher.plugins import TrackerError, UsageError

class Plain(BuiltinTracker):
    keeps = ()

    def check_storable(self, task):
        if task.labels:
            raise UsageError("it has no labels")

    def capture(self, task, after):
        item_id = super().capture(task, after)
        if task.title == "Lost":
            raise TrackerError("it timed out")
        return item_id
"""


def titles(app):
    with app.context() as context:
        return [item.title for item in context.tracker.items(*Status)]


def test_a_dry_run_shows_what_a_file_would_make_and_the_capture_makes_that(app):
    app.settings["projects"]["shop"] = app.project
    file = app.root / "todo.txt"
    file.write_text("x 2026-03-02 Old\n(A) Fix paging +shop @night due:2091-04-01\nsomeday: Rewrite +quiz\n")

    shown = app.cli("capture", str(file), "--dry-run").stdout
    assert "+shop, @night, high, due 2091-04-01" in shown and "Old (line 1: it is done or cancelled)" in shown
    assert [row["status"] for row in app.json("capture", str(file), "--dry-run")] == ["inbox", "someday"]
    assert "line 2" in app.cli("capture", "Good\nBad due:03/04", exits=2).stderr
    assert "cannot read tood.txt" in app.cli("capture", "tood.txt", exits=2).stderr
    assert titles(app) == []

    assert app.json("capture", str(file)) == [
        {"id": "1", "title": "Fix paging"},
        {"id": "2", "title": "Rewrite"},
    ]
    assert (app.item().project, app.item().labels, app.item("2").status) == ("shop", ("@night",), "someday")
    assert app.json("capture", "Fix paging", "--project", "quiz") == [{"id": "3", "title": "Fix paging"}]


def test_nothing_is_captured_twice_whatever_became_of_its_item(app):
    agents(app)
    text = "answer is off\nEdited\nFinished\nCancelled"
    app.cli("capture", text)
    app.cli("clarify", "1"), app.cli("approve", "1"), app.cli("edit", "2", "--title", "Other")
    app.cli("move", "3", "done"), app.cli("move", "4", "cancelled")
    assert app.item().title != "answer is off"

    assert [(row["id"], "skipped" in row) for row in app.json("capture", f"New\n{text}")] == [
        ("5", False),
        *((each, True) for each in "1234"),
    ]
    assert "item 3 has it already, with the status done" in app.cli("capture", "Finished").stderr
    assert app.json("capture", "Finished", "--again") == [{"id": "6", "title": "Finished"}]


def test_a_tracker_that_lacks_a_field_gets_nothing_and_one_that_failed_gets_the_rest(app):
    metadata = app.root / "plain-1.dist-info"
    metadata.mkdir()
    (metadata / "METADATA").write_text("Name: plain\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[dispatcher.trackers]\nplain = plain:Plain\n")
    (app.root / "plain.py").write_text(PLUGIN)
    app.env["PYTHONPATH"] = str(app.root)
    app.settings["tracker"] = {"kind": "plain"}

    assert "has no someday list" in app.cli("capture", "First\nsomeday: Second", exits=2).stderr
    assert "has no due date" in app.cli("capture", "First\nSecond due:friday", exits=2).stderr
    assert "it has no labels" in app.cli("capture", "First\nSecond @home", exits=2).stderr
    assert app.json("capture", "First\nLost\nLast", exits=1) == [{"id": "1", "title": "First"}]
    assert [row["id"] for row in app.json("capture", "First\nLost\nLast")] == ["1", "2", "3"]


def test_over_mcp_a_list_sets_no_gate_pin_or_reserved_label(app):
    with connected(app, "--allow-decisions") as call:
        for text, refused in (
            (GATED, "a gate"),
            ("- [ ] Fix it\n  ```gate\n  make check\n  ```", "a gate"),
            ("---\ntitle: Fix it\n---\n## Pins\n- `tests/**`\n", "pins"),
            ("---\ntitle: Fix it\nlabels: ['lane:local']\n---\n", "a reserved label"),
            ("* TODO Fine\n* TODO Fix it :dispatcher:", "a reserved label"),
        ):
            assert f"it would set {refused}" in call("capture", fails=True, text=text)
        assert call("capture", text="Pay @home", dry_run=True)[0]["labels"] == ["@home"]
        assert call("capture", text="Pay @home") == [{"id": "1"}]
        assert call("capture", text="Pay")[0]["skipped"].startswith("item 1 has it already")

    assert "gate: make check" in app.cli("capture", "-", stdin=GATED).stdout
