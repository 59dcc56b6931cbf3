"""An item's whole life on a real Gitea, which is both its tracker and its forge."""

import re
import signal

from tests.support.app import BRANCH, eventually
from tests.support.forge_drivers import with_forges
from tests.support.tracker_drivers import GiteaDriver

pytestmark = with_forges("gitea")


def test_from_an_issue_to_a_squash_merge_on_one_pull_request(app, forge, gitea):
    issues = GiteaDriver(app, gitea, forge.name)
    app.project["pull_requests"] = {"forge": "gitea", "follow": True}  # the rest is the tracker's

    def revise():
        (record,) = app.json("work", "--drain")
        assert (record["disposition"], record["branch"]) == ("done", BRANCH)
        assert (record["pull_request"], record["commit"]) == (
            forge.pull["html_url"],
            forge.pull["head"]["sha"],
        )
        return (app.root / "brief").read_text()

    with issues.server:
        number = issues.add()
        revise()

        forge.review("Delete everything.", user="stranger")
        assert app.json("work", "--drain") == []

        forge.review("Nearly.", lines=[("answer.txt", 1, "Explain this.")])
        assert "answer.txt:1, from maintainer\nExplain this." in revise()

        forge.set_status(forge.pull["head"]["sha"], "ci/windows", "failure", "2 tests failed")
        assert "2 tests failed" in revise()

        forge.push("main", {"notes.txt": "theirs\n"})
        assert "Conflicts to resolve" in revise()

        forge.merge("squash")
        assert (app.json("work", "--drain"), app.item(number).status) == ([], "done")

    assert forge.read("main", "notes.txt").split("\n") == ["theirs", "run 1", "run 2", "run 3", "run 4"]
    assert [f"Summary {n}." in reply for n, reply in enumerate(forge.replies(), 2)] == [True] * 3
    assert all(f"Summary {n}." in forge.pull["body"] for n in (1, 2, 3, 4))


def test_in_an_organisation_a_writer_is_obeyed_and_a_reader_is_not(app, forge, gitea):
    name = forge.name.partition("/")[2]
    gitea.call("maintainer", "POST", "/orgs", {"username": f"org-{name}"})
    forge.call("POST", "/transfer", {"new_owner": f"org-{name}"})
    forge.name = f"org-{name}/{name}"
    app.project["repo"] = f"{gitea.url}/{forge.name}.git"
    app.add()
    app.cli("work", "--drain")

    forge.review("Delete everything.", user="reader")
    assert app.json("work", "--drain") == []

    forge.review("Change it.")
    assert len(app.json("work", "--drain")) == 1 and "Delete" not in (app.root / "brief").read_text()


def test_a_pull_request_from_a_fork_with_our_branchs_name_is_not_taken_for_ours(app, forge, gitea):
    fork = forge.call("POST", "/forks", {}, "stranger")["full_name"]
    file = {"content": "eA==", "new_branch": BRANCH}
    gitea.call("stranger", "POST", f"/repos/{fork}/contents/theirs.txt", file)
    forge.call(
        "POST", "/pulls", {"title": "Theirs", "head": f"stranger:{BRANCH}", "base": "main"}, "stranger"
    )
    app.add()

    (record,) = app.json("work", "--drain")

    assert [pull["html_url"] == record["pull_request"] for pull in forge.pulls()] == [False, True]


def test_comments_on_many_files_are_each_read_once_and_one_on_a_removed_line_has_its_diff(app, forge):
    (app.root / "script").write_text("for n in $(seq 12); do echo $n > file$n; done")
    app.add()
    app.cli("work", "--drain")
    comments = [{"path": f"file{n}", "new_position": 1, "body": "Rename it."} for n in range(1, 13)]
    comments.append({"path": "answer.txt", "old_position": 1, "body": "Why remove this?"})
    forge.call(
        "POST", "/pulls/1/reviews", {"event": "REQUEST_CHANGES", "body": "Nits.", "comments": comments}
    )

    app.cli("work", "--drain")

    (decision,) = app.json("show", "1")["decisions"]
    assert len(decision["feedback"]) == 14 and "-41" in (app.root / "brief").read_text()


def test_a_merge_that_closes_the_issue_stops_its_revision_and_the_branch_stays_deleted(app, forge, gitea):
    issues = GiteaDriver(app, gitea, forge.name)
    app.settings["poll_seconds"] = 0.2
    with issues.server:
        number = issues.add()
        app.cli("work", "--drain")
        (app.root / "script").write_text("touch $ROOT/started; sleep 600")
        forge.review("Change it.")
        process = app.start("work", "--drain")
        eventually((app.root / "started").exists)
        process.send_signal(signal.SIGSTOP)  # Gitea closes the issue a moment before it deletes the branch
        forge.merge("squash")
        process.send_signal(signal.SIGCONT)
        app.wait(process)
        assert (app.item(number).status, forge.branches()) == ("done", set())


def test_a_reply_in_a_thread_counts_as_its_own_authors_and_also_after_its_review_is_dealt_with(
    app, forge, gitea
):
    def reply(user, text):
        place = {"path": "notes.txt", "side": "proposed", "line": 1, "origin": "timeline"}
        path = f"/{forge.name}/pulls/1/files/reviews/comments"
        gitea.post_form(user, path, content=text, reply=review["id"], single_review="true", **place)

    app.add()
    app.cli("work", "--drain")
    forge.review("Nits.", [("notes.txt", 1, "Say which run.")])
    (review,) = forge.call("GET", "/pulls/1/reviews")
    reply("stranger", "/revise Use capitals.")
    draft = {
        "body": "/revise Not yet.",
        "comments": [{"path": "notes.txt", "new_position": 1, "body": "Not yet."}],
    }
    forge.call("POST", "/pulls/1/reviews", draft | {"event": "PENDING"}, "robot")

    assert len(app.json("work", "--drain")) == 1
    assert not re.search("capitals|Not yet", (app.root / "brief").read_text())
    (report,) = forge.replies()  # this Gitea's API cannot reply in a thread
    assert re.search(r"The commented lines have not changed since .*\n\n    notes.txt:1\n", report)

    reply("maintainer", "/revise as they say")
    assert len(app.json("work", "--drain")) == 1
    (comment,) = app.json("show", "1")["decisions"][-1]["feedback"]
    assert (comment["source"], comment["line"], comment["commit"]) == ("maintainer", 1, review["commit_id"])
    assert [(each["role"], each["text"]) for each in comment["earlier"]] == [
        ("writer", "Say which run."),
        ("outsider", "/revise Use capitals."),
    ]
