"""The page, in Chromium."""

import shutil

import pytest
import requests
from playwright.sync_api import expect, sync_playwright

from tests.support.app import FIX, eventually, needs
from tests.support.clarifying import TEST, clarified, propose, task_file
from tests.support.scripted_model import CHECKS, HANG, bash, finish, forever, say

CLAIM = "finish done ok"

pytestmark = needs("chromium")
expect.set_options(timeout=60_000)
QUIET = "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"


@pytest.fixture
def address(app):
    return lambda *flags: app.start("web", "--port", "0", *flags).stdout.readline().split()[-1]


@pytest.fixture
def page():
    """Fails the test if a script throws, a dialog opens, or anything is asked of another host."""
    trouble = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page()
        page.on("pageerror", trouble.append)
        page.on("dialog", trouble.append)
        page.on("console", lambda message: message.type == "error" and trouble.append(message.text))
        page.on("request", lambda sent: sent.url.startswith("http://127.0.0.1:") or trouble.append(sent.url))
        yield page
        browser.close()
    assert not trouble


def press(page, key):
    with page.expect_navigation():
        page.keyboard.press(key)


def test_a_morning_by_keyboard(app, page, address):
    app.night(f"{FIX}; {CLAIM}", f"{FIX}; touch junk", "finish blocked 'Which cup?'")
    page.goto(address())
    assert "token" not in page.url

    page.keyboard.press("j"), press(page, "Enter")
    expect(page.locator(".diff .added td")).to_have_text("42")
    press(page, "a")
    expect(page.locator("h1")).to_contain_text("2")
    expect(page.locator(".notice.good")).to_contain_text("Item 1 is accepted")
    assert (app.read("main"), app.item().status) == ("42", "done")

    press(page, "d")
    expect(page.locator(".said")).to_contain_text("Which cup?")
    assert app.branches() == set()
    page.keyboard.press("r"), page.keyboard.type("a metric one, and do add jam")
    press(page, "Control+Enter")
    assert (app.item("3").status, app.item("3").comments[-1].text) == (
        "ready",
        "a metric one, and do add jam",
    )

    expect(page.locator("h1")).to_have_text("Nothing to decide")
    press(page, "z")
    expect(page.locator("h1")).to_have_text("1 to decide")
    assert len(app.branches()) == 1


def test_accepting_all_verified_shows_why_one_was_refused_and_the_lane_gets_its_figures(app, page, address):
    app.project["gate"] = "! test -e left -a -e right || { echo 'not both'; exit 1; }"
    app.lane.update(input_usd_per_million=5000, output_usd_per_million=25_000)  # a dollar a reply
    app.model.script(bash("touch left"), finish(), bash("touch right"), finish())
    app.add(), app.add(), app.cli("work", "--drain")
    page.goto(address())

    page.get_by_role("button", name="Accept 2 without warnings").click()

    expect(page.locator(".notice.bad")).to_contain_text("not both")
    expect(page.locator("h1")).to_have_text("1 to decide")
    page.locator(".row").get_by_label("Discard").click()
    page.get_by_role("link", name="Lanes").click()
    expect(page.locator(".lanes td")).to_have_text(["local", "50%", "1 of 2", "2", "$4.00", "$4.00"])


def test_a_branch_that_changed_after_it_was_shown_is_not_accepted(app, page, address):
    (record,) = app.night(f"{FIX}; {CLAIM}")
    page.goto(address())
    unseen = app.git("commit-tree", "-p", record["commit"], "-m", "Unseen", f"{record['commit']}^{{tree}}")
    app.git("branch", "--force", record["branch"], unseen)
    page.get_by_role("button", name="Accept", exact=True).click()
    expect(page.locator(".notice.bad")).to_contain_text("changed since you looked")


def test_hostile_text_is_shown_as_text(app, page, address):
    hostile = """<script>alert(1)</script><img src=x onerror=alert(2)>"'{{7*7}}</pre></textarea>"""
    app.add(hostile, description=hostile, criteria=(hostile,))
    app.project["gate"] = "cat ./*.html; true"
    write = f"cat > '<img src=x>.html' <<'END'\n{hostile}\u202e\nEND\nprintf '\\377' > $(printf 'odd\\377')"
    app.run(say(hostile) + bash(write), finish(summary=hostile))
    page.goto(address())

    for link, text in [(".title", hostile), ("text=Transcript", f"{hostile}<U+202E>"), (".brand", hostile)]:
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main :is(script, img)")).to_have_count(0)
        page.locator(link).first.click()


def test_a_spin_is_plain_to_see_and_a_live_run_keeps_itself_up_to_date(app, page, address):
    app.run(bash(FIX), forever(CHECKS), exits=20)
    app.model.script(bash(f"until [ -e {app.root}/go ]; do sleep 0.05; done"), bash("echo onwards"), HANG)
    app.start("run", app.add("Under way"))
    eventually(lambda: app.model.requests)
    page.goto(address())

    expect(page.locator(".running")).to_contain_text("until")
    (app.root / "go").touch()
    expect(page.locator(".running")).to_contain_text("onwards")

    page.get_by_role("link", name="Fix the answer").click()
    expect(page.locator(".steps li").last).to_contain_text("× 3")  # noqa: RUF001
    cells = [cell.get_attribute("class").split() for cell in page.locator(".strip li").all()]
    assert [cell[0] for cell in cells] == ["changed", "looked", *["repeated"] * 9]
    assert [number for number, cell in enumerate(cells, 1) if "nudge" in cell] == [5, 8]


