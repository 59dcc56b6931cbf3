"""Commit messages, against a real commit-msg hook and the real commitlint."""

import json
import re
import subprocess
import sys

import pytest

from dispatcher.scaffold.conventions import propose_commit_pattern
from dispatcher.scaffold.project_files import ProjectFiles
from tests.support.app import BRANCH, FIX, WIP, commit, hook
from tests.support.engine_setups import installed
from tests.support.scripted_model import bash, call
from tests.unit.test_conventions import CONFIGS

PATTERN = r"^(fix|feat|chore)(\(\w+\))?: [a-z]"


def subject(app, revision="main"):
    return app.git("log", "-1", "--format=%s", revision)


def commitlint(folder):
    program = installed("commitlint/node_modules/.bin/commitlint")
    (folder / "node_modules").symlink_to(program.removesuffix("/.bin/commitlint"))
    return program


def assert_hook_takes_all_since(app, base):
    """Have git make each commit again, with its hook."""
    names = app.git("rev-list", f"{base}..main").split()
    assert names
    for name in names:
        app.git("commit", "--quiet", "--allow-empty", "--reuse-message", name)
    with pytest.raises(AssertionError, match="Not conventional"):
        app.git("commit", "--allow-empty", "--message", "Not conventional")


@pytest.fixture
def strict(app):
    """The hook spares no merge, and allows no long line."""
    app.project["commit_pattern"] = PATTERN
    script = (
        """head -1 "$1" | grep -qE '^(fix|feat|chore)(\\([a-z]+\\))?: [a-z]' && ! grep -qE '.{101}' "$1" """
    )
    return lambda: hook(app.repo / ".git", "commit-msg", f'{script} || {{ cat "$1"; exit 1; }}')


def test_a_subject_that_does_not_match_is_refused_before_the_gate_runs(app):
    app.project["commit_pattern"] = PATTERN
    app.git("commit", "--allow-empty", "--message", "feat: an example")
    claims = (call("finish", disposition="done", summary="One.", subject=each) for each in (None, "fix: add"))

    record = app.run(bash(FIX), *claims)

    first, *_, last = (json.dumps(request["messages"]) for request in app.model.requests)
    assert "feat: an example" in first and json.dumps(PATTERN)[1:-1] in first
    assert "so it would be:\\n\\n    Fix the answer" in last
    assert (record["subject"], subject(app, BRANCH)) == ("fix: add", "fix: add")
    assert (record["claims"]["check_failed"], record["claims"]["accepted"]) == (1, 1)
    assert app.cli("logs", "1").stdout.count("verifying the claim") == 1


def test_an_engine_that_never_matches_fails_and_its_work_can_be_accepted(app, strict):
    base = app.git("rev-parse", "main")
    app.agent(f"{FIX}; finish done 'Done.' --subject 'Did it'")
    record = app.run(exits=20)
    assert (record["failure_mode"], app.read(WIP)) == ("ClaimRefused", "42")

    app.cli("accept", "1")

    assert [subject(app), subject(app, "main^2")] == ["chore: merge item 1 into main", "chore: did it"]
    strict()
    assert_hook_takes_all_since(app, base)


def test_the_maintainer_words_a_subject_that_the_worker_cannot(app):
    app.agent(FIX, max_nudges=0)
    app.project["commit_pattern"] = r"^\[QUIZ-\d+\] "
    app.run(exits=20)
    refusal = app.cli("accept", "1", exits=2)
    assert "--message" in refusal.stdout + refusal.stderr

    app.cli("accept", "1", "--message", "[QUIZ-7] Add one")

    assert subject(app) == subject(app, "main^2") == "[QUIZ-7] Add one"


@pytest.mark.parametrize(
    "claim",
    [
        "finish done Added one. --subject 'fix: a'",
        "finish --subject='fix: a' done 'Added one.'",
        "finish done --subject \"$(printf '\\033[1mfix:  a\\n\\nSigned-off-by: X <x@y>')\" 'Added one.'",
    ],
)
def test_finish_takes_a_subject_anywhere_and_only_its_first_line(app, claim):
    app.agent(f"{FIX}; {claim}")
    app.run()
    assert app.git("log", "-1", "--format=%B", BRANCH).startswith("fix: a\n\nAdded one.\n\nDispatcher-Item")


