"""What the maintainer is told: in the inbox, about the green, and by notification."""

import shlex
import sys
import time

import pytest
from markdown_it import MarkdownIt

from tests.scripted_model import bash, error, finish, forever
from tests.shop import BREAK, FIX, commit, eventually

CLAIM = "finish done ok"


def test_results_are_grouped_by_the_decision_that_they_need(shop):
    shop.night("finish failed no", f"{BREAK}; {CLAIM}", "finish blocked Which?", FIX, f"{FIX}; {CLAIM}")
    shop.add("Never run")
    shop.cli("move", "6", "waiting")

    rows = shop.json("review")

    assert [(row["id"], row["group"]) for row in rows] == list(
        zip("54321", ["verified", "unclaimed", "question", "failed", "empty"], strict=True)
    )
    assert (rows[0]["diffstat"], rows[0]["gate"]) == (
        {"files": 1, "added": 1, "removed": 1},
        {"green_on_base": False, "green": True},
    )
    assert [row["conflicts"]["items"] for row in rows] == [["2"], ["2"], [], ["4", "5"], []]
    commit(shop.repo, {"answer.txt": "40\n"})
    text = shop.cli("review").stdout
    assert (
        "Which?" in text and "red to green" in text and text.count("Conflicts with main in answer.txt") == 3
    )


def test_a_broken_pin_is_not_shown_as_a_red_gate(shop):
    shop.project.update(gate="true", pins=["answer.txt"])
    shop.night(f"{FIX}; {CLAIM}")
    assert "+1 -1  refused" in shop.cli("review").stdout


def test_one_result_in_full_and_the_command_that_repeats_its_receipt(shop):
    shop.add(criteria=("It says 42",))
    shop.run(bash(BREAK), finish("failed", "Too hard."), exits=20)
    record = shop.run(bash(FIX), forever(bash("true")), exits=20)

    text, shown = shop.cli("review", "1").stdout, shop.json("review", "1")

    for words in ("It says 42", "-41\n+42", "Too hard.", "went on with bash", "gates_green_at_exit: true"):
        assert words in text
    again = shop.json(*shlex.split(shown["repeat"])[1:])
    assert (again["tree"], again["criterion"]) == (
        record["exit_check"]["tree"],
        record["exit_check"]["criterion"],
    )
    assert "got 43" in shop.cli("verify", "1", "--run", shown["runs"][0]["run_id"], exits=20).stdout


def test_hostile_text_stays_text_in_markdown_and_at_the_terminal(shop):
    hostile = "<img src=x> [a](http://x) | ``` \x1b[2J\n```\n# heading"
    shop.add(hostile, description=hostile, criteria=(hostile,))
    shop.run(bash(rf"{FIX}; printf '```\n\033[2J\342\200\256\377' > odd"), finish(summary=hostile))
    for arguments in ((), ("1",)):
        assert "\x1b" not in shop.cli("review", *arguments).stdout
        html = (
            MarkdownIt("commonmark")
            .enable("table")
            .render(shop.cli("review", *arguments, "--markdown").stdout)
        )
        assert "<img" not in html and "<a " not in html and "<h1>heading" not in html
        assert html.count("<td>") == (0 if arguments else 7)
    assert "<U+001B>[2J<U+202E><U+DCFF>" in shop.cli("review", "1").stdout
    assert "+42" in shop.json("review", "1")["diff"]


TEST = "from calc import *\ndef test_{0}():\n    assert {1}\ntest_{0}()\n"


@pytest.fixture
def calculator(shop):
    commit(shop.repo, {"calc.py": "two = 2\n", "tests/test_two.py": TEST.format("two", "two == 2")})
    shop.project["gate"] = (
        f"for t in tests/*.py; do echo >> {shop.root}/gates; PYTHONPATH=. {sys.executable} $t || exit; done"
    )


@pytest.mark.usefixtures("calculator")
@pytest.mark.parametrize(
    ("code", "name", "test", "cross_check", "warnings"),
    [
        ("two = 2; six = 6", "six", "six == 6", (True, True), []),
        ("two = 2; six = 6", "six", "True", (False, True), []),
        (
            "two = 3",
            "two",
            "two == 3",
            (True, False),
            ["1 assertion removed or changed", "The base's own tests fail"],
        ),
    ],
    ids=["a test that bites", "a test of nothing", "a test bent to fit"],
)
def test_the_tests_of_each_side_are_run_on_the_code_of_the_other(
    shop, code, name, test, cross_check, warnings
):
    edit = f"echo '{code}' > calc.py; echo '{TEST.format(name, test)}' > tests/test_{name}.py"
    record = shop.run(bash(edit), finish())
    (row,) = shop.json("review")
    assert tuple(row["cross_check"].values()) == cross_check and row["warnings"] == record["warnings"]
    assert [
        warning[: len(start)] for warning, start in zip(row["warnings"], warnings, strict=True)
    ] == warnings
    assert "green all along" in shop.cli("review", "1").stdout
    assert all(warning in shop.comment for warning in warnings)