def test_a_huge_diff_comes_a_page_at_a_time_and_fits_a_phone(app, page, address):
    lines = "seq 50000 | sed 's/.*/value_& = \"text\"/' > big.py; seq 100000 | tr -d '\\n' > wide.js"
    app.night(f"{FIX}; {lines}; {CLAIM}")
    page.set_viewport_size({"width": 375, "height": 700})
    page.goto(address())
    fits = "document.documentElement.scrollWidth <= innerWidth"
    assert page.evaluate(fits)

    page.locator(".title").click()
    page.locator(".work .pager").first.get_by_text("Next").click()
    expect(page.locator(".work .pager").nth(1)).to_contain_text("Page 2 of")
    assert 1000 < page.locator(".diff tr").count() <= 1500 and page.locator(".diff .s").count() > 100
    page.locator(".work .pager").first.get_by_text("Last").click()
    expect(page.locator(".diff").first).to_contain_text('value_50000 = "text"')
    expect(page.locator(".diff").last).to_contain_text("more characters")
    assert page.evaluate(fits)


def test_the_theme_follows_the_system_until_it_is_chosen(app, page, address):
    def is_dark():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    page.emulate_media(color_scheme="dark")
    page.goto(address())
    assert is_dark()
    page.keyboard.press("t"), page.reload()
    assert not is_dark()


def test_only_the_token_from_this_very_page_gets_in(app, address):
    app.night(f"{FIX}; {CLAIM}")
    url = address("--allow-host", "box.example")
    home, token = url.split("/?token=")
    with requests.Session() as browser:

        def status(method, path, **headers):
            return browser.request(method, home + path, {}, {"action": "discard"}, headers).status_code

        assert [status("GET", path) for path in ("/", "/items/1", "/notices", "/?token=wr%C3%B6ng")] == [
            401
        ] * 4
        assert status("POST", "/items/1", Origin=home) == 401
        bearer = {"Authorization": f"Bearer {token}"}
        assert [status("GET", "/", Host=host, **bearer) for host in ("evil.example", "box.example")] == [
            403,
            200,
        ]

        assert browser.get(url).ok
        foreign = [
            {},
            {"Origin": "null"},
            {"Origin": "http://evil.example"},
            {"Origin": "http://127.0.0.1:1"},
        ]
        assert [status("POST", "/items/1", **headers) for headers in foreign] == [403] * 4
        assert (status("GET", "/items/9"), app.item().status) == (404, "review")
        assert (status("POST", "/items/1", Origin=home), app.item().status) == (200, "cancelled")

    assert (app.state / "web-token").stat().st_mode & 0o777 == 0o600
    assert "--port" in app.cli("web", "--port", home.rpartition(":")[2], exits=2).stderr


def test_a_mission_is_drawn_as_its_graph_and_accepted_with_one_key(app, page, address):
    app.project["gate"] = "true"
    app.obey_descriptions()
    app.chain(a=(), b="a", c="a", d="bc")
    app.cli("mission", "create", "<b>Bold</b> plan", *"1234")
    page.goto(address())
    expect(page.locator(".graph .waiting")).to_have_count(3)

    app.cli("work", "--drain")
    page.goto(address())
    expect(page.locator(".row .title")).to_have_text(["unproven <b>Bold</b> plan"])
    page.keyboard.press("j"), press(page, "Enter")
    expect(page.locator(".graph .verified")).to_have_count(4)
    expect(page.locator(".graph path")).to_have_count(4)
    press(page, "a")
    expect(page.locator(".notice.good")).to_contain_text("m1 is accepted")
    assert {item["status"] for item in app.json("list")} == {"done"}


def test_a_revised_result_shows_each_summary_and_the_comment_that_it_answers(app, page, address):
    app.run(bash(FIX), finish(summary="The fix."))
    app.cli("retry", "1", "--comment", "answer.txt:1:Explain <b>this</b>.")
    app.run(bash("touch why.txt"), finish(summary="The reason."))
    page.goto(address())
    page.keyboard.press("j")
    press(page, "Enter")
    expect(page.locator(".said .prose")).to_have_text(["The fix.", "The reason."])
    expect(page.locator(".decide")).to_contain_text("answer.txt:1: Explain <b>this</b>.")


def test_a_proposal_is_read_and_approved_and_its_result_leads_with_the_evidence(app, page, address):
    clarified(app, propose(task_file(title="<img src=x onerror=alert(1)>")))
    page.goto(address())
    expect(page.locator(".group.proposal .row")).not_to_contain_text("Accept")
    page.get_by_role("link", name="Read").click()
    expect(page.locator(".work")).to_contain_text("expected 42, got 41")
    expect(page.locator(".diff summary")).to_contain_text(TEST)

    press(page, "a")
    expect(page.locator(".notice.good")).to_contain_text("Item 1 is approved")
    app.cli("run", "1")

    eventually(lambda: page.reload() and page.locator(".row .tag.proven").count())
