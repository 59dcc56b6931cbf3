import pytest

from tests.support.fleet import FleetFixture, Temporal


@pytest.fixture(scope="module")
def temporal(tmp_path_factory):
    with Temporal(tmp_path_factory.mktemp("temporal")) as server:
        yield server


@pytest.fixture
def fleet(tmp_path, model, temporal, preloaded):
    with FleetFixture(tmp_path, model, temporal) as app:
        app.preloader = preloaded
        yield app


@pytest.fixture
def app(fleet):
    """A test that is imported into this folder has its attempts made by a host."""
    return fleet
