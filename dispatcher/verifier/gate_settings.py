"""The parts of a file that say what is checked. A manifest mostly changes for other reasons."""

import configparser
import json
import re
import tomllib
from collections.abc import Callable, Iterator

from dispatcher.verifier.statements import flattened, outline, read_statements

MAKE_RULE = re.compile(r"^([\w./ -]+):(?!=)([^;\n]*);?(.*(?:\n\t.*)*)", re.MULTILINE)
_MAVEN_PROPERTY = re.compile(r"<(?:skip\w*Tests|skipITs|maven\.test\.[\w.]+|test|testSourceDirectory)>[^<]*")


def _ini(text: str) -> object:
    parser = configparser.RawConfigParser(strict=False)
    parser.read_string(text)
    return {name: dict(section) for name, section in parser.items()}


def _pom(text: str) -> object:
    plugins = (each.partition("</plugin>")[0] for each in text.split("<plugin>")[1:])
    runners = (plugin for plugin in plugins if re.search("maven-(surefire|failsafe)-plugin", plugin))
    settings = [each.partition("<configuration")[2].split() for each in runners]
    return {"tests": [*_MAVEN_PROPERTY.findall(text), *filter(None, settings)] or {}}


def _conftest(text: str) -> object:
    statements = read_statements("conftest.py", text)
    hooks = [each for each in statements if re.search(r"\b(pytest_|collect_ignore)\w* [(=.+]", outline(each))]
    return {"hooks": list(map(list, map(flattened, hooks))) or {}}


# How each is read, and the keys in it that count.
_MANIFESTS: dict[str, tuple[Callable[[str], object], str]] = {
    "pyproject.toml": (tomllib.loads, r"tool\.(pytest|coverage|mypy|ruff|tox)\b"),
    "setup.cfg": (_ini, "tool:pytest|coverage|flake8|mypy"),
    "tox.ini": (_ini, ""),
    "conftest.py": (_conftest, ""),
    "package.json": (json.loads, r"(scripts|jest|mocha|eslintConfig)\b"),
    "Cargo.toml": (
        tomllib.loads,
        r"lib\.(test|doctest|harness)|package\.autotests|test$|profile\.test|(workspace\.)?(lints|default-members)",
    ),
    "pom.xml": (_pom, ""),
}


def is_manifest(path: str) -> bool:
    return path.rpartition("/")[2] in _MANIFESTS


def settings_in(path: str, text: str) -> dict[str, object]:
    """Return a manifest's settings by their dotted keys. One that cannot be read has none."""
    parse, keys = _MANIFESTS[path.rpartition("/")[2]]
    try:
        return {key: value for key, value in _leaves("", parse(text)) if re.match(keys, key)}
    except (ValueError, RecursionError, configparser.Error):
        return {}


def _leaves(key: str, value: object) -> Iterator[tuple[str, object]]:
    if isinstance(value, dict):
        for name, part in value.items():
            yield from _leaves(f"{key}.{name}" if key else name, part)
    else:
        yield key, value
