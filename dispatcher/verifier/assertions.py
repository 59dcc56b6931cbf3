"""The assertions in files of tests, each with the conditions under which it runs and can fail."""

import re
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice

from dispatcher.verifier.comparison import Comparison, Values, read_comparison
from dispatcher.verifier.statements import Group, Statement, Words, flattened, outline, read_statements

# These are matched against a statement's outline, such as `expect () . toBe ()`.
_ASSERTION = re.compile(
    r"(?<!\S)(_?(debug_|prop_)?assert\w*|(EXPECT|ASSERT|TEST_ASSERT)_\w+)(?= [^=,:])"
    r"|\b(raises|warns) \(|(?<!\) \. )\bexpect \(|^(?=.* \. should\b)"
    r"|\brequire \. [A-Z]|\bt \. (is|not|ok|true|false|throws\w*|\w*[eE]qual) \("
)
_FAILURE = re.compile(r"([tbf] \. (Error|Fatal|Fail)\w*|(\w+ \. )?fail) \(|(raise|throw new) Assertion")
_EXIT = re.compile(r"\b(return|continue|break|goto|Goexit)\b|\b(os|sys|process) (\.|::) _?[eE]xit\b")
_CONDITION = re.compile(r"^(if|unless|while|match|switch|case)\b|(\b(and|or)|&&|\|\||\?)( await| self \.)?$")
_LOOP = re.compile(r"^(async )?for .|\. (forEach|for_each)$")
_CATCH = re.compile(r"\b(catch|except|rescue)\b")
_CALLBACK = re.compile(r"=>|->|\b(function|func|lambda)\b|(^| , |move )\|")
_RUNS_CALLBACK = re.compile(r"\. (Run|test)$|^(await )?x?(describe|suite|context|it|test)\b")
_TITLED = re.compile(r"(@ |Deno \. )?x?(it|test)( \. \w+( \(\))?)* [(\"]")
_FUNCTION = re.compile(
    r"\b(?:def|fn|func(?: \(\))?|function|macro_rules !) (\w+) [(<[{]"
    r"|^(?:const |let |var )?(\w+) :?= (?:async )?(?:\S+ =>|func|lambda|\|)"
    r"|^(?!.*\b(?:new|if|for|while|switch|catch|with|try|class|match|func|function)\b)"
    r"[^=]*?\b(\w+) \(\)(?: throws [\w ,.]+)? \{\}$"
)
_TEST_NAME = re.compile("[tT]est|Fuzz|Example|Benchmark|main$")
_CALL = re.compile(r"(?:await |return |self \. )*(\w+)(?: !)? \(\)")
_ASSIGNMENT = re.compile(r"(?:\w+ )*?(\w+) (?:: [^=]+ )?:?= ")
# The text is untrusted, and without these limits the time would grow with the square of its size.
_MOST_EXITS = 20
_MOST_WORDS = 100


@dataclass(frozen=True)
class Assertion:
    comparison: Comparison
    conditions: tuple[Words, ...]  # each could keep it from running, or from failing
    cases: int  # as many as the loops round it are seen to list


@dataclass
class Function:
    """A test or a helper. What a file has outside any function counts as one too, under the file's path."""

    path: str
    is_test: bool = False
    assertions: list[Assertion] = field(default_factory=list)
    words: Counter[str] = field(default_factory=Counter)


def read_functions(files: Mapping[str, str]) -> dict[str, Function]:
    """Return the functions in these files by name. Those that share a name count as one."""
    sources = {path: read_statements(path, text) for path, text in files.items()}
    uses = Counter(word for source in sources.values() for each in source for word in flattened(each))
    functions: dict[str, Function] = {}
    for _ in range(2):  # the first pass finds the helpers that assert, so that the second counts their calls
        helpers = (name for name, each in functions.items() if _TEST_NAME.match(name) or not each.is_test)
        asserts = {name: bool(functions[name].assertions) for name in helpers}
        functions = {path: Function(path) for path in sources}
        for path, source in sources.items():
            _Reader(functions, asserts, uses).block(source, _Place(functions[path]))
    return functions


@dataclass(frozen=True)
class _Place:
    function: Function
    is_in_function: bool = False
    conditions: tuple[Statement, ...] = ()
    cases: int = 0
    values: ChainMap[str, Statement] = field(default_factory=ChainMap)  # last assigned to each name

    def under(self, conditions: Sequence[Statement]) -> "_Place":
        return replace(self, conditions=(*self.conditions, *conditions)) if conditions else self

    def looping(self, header: Statement) -> "_Place":
        is_loop = _LOOP.search(outline(header))
        return replace(self, cases=self.cases + _cases(header, self.values)) if is_loop else self

    def record(self, assertion: Statement) -> None:
        conditions = tuple(tuple(islice(flattened(condition), _MOST_WORDS)) for condition in self.conditions)
        self.function.assertions.append(
            Assertion(read_comparison(assertion, self.values), conditions, self.cases)
        )


