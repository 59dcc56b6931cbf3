"""All that is printed goes through here, so that untrusted text cannot drive the terminal."""

import json
import sys

from dispatcher.domain.text import strip_controls


def say(text: str = "", end: str = "\n") -> None:
    """Print to stdout, without control characters."""
    print(strip_controls(text), end=end, flush=True)


def tell(text: str) -> None:
    """Print to stderr, without control characters. A person sees it even when a program reads stdout."""
    print(strip_controls(text), file=sys.stderr, flush=True)


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2), flush=True)
