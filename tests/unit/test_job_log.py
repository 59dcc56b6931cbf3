"""Finding the failing step in a job's log."""

import itertools
import tracemalloc
from datetime import datetime

import pytest

from dispatcher.forges.job_log import failing_steps

EXIT = "##[error]Process completed with exit code 1."
EXITED = "Error: Process completed with exit code 1."
CLEANUP = "Post job cleanup.", "[command]/usr/bin/git version", "Cleaning up orphan processes"


def log(*lines, second=0):
    return [f"2026-01-01T10:00:{second:02}.1234567Z {line}\n".encode() for line in lines]


def period(*seconds):
    return tuple(datetime.fromisoformat(f"2026-01-01T10:00:{second:02}Z") for second in seconds)


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        pytest.param(
            [
                "##[group]Run a",
                "fine",
                "##[group]Run b",
                "##[endgroup]",
                "bad",
                EXIT,
                "##[group]Run c",
                *CLEANUP,
            ],
            f"Run b\nbad\n{EXITED}",
            id="a step between others",
        ),
        pytest.param(
            ["##[group]Run a", "##[error]Expected 1\n  got 2", "##[debug]Finishing", *CLEANUP],
            "Run a\nError: Expected 1\n  got 2",
            id="an action's error of several lines",
        ),
        pytest.param(
            ["##[group]Run a", "bad", EXIT, "Print service container logs: db", "LOG: checkpoint"],
            f"Run a\nbad\n{EXITED}",
            id="a service's output",
        ),
        pytest.param(
            ["##[group]Run a", EXIT, "##[group]Run b", EXIT, "Post job cleanup.", "##[error]No cache"],
            f"Run a\n{EXITED}\n\nRun b\n{EXITED}",
            id="two failed steps and a failed cleanup",
        ),
        pytest.param(
            [
                "##[group]Run ./own",
                "##[start-action display=a;id=b]",
                "##[group]Run a",
                EXIT,
                "##[end-action id=b]",
            ],
            f"Run a\n{EXITED}",
            id="a composite action",
        ),
        pytest.param(
            ["Current runner version", "##[error]Unable to resolve action"],
            "Current runner version\nError: Unable to resolve action",
            id="no step started",
        ),
        pytest.param(["##[group]Run a", "##[group]Run b", "hangs", *CLEANUP], "Run b\nhangs", id="no error"),
        pytest.param(
            ["::group::Fetch", "::endgroup::", "bad", "  ❌  Failure - Main a", "uploaded", "🏁  Job failed"],
            "Fetch\nbad\n  ❌  Failure - Main a",
            id="a runner of Gitea that marks no start",
        ),
        pytest.param(["10%\r50%\r\x1b[1m100%\x1b[0m\r"], "100%", id="a progress bar"),
        pytest.param([], "", id="empty"),
    ],
)
def test_only_what_the_failing_steps_wrote_is_kept(lines, expected):
    assert failing_steps(log(*lines)) == expected


def test_a_step_that_may_fail_is_left_out_though_it_ends_in_the_second_that_the_next_starts():
    lines = log("##[group]Run mypy") + log(EXIT, "##[group]Run pytest", second=5) + log(EXIT, second=9)
    assert failing_steps(lines, [period(5, 9)]) == f"Run pytest\n{EXITED}"
    assert "pytest" in failing_steps(lines, [period(40, 50)])


def test_a_log_may_be_divided_anywhere_and_have_byte_order_marks_crlf_and_bad_bytes():
    data = b"".join(b"\xef\xbb\xbf" + line.replace(b"\n", b"\r\n") for line in log("##[group]Run é", EXIT))
    data = data.replace(b"\r\n", b"\r\n9999-99-99T99:99:99Z \xff\r\n", 1)
    assert failing_steps(bytes([byte]) for byte in data) == f"Run é\n\ufffd\n{EXITED}"


def test_a_long_step_keeps_its_title_and_its_end():
    text = failing_steps(log("##[group]Run make", *(f"line {n} {'x' * 80}" for n in range(1000)), EXIT))

    title, omission, *kept = text.split("\n")
    assert (title, omission) == ("Run make", f"[… {1001 - len(kept)} lines omitted …]")
    assert kept[-2].startswith("line 999 ") and 5_000 < len(text) < 6_100


def test_a_long_line_is_cut_between_words_so_that_no_part_of_a_secret_is_left():
    assert set(failing_steps(log("dummy-secret-0123 " * 100)).split()) == {"dummy-secret-0123", "[…]"}


def test_neither_many_lines_nor_one_endless_line_are_held_in_memory():
    many = itertools.repeat((b"word " * 400 + b"\n") * 30, 100)
    endless = itertools.repeat(b"word " * 12_000, 100)
    tracemalloc.start()
    try:
        text = failing_steps(itertools.chain(many, endless, [b"the end\n"], log(EXIT)))
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert text.endswith(f"word the end\n{EXITED}") and peak < 1_000_000
