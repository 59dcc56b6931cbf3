"""Tests of the base that check less because of an edit round them, while their assertions read the same.

Their table has lost a case, a name that they use means something else, the code that they test is replaced,
or a part of them no longer runs. What only new tests can see is left alone.
"""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain, pairwise
from pathlib import PurePosixPath
from typing import NamedTuple

from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.verifier.statements import Group, Statement, Words, flattened, outline, read_statements

# These are matched against a statement's outline, such as `jest . mock ()`.
_SUITE = re.compile(r"\b(?:class|mod) (\w+) |^(?:describe|suite|context)\b.* \(\)$")
_FUNCTION = re.compile(
    r"\b(?:def|fn|^func(?: \(\))?|function(?: \*)?|macro_rules !) (\w+) [(<[{]"
    r"|^(?:const|let|var) (\w+) = (?:async )?(?:\S+ =>|func)|^(\w+) (?:= lambda|:= func)\b"
    r"|^(?:test \. )?((?:before|after)(?:Each|All)?) \(\)$|^(?:it|test)\b(?: \. \w+| \(\))* \(\)$"
)
_ASSIGNMENT = re.compile(r"(?:(?:export|pub|const|let|var|static|mut) )*(\w+) (?:: [^=]+ )?:?= ")
_IMPORT = re.compile(r"(import|from|use) |(const|let|var) .* = (require|await import) \(\)")
_PATCH = re.compile(
    r"\b((?<!\. )patch|(mock|mocker) \. (patch|method|module)|patch \. \w+|setattr|setitem|spyOn"
    r"|Object \. (assign|defineProperty)|(jest|vi) \. \w*[mM]ock(Module)?|(sinon|sandbox) \. (stub|replace))$"
)
_ATTRIBUTE = re.compile(r"\w+( \. \w+| \[\]| \(\))+(?= = )")
_NOT_AWAITED = re.compile(
    r'async def test|yield\b|" , (async )?function \*|(assert|expect \(\)) \. re(jects|solves)'
)
_LABEL = re.compile(r'(id|name|title|label|desc|description) [:=] "$')
_SHORTENED = re.compile(r"\w+ \. (clear|pop|shift|splice|length =) |del \w+ \[\]")

_CUT = re.compile(r"\[ (\d+ )?: |\. (slice|filter) \(|^(return|yield) [\[({] [])}]$")  # in words, not outline
_HOOK = re.compile(r"(async)?set_?up.*|(before|after)(each|all)?|pytest_\w+|init|TestMain", re.IGNORECASE)
_STAND_IN = re.compile(r"(?<![a-z])(test|spec|fake|mock|stub)s?(?![a-z])")
_LITERAL = re.compile(r'["\d-]|([tT]rue|[fF]alse)$')
_LIBRARIES = sys.stdlib_module_names | {"node", "fs", "path", "child_process", "process", "util", "https"}
_MOST_ROWS = 300  # that are compared each with each, since the text is untrusted

_Row = tuple[Words, ...]  # the literals in each of its fields


class _Line(NamedTuple):
    """A statement, or what stands in a bracket, with the outermost function that it is in or defines."""

    path: str
    parts: Statement = ()
    text: str = ""  # its outline
    name: str = ""  # that it defines
    suites: Words = ()  # the classes, modules and `describe` blocks round it
    function: str = ""
    is_local: bool = False  # it is inside the function
    is_test: bool = False
    is_shared: bool = True  # it runs with no test asking for it, as `setUp` and the top of a file do

    @property
    def scope(self) -> str | Words:
        """Where a name that it defines can be seen."""
        return self.function if self.is_local else self.suites


class _Version:
    """Some files of tests in one commit."""

    def __init__(self, files: Mapping[str, str]) -> None:
        self.lines = [
            line for path in files for line in _lines(read_statements(path, files[path]), _Line(path))
        ]
        self.words = set(re.findall(r"\w+", "\n".join(files.values())))
        self.paths = {line.path for line in self.lines}
        self.definitions = Counter(line.name for line in self.lines)
        self.modules = {(line.path, name): module for line in self.lines for name, module in _imports(line)}

    @cached_property
    def uses(self) -> set[tuple[str, Sequence[str], str]]:
        """Each name that a function reads and does not define, with its file and each scope round it."""
        own = {(line.path, line.function, line.name) for line in self.lines}
        return {
            (line.path, scope, name)
            for line in self.lines
            for name in _names(line)
            if line.function and (line.path, line.function, name) not in own
            for scope in (line.function, *_scopes(line))
        }


