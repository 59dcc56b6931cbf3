"""Parsing a TOML file within limits, so that an absurd one is refused quickly."""

import re
import tomllib
from pathlib import Path
from typing import Any

from dispatcher.domain.text import one_line
from dispatcher.errors import UsageError

_MAX_BYTES = 1_000_000
_MAX_DEPTH = 32
_TOO_DEEP = f"its arrays or tables are nested more than {_MAX_DEPTH} deep. No setting needs that"
_TOO_LARGE = "is an integer that does not fit in 64 bits. Write a smaller one"
# The time that tomllib takes for a dotted key grows with the square of its length.
_LONG_DOTTED_KEY = re.compile(r"""(?:\.[ \t]*+(?:[\w-]++|"(?:[^"\\\n]|\\.)*+"|'[^'\n]*+')[ \t]*+){64}""")


def parse_toml(path: Path) -> dict[str, Any]:
    """Parse a file. Raises `UsageError` if it is past a limit, and tomllib's error if it is invalid."""
    with path.open("rb") as file:
        data = file.read(_MAX_BYTES + 1)
    if len(data) > _MAX_BYTES:
        raise UsageError(f"it is larger than {_MAX_BYTES:,} bytes. Check that this is the right file")
    return parse_toml_text(re.sub(r"\r\n?", "\n", data.decode("utf-8-sig")))


def parse_toml_text(text: str) -> dict[str, Any]:
    """Parse text, and raise as `parse_toml` does."""
    if _LONG_DOTTED_KEY.search(text):
        raise UsageError(_TOO_DEEP)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise UsageError(_TOO_DEEP) from None
    except tomllib.TOMLDecodeError:
        raise
    except ValueError:  # Python refuses to convert more than 4,300 digits
        raise UsageError(f"one of its values {_TOO_LARGE}") from None
    _check_limits(document, ())
    return document


def _check_limits(value: object, keys: tuple[str, ...]) -> None:
    if len(keys) > _MAX_DEPTH:
        raise UsageError(_TOO_DEEP)
    match value:
        case dict():
            for key, inner in value.items():
                _check_limits(inner, (*keys, key))
        case list():
            for index, inner in enumerate(value):
                _check_limits(inner, (*keys, str(index)))
        case int() if not -(2**63) <= value < 2**63:
            raise UsageError(f"{one_line('.'.join(keys))} {_TOO_LARGE}")
        case str() if "\0" in value:
            raise UsageError(f"{one_line('.'.join(keys))} holds a NUL character. Remove it")
