import tomllib

import pytest

from dispatcher.config.editing import as_toml, update_project
from dispatcher.errors import UsageError

SETTINGS = {"setup": "make\n\tdeps", "gate": "grep 'a' \"b\"", "env": {"TZ": "UTC"}}
TABLE = '# top\n[projects."a.b"]\nGate = ""  # why\nenv = { A = "1" }\n\n# lanes\n[lanes.x]\nengine = "y"\n'


@pytest.mark.parametrize(
    "command", ["a", "'", '"', "\"'", "a\\", "'''\"", "\na\n", '"""\n', "a\n''", "é\t\\n"]
)
def test_any_command_is_read_back_as_it_was(command):
    assert tomllib.loads(as_toml({"gate": command})) == {"gate": command}


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeff" + TABLE.replace("\n", "\r\n"),
        TABLE.replace('env = { A = "1" }', 'env.A = "1"'),
        TABLE.replace('env = { A = "1" }', "") + '[projects."a.b".env]\nA = "1"',
        TABLE.replace('env = { A = "1" }', '[projects."a.b".env]\nA = "1"'),
        'projects = { "a.b" = { Gate = "", env = { A = "1" } } }  # top, why, lanes\nlanes.x.engine = "y"',
        'projects."a.b".Gate = ""\nprojects."a.b".env.A = "1"  # top, why, lanes\n[lanes.x]\nengine = "y"',
    ],
    ids=["plain", "bom and crlf", "dotted env", "env last", "env table", "inline", "dotted"],
)
def test_settings_go_into_the_projects_table_however_it_is_written(tmp_path, text):
    (path := tmp_path / "dispatcher.toml").write_bytes(text.encode())

    update_project(path, "a.b", SETTINGS)

    edited = path.read_bytes().decode()
    project = {"Gate": SETTINGS["gate"], "setup": SETTINGS["setup"], "env": {"A": "1", "TZ": "UTC"}}
    assert tomllib.loads(edited.removeprefix("\ufeff")) == {
        "projects": {"a.b": project},
        "lanes": {"x": {"engine": "y"}},
    }
    assert all(word in edited for word in ("# top", "why", "lanes\n" if "\r" not in text else "lanes\r\n"))
    assert edited[0] == text[0] and edited.count("\r\n") == (edited.count("\n") if "\r" in text else 0)


def test_a_new_key_goes_before_the_comment_that_introduces_the_next_table(tmp_path):
    (path := tmp_path / "dispatcher.toml").write_text(TABLE)

    update_project(path, "a.b", {"setup": "make"})

    assert path.read_text() == TABLE.replace("\n\n# lanes", '\nsetup = "make"\n\n# lanes')


def test_a_project_that_only_a_tracker_knows_gets_a_table(tmp_path):
    (path := tmp_path / "dispatcher.toml").write_text('[tracker]\nkind = "agent-gtd"')

    update_project(path, "a.b", SETTINGS)

    assert tomllib.loads(path.read_text()) == {
        "tracker": {"kind": "agent-gtd"},
        "projects": {"a.b": SETTINGS},
    }


def test_a_link_and_the_files_mode_are_kept(tmp_path):
    (real := tmp_path / "real.toml").write_text(TABLE)
    real.chmod(0o600)
    (link := tmp_path / "link.toml").symlink_to(real)

    update_project(link, "a.b", {"gate": "make"})

    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert real.read_text() == TABLE.replace('""', '"make"') and set(tmp_path.glob("*.toml*")) == {real, link}


def test_a_file_that_has_been_broken_is_left_as_it_is(tmp_path):
    (path := tmp_path / "dispatcher.toml").write_text("[projects")

    with pytest.raises(UsageError, match="could not be changed"):
        update_project(path, "a.b", SETTINGS)

    assert path.read_text() == "[projects"