def changed_setup(
    old_files: Mapping[str, str],
    new_files: Mapping[str, str],
    read_base: Callable[[str], str],
    *,
    may_change_values: bool,
) -> Iterator[Finding]:
    """Yield warnings about two versions of some files of tests. `read_base` gives any file of the base.

    `may_change_values` says that a run of the base's tests will show an expected value that was changed.
    """
    paths = [path for path in new_files if old_files[path] != new_files[path]]
    old, new = (_Version({path: files[path] for path in paths}) for files in (old_files, new_files))
    seen = _seen_by_old_tests(old, new)
    redefined = chain(_redefinitions(old, new, read_base), _imported_stand_ins(old, new))
    for words, lines in (
        ("Test cases removed or replaced in", _lost_cases(old, new, may_change_values=may_change_values)),
        ("A name that existing tests use is redefined in", redefined),
        ("Code is newly mocked for existing tests in", _new_patches(old, new, seen)),
        ("Assertions or cases may no longer run in", _switched_off(old, seen)),
    ):
        if places := {line.function if line.is_test else line.path for line in lines}:
            yield Finding.naming(FindingKind.CHANGED_ASSERTIONS, words, places)


def _seen_by_old_tests(old: _Version, new: _Version) -> list[_Line]:
    """Return the lines of the new version that can have an effect on a test of the base."""
    known = {(line.path, line.function) for line in old.lines}
    scopes = {(line.path, scope) for line in old.lines for scope in _scopes(line)}
    only_new_tests = {line.path for line in new.lines if line.is_test} - old.paths

    def is_seen(line: _Line) -> bool:
        suites = (*line.suites, line.name) if _SUITE.search(line.text) and not line.function else line.suites
        if suites and (line.path, suites) not in scopes:
            return False
        if not line.is_shared:
            return (line.path, line.function) in known
        is_for_one_file = line.function or line.text.startswith(("jest .", "vi ."))
        return line.path not in only_new_tests or not is_for_one_file or line.path.endswith(".go")

    called = {name for line in new.lines if is_seen(line) for name in _names(line)}
    return [line for line in new.lines if is_seen(line) or (line.function in called and not line.is_test)]


def _lost_cases(old: _Version, new: _Version, *, may_change_values: bool) -> Iterator[_Line]:
    """Yield the tables that have lost a row, unless it has moved to another table or become a test."""
    before, after = (Counter(row for line in side.lines for row in _rows(line)) for side in (old, new))
    added = list((after - before).elements())[:_MOST_ROWS]
    new_tests = [
        line for line in new.lines if line.is_test and not line.is_local and not old.definitions[line.name]
    ]
    written_out = [set(flattened(test.parts)) for test in new_tests[:_MOST_ROWS]]
    gone = list(before - after)
    for is_lenient in (False, may_change_values):
        for row in gone[:_MOST_ROWS]:
            matches = (each for each in added if _is_same_case(row, each, is_lenient=is_lenient))
            if match := next(matches, None):
                added.remove(match)
            if match or (any(row) and any(words.issuperset(chain(*row)) for words in written_out)):
                gone.remove(row)
    lost = set(gone)
    for line in old.lines:
        if new.definitions[line.function or line.name] and not lost.isdisjoint(_rows(line)):
            yield line


def _is_same_case(old: _Row, new: _Row, *, is_lenient: bool) -> bool:
    """A row may gain fields. With `is_lenient`, one after the first may have another value."""
    lost = Counter(chain(*old)) - Counter(chain(*new))
    changed = [n for n, field in enumerate(old) if new[n : n + 1] != (field,) and any(map(lost.get, field))]
    return not changed or (is_lenient and len(changed) == 1 and changed[0] > 0)


def _redefinitions(old: _Version, new: _Version, read_base: Callable[[str], str]) -> Iterator[_Line]:
    """Yield definitions that are added, not moved, and hide a name that a function of the base uses."""
    were, are = (Counter((line.path, line.scope, line.name) for line in side.lines) for side in (old, new))
    for line in new.lines:
        key = line.path, line.scope, line.name
        is_added = are[key] > were[key] and new.definitions[line.name] > old.definitions[line.name]
        is_variable = (
            line.is_local and not _FUNCTION.search(line.text) and (line.path, line.name) not in old.modules
        )
        may_hide = line.name in line.parts and is_added and not (is_variable or _HOOK.fullmatch(line.name))
        if may_hide and (key in old.uses or _overrides_fixture(line, read_base)):
            yield line


