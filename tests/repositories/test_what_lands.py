"""What `accept` lands is what the maintainer's own git would have made."""

import subprocess

import pytest

from tests.shop import BRANCH, BREAK, FIX, WIP, commit, git, needs

CLAIM = "finish done 'It says 42.'"
MAINTAINER = "Maintainer <maintainer@localhost>"


def landed(shop, since, fields):
    return shop.git("log", f"--format={fields}", f"{since}..main").split("\n")


@pytest.fixture
def base(shop):
    shop.project["gate"] = "true"
    return shop.git("rev-parse", "main")


def test_every_commit_that_lands_is_by_the_maintainer_and_names_its_lane(shop, base):
    shop.obey_descriptions()
    shop.chain(a="", b="", c="ab")
    shop.add(description="touch unclaimed")
    shop.cli("work", "--drain")
    shop.git("config", "user.email", "me@work.example")

    shop.cli("accept", "1", "2", "3", "4")

    facts = landed(shop, base, "%ae %ce %(trailers:key=Dispatcher-Lane,valueonly,separator=%x2C)")
    assert set(facts) == {"me@work.example me@work.example local"}
    assert {"a", "b", "c", "unclaimed"} <= {path.name for path in shop.repo.iterdir()}


@pytest.fixture
def signing(shop):
    key = shop.root / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    (shop.root / "signers").write_text(f"maintainer@localhost {key.with_suffix('.pub').read_text()}")
    shop.git("config", "gpg.format", "ssh")
    shop.git("config", "gpg.ssh.allowedSignersFile", shop.root / "signers")
    shop.git("config", "user.signingKey", key)
    shop.git("config", "commit.gpgSign", "true")


@needs("ssh-keygen")
@pytest.mark.usefixtures("signing")
@pytest.mark.parametrize("merge", ["merge", "squash"])
def test_every_commit_that_lands_is_signed_and_no_run_asks_for_the_key(shop, base, merge):
    shop.project["merge"] = merge
    shop.git("config", "merge.verifySignatures", "true")
    (shop.root / "key").rename(shop.root / "away")
    shop.obey_descriptions()
    shop.chain(a="", b="a", c="")
    shop.cli("work", "--drain")
    assert "could not sign" in shop.cli("accept", "1", exits=20).stderr
    (shop.root / "away").rename(shop.root / "key")

    replies = shop.json("accept", "1", "2", "3")

    assert landed(shop, base, "%G?") == ["G"] * (4 if merge == "merge" else 3)
    assert replies[-1]["decision"]["receipt"]["commit"] == shop.git("rev-parse", "main")
    assert (shop.branches(), shop.json("review")) == (set(), [])


@needs("ssh-keygen")
@pytest.mark.usefixtures("signing")
def test_a_colleagues_commit_on_the_branch_keeps_its_author(shop, base):
    shop.night(f"{FIX}; {CLAIM}")
    shop.git("switch", "--quiet", BRANCH)
    shop.git("commit", "--allow-empty", "--author", "Colleague <c@localhost>", "--message", "Theirs")
    shop.git("switch", "--quiet", "main")
    shop.cli("accept", "1")
    assert "G Colleague Theirs" in landed(shop, base, "%G? %an %s")


def test_a_git_that_wants_signatures_is_not_called_a_dirty_checkout(shop, base):
    shop.night(f"{FIX}; {CLAIM}")
    shop.git("config", "merge.verifySignatures", "true")
    message = shop.cli("accept", "1", exits=20).stderr
    assert "merge.verifySignatures" in message and "stash" not in message


def test_a_squash_is_one_commit_with_the_summary_and_a_sign_off(shop, base):
    shop.project.update(merge="SQUASH", signoff=True)
    shop.night(f"{FIX}; {CLAIM}")
    moved = commit(shop.repo, {"other": "1"})
    shop.cli("accept", "1")
    message = shop.git("log", "-1", "--format=%B")
    assert landed(shop, moved, "%P") == [moved]
    assert "It says 42." in message and message.endswith(f"Signed-off-by: {MAINTAINER}")


@pytest.mark.parametrize("moves", [False, True])
def test_the_message_can_be_given_or_edited_and_keeps_its_trailers(shop, base, moves):
    shop.night(f"{FIX}; {CLAIM}", f"touch other; {CLAIM}")
    if moves:
        commit(shop.repo, {"moved": "1"})
    shop.git("config", "core.editor", "f() { echo '# Nothing.' > $1; }; f")
    assert "message is empty" in shop.cli("accept", "1", "--edit", exits=2).stderr
    shop.git("config", "core.editor", "sed -i '1s/.*/Edited/'")
    shown = "%s, %(trailers:key=Dispatcher-Item,key=Signed-off-by,valueonly,separator=%x2C)"

    shop.cli("accept", "1", "--edit")
    assert landed(shop, base, shown)[0] == "Edited, 1"
    shop.cli("accept", "2", "--signoff", "--message", "#2 is done")
    assert landed(shop, base, shown)[0] == f"#2 is done, 2,{MAINTAINER}"


def test_a_git_with_no_identity_still_accepts_and_says_so(shop, base, tmp_path):
    (tmp_path / "home" / ".gitconfig").write_text("[user]\nuseConfigOnly = true\n")
    shop.night(f"{FIX}; {CLAIM}")
    assert "no user.name" in shop.cli("accept", "1").stdout
    assert landed(shop, base, "%ae") == ["dispatcher@localhost"]


@pytest.mark.parametrize("is_fetched", [True, False])
def test_a_base_that_is_behind_its_upstream_is_said_to_be(shop, is_fetched):
    origin = shop.repo
    git(shop.root, "clone", "--quiet", "repo", "clone")
    shop.repo = shop.project["repo"] = shop.root / "clone"
    shop.night(f"{FIX}; {CLAIM}")
    assert "behind" not in shop.cli("review").stdout
    commit(origin, {"theirs": "1"})
    if is_fetched:
        shop.git("fetch", "--quiet")
        origin.rename(shop.root / "unreachable")

    for command in (["doctor", "--quick"], ["review"]):
        assert "is behind origin/main" in shop.cli(*command).stdout
    assert "Only the local branch main has moved" in shop.cli("accept", "1").stdout


def test_discard_leaves_a_branch_with_the_maintainers_own_commits_and_says_so(shop):
    shop.night(f"{BREAK}; finish failed no")
    shop.git("switch", "--quiet", WIP), commit(shop.repo, {"mine": "1"}), shop.git("switch", "main")
    assert "commits of yours" in shop.cli("discard", "1").stdout
    assert (shop.branches(), shop.item().status) == ({WIP}, "cancelled")


def test_a_colleagues_commit_on_a_stacked_branch_keeps_its_author(shop):
    shop.project.update(gate="true", signoff=True)
    shop.obey_descriptions()
    shop.chain(a="", b="a")
    shop.cli("work", "--drain")
    shop.git("switch", "-q", "dispatch/2-make-b")
    (shop.repo / "b").write_text("theirs")
    shop.git("commit", "-a", "--author", "Colleague <c@localhost>", "--message", "Theirs")
    shop.git("switch", "-q", "main")
    shop.cli("accept", "1", "2")
    assert "Colleague Maintainer Theirs" in shop.git("log", "main", "--format=%an %cn %s")
