"""A result that conflicts with the base is put right by a run, and is read again before it lands."""

import pytest

from tests.support.app import BRANCH, FIX, commit
from tests.support.scripted_model import CHECKS, bash, finish

KEEP_BOTH = r"sed -i '/^[<=>]\{7\}/d' log.txt"


def brief(app):
    return (app.root / "brief").read_text()


def agent(app, script):
    app.agent(f"cat > $ROOT/brief; {script}", max_nudges=0)


def first_run(app, script):
    agent(app, f"{FIX}; {script}; finish done 'The feature.'")
    return app.run()


@pytest.fixture
def conflicting(app):
    """Items 1 and 2 both add to log.txt, and item 2 has landed."""
    commit(app.repo, {"log.txt": "start\n"})
    app.night(*(f"{FIX}; echo {word} >> log.txt; finish done 'Add {word}.'" for word in ("one", "two")))
    app.cli("accept", "2")
    return app.git("rev-parse", BRANCH)


def test_a_retry_starts_with_markers_and_is_told_what_the_base_gained(app, conflicting):
    agent(app, f"cp log.txt $ROOT/seen; {KEEP_BOTH}; finish done 'Keep both.'")
    app.cli("retry", "1")

    (record,) = app.json("work", "--drain")

    assert (app.root / "seen").read_text() == "start\n<<<<<<< main\ntwo\n=======\none\n>>>>>>> this task\n"
    assert "- log.txt:" in brief(app) and "(item 2)" in brief(app)
    assert app.branches() == {BRANCH} and app.git("rev-parse", f"{BRANCH}^1") == conflicting
    assert record["base"] == app.git("rev-parse", "main")
    app.cli("accept", "1")
    assert app.read("main", "log.txt") == "start\ntwo\none" and "<<<<<<<" not in app.git(
        "log", "-p", "-m", "main"
    )


def test_a_refusal_stays_in_the_row_and_out_of_the_bulk_accept_until_the_branch_changes(app):
    first_run(app, "touch feature")
    app.project["gate"] = "test ! -e strict -o ! -e feature"
    commit(app.repo, {"strict": ""})
    app.cli("accept", "1", exits=20)

    assert "merged with main" in app.json("review", "1")["refused"]["reason"]
    assert "has refused it" in app.cli("review").stdout and app.json("accept", "--verified") == []

    agent(app, "rm strict; finish done 'Remove it.'")
    app.cli("accept", "--verified", "--resolve", exits=10)
    assert "Failed check: the gate" in brief(app) and app.json("review", "1")["refused"] is None


def test_resolve_lands_nothing_and_shows_the_resolution_by_itself(app, conflicting):
    agent(app, f"{KEEP_BOTH}; finish done 'Keep both.'")
    tip = app.git("rev-parse", "main")

    (reply,) = app.json("accept", "1", "--resolve", exits=10)

    assert (app.git("rev-parse", "main"), app.item().status) == (tip, "review")
    assert reply["revision"]["branch"] == BRANCH and reply["decision"] is None
    resolution = app.json("review", "1")["resolution_diff"]
    assert "-<<<<<<< main" in resolution and "answer.txt" not in resolution
    assert "HOW THE CONFLICTS WERE RESOLVED" in app.cli("review", "1").stdout
    assert app.json("review", "1")["warnings"] == []
    app.cli("accept", "1", "--resolve")
    message = app.git("log", "-1", "--format=%B", "main")
    assert message.index("Add one.") < message.index("Keep both.")


@pytest.mark.parametrize(
    ("theirs", "ours", "resolution"),
    [
        ("a\ntheirs\n", "echo ours >> file", "echo both > file"),
        ("\0theirs", r"printf '\0ours' > file", r"printf '\0both' > file"),
        (None, "echo ours >> file", "rm file; touch other"),
        ("a\ntheirs\n", "rm file", "rm file"),
        ("a\ntheirs\n", "rm file; ln -s answer.txt file", "rm -f file file~*; echo both > file"),
        ("Title\n=======\ntheirs\n", "echo ours >> file", r"printf 'Title\n=======\nboth\n' > file"),
    ],
    ids=["text", "binary", "they deleted", "we deleted", "symbolic link", "a heading like a marker"],
)
def test_a_claim_is_refused_until_the_conflict_is_resolved(app, theirs, ours, resolution):
    commit(app.repo, {"file": "a\n"})
    first = first_run(app, ours)
    if theirs:
        commit(app.repo, {"file": theirs})
    else:
        app.git("rm", "--quiet", "file")
        app.git("commit", "--quiet", "--message", "Remove")

    agent(app, "git add -A; finish done 'It is fine.'")
    (reply,) = app.json("accept", "1", "--resolve", exits=20)
    assert reply["revision"]["disposition"] == "failed" and app.git("rev-parse", BRANCH) == first["commit"]
    assert "conflict" in app.cli("accept", "1", exits=20).stderr

    agent(app, f"{resolution}; finish done Resolved.")
    assert app.run()["branch"] == BRANCH and "- file" in brief(app)
    app.cli("accept", "1")
    assert app.branches() == set() and "<<<<<<<" not in app.git("log", "-p", "-m", "main")


