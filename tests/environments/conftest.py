import pytest

from tests.support.package_index import package_index


@pytest.fixture
def index(tmp_path):
    with package_index(tmp_path) as server:
        yield server
