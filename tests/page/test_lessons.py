"""The lessons and the history."""

from dataclasses import replace
from datetime import date

from playwright.sync_api import expect

from dispatcher.worker.apply import apply_decision
from tests.support.browser import answer_held_back, button


def test_a_lesson_is_added_edited_and_removed(app, page, server):
    page.goto(server.start()), page.get_by_role("link", name="Lessons").click()
    form, lesson = page.locator("#new-lesson"), page.locator("#lesson-1")
    form.get_by_label("The lesson").fill("Keep <b>it</b> short.")
    form.get_by_label("Only for items").fill("absent.txt"), button(form, "Add").click()
    expect(page.locator("#notices .bad")).to_contain_text("has no absent.txt")
    form.get_by_label("Only for items").fill("answer.txt"), button(form, "Add").click()
    expect(lesson.locator(".prose")).to_have_text("Keep <b>it</b> short.")

    button(lesson, "Edit").click()
    lesson.get_by_label("The lesson").fill("Keep it brief."), button(lesson, "Save").click()
    expect(lesson.locator(".prose")).to_have_text("Keep it brief.")
    assert [each["files"] for each in app.json("lessons")] == [["answer.txt"]]

    button(lesson, "Remove").click()
    expect(page.locator(".notice.good")).to_contain_text("Lesson 1 is removed: Keep it brief.")
    assert app.json("lessons") == []


def test_an_editor_stays_open_when_an_earlier_form_is_answered(app, page, server):
    app.cli("lessons", "add", "Keep it short.")
    page.goto(server.start()), page.goto(server.at("/lessons"))
    form, lesson = page.locator("#new-lesson"), page.locator("#lesson-1")
    with answer_held_back(page):
        form.get_by_label("The lesson").fill("Test it."), button(form, "Add").click()
        button(lesson, "Edit").click()
    expect(page.locator("#lesson-2")).to_be_visible()
    expect(form.get_by_label("The lesson")).to_be_empty()
    expect(lesson.get_by_label("The lesson")).to_be_visible()


def test_the_history_has_each_decision_under_its_date(app, page, server):
    app.cli("capture", "one\ntwo"), app.cli("discard", "2")
    with app.context() as context:
        old = replace(context.ledger.decisions.current("2"), item_id="1", at=1e9)
        apply_decision(context, context.ledger.decisions.intend(old), old, lambda: False)
    page.goto(server.start()), page.goto(server.at("/history"))
    days = date.today(), date.fromtimestamp(1e9)
    expect(page.locator("main h2")).to_have_text([f"{day:%A %-d %B %Y}" for day in days])
    expect(page.locator("main .title")).to_have_text(["two", "one"])
