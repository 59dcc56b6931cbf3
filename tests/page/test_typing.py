"""What is typed is never lost in silence, and never applied in silence to something newer."""

from playwright.sync_api import expect

from tests.support.app import FIX, commit, eventually
from tests.support.browser import answer_held_back, button, on_a_phone, open_retry, row
from tests.support.clarifying import CHECK, TEST, clarified, editor


def comment(page, text):
    page.locator(".diff .added .text").first.click()
    page.keyboard.type(text), button(page, "Save").click()


def test_the_page_is_not_drawn_until_its_scripts_listen(page, server):
    held = []
    is_drawn = "() => performance.getEntriesByType('paint').length > 0"
    page.route("**/dom.js", lambda route: held.append(route))
    page.goto(server.start(), wait_until="commit")
    expect(page.locator("#thoughts")).to_be_attached()
    eventually(lambda: page.wait_for_timeout(500) or held)
    assert not page.evaluate(is_drawn)
    held[0].continue_()
    eventually(lambda: page.evaluate(is_drawn))


def test_what_is_typed_while_a_form_is_being_sent_stays(app, page, server):
    page.goto(server.start())
    box = page.locator("#thoughts")
    box.fill("first thought")
    with answer_held_back(page):
        box.press("Control+Enter"), page.keyboard.type("\nsecond tho")
    expect(page.locator("#notices")).to_contain_text("Captured 1 item")
    page.keyboard.type("ught")
    page.reload()
    expect(box).to_have_value("second thought")


@on_a_phone
def test_a_draft_of_a_test_belongs_to_the_version_that_it_was_typed_on(app, page, server):
    clarified(app)
    page.goto(server.start()), page.goto(server.at(f"/items/1?edit={TEST}"))
    text, drafts = page.locator("textarea"), page.locator(".drafts")
    assert text.evaluate("box => box.scrollWidth > box.clientWidth")  # its one long line is not wrapped
    text.fill(mine := f"{CHECK} # mine\n")
    page.reload()
    expect(text).to_have_value(mine)
    expect(drafts).to_contain_text("not saved yet")

    editor(app, 'echo "# newer" >> "$1"'), app.cli("edit", "1", "--test", TEST)
    page.reload()
    expect(text).to_have_value(f"{CHECK}\n# newer\n")
    expect(drafts).to_contain_text("# mine")

    button(drafts, "Use it instead").click(), button(page, "Save").click()
    expect(page.locator("#diff")).to_contain_text("# mine")
    page.go_back()
    expect(text).to_have_value(mine)
    button(page, "Save").click()
    expect(page.locator("#diff")).to_contain_text("# mine")


def test_a_decision_that_leaves_comments_unsent_asks_first_and_keeps_them(app, page, server):
    app.night(f"{FIX}; finish done ok")
    page.goto(server.start()), page.goto(server.at("/items/1"))
    comment(page, "Why 42?"), page.locator("#note").fill("And the rest?")
    question = page.get_by_role("dialog", name="Not sent")
    button(page, "Accept").click()
    expect(question).to_contain_text("1 line comment and 1 note on item 1")
    button(question, "Go back").click()

    page.goto(server.home)
    button(page, "Accept 1 without warnings").click(), button(question, "Go back").click()
    button(row(page, 1), "Discard").click(), button(question, "Discard anyway").click()
    expect(row(page, 1)).to_contain_text("Discarded")
    page.goto(server.at("/items/1"))
    expect(page.locator("#unsent")).to_contain_text("answer.txt:1: Why 42?")
    button(page, "Restore").click()
    expect(page.locator("#note")).to_have_value("And the rest?")
    expect(page.locator(".line-comment")).to_contain_text("Why 42?")


@on_a_phone
def test_comments_on_a_branch_that_has_moved_are_shown_and_go_with_their_old_lines(app, page, server):
    app.agent(f"cat > $ROOT/brief; {FIX}; finish done ok")
    app.cli("run", app.add())
    page.goto(server.start()), page.goto(server.at("/items/1"))
    comment(page, "Why 42?"), open_retry(page), page.locator("#note").fill("And the rest?")
    (branch,) = app.branches()
    app.git("checkout", branch), commit(app.repo, {"answer.txt": "mine\n42\n"}), app.git("checkout", "main")

    eventually(lambda: page.reload() and page.locator(".diff .added", has_text="mine").count())
    expect(page.locator(".line-comment")).to_have_count(0)
    open_retry(page)
    expect(page.locator("#line-comments")).to_contain_text("the branch has changed")
    expect(page.locator("#note")).to_have_value("")
    button(page, "Use it").click()
    with answer_held_back(page):
        button(page.locator("#retry"), "Retry").last.click()
        expect(page.locator("#retry")).to_have_count(0)  # a refresh takes the form away
    page.wait_for_url(f"{server.home}/")

    note = app.item().comments[-1].text
    assert note == 'And the rest?\n\nOn answer.txt:1 of an earlier version, which read "42": Why 42?'
    page.goto(server.at("/items/1"))
    expect(page.locator("#unsent")).to_be_hidden()


def test_resolve_carries_the_note_and_the_comments(app, page, server):
    app.agent(f"cat > $ROOT/brief; {FIX}; finish done ok")
    app.cli("run", app.add())
    commit(app.repo, {"answer.txt": "40\n"})
    page.goto(server.start()), page.goto(server.at("/items/1"))
    comment(page, "Why 42?"), page.locator("#note").fill("And the rest?")
    button(page, "Resolve").click()
    expect(page.locator("#notices")).to_contain_text("The run of item 1 has ended")
    brief = (app.root / "brief").read_text()
    assert all(text in brief for text in ("Conflicts to resolve", "Why 42?", "And the rest?"))
    expect(page.locator("#line-comments li, .drafts")).to_have_count(0)
