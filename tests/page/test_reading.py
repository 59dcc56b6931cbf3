"""A morning on the page, from each kind of result to its decision."""

import requests
from playwright.sync_api import expect

from tests.support.app import FIX, eventually
from tests.support.browser import at_both_sizes, button, on_a_phone, press_and_leave, row
from tests.support.clarifying import TEST, agents, capture, clarified, propose, task_file
from tests.support.scripted_model import CHECKS, HANG, bash, finish, forever, say

CLAIM = "finish done ok"


def test_a_morning_by_keyboard(app, page, server):
    app.night(f"{FIX}; {CLAIM}", f"{FIX}; touch junk", "finish blocked 'Which cup?'")
    page.goto(server.start())
    assert "token" not in page.url

    page.keyboard.press("j"), press_and_leave(page, "Enter")
    expect(page.locator(".diff .added .text")).to_have_text("42")
    press_and_leave(page, "a")
    expect(page.locator("h1")).to_contain_text("2")
    expect(page.locator(".notice.good")).to_contain_text("Item 1 is accepted")
    assert (app.read("main"), app.item().status) == ("42", "done")

    press_and_leave(page, "d")
    expect(page.locator(".said")).to_contain_text("Which cup?")
    assert app.branches() == set()
    page.keyboard.press("r"), page.keyboard.type("a metric one, and do add jam")
    press_and_leave(page, "Control+Enter")
    assert (app.item("3").status, app.item("3").comments[-1].text) == (
        "ready",
        "a metric one, and do add jam",
    )

    expect(page.locator("h1")).to_have_text("Nothing to decide")
    expect(page.locator("#notices")).to_contain_text("Item 3")
    expect(page.locator("#undo")).to_have_count(0)  # it would undo the discard, which is no longer named


def test_accepting_all_verified_shows_why_one_was_refused_and_the_lane_gets_its_figures(app, page, server):
    app.project["gate"] = "! test -e left -a -e right || { echo 'not both'; exit 1; }"
    app.lane.update(input_usd_per_million=5000, output_usd_per_million=25_000)  # a dollar a reply
    app.model.script(bash("touch left"), finish(), bash("touch right"), finish())
    app.add(), app.add(), app.cli("work", "--drain")
    page.goto(server.start())

    page.get_by_role("button", name="Accept 2 without warnings").click()

    expect(row(page, 2).locator(".refusal")).to_contain_text("It was not merged")
    expect(page.locator("h1")).to_have_text("1 to decide")
    row(page, 2).get_by_role("link", name="Read why").click()
    expect(page.locator("#refusal pre")).to_contain_text("not both")
    with page.expect_navigation():
        button(page, "Discard").click()
    page.get_by_role("link", name="Lanes").click()
    expect(page.locator(".lanes td")).to_have_text(["local", "50%", "1 of 2", "2", "$4.00", "$4.00"])


def test_a_branch_that_changed_after_it_was_shown_is_not_accepted(app, page, server):
    (record,) = app.night(f"{FIX}; {CLAIM}")
    page.goto(server.start())
    unseen = app.git("commit-tree", "-p", record["commit"], "-m", "Unseen", f"{record['commit']}^{{tree}}")
    app.git("branch", "--force", record["branch"], unseen)
    page.get_by_role("button", name="Accept", exact=True).click()
    expect(page.locator("#notices")).to_contain_text("changed since you looked")


def test_hostile_text_is_shown_as_text(app, page, server):
    hostile = """<script>alert(1)</script><img src=x onerror=alert(2)>"'{{7*7}}</pre></textarea>"""
    app.add(hostile, description=hostile, criteria=(hostile,))
    app.project["gate"] = "cat ./*.html; true"
    write = f"cat > '<img src=x>.html' <<'END'\n{hostile}\u202e\nEND\nprintf '\\377' > $(printf 'odd\\377')"
    app.run(say(hostile) + bash(write), finish(summary=hostile))
    page.goto(server.start())

    for link, text in [(".title", hostile), ("text=Transcript", f"{hostile}<U+202E>"), (".brand", hostile)]:
        expect(page.locator("main")).to_contain_text(text)
        expect(page.locator("main :is(script, img)")).to_have_count(0)
        page.locator(link).first.click()


