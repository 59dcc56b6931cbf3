import pytest

from tests.support.servers import noting_server


@pytest.fixture
def app(app):
    app.sandboxed()
    app.project["gate"] = "true"
    return app


@pytest.fixture
def listed():
    with noting_server("listed") as server:
        yield server


@pytest.fixture
def unlisted():
    with noting_server("unlisted") as server:
        yield server
