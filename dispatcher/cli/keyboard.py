"""Reading a key or a line from the terminal, in a wait that a signal can end."""

import os
import select
import sys
import termios
import tty
from collections.abc import Callable

from dispatcher.cli.terminal import say
from engines.contract import Interrupted

END_OF_INPUT = "\x04"
_TICK_SECONDS = 0.1


def read_key(prompt: str, stop: Callable[[], bool]) -> str:
    """Return the next key. Keys from before the prompt are dropped, since they were not meant for it.

    An arrow key or pasted text is returned whole, so that no letter in it counts as a key.
    """
    settings = termios.tcgetattr(sys.stdin)
    tty.setcbreak(sys.stdin, termios.TCSAFLUSH)
    try:
        say(prompt, end="")
        return _read(stop) or END_OF_INPUT
    finally:
        termios.tcsetattr(sys.stdin, termios.TCSANOW, settings)


def read_line(prompt: str, stop: Callable[[], bool]) -> str:
    say(prompt, end="")
    return _read(stop).strip()


def _read(stop: Callable[[], bool]) -> str:
    while not stop():
        if select.select([sys.stdin], [], [], _TICK_SECONDS)[0]:
            return os.read(sys.stdin.fileno(), 4096).decode(errors="replace")
    raise Interrupted
