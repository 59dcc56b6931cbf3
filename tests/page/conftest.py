import shutil

import pytest

from tests.support.browser import SIZES, Server, chromium


@pytest.fixture(scope="module")
def browser():
    """While it is open, Playwright has an event loop running, beside which no other suite could run one."""
    if not shutil.which("chromium"):
        pytest.skip("chromium is not installed")
    with chromium() as browser:
        yield browser


@pytest.fixture
def server(app):
    return Server(app)


@pytest.fixture
def page(browser, request):
    """Fails the test if a script throws, a dialog opens, or anything is asked of another host."""
    trouble = []

    def on_console(message):
        if message.type == "error" and "Failed to load resource" not in message.text:
            trouble.append(message.text)

    with browser.new_context(**SIZES[getattr(request, "param", "desktop")]) as context:
        context.on("weberror", lambda error: trouble.append(error.error))
        context.on("dialog", trouble.append)
        context.on("console", on_console)
        context.on(
            "request", lambda sent: sent.url.startswith("http://127.0.0.1:") or trouble.append(sent.url)
        )
        context.on("response", lambda answer: answer.status == 500 and trouble.append(answer.url))
        yield context.new_page()
    assert not trouble
