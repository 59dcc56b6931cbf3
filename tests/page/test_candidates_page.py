"""Comparing candidates, taking another, and their lanes' wins."""

import pytest
from playwright.sync_api import expect

from tests.support.app import eventually
from tests.support.browser import button, fits_the_screen
from tests.support.candidates import LONG, RIGHT, candidates


@pytest.mark.parametrize("page", ["phone"], indirect=True)
def test_another_candidate_is_read_and_accepted(app, page, server):
    candidates(app, long=LONG, short=RIGHT)
    app.run()
    page.goto(server.start()), page.goto(server.at("/items/1"))
    table = page.locator("#candidates")
    expect(table).to_contain_text("short was chosen. It changes 2 lines, and long changes 7 lines.")
    expect(page.locator("#diff")).not_to_contain_text("extra.txt")
    assert fits_the_screen(page)

    table.get_by_role("link", name="long", exact=True).click()
    expect(page.locator("#diff")).to_contain_text("extra.txt")
    expect(page.locator("#retry")).to_have_count(0)
    button(page, "Accept long").click()
    eventually(lambda: app.item().status == "done")
    assert app.read("main", "extra.txt").startswith("1")

    page.goto(server.at("/lanes"))
    expect(page.get_by_label("The candidates of best").get_by_role("row", name="long")).to_contain_text(
        "1 of 1"
    )
