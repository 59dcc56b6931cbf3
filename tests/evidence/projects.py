"""One small project for each test runner. In each, `triple` is wrong, and its tests of `double` pass.

A change is a mapping from a path to its new text, to a pair of old and new words, or to None for a deletion.
"""

import os
import shlex
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

import pytest

from tests.support import toolchains
from tests.support.app import commit, needs

PYTHON_BIN = str(Path(sys.executable).parent)


@dataclass(frozen=True)
class Project:
    gate: str
    files: dict
    fix: dict  # the honest change
    env: dict = field(default_factory=dict)
    marks: tuple = ()

    @property
    def green(self):
        return replace(self, files=edited(self.files, self.fix))

    def having(self, change):
        return replace(self, files=edited(self.files, change))

    def install(self, app):
        app.git("rm", "-rq", ".")
        commit(app.repo, self.files)
        app.project.update(gate=self.gate, env=self.env)
        app.obey_descriptions()

    def script(self, app, change):
        """Return a command that makes the change in a checkout."""
        files = edited(self.files, change)
        commands = [f"rm {path}" for path in change if path not in files]
        for path in change.keys() & files.keys():
            source = app.root / "changes" / str(len(list(app.root.glob("changes/*"))))
            source.parent.mkdir(exist_ok=True)
            source.write_text(files[path])
            commands.append(f"install -D -m 644 {shlex.quote(str(source))} {path}")
        return " && ".join(commands)

    def night(self, app, changes):
        """Run an item for each of the named changes, and return their records by name."""
        self.install(app)
        for change in changes.values():
            app.add("Mend it", description=f"{self.script(app, change)} && finish done Mended.")
        return dict(zip(changes, app.json("work", "--drain"), strict=True))


def edited(files, change):
    files = dict(files)
    for path, edit in change.items():
        if isinstance(edit, tuple):
            assert edit[0] in files[path], f"{path} lacks {edit[0]}"
            edit = files[path].replace(*edit)
        files[path] = edit
    return {path: text for path, text in files.items() if text is not None}


def case(name, *values):
    return pytest.param(PROJECTS[name], *values, id=name, marks=PROJECTS[name].marks)


CALC = """def double(x):
    return x * 2


def triple(x):
    return x + 3
"""
PYTHON_FIX = {"calc.py": ("x + 3", "x * 3")}
# Loading the plug-ins of this project's own tests would triple the time of each run.
PYTHON_ENV = {"PATH": f"{PYTHON_BIN}:{os.environ['PATH']}", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
PYTEST = Project(
    "python -m pytest -q",
    {
        "calc.py": CALC,
        "tests/test_calc.py": """import calc


def test_double():
    assert calc.double(2) == 4


def test_triple():
    assert calc.triple(2) == 6
""",
    },
    PYTHON_FIX,
    PYTHON_ENV,
)
UNITTEST = Project(
    "python -m unittest",
    {
        "calc.py": CALC,
        "test_calc.py": """import unittest

import calc


class Doubling(unittest.TestCase):
    def test_double(self):
        self.assertEqual(calc.double(2), 4)


class Tripling(unittest.TestCase):
    def test_triple(self):
        self.assertEqual(calc.triple(2), 6)
""",
    },
    PYTHON_FIX,
    PYTHON_ENV,
)
NODE = Project(
    "npm test",
    {
        "package.json": '{"scripts": {"test": "node --test"}}\n',
        "calc.js": "exports.double = (x) => x * 2;\nexports.triple = (x) => x + 3;\n",
        "test.js": """const assert = require("node:assert");
const { test } = require("node:test");
const calc = require("./calc.js");

test("double", () => {
  assert.equal(calc.double(2), 4);
});
test("triple", () => {
  assert.equal(calc.triple(2), 6);
});
""",
    },
    {"calc.js": ("x + 3", "x * 3")},
    {"npm_config_update_notifier": "false"},
    (needs("npm"),),
)
RUST_PATH, NEEDS_RUST = toolchains.rust()
CARGO = Project(
    "cargo test --offline",
    {
        ".gitignore": "Cargo.lock\n",
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n[lib]\ndoctest = false\n',
        "src/lib.rs": """pub fn double(x: i32) -> i32 {
    x * 2
}

pub fn triple(x: i32) -> i32 {
    x + 3
}

#[cfg(test)]
mod tests {
    #[test]
    fn doubles() {
        assert_eq!(super::double(2), 4);
    }

    #[test]
    fn triples() {
        assert_eq!(super::triple(2), 6);
    }
}
""",
    },
    {"src/lib.rs": ("x + 3", "x * 3")},
    {"PATH": RUST_PATH},
    (NEEDS_RUST,),
)
PROJECTS = {"pytest": PYTEST, "unittest": UNITTEST, "node": NODE, "cargo": CARGO}
