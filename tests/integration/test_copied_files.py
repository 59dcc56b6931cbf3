"""What the entries of `copy` stand for, in a real clone."""

import pytest

from dispatcher.config import Project, load_config
from dispatcher.system.copied_files import copied_paths
from dispatcher.system.redact import Redactor
from dispatcher.system.state_dir import StateDir
from tests.support.app import git, repository

NEVER = """node_modules/a/.env api/.venv/.env .git/.env state/trees/1/tree/.env .env-py/pyvenv.cfg
    target/CACHEDIR.TAG target/.env nested/.git nested/.env api/dispatcher.toml"""
UNTRACKED = ".env api/.env.local app/[id]/.env .envs/local/django certs/a.pem certs/b.pem"


@pytest.fixture
def clone(tmp_path):
    clone = repository(tmp_path / "clone", {"api/.env.example": "API_KEY=change-me-please\n"})
    StateDir(clone / "state").create()
    for name in f"{NEVER} {UNTRACKED}".split():
        (clone / name).parent.mkdir(parents=True, exist_ok=True)
        (clone / name).touch()
    (clone / "loop").symlink_to(".")
    (clone / ".env.dangling").symlink_to("absent")
    return clone


@pytest.mark.parametrize(
    ("entries", "paths"),
    [
        ("**/.env*", ".env .envs/local/django api/.env.local app/[id]/.env"),
        ("**", UNTRACKED),
        (".env*", ".env .envs/local/django"),
        ("*/.env.?????", "api/.env.local"),
        ("!./api **/.env* !**/django", ".env app/[id]/.env"),
        ("api/**", "api/.env.local"),
        ("certs/[a].pem", "certs/a.pem"),
        ("app/[id]/.env", "app/[id]/.env"),
        ("app/[id]/.e*", "app/[id]/.env"),
        ("app/[absent]/.env", "app/[absent]/.env"),
        ("certs **/*.pem", "certs"),
        ("node_modules absent", "node_modules absent"),
        ("node_modules/*/.env *.absent", ""),
    ],
)
def test_a_pattern_matches_the_projects_untracked_files_and_a_path_stands_for_itself(clone, entries, paths):
    project = Project(copy=entries.split(), copy_from=clone)
    assert sorted(copied_paths(project)) == sorted(paths.split())


def test_the_secrets_of_matched_files_are_masked_and_the_placeholders_of_tracked_ones_are_not(clone):
    (clone / "api/.env.local").write_text("API_KEY=s3cret-value\n")
    redact = Redactor.of(Project(copy=["**/.env*"], copy_from=clone))
    assert redact("s3cret-value change-me-please") == "[redacted] change-me-please"


def test_a_linked_worktree_knows_what_it_tracks(clone, tmp_path):
    git(clone, "worktree", "add", "--quiet", tmp_path / "linked")
    assert copied_paths(Project(copy=["**"], copy_from=tmp_path / "linked")) == []


@pytest.mark.parametrize(
    ("keys", "folder"),
    [
        ('repo = ".."', ""),
        ('repo = "https://forge.example/a.git"\nworkdir = "api"', ""),
        ('repo = "https://forge.example/a.git"', "api"),
    ],
)
def test_a_config_in_a_subfolder_copies_from_the_top(clone, keys, folder):
    (config := clone / "api/dispatcher.toml").write_text(f'[projects.a]\ngate = "true"\n{keys}\n')
    assert load_config(config).projects["a"].copy_from == clone / folder