def test_a_claim_that_has_waited_for_its_base_keeps_its_subject(app):
    suite = "import unittest\nclass T(unittest.TestCase):\n    def test_other(self): assert {}\n"
    commit(app.repo, {"test_other.py": suite.format(False)})
    app.project |= {"gate": f"{sys.executable} -B -m unittest", "commit_pattern": PATTERN}
    app.agent(f"{FIX}; finish done Added. --subject 'fix: add one'")
    assert app.run(exits=1)["cause"] == "base"
    commit(app.repo, {"test_other.py": suite.format(True)})

    (record,) = app.json("work", "--drain")

    assert (record["iterations"], subject(app, record["branch"])) == (0, "fix: add one")


def test_a_pattern_that_is_no_regular_expression_is_an_error_of_the_config(app):
    app.project["commit_pattern"] = "^(fix"
    assert re.search("commit_pattern.*regular expression", app.cli("list", exits=2).stderr)


@pytest.mark.parametrize("merge", ["merge", "squash"])
def test_a_revised_result_lands_with_its_first_subject_and_without_the_notes(app, merge):
    program = commitlint(app.repo)
    base = commit(app.repo, {".commitlintrc.json": '{"extends": ["@commitlint/config-conventional"]}'})
    app.project |= {"merge": merge, "commit_pattern": PATTERN}
    app.agent(f"{FIX}; finish done '{'Add one to it. ' * 20}{'x' * 120}' --subject 'fix(quiz): add one'")
    app.run()
    app.git("commit", "--allow-empty", "--message", "chore: move on")
    app.cli("retry", "1", "--note", "Acme will not pay unless there is a tweak.")
    summary = "Add a tweak. You said that Acme will not pay unless there is one.\n\nReply: Agreed."
    app.agent(f"touch tweak; finish done '{summary}'")
    app.run()
    assert "Reply: Agreed." in app.cli("review", "1").stdout

    app.cli("accept", "1")

    log = app.git("log", "--format=%B", f"{base}..main")
    assert "Add a tweak." in log and "Acme" not in log and "Agreed" not in log
    assert subject(app, "main^2" if merge == "merge" else "main") == "fix(quiz): add one"
    hook(app.repo / ".git", "commit-msg", f'exec {program} --edit "$1" >&2')
    assert_hook_takes_all_since(app, base)


@pytest.mark.parametrize("merge", ["merge", "squash"])
def test_all_that_a_mission_lands_passes_the_hook(app, strict, merge):
    base = commit(app.repo, {"answer.txt": "42\n"})
    app.project["merge"] = merge
    app.obey_descriptions()
    for name in "ab":
        app.add(description=f"touch {name}; finish done Made. --subject 'feat: make {name}'")
    app.cli("mission", "create", "Both letters", "1", "2")
    app.cli("work", "--drain")

    app.cli("accept", "m1")

    assert ("feat: make a" in app.git("log", "--format=%s", "main")) == (merge == "merge")
    strict()
    assert_hook_takes_all_since(app, base)


@pytest.mark.parametrize(("files", "good", "bad"), [CONFIGS[0], CONFIGS[2]])
def test_commitlint_agrees_with_the_pattern_that_is_proposed_for_it(tmp_path, files, good, bad):
    program = commitlint(tmp_path)
    for name, text in files.items():
        (tmp_path / name).write_text(text.removeprefix("\ufeff"))
    pattern = propose_commit_pattern(ProjectFiles(tmp_path, frozenset(files)), []).pattern
    for each in good + bad:
        linted = subprocess.run([program], input=each, text=True, cwd=tmp_path, capture_output=True)
        assert (linted.returncode == 0) == bool(re.search(pattern, each)), linted.stdout + linted.stderr


def test_neither_a_subject_nor_a_summary_switches_the_forges_checks_off(app):
    app.night(f"{FIX}; finish done 'It works [CI skip].' --subject 'Fix it [skip ci]'")
    message = app.git("log", "-1", "--format=%B", app.json("show", "1")["runs"][0]["branch"])
    assert "Fix it (skip ci)" in message and "(CI skip)" in message
