import pytest

from tests.conformance.desks import seated


@pytest.fixture
def desk(request, shop, monkeypatch):
    with seated(request.param, shop, monkeypatch) as desk:
        yield desk
