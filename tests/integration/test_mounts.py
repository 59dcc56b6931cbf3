"""A state directory on a network file system is refused. The kernel's table of mounts is scripted."""

from types import SimpleNamespace

import psutil
import pytest

from dispatcher.bootstrap import open_context
from dispatcher.config import load_config
from dispatcher.errors import UsageError
from dispatcher.system.mounts import network_file_system


@pytest.fixture
def mount(monkeypatch):
    table = psutil.disk_partitions(all=True)
    monkeypatch.setattr(psutil, "disk_partitions", lambda all: table)
    return lambda folder, kind: table.append(SimpleNamespace(mountpoint=str(folder), fstype=kind))


def test_the_nearest_and_latest_mount_counts(tmp_path, mount):
    mount(tmp_path / "home", "autofs")
    mount(tmp_path / "home", "nfs4")
    mount(tmp_path / "home/local", "ext4")
    mount(tmp_path / "far away", "fuse.sshfs")
    (tmp_path / "link").symlink_to("far away")

    found = {
        path: network_file_system(tmp_path / path)
        for path in ("home/a/b", "home/local/a", "homely", "link/a")
    }

    assert found == {"home/a/b": "nfs4", "home/local/a": None, "homely": None, "link/a": "fuse.sshfs"}


def test_nothing_is_stored_on_a_network_file_system(app, mount):
    app.save()
    mount(app.root, "cifs")

    with (
        pytest.raises(UsageError, match=r"network file system \(cifs\)"),
        open_context(load_config(app.config)),
    ):
        pass

    assert not (app.root / "state").exists()
