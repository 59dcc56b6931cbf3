"""Editing a proposal's tests before it is approved, and after."""

from playwright.sync_api import expect

from tests.support.browser import button, fits_the_screen, on_a_phone
from tests.support.clarifying import CHECK, TEST, clarified


def save(page, link, text):
    page.get_by_role("link", name=f"{link} {TEST}").click()
    page.locator(".editor textarea").fill(text)
    with page.expect_navigation():
        button(page, "Save").click()


def test_an_edited_test_is_approved_only_beside_its_new_failure(app, page, server):
    clarified(app)
    page.goto(server.start()), page.goto(server.at("/items/1"))

    save(page, "Edit", "true\n")
    expect(page.locator("#failed-proof")).to_contain_text("passes on the base")
    expect(button(page, "Approve")).to_have_count(0)

    app.cli("edit", "1", "--test", TEST, "--file", "-", stdin=CHECK.replace("42", "43"))
    page.reload()
    expect(button(page, "Approve")).to_have_count(0)
    button(page, "Prove it again").click()
    expect(page.locator("#proof")).to_contain_text("expected 43, got 41")
    button(page, "Approve").click()
    expect(page.locator(".notice.good")).to_contain_text("Item 1 is approved")


@on_a_phone
def test_an_approved_test_is_read_and_amended_but_not_over_a_newer_text(app, page, server):
    clarified(app), app.cli("approve", "1")
    page.goto(server.start()), page.goto(server.at("/items/1"))
    tests = page.locator("#approved-tests")
    tests.locator("summary").click()
    expect(tests.locator("pre")).to_have_text(CHECK)

    amended = f"# {'wide ' * 40}\n{CHECK}"
    save(page, "Amend", amended)
    tests.locator("summary").click()
    expect(tests.locator("pre")).to_have_text(amended)
    assert fits_the_screen(page)

    page.get_by_role("link", name=f"Amend {TEST}").click()
    app.cli("edit", "1", "--test", TEST, "--file", "-", stdin=f"# newer\n{CHECK}")
    page.locator(".editor textarea").fill("# older"), button(page, "Save").click()
    expect(page.locator("#notices .bad")).to_contain_text("has had that text changed")
    page.goto(server.at("/items/1"))
    expect(tests).to_contain_text("# newer")
