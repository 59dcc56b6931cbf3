import json
import re

import pytest

from dispatcher.scaffold.conventions import propose_commit_pattern
from dispatcher.scaffold.project_files import ProjectFiles

PRESET = {"extends": ["@commitlint/config-conventional"]}
SCRIPT = """
// 'type-enum': [2, 'always', ['commented']],
export default {
  extends: ['@commitlint/config-conventional'], /* see https://example.com */
  rules: {
    'type-enum': [
      RuleConfigSeverity.Error,
      'always',
      ['fix', "deps",  // ours
      ],
    ],
    "scope-enum": [2, 'always', ['api', 'web-ui']],
    'scope-empty': [2, 'never'],
    'header-max-length': [2, 'always', 30],
    'subject-case': [0],
  },
};
"""
COMPUTED = """module.exports = {extends: '@commitlint/config-conventional', rules: {
  'type-enum': [2, 'always', [...types, 'x']], 'scope-enum': async () => [2, 'always', await scopes()]}}"""
# Each is a config, the subjects that it takes, and those that it rejects.
CONFIGS = [
    (
        {".commitlintrc.json": "\ufeff" + json.dumps(PRESET, indent="\t")},
        ["fix: count rows", "feat(api)!: drop v1", "fix: `Row` counts"],
        ["Count rows", "fix: Count rows", "fix: count rows.", "deps: bump", "fix: " + "x" * 96],
    ),
    ({"package.json": json.dumps({"commitlint": PRESET})}, ["chore: tidy"], ["tidy"]),
    (
        {".commitlintrc": "extends: '@commitlint/config-angular'\r\n"},
        ["fix(api): count"],
        ["chore: tidy", "fix!: count", "fix(API): count", "fix: " + "x" * 68],
    ),
    (
        {".commitlintrc.yml": "rules:\n  type-enum: [2, always, [Fix]]\n  header-max-length: [1, always, 5]"},
        ["Fix: Count rows."],
        ["fix: count"],
    ),
    (
        {"commitlint.config.ts": SCRIPT},
        ["deps(web-ui): Bump"],
        ["feat(api): add", "fix: add", "fix(db): add", "fix(api): " + "x" * 21, "commented(api): add"],
    ),
    ({".commitlintrc.cjs": COMPUTED}, ["own(any): add"], ["Add"]),
]


def propose(folder, files=(), subjects=(), workdir=""):
    for name in files:
        (folder / name).write_text(files[name])
    return propose_commit_pattern(ProjectFiles(folder, frozenset(files), workdir), subjects)


def matching(proposed, subjects):
    return [subject for subject in subjects if re.search(proposed.pattern, subject)]


@pytest.mark.parametrize(("files", "good", "bad"), CONFIGS)
def test_commitlint_gives_the_pattern_even_from_above_the_workdir(tmp_path, files, good, bad):
    proposed = propose(tmp_path, files, ["[x] Other"] * 20, workdir="api")
    assert matching(proposed, good + bad) == good
    assert [proposed.source] == list(files)


@pytest.mark.parametrize(
    "text",
    [
        "{not: [valid",
        '{"extends": ["gitmoji"]}',
        '{"rules": {"type-enum": 7}, "extends": 3}',
        json.dumps(PRESET | {"parserPreset": {"parserOpts": {"headerPattern": "^(\\w+) - (.*)"}}}),
    ],
)
def test_a_config_that_does_not_say_what_a_subject_is_gives_no_pattern(tmp_path, text):
    assert propose(tmp_path, {".commitlintrc": text}) is None


@pytest.mark.parametrize(
    ("history", "good", "bad"),
    [
        (["fix: a", "feat(x): b", "deps: c"], ["docs: d", "deps(x)!: e"], ["Fix it", "net: f"]),
        (["net/http: a", "cmd/go, os: b"], ["fmt: c"], ["Fix it", "Fix this: now"]),
        (["[ABC-12] A", "[MINOR] B"], ["[ABC-3] C", "[MINOR] D"], ["Fix it"]),
        (["🐛 Fix", ":sparkles: Add"], ["✨ Add"], ["Fix it"]),
        (["fix: a", "v1.2.0", "Release 1.2.0", 'Revert "fix: a"', "Bump x to 2.0"], ["fix: b"], ["Fix"]),
    ],
)
def test_a_convention_that_the_history_follows_gives_the_pattern(tmp_path, history, good, bad):
    assert matching(propose(tmp_path, subjects=history * 12), good + bad) == good


@pytest.mark.parametrize(
    "history",
    [
        [],
        ["fix: too few"] * 9,
        ["fix: a", "fix: b", "fix: c", "Mend it"] * 12,
        ["Given up"] * 3 + ["fix: a"] * 47,
        ["[ABC-12] An engine cannot know the number"] * 20,
        ["ABC-12: Nor here"] * 20,
    ],
)
def test_no_pattern_is_proposed_unless_it_is_clearly_followed_and_can_be_met(tmp_path, history):
    assert propose(tmp_path, subjects=history) is None
