"""An item's page: its conversation, its evidence, and how to pick up its branch."""

import re
import sys

from playwright.sync_api import expect

from tests.acceptance.review.test_pick_up import paste
from tests.clarify.test_held_back import HELD, SECRET, SIX, approved
from tests.support.app import FIX, WIP, commit, git
from tests.support.browser import button, fits_the_screen, on_a_phone, open_retry

PROSE = "می\u200cخواهم क्\u200dष 👩\u200d💻"  # noqa: RUF001


def open_item(page, server):
    page.goto(server.start()), page.goto(server.at("/items/1"))


@on_a_phone
def test_an_answer_stays_in_the_conversation_and_unclaimed_work_is_accepted_as_ones_own(app, page, server):
    app.night(f"if grep -q 'metri[c]' $DISPATCHER_BRIEF; then {FIX}; else finish blocked 'Which cup?'; fi")
    open_item(page, server), open_retry(page)
    answer = f"The metric one. {PROSE} " + "And more. " * 60 + "The end."
    expect(page.locator("#note")).to_be_focused()
    expect(page.locator("#retry")).to_contain_text("Which cup?")
    page.locator("#note").fill(answer)
    with page.expect_navigation():
        button(page, "Send the answer").click()
    app.cli("run", "1", exits=20), app.cli("accept", "1")

    page.goto(server.at("/items/1"))
    headings = ["asks", "Answer", "Retried by", "ended as", "on the maintainer's claim"]
    expect(page.locator(".turn h3")).to_contain_text(headings)
    expect(page.locator(".turn").first.locator("time")).to_contain_text(" 20")
    assert page.locator(".turn .prose").nth(1).inner_text() == answer and fits_the_screen(page)
    expect(page.locator("#own-claim")).to_be_in_viewport()
    expect(page.locator("main")).not_to_contain_text(re.compile("has been deleted|already has this change"))


def test_the_copied_commands_check_out_the_branch_and_run_its_gate(app, page, server):
    app.night("echo 40 > answer.txt; finish failed 'Too hard.'")
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    open_item(page, server)
    page.get_by_role("link", name="Pick it up").click()

    def copied(number):
        copy = page.locator("#pick-up button").nth(number)
        copy.click(), expect(copy).to_have_text("Copied")
        return page.evaluate("clipboard.readText()")

    page.evaluate("window.clipboard = navigator.clipboard")
    assert paste(app.root, copied(0)).returncode == 0 and app.git("branch", "--show-current") == WIP
    page.evaluate("delete Navigator.prototype.clipboard")  # as over plain HTTP
    assert "expected 42, got 40" in paste(app.repo, copied(1)).stdout


@on_a_phone
def test_every_test_is_named_and_unchecked_lines_are_worked_out_and_shown_alone(app, page, server):
    def calc(first, last):
        return "\n".join([f"FIRST = {first}", *(f"KEPT_{n} = {n}" for n in range(5)), f"LAST = {last}\n"])

    tests = "".join(f"def test_{n:02}():\n    assert calc.FIRST\n" for n in range(15))
    commit(app.repo, {"calc.py": calc(0, 0), "tests/test_calc.py": f"import calc\n{tests}"})
    app.project.update(gate=f"{sys.executable} -m pytest -q", cross_check=False)
    app.agent("sed -i '/^FIRST/s/0/1/; /^LAST/s/0/2/' calc.py; finish done 'Set both.'")
    app.cli("run", app.add())
    open_item(page, server)
    for first_seen in (".said", ".outline", "#decide"):
        expect(page.locator(first_seen)).to_be_in_viewport(ratio=0.9)
    page.get_by_text("12 more").click()
    expect(page.locator("#tests").get_by_text("test_14")).to_be_visible()

    button(page, "Work them out").click()
    expect(page.locator(".diff .unchecked code")).to_have_text(["LAST = 0", "LAST = 2"])
    page.get_by_role("link", name="Show them alone").click()
    expect(page.locator(".diff .added code")).to_have_text(["LAST = 2"])
    assert fits_the_screen(page)


def test_held_back_tests_are_named_and_an_attempts_page_fetches_its_commit(app, page, server):
    approved(app, SIX)
    record = app.json("run", "1")
    open_item(page, server)
    expect(page.locator("#tests")).to_contain_text(f"The held-back tests failed: {HELD}")
    expect(page.locator("#held-back")).to_contain_text(SECRET)

    page.goto(server.at(f"/runs/{record['run_id']}/changes"))
    expect(page.locator("#receipt")).to_contain_text(record["commit"])
    git(app.root, "init", "--quiet", clone := app.root / "clone")
    assert paste(clone, page.locator("#commits pre").text_content()).returncode == 0
    assert git(clone, "show", f"{record['commit']}:triple.sh") == "echo 6"
