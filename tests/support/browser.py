"""The page in Chromium, at the size of a desktop or of a phone."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.app import eventually

QUIET = "--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"
SIZES = {
    "desktop": {"viewport": {"width": 1280, "height": 800}},
    "phone": {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True},
}
at_both_sizes = pytest.mark.parametrize("page", list(SIZES), indirect=True)
on_a_phone = pytest.mark.parametrize("page", ["phone"], indirect=True)

expect.set_options(timeout=40_000)


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser
        browser.close()


class Server:
    """`dispatcher web`. It comes back on the same port when it is started again."""

    def __init__(self, app):
        self.app = app
        self.port = "0"

    def start(self, *flags):
        """Return the address that it prints."""
        self.process = self.app.start("web", "--port", self.port, *flags)
        address = self.process.stdout.readline().split()[-1]
        self.home, self.token = address.split("/?token=")
        self.port = self.home.rpartition(":")[2]
        return address

    def at(self, path):
        return f"{self.home}{path}"


def row(page, item_id):
    return page.locator(f'.row[data-item="{item_id}"]')


def button(within, name):
    return within.get_by_role("button", name=name)


def press_and_leave(page, key):
    page.wait_for_load_state()  # a test can read a page that is not yet drawn, and whose scripts have not run
    with page.expect_navigation():
        page.keyboard.press(key)


@contextmanager
def answer_held_back(page):
    """The server takes the form that is sent in this block, but the page gets the answer only at its end."""
    held = []

    def hold(route):
        held.append((route, route.fetch())) if route.request.method == "POST" else route.continue_()

    page.route("**", hold)
    yield
    eventually(lambda: page.wait_for_timeout(50) or held)
    ((route, response),) = held
    route.fulfill(response=response)
    page.unroute("**", hold)


def open_retry(page):
    """On a phone the form is behind a button."""
    if page.locator("#open-retry").is_visible():
        page.locator("#open-retry").click()


def fits_the_screen(page):
    return page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def hold_gate(app):
    """From now on, a gate waits until the function that is returned has been called."""
    app.project["gate"] = f"until [ -e {app.root}/go ]; do sleep 0.05; done"
    return (app.root / "go").touch