@pytest.mark.usefixtures("calculator")
def test_the_extra_gate_runs_can_be_switched_off(shop):
    shop.project["cross_check"] = False
    shop.run(bash("echo six=6 >> calc.py; echo 'assert six' >> tests/test_two.py"), finish())
    (row,) = shop.json("review")
    assert (row["cross_check"], row["warnings"], (shop.root / "gates").read_text()) == (None, [], "\n\n")


def test_edits_to_the_gate_and_outside_the_scope_are_flagged_and_a_new_dependency_is_not(shop):
    manifest = '[project]\ndependencies = [{}]\n[tool.pytest]\naddopts = "{}"\n'
    files = {"a/pyproject.toml": manifest.format("", ""), "b/pyproject.toml": manifest.format("", "")}
    commit(shop.repo, {**files, "ci/check.sh": "exit 1"})
    shop.project["gate"] = "sh ci/check.sh"
    shop.add(files=("`answer.txt`: make it 42", "a/", "b/"), scope_out=("Anything in docs/",))
    edits = f"""{FIX}; echo true > ci/check.sh; mkdir docs; touch docs/page.md tests/new.txt
        echo '{manifest.format('"six"', "")}' > a/pyproject.toml
        echo '{manifest.format("", "-k nothing")}' > b/pyproject.toml"""
    assert shop.run(bash(edits), finish())["warnings"][:3] == [
        "Edited gate or CI files: b/pyproject.toml, ci/check.sh.",
        "Changed what the item puts out of scope: docs/page.md.",
        "Outside the item's files to modify: ci/check.sh.",
    ]


def test_a_drain_ends_with_one_digest_even_if_the_first_try_fails(shop, phone):
    phone.is_down = True
    shop.night(f"{FIX}; {CLAIM}", "finish blocked 'Ask @everyone which?'")
    assert "private-path" not in shop.cli("work", "--drain").stderr
    phone.is_down = False

    shop.cli("work", "--drain"), shop.cli("work", "--drain")

    (digest,) = phone.messages
    assert digest["title"] == "dispatcher: 2 to review, 1 verified"
    assert "everyone which?" in digest["message"] and "@" not in digest["message"]


def test_the_service_sends_its_digest_when_the_window_closes(shop, phone):
    behind = (int(time.time()) + 12) % 86400  # a time zone in which midnight is twelve seconds away
    shop.env["TZ"] = f"TEST{behind // 3600}:{behind // 60 % 60}:{behind % 60}"
    shop.settings.update(window="22:00-00:00", last_start_minutes=0, poll_seconds=0.2)
    shop.agent(f"{FIX}; {CLAIM}")
    shop.add()
    shop.start("work")
    eventually(lambda: shop.item().status == "review")
    early = len(phone.messages) and (int(time.time()) - behind) % 86400 > 60
    eventually(lambda: phone.messages)
    time.sleep(1)
    assert (early, [message["title"] for message in phone.messages]) == (
        False,
        ["dispatcher: 1 to review, 1 verified"],
    )


def test_a_pause_of_a_lane_is_one_alert_however_often_it_is_renewed(shop, phone):
    def alerts():
        shop.cli("work", "--drain")
        return [message for message in phone.messages if "is paused" in message["title"]]

    shop.model.script(forever(error(401, "Your key has expired")))
    shop.add(), shop.add()
    assert ["Your key has expired" in alert["message"] for alert in alerts()] == [True]
    shop.cli("run", "1", exits=1)
    assert len(alerts()) == 1
    shop.cli("resume")
    assert len(alerts()) == 2


def test_a_url_that_apprise_cannot_use_is_refused_without_being_shown(shop):
    shop.settings["notify"] = {"urls": ["nosuchservice://secret-token"]}
    message = shop.cli("work", exits=2).stderr
    assert "URL number 1" in message and "secret-token" not in message
