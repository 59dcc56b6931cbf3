"""commitlint's rules for a subject, as one regular expression. A config in JavaScript is read, never run."""

import re
from dataclasses import dataclass

import yaml

from dispatcher.scaffold.project_files import ProjectFiles, Table

CONVENTIONAL_TYPES = "build chore ci docs feat fix perf refactor revert style test".split()  # noqa: SIM905
_SCRIPTS = "js", "cjs", "mjs", "ts", "cts", "mts"
_CONFIGS = (
    *(f".commitlintrc{suffix}" for suffix in ("", ".json", ".yaml", ".yml")),
    *(f"{stem}.{suffix}" for stem in (".commitlintrc", "commitlint.config") for suffix in _SCRIPTS),
)
_STRING = r"""'(?:\\.|[^'\\\n])*'|"(?:\\.|[^"\\\n])*\""""
_COMMENT_OR_STRING = re.compile(rf"({_STRING})|//.*|/\*[\s\S]*?\*/")
_LIST = r"\[(?:[^\[\]]|\[[^\[\]]*\])*\]"  # which may hold one more level of lists
_RULE = re.compile(rf"""['"]((?:header|type|scope|subject)-[a-z-]+)['"]\s*:\s*({_LIST})?""")


@dataclass(frozen=True)
class _Rule:
    when: str = ""  # "always" or "never". Empty if the rule is off, only warns, or is computed
    value: object = None

    @classmethod
    def of(cls, setting: object) -> "_Rule":
        level, when, value = [*setting, None, None, None][:3] if isinstance(setting, list) else [None] * 3
        is_error = re.fullmatch(r"2|(\w+\.)?error", str(level), re.IGNORECASE)
        return cls(str(when or "always"), value) if is_error else cls()

    def names(self, when: str) -> list[str]:
        """Return the names that it lists, or none if code works out any of them."""
        names = self.value if isinstance(self.value, list) else [self.value]
        are_plain = all(isinstance(name, str) and re.fullmatch(r"[\w@$][\w./@ -]*", name) for name in names)
        return list(map(str, names)) if self.when == when and are_plain else []

    @property
    def choices(self) -> str | None:
        """An expression for one of the names that it allows."""
        names = self.names("always") if isinstance(self.value, list) else []
        return "|".join(re.escape(name).replace(r"\-", "-") for name in names) or None

    @property
    def limit(self) -> str:
        """A lookahead that bounds the rest of the line."""
        return f"(?=.{{1,{self.value}}}$)" if self.when and str(self.value).isdecimal() else ""


_SHARED = {
    "subject-case": _Rule("never", ["sentence-case"]),
    "subject-full-stop": _Rule("never", "."),
    "type-empty": _Rule("never"),
}
_PRESETS = {
    "conventional": {
        **_SHARED,
        "type-enum": _Rule("always", CONVENTIONAL_TYPES),
        "header-max-length": _Rule("always", 100),
    },
    "angular": {
        **_SHARED,
        "type-enum": _Rule("always", [name for name in CONVENTIONAL_TYPES if name != "chore"]),
        "header-max-length": _Rule("always", 72),
        "scope-case": _Rule("always", "lower-case"),
        "subject-exclamation-mark": _Rule("never"),
    },
}


def commitlint_pattern(files: ProjectFiles) -> tuple[str, str] | None:
    """Return the expression and the config's path, if a config asks for `type(scope): text`."""
    for name in filter(None, (files.nearest(*_CONFIGS), files.nearest("package.json"), "/package.json")):
        if pattern := _pattern(_rules(_config(files, name))):
            return pattern, files.path(name)
    return None


def _config(files: ProjectFiles, name: str) -> Table:
    if name.endswith("package.json"):
        return files.json(name).table("commitlint")
    if name.rpartition(".")[2] not in _SCRIPTS:
        return files.json(name) or files.yaml(name)
    code = _COMMENT_OR_STRING.sub(lambda match: match[1] or "", files.text(name))
    extends = re.search(rf"""\bextends['"]?\s*:\s*({_LIST}|{_STRING})""", code)
    return Table(
        extends=_literal(extends[1]) if extends else None,
        rules={rule: _literal(setting) for rule, setting in _RULE.findall(code)},
        parserPreset=re.findall("headerPattern", code),
    )


def _literal(code: str) -> object:
    """Read a JavaScript list or string, which is YAML too."""
    try:
        return yaml.load(" ".join(code.split()), yaml.BaseLoader)
    except yaml.YAMLError:
        return None


def _rules(config: Table) -> dict[str, _Rule]:
    if "headerPattern" in str(config.get("parserPreset")):  # its subjects have a form of their own
        return {}
    rules: dict[str, _Rule] = {}
    for name in config.texts("extends"):
        rules |= _PRESETS.get(name.removeprefix("@commitlint/config-"), {})
    return rules | {name: _Rule.of(setting) for name, setting in config.table("rules").items()}


def _pattern(rules: dict[str, _Rule]) -> str | None:
    def rule(name: str) -> _Rule:
        return rules.get(name, _Rule())

    types = rule("type-enum").choices
    if not (types or rule("type-empty").when == "never") or rule("type-empty").when == "always":
        return None
    any_scope = "[^()A-Z]+" if rule("scope-case").names("always") == ["lower-case"] else "[^()]+"
    scopes = rule("scope-enum").choices
    scope = rf"\(({scopes})\)" if scopes else rf"\({any_scope}\)"
    parts = (
        rule("header-max-length").limit,
        f"({types})" if types else "[a-z]+",
        {"never": scope, "always": ""}.get(rule("scope-empty").when, f"({scope})?"),
        ": " if rule("subject-exclamation-mark").when == "never" else "!?: ",
        rule("subject-max-length").limit,
        _text(rule("subject-case")),
        r"(?<!\.)" if rule("subject-full-stop").when == "never" else "",
    )
    return f"^{''.join(parts)}$"


def _text(case: _Rule) -> str:
    if case.names("always") == ["lower-case"]:
        return "[^A-Z]+"
    if case.names("always") == ["sentence-case"]:
        return "[^a-z].*"
    return "[^A-Z].*" if "sentence-case" in case.names("never") else ".+"
