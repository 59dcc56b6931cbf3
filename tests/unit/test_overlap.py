"""Which projects' tests may run in two checkouts at once."""

import socket
from pathlib import Path
from types import SimpleNamespace

import pytest

from dispatcher.config import Project
from dispatcher.worker.overlap import may_overlap

SANDBOXED = SimpleNamespace(is_remote=False, sandbox=True)


@pytest.mark.parametrize(
    ("entry", "may"),
    [
        ("packages.example.org", True),
        ("db.example.org:5432", False),
        ("localhost", False),
        ("192.168.1.4", False),
        ("*", False),
    ],
)
def test_a_host_that_may_be_a_shared_service_keeps_them_apart(entry, may):
    assert may_overlap(Project(network=[entry]), SANDBOXED) is may
    assert may_overlap(Project(network=[entry], parallel_gates=True), SANDBOXED)


def test_so_does_a_socket_that_they_can_read(tmp_path, monkeypatch):
    def may(path):
        return may_overlap(Project.model_construct(readable=(path,)), SANDBOXED)

    assert may(tmp_path) and may(tmp_path / "missing") and not may(Path("/run"))
    monkeypatch.chdir(tmp_path)  # a socket's path has to be short
    with socket.create_server(".s.PGSQL.5432", family=socket.AF_UNIX):
        assert not may(tmp_path) and not may(tmp_path / ".s.PGSQL.5432")