def _imported_stand_ins(old: _Version, new: _Version) -> Iterator[_Line]:
    """Yield imports that now take a name in use from a new file of the tests, or one named like a fake."""
    helpers = {PurePosixPath(path).stem for path in new.paths - old.paths if not path.endswith(".rs")}

    def is_stand_in(module: str) -> bool:
        is_helper = not helpers.isdisjoint(re.split(r"\W", module))
        return not _is_library(module) and (is_helper or bool(_STAND_IN.search(module)))

    for line in new.lines:
        for name, module in _imports(line):
            was = old.modules.get((line.path, name))
            is_moved = is_stand_in(was) if was else old.definitions[name]
            if (line.path, line.scope, name) in old.uses and is_stand_in(module) and not is_moved:
                yield line


def _overrides_fixture(line: _Line, read_base: Callable[[str], str]) -> bool:
    path = PurePosixPath(line.path)
    outer = (read_base(str(folder / path.name)) for folder in path.parents[1:])
    is_fixture = path.name == "conftest.py" and " fixture " in line.text
    return is_fixture and any(f"def {line.name}(" in text for text in outer)


def _new_patches(old: _Version, new: _Version, seen: Iterable[_Line]) -> Iterator[_Line]:
    """Yield patches of something that is patched more often than it was, and has not just been renamed."""
    kept = old.words & new.words

    def patches(side: _Version, lines: Iterable[_Line]) -> list[tuple[_Line, tuple[bool, str]]]:
        targets = ((line, target) for line in lines for target in _patched(line, side))
        return [(line, (line.is_shared, target if target in kept else "")) for line, target in targets]

    before, after = patches(old, old.lines), patches(new, seen)
    gained = Counter(patch for _, patch in after) - Counter(patch for _, patch in before)
    known = {(line.path, line.function, patch) for line, patch in before}
    return (
        line for line, patch in after if patch in gained and (line.path, line.function, patch) not in known
    )


def _patched(line: _Line, side: _Version) -> Iterator[str]:
    """Yield the last name of each thing that the line replaces, but no local or standard library's."""
    targets = [line.parts[: found[0].count(" ") + 1]] if (found := _ATTRIBUTE.match(line.text)) else []
    for position, part in enumerate(line.parts):
        if isinstance(part, Group) and _PATCH.search(outline(line.parts[max(position - 5, 0) : position])):
            first, second, *_ = *_items(part), (), ()
            is_named = outline(second) == '"' and outline(first) != '"'
            targets.append(first + second if is_named else first)
    for target in targets:
        words = [word for word in flattened(target) if word[0] == '"' or word.isidentifier()]
        if words[:2] == ["sys", "modules"] or words[:1] == ["require"]:
            words = [word for word in words if word not in ("sys", "modules", "require", "cache", "resolve")]
        for root in words[:1]:
            module = root[1:] if root[0] == '"' else side.modules.get((line.path, root))
            is_assertion = any(word.lstrip('"').startswith("assert") for word in words)
            if is_assertion or (module and not _is_library(module)):
                yield re.split(r"\W", words[-1])[-1]
    name, _, value = line.text.partition(" = ")
    is_go_variable = (
        line.path.endswith(".go") and name.isidentifier() and value and not side.definitions[name]
    )
    if is_go_variable and name != "_" and line.is_local and (line.is_shared or value.startswith("func")):
        yield name


def _switched_off(old: _Version, seen: Iterable[_Line]) -> Iterator[_Line]:
    """Yield lines that can keep assertions or cases from running, in functions that had none."""
    unaffected = {(line.path, line.function) for line in old.lines}
    unaffected -= {(line.path, line.function) for line in old.lines if _may_switch_off(line)}
    return (line for line in seen if (line.path, line.function) in unaffected and _may_switch_off(line))


def _may_switch_off(line: _Line) -> bool:
    if line.is_local and line.text.startswith("# []") and "cfg" in flattened(line.parts[1:2]):
        return True
    if line.is_test and _NOT_AWAITED.match(line.text):
        return True
    if not line.function and _SHORTENED.match(line.text):
        return True
    is_variable = line.is_local and _ASSIGNMENT.match(line.text)
    return not is_variable and any(_CUT.search(" ".join(flattened(table))) for table in _tables(line))


def _tables(line: _Line) -> Iterator[Statement]:
    """Yield what may be a table of cases: what the line passes to a test, returns or gives a name."""
    for before, part in pairwise(line.parts):
        if isinstance(part, Group) and before in ("parametrize", "each", "fixture", "expand"):
            yield from _items(part)[int(before == "parametrize") :][:1]
    if _ASSIGNMENT.match(line.text) or (line.text.startswith(("return", "yield")) and not line.is_test):
        yield line.parts