def test_a_spin_is_plain_to_see_and_a_live_run_keeps_itself_up_to_date(app, page, server):
    app.run(bash(FIX), forever(CHECKS), exits=20)
    app.model.script(bash(f"until [ -e {app.root}/go ]; do sleep 0.05; done"), bash("echo onwards"), HANG)
    app.start("run", app.add("Under way"))
    eventually(lambda: app.model.requests)
    page.goto(server.start())

    expect(page.locator(".running")).to_contain_text("until")
    (app.root / "go").touch()
    expect(page.locator(".running")).to_contain_text("onwards")

    page.get_by_role("link", name="Fix the answer").click()
    expect(page.locator(".steps li").last).to_contain_text("× 3")  # noqa: RUF001
    cells = [cell.get_attribute("class").split() for cell in page.locator(".strip li").all()]
    assert [cell[0] for cell in cells] == ["changed", "looked", *["repeated"] * 9]
    assert [number for number, cell in enumerate(cells, 1) if "nudge" in cell] == [5, 8]


def test_the_theme_follows_the_system_until_it_is_chosen(app, page, server):
    def is_dark():
        return int(page.evaluate("getComputedStyle(document.body).backgroundColor")[4:].split(",")[0]) < 128

    page.emulate_media(color_scheme="dark")
    page.goto(server.start())
    assert is_dark()
    page.keyboard.press("t"), page.reload()
    assert not is_dark()


def test_only_the_token_from_this_very_page_gets_in(app, server):
    app.night(f"{FIX}; {CLAIM}")
    url = server.start("--allow-host", "box.example")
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


def test_a_mission_is_drawn_as_its_graph_and_accepted_with_one_key(app, page, server):
    app.project["gate"] = "true"
    app.obey_descriptions()
    app.chain(a=(), b="a", c="a", d="bc")
    app.cli("mission", "create", "<b>Bold</b> plan", *"1234")
    page.goto(server.start())
    expect(page.locator(".graph .waiting")).to_have_count(3)

    app.cli("work", "--drain")
    page.reload()
    expect(page.locator(".row .title")).to_have_text(["unproven <b>Bold</b> plan"])
    page.keyboard.press("j"), press_and_leave(page, "Enter")
    expect(page.locator(".graph .verified")).to_have_count(4)
    expect(page.locator(".graph path")).to_have_count(4)
    press_and_leave(page, "a")
    expect(page.locator(".notice.good")).to_contain_text("m1 is accepted")
    assert {item["status"] for item in app.json("list")} == {"done"}


def test_a_revised_result_shows_each_summary_and_the_comment_that_it_answers(app, page, server):
    app.run(bash(FIX), finish(summary="The fix."))
    app.cli("retry", "1", "--comment", "answer.txt:1:Explain <b>this</b>.")
    app.run(bash("touch why.txt"), finish(summary="The reason."))
    page.goto(server.start())
    page.keyboard.press("j")
    press_and_leave(page, "Enter")
    expect(page.locator(".turn .prose")).to_have_text(
        ["The fix.", "answer.txt:1: Explain <b>this</b>.", "The reason."]
    )
    page.set_viewport_size({"width": 1280, "height": 400}), press_and_leave(page, "f")
    expect(page.locator(".diff").first).to_be_in_viewport()
    press_and_leave(page, "s")
    expect(page.locator(".diff summary code")).to_have_text(["why.txt"])


def test_a_proposal_is_read_and_approved_and_its_result_leads_with_the_evidence(app, page, server):
    clarified(app, propose(task_file(title="<img src=x onerror=alert(1)>")))
    page.goto(server.start())
    expect(page.locator(".group.proposal .row")).not_to_contain_text("Accept")
    page.get_by_role("link", name="Read").click()
    expect(page.locator(".work")).to_contain_text("expected 42, got 41")
    expect(page.locator(".diff summary")).to_contain_text(TEST)

    press_and_leave(page, "a")
    expect(page.locator(".notice.good")).to_contain_text("Item 1 is approved")
    app.cli("run", "1")

    expect(page.locator(".row .tag.proven")).to_be_visible()


