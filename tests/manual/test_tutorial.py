"""The tutorial's commands work, and print what it shows."""

import doctest
import os
import re
import subprocess
from pathlib import Path

from tests.support.app import DISPATCHER, needs

TUTORIAL = Path(__file__).parents[2] / "docs" / "tutorial.md"
# A block of commands, and the block of output that follows it, if there is one.
STEP = re.compile(r"^```sh\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.M | re.S)
VARYING = r"\d{8}-\d{6}-\w{6}|\d\d:\d\d:\d\d|\b[0-9a-f]{7,40}\b|[\d,]+ MB|version [\d.]+|in \d+ s"


def comparable(text):
    return re.sub(VARYING, "X", text)


@needs("bwrap")
def test_the_tutorial():
    home = Path.home()
    env = {**os.environ, "PATH": f"{DISPATCHER.parent}:/usr/bin:/bin"}
    _, _, after_installing = TUTORIAL.read_text().partition("\n## 2.")
    steps = STEP.findall(after_installing)
    for commands, expected in steps:
        folder = home / "calc" if (home / "calc").exists() else home
        done = subprocess.run(
            ["sh", "-ec", commands],
            cwd=folder,
            env=env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        printed = done.stdout.replace(str(home), "/home/you")
        assert done.returncode == 0, printed
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(comparable(expected), comparable(printed), flags), printed
    assert any("dispatcher accept" in commands for commands, _ in steps)