@pytest.mark.parametrize("merge", ["merge", "squash"])
@pytest.mark.parametrize("commands", [["1 2 3"], ["--verified"], ["1", "3 2"]])
def test_blockers_that_conflict_are_resolved_by_their_dependent_and_land_with_it(app, commands, merge):
    app.project["merge"] = merge
    commit(app.repo, {"log.txt": "start\n"})
    app.obey_descriptions()
    blockers = [
        app.add(description=f"{FIX}; echo {word} | tee {word} >> log.txt; finish done ok") for word in "ab"
    ]
    app.add(after=blockers, description=f"grep -q '^>>>>>>> item 2' log.txt && {KEEP_BOTH}; finish done ok")

    assert [run["disposition"] for run in app.json("work", "--drain")] == ["done"] * 3

    replies = [reply for words in commands for reply in app.json("accept", *words.split())]
    assert [reply["decision"]["verb"] for reply in replies] == ["accepted"] * 3 and app.branches() == set()
    assert {app.item(item_id).status for item_id in "123"} == {"done"}
    assert app.read("main", "log.txt") == "start\na\nb" and [app.read("main", name) for name in "ab"] == [
        "a",
        "b",
    ]


@pytest.mark.parametrize("renamer", ["engine", "base"])
def test_renaming_a_file_does_not_resolve_its_conflict(app, renamer):
    text = "".join(f"line {n}\n" for n in range(30))
    commit(app.repo, {"log.txt": text})
    first_run(app, "echo ours >> log.txt")
    commit(app.repo, {"log.txt": f"{text}theirs\n"})
    agent(app, "git mv log.txt new.txt; finish done Moved." if renamer == "engine" else "true")
    app.cli("accept", "1", "--resolve", exits=20)
    if renamer == "base":
        app.git("mv", "log.txt", "new.txt")
        app.git("commit", "--quiet", "--message", "Rename")

    agent(app, "finish done 'It is fine.'")
    record = app.run(exits=20)

    assert record["conflicts"] == ["new.txt"] and "markers in new.txt" in record["exit_check"]["reason"]


def test_a_resolution_may_add_a_heading_that_looks_like_a_marker(app, conflicting):
    agent(app, r"printf 'Changes\n=======\none\ntwo\n' > log.txt; finish done Resolved.")
    app.cli("accept", "1", "--resolve", exits=10)


def test_a_persons_edit_outlives_the_landing_of_one_conflicting_blocker(app):
    text = "".join(f"line {n}\n" for n in range(10))
    commit(app.repo, {"log.txt": text})
    app.obey_descriptions()
    blockers = [app.add(description=f"{FIX}; echo {word} >> log.txt; finish done ok") for word in "ab"]
    app.add(after=blockers, description=f"{KEEP_BOTH}; touch c$$; finish done ok")
    branch = app.json("work", "--drain")[-1]["branch"]
    app.git("switch", "--quiet", branch)
    commit(app.repo, {"log.txt": f"mine\n{text}a\nb\n"})
    app.git("switch", "--quiet", "main")
    app.cli("accept", "1")
    app.cli("retry", "3")

    (record,) = app.json("work", "--drain")

    assert app.read(record["branch"], "log.txt").startswith("mine\n")


def test_run_checks_fails_on_markers_and_the_review_says_which_side_was_dropped(app):
    commit(app.repo, {"logo": "\0old"})
    app.run(bash(rf"{FIX}; printf '\0ours' > logo"), finish())
    commit(app.repo, {"logo": "\0theirs"})
    app.cli("retry", "1")

    app.run(CHECKS, bash(r"printf '\0ours' > logo"), finish())

    assert "there are markers in logo" in app.model.results[0] and "passed" not in app.model.results[0]
    assert "logo is as in this task, so the change from main is dropped" in app.cli("review", "1").stdout


@pytest.mark.parametrize("attempts", [1, 2])
def test_a_resolution_that_drops_a_change_of_the_base_stays_out_of_the_bulk_accept(
    app, conflicting, attempts
):
    agent(app, rf"printf 'start\none\n' > log.txt; finish {'done' if attempts == 1 else 'failed'} Mine.")
    app.cli("accept", "1", "--resolve", exits=(10, 20))
    if attempts == 2:  # this one starts with no conflict
        agent(app, "finish done Mine.")
        app.run()

    warning = 'It undoes a change of main in log.txt: it removes text of "two".'
    assert warning in app.cli("accept", "--verified").stderr and warning in app.comment
    assert app.read("main", "log.txt") == "start\ntwo"


def test_a_persons_merge_that_drops_a_change_of_the_base_gets_the_same_warning(app, conflicting):
    app.git("switch", "--quiet", BRANCH)
    app.git("merge", "--strategy-option=ours", "--no-edit", "main")
    app.git("switch", "--quiet", "main")
    assert 'it removes text of "two"' in app.cli("review", "1").stdout
    app.cli("accept", "1")
    assert app.read("main", "log.txt") == "start\none"


@pytest.mark.parametrize(
    "script", ["true", "git reset --quiet --hard"], ids=["markers left", "work taken out"]
)
def test_an_answer_that_the_work_is_not_needed_closes_the_item_and_keeps_its_branch(app, conflicting, script):
    agent(app, f"{script}; finish answered 'Item 2 has done it.'")
    tip = app.git("rev-parse", "main")
    app.cli("accept", "1", "--resolve", exits=20)

    assert f"still on {BRANCH}" in app.cli("accept", "1").stdout

    assert (app.item().status, app.git("rev-parse", "main", BRANCH)) == ("done", f"{tip}\n{conflicting}")
