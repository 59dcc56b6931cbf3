from pathlib import Path

import pytest

from dispatcher.config import Project
from dispatcher.system.machine_paths import without_paths
from dispatcher.system.state_dir import StateDir

RUN = "20261225-190241-38dd7d"
STATE = "/srv/my state"


@pytest.fixture
def public(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    project = Project(checkout=Path("/data/acme/quiz"), readable=(Path("/usr/share/dict"),))
    return lambda text: without_paths(text, StateDir(Path(STATE)), [project])


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        (f'File "{STATE}/trees/{RUN}-verify/tree/src/a.py", line 3', 'File "src/a.py", line 3'),
        (f"kept in {STATE}/trees/{RUN}/tree.", f"kept in <state_dir>/trees/{RUN}/tree."),
        (f"git fetch '{STATE}/mirrors/quiz.git' 1a2b", "git fetch '<state_dir>/mirrors/quiz.git' 1a2b"),
        ("PATH=/home/ann/bin:/home/ann/.cargo/bin", "PATH=~/bin:~/.cargo/bin"),
        ("cc -I/home/ann/include 2>/home/ann/log", "cc -I~/include 2>~/log"),
        (r"b'failed:\n/home/ann/a.py'", r"b'failed:\n~/a.py'"),
        ("cannot push to '/data/acme/quiz'", "cannot push to '…/quiz'"),
        ("file:///data/acme/quiz/.git", "file://…/quiz/.git"),
        (f"/var/tmp/{RUN}-ab12-x/report.xml", f"…/{RUN}-ab12-x/report.xml"),
        (f"/on/a/host/trees/{RUN}/tree/.github/ci.yml", ".github/ci.yml"),
        ("/on/a/host/mirrors/quiz.git", "…/mirrors/quiz.git"),
    ],
)
def test_a_path_of_the_machine_is_shortened(public, text, shown):
    assert public(text) == shown


@pytest.mark.parametrize(
    "text",
    [
        "GET /api/users and /home/feed/ now give 404",
        "/home/anna, /home/ann.old, plan-b/home/ann and src/home/ann",
        "https://example.org/home/ann/page https://example.org/mirrors/quiz.git",
        f"/usr/share/dict/words, /etc/hosts and refs/dispatcher/{RUN}/wip",
    ],
)
def test_what_only_looks_like_one_stays(public, text):
    assert public(text) == text
