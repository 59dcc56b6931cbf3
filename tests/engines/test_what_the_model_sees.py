"""The brief, the tools' results and the project's instructions, from the model's side."""

import json

import pytest

from tests.support.app import FIX, GATE, commit
from tests.support.scripted_model import CHECKS, Step, bash, call, finish


def test_the_brief_has_an_outline_and_says_how_to_use_what_setup_made(app):
    commit(app.repo, {".gitignore": ".venv\n", **{f"src/pkg/m{n}.py": "" for n in range(60)}})
    app.project["setup"] = "mkdir .venv; touch .venv/pyvenv.cfg"
    app.run(bash(FIX), finish())
    for words in (
        "src/pkg/ (60 files)",
        "tests/ (1 file)",
        "has already run",
        ".venv/bin/python",
        "commit message",
    ):
        assert words in app.model.brief


def test_calls_in_one_reply_share_the_room_that_there_is(app):
    line = "    total = sum(row.price * row.count for row in rows)  # line\n"
    commit(app.repo, {f"{name}.py": line * 228 for name in "abcd"} | {"short.py": line})
    four = sum((call("read_file", path=f"{name}.py") for name in "abcd"), Step())
    app.run(four, bash(FIX), finish())
    assert [result.count("total =") for result in app.model.results[:4]] == [228] * 4

    app.lane["context_tokens"] = app.model.window = 16_000
    app.cli("retry", "1", "--fresh")
    app.run(call("read_file", path="a.py") + call("read_file", path="short.py"), bash(FIX), finish())
    long, short = app.model.results[:2]
    shown = long.count("total =")
    assert shown > 80 and long.endswith(f"# line\n[228 lines in all; read on with offset={shown + 1}]")
    assert short == f"1\t{line.rstrip()}"


def test_colours_are_taken_out_of_output_but_not_out_of_files_and_certificates_are_known(app):
    red = r"printf '\033[1;31mred\033[0m\033(B\n'"
    app.project["gate"] = f"{red}; {GATE}"
    app.env["SSL_CERT_FILE"] = "/etc/ssl/company.pem"
    app.run(
        bash(f"{red} | tee a.txt; echo $SSL_CERT_FILE"),
        CHECKS,
        call("read_file", path="a.txt"),
        bash(FIX),
        finish(),
    )
    command, gate, file, _ = app.model.results
    assert (
        command.startswith("red\n/etc/ssl/company.pem\n")
        and "red" in gate.splitlines()
        and "\x1b" not in gate
    )
    assert "\x1b[1;31mred" in file


def test_search_takes_flags_context_and_a_glob(app):
    text = "before\nNeedle 7\nafter\n"
    commit(app.repo, dict.fromkeys(["a.py", "src/b.py", "src/deep/c.ts", "src/d.md"], text))
    searches = {
        "a.py-1-before\na.py:2:Needle 7\na.py-3-after": {
            "pattern": r"(?i)needle \d",
            "path": "a.py",
            "context": 1,
        },
        "a.py:2:Needle 7\nsrc/b.py:2:Needle 7": {"pattern": r"\<Needle\>", "glob": "*.py"},
        "src/b.py:2:Needle 7\nsrc/deep/c.ts:2:Needle 7": {
            "pattern": "Needle",
            "path": "src",
            "glob": "*.{py,ts}",
        },
        "src/deep/c.ts:2:Needle 7": {"pattern": "[[:upper:]]eedle", "glob": "src/**/*.ts"},
    }
    app.run(*(call("search", **arguments) for arguments in searches.values()), bash(FIX), finish())
    assert [result.strip() for result in app.model.results[:4]] == list(searches)


def test_a_search_or_an_edit_that_finds_nothing_says_why(app):
    commit(app.repo, {"tests/deep/a.py": "one\r\ntwo\r\n"})
    steps = (
        call("search", pattern="one$"),
        call("search", pattern="one", glob="tests/*.py"),
        call("search", pattern="three", glob="*.py"),
        call("search", pattern="one("),
        call("edit_file", path="tests/deep/a.py", old="2\ttwo", new="three"),
    )
    app.run(*steps, bash(FIX), finish())
    crlf, no_file, no_match, bad_pattern, numbered, *_ = app.model.results
    assert (crlf.strip(), no_match) == ("tests/deep/a.py:1:one", "[no matches]")
    assert "no file matches" in no_file and "not a valid regular" in bad_pattern
    assert "Leave out the line numbers" in numbered


def test_only_the_last_nudge_says_that_the_run_will_end(app):
    app.run(bash(FIX), *[CHECKS] * 12, exits=20)
    assert ["the run ends" in nudge for nudge in app.model.told.values()] == [False, True]


def test_the_file_tools_change_no_byte_that_the_model_did_not_mean_to(app):
    (app.repo / "mixed.txt").write_bytes(b"one\ntwo\r\nthree\r\ncaf\xe9\nend")
    (app.repo / "dos.txt").write_bytes(b"\xef\xbb\xbfa\r\nb\r\n")
    app.git("add", "."), app.git("commit", "-m", "Add")
    steps = (
        call("edit_file", path="mixed.txt", old="two\nthree\ncaf\ufffd", new="2\nmore\nthree\nthe caf\ufffd"),
        call("write_file", path="dos.txt", content="a\nnew\nb\n"),
    )
    app.git("checkout", app.run(*steps, bash(FIX), finish())["branch"])
    assert (app.repo / "mixed.txt").read_bytes() == b"one\n2\r\nmore\r\nthree\r\nthe caf\xe9\nend"
    assert (app.repo / "dos.txt").read_bytes() == b"\xef\xbb\xbfa\r\nnew\r\nb\r\n"


@pytest.mark.parametrize(("window", "is_cut"), [(128_000, False), (32_000, True)])
def test_long_instructions_are_sent_whole_if_they_fit_and_else_cut_with_a_warning(app, window, is_cut):
    commit(app.repo, {"AGENTS.md": "".join(f"Rule {n}: keep every function short.\n" for n in range(1400))})
    app.lane["context_tokens"] = window
    record = app.run(bash(FIX), finish())
    system = app.model.requests[0]["messages"][0]["content"]
    assert ("Rule 1399:" not in system, "short.\n\n[AGENTS.md is cut here" in system) == (is_cut, is_cut)
    assert ["AGENTS.md" in warning for warning in record["warnings"]] == [True] * is_cut


def test_a_new_edit_and_then_the_same_failure_ends_as_a_loop_after_a_warning(app):
    edits = (call("write_file", path="notes.txt", content=str(number)) for number in range(40))
    record = app.run(*(step for edit in edits for step in (edit, CHECKS)), exits=20)
    assert (record["failure_mode"], record["iterations"], list(app.model.told)) == ("Loop", 40, [20])
    assert "10 times" in json.dumps(app.model.told)
