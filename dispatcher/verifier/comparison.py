"""What one assertion compares, and whether another checks as much."""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from dispatcher.verifier.statements import Group, Statement, Words, flattened

Values = Mapping[str, Statement]  # what was last assigned to each name

_OPERATOR = re.compile(r"[=!]==?|[<>]=?|&&|\|\||,|and|or|not|in|is|if|else")
_EQUALITY = re.compile(
    r"assert(True)? ===?|assert is|fail if !=|expect to(Be|Equal|StrictEqual)|assertThat isEqualTo"
    r"|assert(_eq|Equals?|(List|Dict|Array)Equals?)|(assert|require|t) (deep|strict|deepStrict)?[eE]qual"
)
_BOUND = re.compile(r"[<>]|approx|close|almost|delta|epsilon|near|less|greater|within|above|below", re.I)
_CONSTANTS = frozenset({"True", "False", "None", "true", "false", "null", "nil", "undefined"})
# These have a meaning of their own, so putting one in place of a name is no renaming.
_RESERVED = _CONSTANTS | {*dir(builtins), *keyword.kwlist, "typeof", "Error", "Throwable", "||"}
_RESERVED |= {"ANY", "anything", "approx", *(f"{kind}Containing" for kind in ("object", "array", "string"))}


@dataclass(frozen=True)
class Comparison:
    """`expect(f(2)).toBeLessThan(6)` has the verb "expect toBeLessThan", and the operands `f(2)` and `6`."""

    verb: str  # "==" for each way to assert that two values are equal
    operands: tuple[Words, ...]
    is_trivial: bool  # it compares a value with itself, or only constants

    def is_kept_by(self, new: "Comparison", renamed: Collection[str], *, may_change_values: bool) -> bool:
        """Return whether the new assertion checks as much as this one.

        It may have other names, and one more message. With `may_change_values` it may also have either other
        literals or one other operand, as long as no bound moves and no expected text is cut short.
        """
        if new.verb not in (self.verb, "==") or new.is_trivial > self.is_trivial:
            return False
        gone, added = self._difference(new, renamed, is_blind=False)
        if not gone:
            return new.verb != self.verb or all(any(word[0] == '"' for word in each) for each in added)
        if not may_change_values or new._has_bound or (new.verb != "==" and self._is_shortened_by(new)):
            return False
        is_one_other = len(gone) == len(added) == 1 < len(new.operands)
        if is_one_other and _RESERVED.isdisjoint(set(added[0]).difference(gone[0])):
            return True
        return self._difference(new, renamed, is_blind=True) == ([], [])

    def _difference(
        self, new: "Comparison", renamed: Collection[str], *, is_blind: bool
    ) -> tuple[list[Words], list[Words]]:
        """Return the operands that only this one has, and those that only the new one has."""
        ours, theirs = (
            Counter(skeleton(o, renamed, is_blind=is_blind) for o in c.operands) for c in (self, new)
        )
        return list((ours - theirs).elements()), list((theirs - ours).elements())

    @property
    def _has_bound(self) -> bool:
        """Whether a number in it may be a tolerance, as the last in `assertEquals(a, b, 0.01)` is."""
        words = (word for operand in self.operands for word in operand if word[0] != '"')
        has_third_number = any(operand[-1][0].isdigit() for operand in self.operands[2:])
        return has_third_number or any(map(_BOUND.search, (self.verb, *(w for w in words if len(w) > 2))))

    def _is_shortened_by(self, new: "Comparison") -> bool:
        ours, theirs = (
            {w[1:] for operand in c.operands for w in operand if w[0] == '"'} for c in (self, new)
        )
        return any(short in long for short in theirs - ours for long in ours - theirs)


def read_comparison(assertion: Statement, values: Values) -> Comparison:
    first, *rest = assertion
    if ";" in rest:  # Go's `if got := f(); got != want`
        rest = ["if", *rest[rest.index(";") + 1 :]]
    is_keyword = first == "fail" or (first == "assert" and rest[0] not in (".", "!"))
    if is_keyword:
        verbs, arguments = [first], [tuple(rest)]
    else:
        verbs = [part for part in assertion if isinstance(part, str) and part.isidentifier()]
        groups = (part for part in assertion if isinstance(part, Group) and part.bracket == "(")
        arguments = [each for group in groups for each in group.statements]
    operands: list[Words] = []
    for argument in arguments:
        operands.append(())
        for part in _plain(argument):
            if isinstance(part, str) and _OPERATOR.fullmatch(part):
                verbs += [part] if part != "," else []
                operands.append(())
            else:
                operands[-1] += tuple(flattened([part]))
    operands = [_resolved(operand, values, 1) for operand in operands if operand]
    meanings = [_resolved(operand, values, 99) for operand in operands]
    is_constant = all(not word.isidentifier() or word in _CONSTANTS for each in meanings for word in each)
    verb = " ".join(map(str, verbs))
    is_trivial = is_constant or len(set(meanings)) < len(meanings)
    return Comparison("==" if _EQUALITY.fullmatch(verb) else verb, tuple(operands), is_trivial)


def skeleton(words: Words, renamed: Collection[str], *, is_blind: bool = False) -> Words:
    """Return the words with one mark for changed names and, if it is blind, one for literals."""
    return tuple(
        '"' if is_blind and (word[0] == '"' or word[0].isdigit() or word in _CONSTANTS)
        else "_" if word in renamed and word.isidentifier() and word not in _RESERVED
        else word
        for word in words
    )  # fmt: skip


def _resolved(operand: Words, values: Values, longest: int) -> Words:
    """Return the operand with `6` for `expected` after `expected = 6`, for values that are short enough."""
    meanings = ((word, values.get(word, ())) for word in operand)
    return tuple(
        each
        for word, value in meanings
        for each in (flattened(value) if _length(value) in range(1, longest + 1) else [word])
    )


def _length(value: Statement) -> int:
    return sum(1 for _ in zip(flattened(value), range(100), strict=False))


def _plain(parts: Statement) -> Iterator[str | Group]:
    """Leave out what says nothing of a value: a callback's body, a cast, and brackets that only group."""
    previous: str | Group = "("
    is_cast = False
    for part in parts:
        is_cast = part == "as" or (is_cast and part not in (",", "==", "==="))
        if is_cast:
            continue
        if isinstance(part, str):
            yield part
        elif part.bracket != "{" or not (isinstance(previous, Group) or previous in ("=>", "->")):
            inner = tuple(tuple(_plain(each)) for each in part.statements)
            is_grouping = isinstance(previous, str) and (previous == "(" or _OPERATOR.fullmatch(previous))
            if is_grouping and part.bracket == "(" and len(inner) == 1 and "," not in inner[0]:
                yield from inner[0]
            else:
                yield Group(part.bracket, inner)
        previous = part