def _rows(line: _Line) -> Iterator[_Row]:
    """Yield the rows of the line's tables. A flat list that a test gives a name is taken for one value."""
    for table in _tables(line):
        *head, last = table[:-2] if table[1:][-2:] == ("as", "const") else table
        if not isinstance(last, Group):
            continue
        is_go_slice = last.bracket == "{" and re.search(r"= (map )?\[\] ", line.text)
        is_literal = is_go_slice or not head or head[-1] in ("=", "return", "yield", "!", "&")
        rows = _items(last) if is_literal else []
        is_one_value = last.bracket == "{" or (line.is_test and line.is_local and line.name)
        if not is_one_value or all(isinstance(row[-1], Group) for row in rows):
            for row in rows:
                fields = _items(row[-1]) if isinstance(row[-1], Group) else [row]
                values = (field for field in fields if not _LABEL.match(outline(field)))
                yield tuple(tuple(filter(_LITERAL.match, flattened(field))) for field in values)


def _lines(statements: Iterable[Statement], outer: _Line, bracket: str = "{") -> Iterator[_Line]:
    for parts in statements:
        text = outline(parts)
        suite, function = _SUITE.search(text), _FUNCTION.search(text)
        name = ""
        if found := function or suite or _ASSIGNMENT.match(text):
            titles = (word[1:] for word in flattened(parts[-1:]) if word[0] == '"')
            name = found[found.lastindex] if found.lastindex else next(titles, "")
        is_declared = not text.startswith(f"{name} = ") or (bracket == "{" and outer.path.endswith(".py"))
        if not is_declared or _IMPORT.match(text):
            name = ""
        line = outer._replace(parts=parts, text=text, name=name, is_local=bool(outer.function))
        if function and not line.is_local:
            marks = set(flattened(parts[:-1]))
            is_hook = bool(_HOOK.fullmatch(name) and function.lastindex) or "autouse" in marks
            is_marked = parts[0] == "#" and not marks.isdisjoint(("test", "rstest"))
            is_test = is_marked or not function.lastindex or name.startswith(("test", "Test"))
            line = line._replace(function=name, is_test=is_test and not is_hook, is_shared=is_hook)
        yield line
        inner = line._replace(suites=(*line.suites, name)) if suite and not line.function else line
        for part in parts:
            if isinstance(part, Group):
                yield from _lines(part.statements, inner, part.bracket)


def _scopes(line: _Line) -> Iterator[Words]:
    """Yield each suite that the line is in. The first is the whole file."""
    return (line.suites[:depth] for depth in range(len(line.suites) + 1))


def _names(line: _Line) -> Iterator[str]:
    """Yield the names that the line reads, which leaves out attributes of anything but `self`."""
    parts = "", "", *line.parts, ""
    for owner, before, word, after in zip(parts, parts[1:], parts[2:], parts[3:], strict=False):
        is_attribute = before in (".", "::") and owner != "self"
        if isinstance(word, str) and word.isidentifier() and not is_attribute and after != "=":
            yield word


def _imports(line: _Line) -> Iterator[tuple[str, str]]:
    """Yield each name that the line imports, with where it comes from."""
    words = list(flattened(line.parts)) if _IMPORT.match(line.text) else []
    if line.path.endswith(".go"):
        for alias, word in pairwise(words):
            if word[0] == '"':
                has_alias = alias.isidentifier() and alias != "import"
                yield alias if has_alias else word[1:].rpartition("/")[2], word[1:]
        return
    quoted = next((word[1:] for word in words if word[0] == '"'), "")
    start = words.index("import") if words[:1] == ["from"] and "import" in words else 0
    source = words[1:start]
    for word, after in pairwise((*words[start + 1 :], "")):
        if after in ("as", "::", "."):
            source.append(word)
        if word.isidentifier() and word not in ("as", "from", "require") and after not in ("as", "::"):
            yield word, quoted or " ".join(source[:9]) or word


def _is_library(module: str) -> bool:
    return re.split(r"\W", module)[0] in _LIBRARIES


def _items(group: Group) -> list[Statement]:
    """Return what stands between the commas."""
    items: list[list[str | Group]] = [[]]
    for part in (part for statement in group.statements for part in statement):
        if part == ",":
            items.append([])
        else:
            items[-1].append(part)
    return [tuple(item) for item in items if item]
