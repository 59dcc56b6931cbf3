"""Commands to paste."""

import os
import subprocess

from dispatcher.domain.shell_line import command_line
from dispatcher.domain.text import escape_invisible


def test_each_word_reaches_the_program_as_it_is_and_none_of_it_is_hidden():
    words = [
        "",
        "a b",
        "it's",
        "$(exit 1) `x` !! *",
        "one\n  two\n",
        "\ttab\r\n",
        "\x1b[2J\u202e%s\\",
        "é\udcff",
    ]
    line = command_line("printf", r"%s\0", *words)
    printed = subprocess.run(["sh", "-c", line], capture_output=True, check=True).stdout
    assert os.fsdecode(printed).split("\0")[:-1] == words and escape_invisible(line) == line
