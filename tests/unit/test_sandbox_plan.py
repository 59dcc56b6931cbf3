"""What a command may reach, read from the plan. Bubblewrap is not run."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from dispatcher.config import Project
from dispatcher.repository.mirror import Mirror
from dispatcher.system.redact import Redactor
from dispatcher.system.state_dir import StateDir
from dispatcher.workspace.access_advice import readable_advice
from dispatcher.workspace.bubblewrap import bwrap_prefix
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.sandbox import Needs, Sandbox, is_outside_the_system
from dispatcher.workspace.sandbox_plan import ROOT, Mount, SandboxPlan
from tests.support.app import git

FOLDERS = "home/.ssh home/.local/bin home/.local/lib home/.local/share home/src/clone state/run/tree"
ELSEWHERE = "data/other data/tool/bin data/tool/lib"
# In /tmp, only the folder on PATH is shown. CI may have its checkout there, and runs as root.
OUTSIDE = [
    folder
    for folder in (Path(__file__).parent, Path("/var/cache"))
    if is_outside_the_system(folder) and os.access(folder, os.W_OK)
]


@pytest.fixture
def disk(tmp_path):
    for name in f"{FOLDERS} {ELSEWHERE}".split():
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
    git(tmp_path, "init", "--quiet", "--bare", "state/mirrors/quiz.git")
    return tmp_path


def plan_for(disk, *, private=True, path=(), replaced=(), **access):
    project = Project(repo=str(disk / "origin"), **{key: [disk / name] for key, name in access.items()})
    checkout = Checkout(disk / "state/run", Mirror(StateDir(disk / "state"), "quiz", project), Redactor())
    sandbox = Sandbox("bwrap", disk / "state", disk / "config.toml", private, [disk / "home/src/clone"])
    environment = {"HOME": str(disk / "home"), "PATH": ":".join(str(disk / name) for name in path)}
    return sandbox.plan(checkout, Needs(project, environment, disk / "temp", replaced_clones=replaced))


def shown(plan, disk):
    return {name for name in f"{FOLDERS} {ELSEWHERE}".split() if plan.shows(disk / name)}


def test_with_nothing_set_a_command_has_the_system_its_tree_and_no_other_file_or_socket(disk):
    plan = plan_for(disk)
    assert shown(plan, disk) == {"state/run/tree"} and plan.at(Path("/usr/bin/env")).kind == "read"
    assert all(
        mount.source.is_relative_to(disk / "state/run") for mount in plan.values() if mount.kind == "write"
    )
    for name in (
        "/home/other/notes",
        "/mnt/c/Users",
        "/srv/www",
        "/var/lib/incus/unix.socket",
        "/run/a.sock",
    ):
        assert not plan.shows(Path(name))


@pytest.mark.skipif(not OUTSIDE, reason="the tests are in /tmp or /opt")
def test_a_toolchain_brings_its_libraries_and_nothing_else_that_is_beside_it(disk):
    with TemporaryDirectory(dir=OUTSIDE[0]) as folder:
        for name in ELSEWHERE.split():
            Path(folder, name).mkdir(parents=True)
        Path(folder, "data/tool/pyvenv.cfg").touch()
        Path(folder, "current").symlink_to("data")
        plan = plan_for(disk, path=["home/.local/bin", Path(folder, "current/tool/bin")])
    assert shown(plan, disk) == {"home/.local/bin", "home/.local/lib", "state/run/tree"}
    assert shown(plan, Path(folder).resolve()) == {"data/tool/bin", "data/tool/lib"}


@pytest.mark.parametrize("key", ["readable", "writable"])
def test_a_listed_folder_shows_neither_credentials_nor_a_clone_in_it_unless_they_are_listed(disk, key):
    assert not {"home/.ssh", "home/src/clone"} & shown(plan_for(disk, **{key: "home"}), disk)
    for name in ("home/.ssh", "home/src/clone"):
        assert shown(plan_for(disk, **{key: name}), disk) == {name, "state/run/tree"}


def test_neither_the_search_path_nor_a_list_shows_what_is_hidden(disk):
    plan = plan_for(disk, path=["/", "home", "home/src/clone", "state"], readable="data", hidden="data")
    assert shown(plan, disk) == {"state/run/tree"}


def test_a_readable_home_keeps_its_credentials_and_its_clone_shows_the_work(disk):
    (disk / "state/run/tree/a.py").touch()
    plan = plan_for(disk, private=False, replaced=[disk / "home/src/clone"])
    assert "home/.local/share" in shown(plan, disk) and not {"home/.ssh", "home/src/clone"} & shown(
        plan, disk
    )
    assert plan[disk / "home/src/clone/a.py"] == Mount("link", disk / "state/run/tree/a.py")


def test_bubblewrap_mounts_the_outer_folder_first_and_makes_a_hidden_one_read_only_last():
    plan = SandboxPlan({Path("/a/b"): Mount("write", Path("/c")), ROOT: Mount("hidden")})
    words = " ".join(bwrap_prefix("bwrap", plan, network=False))
    assert words.endswith("--unshare-net --tmpfs / --bind /c /a/b --remount-ro / --")


def test_advice_names_a_hidden_file_but_none_of_the_system_or_the_checkout_and_no_route():
    own = Path.home() / "state"
    output = (
        f"not found: ~/.toolrc /var/data/a.csv /usr/bin/tool {own}/tree/a.py /api/users https://a.org/var/b"
    )
    assert readable_advice("t", [], output, [own]).endswith('readable = ["~/.toolrc", "/var/data/a.csv"]')