@at_both_sizes
def test_a_line_goes_from_the_capture_box_to_a_merge(app, page, server):
    agents(app)
    page.goto(server.start())
    page.locator("#thoughts").fill("answer is off")
    button(page, "Capture").click()
    button(page.locator("#captured"), "Clarify").click()
    row(page, 1).get_by_role("link", name="Read").click()

    page.get_by_role("link", name=f"Edit {TEST}").click()
    page.locator("textarea").fill("grep -qx 42 answer.txt || { echo 'my own words'; exit 1; }\n")
    button(page, "Save").click()
    expect(page.locator("#diff")).to_contain_text("my own words")
    button(page, "Approve").click()

    page.locator("#queue .title").click()
    button(page, "Run now").click()
    expect(page.locator(".headline .tag.proven")).to_be_visible()
    button(page, "Accept").click()
    expect(page.locator(".notice.good")).to_contain_text("Item 1 is accepted")
    assert app.read("main") == "42" and "my own words" in app.read("main", TEST)


@on_a_phone
def test_a_conflict_stands_out_and_is_resolved_with_one_button(app, page, server):
    resolve = "sed -i '/^[<=>]\\{7\\}/d' notes"
    app.night(*(f"{FIX}; if [ -e notes ]; then {resolve}; else echo {n} > notes; fi; {CLAIM}" for n in "ab"))
    page.goto(server.start())
    conflict, summary = row(page, 2).locator(".conflict"), row(page, 2).locator(".what p").first
    colour = "each => getComputedStyle(each).color"
    assert "item 1" in conflict.inner_text() and conflict.evaluate(colour) != summary.evaluate(colour)

    button(row(page, 1), "Accept").click()
    button(row(page, 2), "Resolve").click(trial=True)
    row(page, 2).locator(".id").click(), page.keyboard.press("R")
    button(row(page, 2), "Accept").click()

    expect(row(page, 2)).to_contain_text("Accepted")
    assert sorted(app.read("main", "notes").split()) == ["a", "b"]


def test_an_earlier_attempt_has_its_diff_and_its_receipt(app, page, server):
    app.run(bash("echo 40 > answer.txt"), finish("failed"), exits=20)
    app.cli("retry", "1", "--fresh")
    app.run(bash(FIX), finish())
    page.goto(server.start()), page.goto(server.at("/items/1"))
    page.locator("#conversation").get_by_text("Diff and receipt").click()
    expect(page.locator(".diff .added .text")).to_have_text("40")
    expect(page.locator("#receipt")).to_contain_text("expected 42, got 40")


def test_a_repository_that_cannot_be_reached_gets_a_hint(app, page, server):
    app.night(f"{FIX}; {CLAIM}")
    address = server.start()
    app.repo.rename(app.root / "elsewhere")
    page.goto(address)
    expect(page.locator(".banner")).to_contain_text("cannot be reached")
    expect(page.locator(".banner")).to_contain_text(" ago, at ")


def test_a_browser_without_the_token_can_paste_it(page, server):
    server.start()
    page.goto(server.home)
    page.get_by_label("Token").fill(server.token), page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Nothing to decide")


def test_a_note_is_remembered_and_a_suggested_lesson_and_an_agents_gate_are_approved(app, page, server):
    app.night(f"{FIX}; finish done \"$(printf 'Fixed.\\nLesson: Run make first.')\"")
    with app.context() as context:
        context.ledger.agent_requests.propose_gate(capture(app), "make check")
    page.goto(server.start())
    button(page, "Tell later runs").click()
    button(page.locator("#gates", has_text="make check"), "Approve").click()
    expect(page.locator("#gates")).to_have_count(0)
    row(page, 1).locator(".title").click()
    page.get_by_label("remember").check(), page.locator("#note").fill("Use tabs.")
    press_and_leave(page, "Control+Enter")
    assert [(each["text"], each["state"]) for each in app.json("lessons")] == [
        ("Run make first.", "active"),
        ("Use tabs.", "active"),
    ]
    assert (app.item("2").status, app.item("2").gate) == ("ready", "make check")
