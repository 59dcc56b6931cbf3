"""Which config and which project a folder belongs to."""

import os
from pathlib import Path

import pytest

from dispatcher.config import find_config, load_config
from dispatcher.config.repository_urls import repository_key, without_login
from dispatcher.config.search import NoConfig
from dispatcher.errors import UsageError
from dispatcher.intake.projects import project_here
from tests.support.app import git, repository


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    root = repository(tmp_path / "work" / "widgets", {"src/file": ""})
    monkeypatch.chdir(root / "src")
    return root


def config_in(folder, **repos):
    path = folder / "dispatcher.toml"
    path.write_text(
        "".join(f'[projects.{name}]\nrepo = "{repo}"\ngate = "true"\n' for name, repo in repos.items())
    )
    return path


def test_the_nearest_config_above_is_found_but_none_at_a_ceiling(checkout, monkeypatch):
    outer = config_in(checkout.parent)
    assert find_config(None) == outer
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", f"/nowhere:{checkout.parent}")
    with pytest.raises(NoConfig):
        find_config(None)
    assert config_in(checkout) == find_config(None)


def test_a_linked_worktree_finds_the_config_of_its_main_checkout_first(checkout, tmp_path, monkeypatch):
    git(checkout, "worktree", "add", "--quiet", tmp_path / "linked")
    config_in(tmp_path)
    monkeypatch.chdir(tmp_path / "linked" / "src")
    assert config_in(checkout) == find_config(None)


def test_another_users_config_is_used_only_in_its_own_folder(checkout, monkeypatch):
    theirs = config_in(checkout)
    if os.geteuid() == 0:
        os.chown(theirs, 12345, 12345)
    else:  # only root can give a file away, but anyone can link to one of root's
        theirs.unlink()
        theirs.symlink_to("/etc/passwd")
    with pytest.raises(NoConfig):
        find_config(None)
    monkeypatch.chdir(checkout)
    assert find_config(None) == theirs


@pytest.mark.parametrize(
    "url",
    [
        "git@forge.example:acme/widgets.git",
        "forge.example:/acme/widgets",
        "ssh://git@forge.example:2222/acme/widgets.git/",
        "https://me:hunter22@Forge.Example/Acme/Widgets",
        "git://forge.example/acme/widgets.git",
    ],
)
def test_each_spelling_of_a_url_names_the_same_repository_and_no_other(url):
    assert repository_key(url) == repository_key("https://forge.example/acme/widgets")
    assert repository_key(url) != repository_key("https://forge.example/other/widgets")
    assert repository_key(url) != repository_key("https://other.example/acme/widgets")


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://token@forge.example/a.git", "https://forge.example/a.git"),
        ("https://me:p@ss/word@forge.example/a", "https://forge.example/a"),
        ("ssh://git:hunter22@forge.example/a", "ssh://git@forge.example/a"),
        ("https://forge.example:8443/@scope/a", "https://forge.example:8443/@scope/a"),
        ("git@forge.example:a", "git@forge.example:a"),
    ],
)
def test_a_login_is_taken_out_of_a_url(url, expected):
    assert without_login(url) == expected


def test_the_project_is_that_of_the_checkout_its_worktree_or_a_clone(checkout, tmp_path, monkeypatch):
    git(tmp_path, "clone", "--quiet", "--bare", repository(tmp_path / "seed", {"file": ""}), "gadgets.git")
    repos = {"widgets": checkout, "gadgets": "gadgets.git", "far": "https://forge.example/acme/far"}
    config = load_config(config_in(tmp_path, **repos))
    git(checkout, "worktree", "add", "--quiet", tmp_path / "linked")
    git(tmp_path, "clone", "--quiet", f"file://{tmp_path}/gadgets", "clone")
    git(repository(tmp_path / "far", {"file": ""}), "remote", "add", "upstream", "short:far.git")
    git(tmp_path, "config", "--global", "url.git@forge.example:acme/.insteadOf", "short:")

    def project_in(folder):
        monkeypatch.chdir(tmp_path / folder)
        return project_here(config, is_fallback_config=True)

    found = [project_in(folder) for folder in (checkout / "src", "linked/src", "clone", "far", Path.home())]
    assert found == ["widgets", "widgets", "gadgets", "far", None]
    with pytest.raises(UsageError, match="--project"):
        project_in("seed")
    assert project_here(config, is_fallback_config=False) is None


def test_a_checkout_of_two_projects_chooses_neither(checkout, tmp_path):
    config = load_config(config_in(tmp_path, api=checkout, site=checkout))
    with pytest.raises(UsageError, match=r"api, site.*--project"):
        project_here(config, is_fallback_config=False)
