import contextlib
import sqlite3

import pytest

from dispatcher.database import sha3
from dispatcher.ledger import Ledger


@pytest.fixture
def ledger(tmp_path):
    with contextlib.closing(Ledger(tmp_path / "ledger")) as ledger:
        yield ledger


@pytest.fixture
def sql(ledger, tmp_path):
    """A hand at the sqlite3 prompt, which has this function too."""
    with contextlib.closing(sqlite3.connect(tmp_path / "ledger", isolation_level=None)) as connection:
        connection.create_function("sha3", 1, sha3)
        yield connection.execute
