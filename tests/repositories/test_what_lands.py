"""What `accept` lands is what the maintainer's own git would have made."""

import subprocess

import pytest

from tests.support.app import BRANCH, BREAK, FIX, WIP, commit, git, needs

CLAIM = "finish done 'It says 42.'"
MAINTAINER = "Maintainer <maintainer@localhost>"


def landed(app, since, fields):
    return app.git("log", f"--format={fields}", f"{since}..main").split("\n")


@pytest.fixture
def base(app):
    app.project["gate"] = "true"
    return app.git("rev-parse", "main")


def test_every_commit_that_lands_is_by_the_maintainer_and_names_its_lane(app, base):
    app.obey_descriptions()
    app.chain(a="", b="", c="ab")
    app.add(description="touch unclaimed")
    app.cli("work", "--drain")
    app.git("config", "user.email", "me@work.example")

    app.cli("accept", "1", "2", "3", "4")

    facts = landed(app, base, "%ae %ce %(trailers:key=Dispatcher-Lane,valueonly,separator=%x2C)")
    assert set(facts) == {"me@work.example me@work.example local"}
    assert {"a", "b", "c", "unclaimed"} <= {path.name for path in app.repo.iterdir()}


@pytest.fixture
def signing(app):
    key = app.root / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (app.root / "signers").write_text(f"maintainer@localhost {key.with_suffix('.pub').read_text()}")
    app.git("config", "gpg.format", "ssh")
    app.git("config", "gpg.ssh.allowedSignersFile", app.root / "signers")
    app.git("config", "user.signingKey", key)
    app.git("config", "commit.gpgSign", "true")


@needs("ssh-keygen")
@pytest.mark.usefixtures("signing")
@pytest.mark.parametrize("merge", ["merge", "squash"])
def test_every_commit_that_lands_is_signed_and_no_run_asks_for_the_key(app, base, merge):
    app.project["merge"] = merge
    app.git("config", "merge.verifySignatures", "true")
    (app.root / "key").rename(app.root / "away")
    app.obey_descriptions()
    app.chain(a="", b="a", c="")
    app.cli("work", "--drain")
    assert "could not sign" in app.cli("accept", "1", exits=20).stderr
    (app.root / "away").rename(app.root / "key")

    replies = app.json("accept", "1", "2", "3")

    assert landed(app, base, "%G?") == ["G"] * (4 if merge == "merge" else 3)
    assert replies[-1]["decision"]["receipt"]["commit"] == app.git("rev-parse", "main")
    assert (app.branches(), app.json("review")) == (set(), [])


@needs("ssh-keygen")
@pytest.mark.usefixtures("signing")
def test_a_colleagues_commit_on_the_branch_keeps_its_author(app, base):
    app.night(f"{FIX}; {CLAIM}")
    app.git("switch", "--quiet", BRANCH)
    app.git("commit", "--allow-empty", "--author", "Colleague <c@localhost>", "--message", "Theirs")
    app.git("switch", "--quiet", "main")
    app.cli("accept", "1")
    assert "G Colleague Theirs" in landed(app, base, "%G? %an %s")


def test_a_git_that_wants_signatures_is_not_called_a_dirty_checkout(app, base):
    app.night(f"{FIX}; {CLAIM}")
    app.git("config", "merge.verifySignatures", "true")
    message = app.cli("accept", "1", exits=20).stderr
    assert "merge.verifySignatures" in message and "stash" not in message


def test_a_squash_is_one_commit_with_the_summary_and_a_sign_off(app, base):
    app.project.update(merge="SQUASH", signoff=True)
    app.night(f"{FIX}; {CLAIM}")
    moved = commit(app.repo, {"other": "1"})
    app.cli("accept", "1")
    message = app.git("log", "-1", "--format=%B")
    assert landed(app, moved, "%P") == [moved]
    assert "It says 42." in message and message.endswith(f"Signed-off-by: {MAINTAINER}")


@pytest.mark.parametrize("moves", [False, True])
def test_the_message_can_be_given_or_edited_and_keeps_its_trailers(app, base, moves):
    app.night(f"{FIX}; {CLAIM}", f"touch other; {CLAIM}")
    if moves:
        commit(app.repo, {"moved": "1"})
    app.git("config", "core.editor", "f() { echo '# Nothing.' > $1; }; f")
    assert "message is empty" in app.cli("accept", "1", "--edit", exits=2).stderr
    app.git("config", "core.editor", "sed -i '1s/.*/Edited/'")
    shown = "%s, %(trailers:key=Dispatcher-Item,key=Signed-off-by,valueonly,separator=%x2C)"

    app.cli("accept", "1", "--edit")
    assert landed(app, base, shown)[0] == "Edited, 1"
    app.cli("accept", "2", "--signoff", "--message", "#2 is done")
    assert landed(app, base, shown)[0] == f"#2 is done, 2,{MAINTAINER}"


def test_a_git_with_no_identity_still_accepts_and_says_so(app, base, tmp_path):
    (tmp_path / "home" / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    app.night(f"{FIX}; {CLAIM}")
    assert "no user.name" in app.cli("accept", "1").stdout
    assert landed(app, base, "%ae") == ["dispatcher@localhost"]


@pytest.mark.parametrize("is_fetched", [True, False])
def test_a_base_that_is_behind_its_upstream_is_said_to_be(app, is_fetched):
    origin = app.repo
    git(app.root, "clone", "--quiet", "repo", "clone")
    app.repo = app.project["repo"] = app.root / "clone"
    app.night(f"{FIX}; {CLAIM}")
    assert "behind" not in app.cli("review").stdout
    commit(origin, {"theirs": "1"})
    if is_fetched:
        app.git("fetch", "--quiet")
        origin.rename(app.root / "unreachable")

    for command in (["doctor", "--quick"], ["review"]):
        assert "is behind origin/main" in app.cli(*command).stdout
    assert "Only the local branch main has moved" in app.cli("accept", "1").stdout


def test_discard_leaves_a_branch_with_the_maintainers_own_commits_and_says_so(app):
    app.night(f"{BREAK}; finish failed no")
    app.git("switch", "--quiet", WIP), commit(app.repo, {"mine": "1"}), app.git("switch", "main")
    assert "commits of yours" in app.cli("discard", "1").stdout
    assert (app.branches(), app.item().status) == ({WIP}, "cancelled")


def test_a_colleagues_commit_on_a_stacked_branch_keeps_its_author(app):
    app.project.update(gate="true", signoff=True)
    app.obey_descriptions()
    app.chain(a="", b="a")
    app.cli("work", "--drain")
    app.git("switch", "-q", "dispatch/2-make-b")
    (app.repo / "b").write_text("theirs")
    app.git("commit", "-a", "--author", "Colleague <c@localhost>", "--message", "Theirs")
    app.git("switch", "-q", "main")
    app.cli("accept", "1", "2")
    assert "Colleague Maintainer Theirs" in app.git("log", "main", "--format=%an %cn %s")
