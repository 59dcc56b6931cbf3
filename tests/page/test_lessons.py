"""The lessons and the history."""

from datetime import date

from playwright.sync_api import expect

from tests.support.browser import button


def test_a_lesson_is_added_edited_and_removed(app, page, server):
    page.goto(server.start()), page.get_by_role("link", name="Lessons").click()
    form, lesson = page.locator("#new-lesson"), page.locator("#lesson-1")
    form.get_by_label("The lesson").fill("Keep <b>it</b> short.")
    form.get_by_label("Only for items").fill("absent.txt"), button(form, "Add").click()
    expect(page.locator(".notice.bad")).to_contain_text("has no absent.txt")
    form.get_by_label("Only for items").fill("answer.txt"), button(form, "Add").click()
    expect(lesson.locator(".prose")).to_have_text("Keep <b>it</b> short.")

    button(lesson, "Edit").click()
    lesson.get_by_label("The lesson").fill("Keep it brief."), button(lesson, "Save").click()
    expect(lesson.locator(".prose")).to_have_text("Keep it brief.")
    assert [each["files"] for each in app.json("lessons")] == [["answer.txt"]]

    button(lesson, "Remove").click()
    expect(page.locator(".notice.good")).to_have_text("Lesson 1 is removed: Keep it brief.")
    assert app.json("lessons") == []


def test_the_history_has_each_decision_under_its_date(app, page, server):
    app.cli("capture", "one\ntwo"), app.cli("discard", "1", "2")
    app.sql("UPDATE decisions SET details = json_set(details, '$.at', 1e9 + 40000) WHERE item_id = '1'")
    page.goto(server.start()), page.goto(server.at("/history"))
    days = date.today(), date.fromtimestamp(1e9 + 40000)
    expect(page.locator("main h2")).to_have_text([f"{day:%A %-d %B %Y}" for day in days])
    expect(page.locator("main .title")).to_have_text(["two", "one"])
