"""A gate of several lines fails when a person would say that it has."""

import subprocess

import pytest

from dispatcher.system.shell import combine_gates, stopping_at_first_failure


def passes(gate, folder):
    return subprocess.run(["sh", "-c", stopping_at_first_failure(gate)], cwd=folder).returncode == 0


@pytest.mark.parametrize(
    "gate",
    [
        "false\ntrue",
        "false\r\ntrue\r\n",
        "! true\ntrue",
        "test -e missing && test -e .\ntrue",
        "false && echo ok\ntrue",
        "false\ntrue || exit $?",
        "grep -q 42 /dev/null && touch ok\ntrue",
        "cd missing && make\ntrue",
        "for n in 1 2; do\n  test $n = 2\ndone\ntrue",
        "true &&\n  false\n# a comment\n",
        "false\nstatus=$?\necho cleaning up\nexit $status",
        "true\nif true; then",
    ],
)
def test_a_failure_on_any_line_fails_the_gate(gate, tmp_path):
    assert not passes(gate, tmp_path)


@pytest.mark.parametrize(
    "gate",
    [
        "false; true",
        "false || true\ntrue",
        "false\ntest $? = 1",
        "set +e\nfalse\ntrue",
        "[ -f .env ] && . ./.env\ntrue",
        "cat > file <<'END'\nit's }\nfalse\nEND\ngrep -q false file",
        "test a \\\n  = a\nname='two\nlines'\ntest -n \"$name\"\n# the end",
        "mkdir sub\ncd sub\nf() {\n  pwd\n}\nf | grep -q sub",
    ],
)
def test_what_the_author_allowed_for_does_not(gate, tmp_path):
    assert passes(gate, tmp_path)


def test_gates_that_are_combined_each_keep_their_meaning(tmp_path):
    assert passes(combine_gates(["cd /; false; true", "true\ntouch here", None]), tmp_path)
    assert (tmp_path / "here").exists()
    assert not passes(combine_gates(["! true\ntrue", "true"]), tmp_path)
    assert not passes(combine_gates(["true", combine_gates(["false", "true"]), ":"]), tmp_path)
