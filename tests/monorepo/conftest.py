import pytest

from tests.support.app import commit


@pytest.fixture
def app(app):
    """A project in services/api. The top's answer is right, so a gate that started there would pass."""
    commit(app.repo, {"answer.txt": "42\n", "services/api/answer.txt": "41\n", "web/answer.txt": "41\n"})
    app.project["workdir"] = "services/api"
    return app