@dataclass(frozen=True)
class _Reader:
    """Its methods record assertions. They return the ways in which the code can leave early and not fail."""

    functions: dict[str, Function]
    asserts: Mapping[str, bool]
    uses: Counter[str]

    def block(self, statements: Iterable[Statement], place: _Place) -> list[Statement]:
        exits: list[Statement] = []
        for statement in _without_replaced_functions(statements):
            text = outline(statement)
            if _FAILURE.match(text):  # as in Go, where the `if` round it says what is checked
                *outer, inner = place.conditions or [()]
                replace(place, conditions=(*outer, *exits)).record(("fail", *inner))
                break
            exits += self._statement(statement, text, place.under(exits))
            del exits[_MOST_EXITS:]
            if assigned := _ASSIGNMENT.match(text):
                place.values[assigned[1]] = statement[assigned[0].count(" ") :]
        return exits

    def _statement(self, statement: Statement, text: str, place: _Place) -> list[Statement]:
        if name := _name(statement, text):
            place = self._enter(name, statement, place)
        elif (start := self._start_of_assertion(text)) is not None:
            place.under(_conditions(statement[:start], text, place.values)).record(statement[start:])
        place.function.words.update(part for part in statement if isinstance(part, str))
        exits = [
            (leave[0], *statement[: text.count(" ", 0, leave.start())]) for leave in _EXIT.finditer(text)
        ]
        for position, part in enumerate(statement):
            if isinstance(part, Group) and part.statements:
                exits += self._group(part, statement[: min(position, _MOST_WORDS)], text, place)
        return [] if name else list(exits)

    def _group(self, group: Group, header: Statement, text: str, place: _Place) -> list[Statement]:
        if group.bracket == "{":
            before = outline(header)
            conditions = _conditions(header, text, place.values)
            exits = self.block(group.statements, place.looping(header).under(conditions))
            if _CALLBACK.search(before):
                return []
            stays = ("break", "continue") if re.match(r"(for|while|switch)\b", before) else ()
            return [(*leave, *chain(*conditions)) for leave in exits if leave[0] not in stays]
        (arguments,) = group.statements
        inner = outline(arguments)
        if _CALLBACK.search(inner) and not _RUNS_CALLBACK.search(outline(header)):
            place = place.looping(header).under(_conditions(header, text, place.values) or [("callback",)])
        self._statement(arguments, inner, place)
        return []

    def _enter(self, name: str, definition: Statement, place: _Place) -> _Place:
        marks = list(flattened(definition[:-1])) if definition[0] in ("@", "#") else []
        is_test = bool(_TITLED.match(outline(definition)) or _TEST_NAME.match(name))
        is_test = is_test or any(re.fullmatch(r"\w*Test|(rs)?test", word) for word in marks)
        is_unused = not (is_test or marks) and self.uses[name] < 2
        place = replace(place.under([("unused",)] if is_unused else []), values=place.values.new_child())
        if place.is_in_function:
            return place
        function = self.functions.setdefault(name, Function(place.function.path, is_test))
        return replace(place, function=function, is_in_function=True)

    def _start_of_assertion(self, text: str) -> int | None:
        if (call := _CALL.fullmatch(text)) and call[1] in self.asserts:
            return text.count(" ", 0, call.start(1)) if self.asserts[call[1]] else None
        found = _ASSERTION.search(text)
        if not found or re.match(r"(import|from|use|const|let|var)\b", text):
            return None
        is_redefined = self.asserts.get(found[0].partition(" ")[0]) is False
        return None if is_redefined else text.count(" ", 0, found.start())


def _name(statement: Statement, text: str) -> str | None:
    """Return the name of the function that a statement defines, or the title of its test."""
    if _TITLED.match(text):
        firsts = (p.statements[0][0] if isinstance(p, Group) and p.statements else p for p in statement)
        titles = (word[1:] for word in firsts if isinstance(word, str) and word[0] == '"')
        return next((title for title in titles if "${" not in title), None)
    found = _FUNCTION.search(text)
    return found[1] or found[2] or found[3] if found else None


def _without_replaced_functions(statements: Iterable[Statement]) -> Iterable[Statement]:
    """Leave out a Python function that a later one of the same name replaces."""
    named = ((s[s.index("def") + 1 :][:1] if "def" in s else n, s) for n, s in enumerate(statements))
    return dict(named).values()


def _conditions(header: Statement, text: str, values: Values) -> list[Statement]:
    """Return the condition, if any, that the start of a statement puts on what follows it."""
    before = outline(header)
    if _LOOP.search(before):
        words = list(_without_cases(header, values))
        start = next((n for n, word in enumerate(words) if word in ("in", "of", "range", ":")), 0)
        return [("for", *words[start:])]
    if _CONDITION.search(before):
        return [tuple(part for part in header if isinstance(part, str) or part.bracket != "{")]
    is_caught = before.startswith("try") and _CATCH.search(text) and not before.endswith("finally")
    is_suppressed = before.startswith("with") and {"suppress", "AssertionError"} & set(flattened(header))
    return [("catch",)] if is_caught or is_suppressed else []


def _cases(parts: Statement, values: Values) -> int:
    """Return the length of the longest list, or the largest number, that a loop's header leads to."""
    counts = [0]
    for part in parts:
        if isinstance(part, str):
            counts.append(int(part[:9]) if part.isdecimal() else _cases(values.get(part, ()), {}))
        elif part.statements:
            items = part.statements[0]
            counts.append(items.count(",") + 1 if _is_list(part) else _cases(items, values))
    return max(counts)


def _without_cases(parts: Statement, values: Values) -> Iterator[str]:
    for part in parts:
        if isinstance(part, str):
            yield "[]" if _cases((part,), values) else part
        elif _is_list(part) or not part.statements:
            yield "[]"
        else:
            yield from _without_cases(part.statements[0], values)


def _is_list(group: Group) -> bool:
    return group.bracket != "(" or any("," in items for items in group.statements)
