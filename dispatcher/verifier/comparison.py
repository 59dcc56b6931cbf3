"""What one assertion compares, and whether another checks as much."""

import builtins
import keyword
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice, pairwise

from dispatcher.verifier.statements import Group, Statement, Words, flattened

Values = Mapping[str, Statement]  # what was last assigned to each name

_OPERATOR = re.compile(r"[=!]==?|[<>]=?|&&|\|\||,|and|or|not|in|is|if|else")
_EQUALITY = re.compile(
    r"assert(True)? ===?|assert( is|Is|Same)|fail if !=|assertThat isEqualTo"
    r"|expect to(Be|Equal|StrictEqual|( deep)? equal| eql?)"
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
        if (
            not may_change_values
            or new._has_bound
            or (new.verb != "==" and new._text_length < self._text_length)
        ):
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

    @property
    def _text_length(self) -> int:
        return sum(len(word) for operand in self.operands for word in operand if word[0] == '"')


def read_comparison(assertion: Statement, values: Values) -> Comparison:
    verbs, arguments = _verbs_and_arguments(assertion)
    sides: list[list[str]] = []
    for argument in arguments:
        sides.append([])
        for part in _plain(argument):
            if isinstance(part, str) and _OPERATOR.fullmatch(part):
                verbs.append(part)
                sides.append([])
            else:
                sides[-1] += flattened([part])
    verb = " ".join(word for word in verbs if word != ",")
    operands = [tuple(_resolved(side, values, longest=1)) for side in sides if side]
    meanings = [tuple(_resolved(operand, values, longest=100)) for operand in operands]
    is_constant = all(_is_literal(word) or not word.isidentifier() for each in meanings for word in each)
    is_trivial = is_constant or len(set(meanings)) < len(meanings)
    return Comparison("==" if _EQUALITY.fullmatch(verb) else verb, tuple(operands), is_trivial)


def skeleton(words: Words, renamed: Collection[str], *, is_blind: bool = False) -> Words:
    """Return the words with one mark for changed names and, if it is blind, one for literals."""

    def mark(word: str) -> str:
        if is_blind and _is_literal(word):
            return '"'
        return "_" if word in renamed and word.isidentifier() and word not in _RESERVED else word

    return tuple(map(mark, words))


def _is_literal(word: str) -> bool:
    return word[0] == '"' or word[0].isdigit() or word in _CONSTANTS


def _verbs_and_arguments(assertion: Statement) -> tuple[list[str], list[Statement]]:
    first, rest = assertion[0], assertion[1:]
    if first == "fail":  # of Go's `if got := f(); got != want`, only the end is the condition
        return ["fail"], [("if", *rest[rest.index(";") + 1 :]) if ";" in rest else rest]
    if first == "assert" and rest[0] not in (".", "!"):
        return ["assert"], [rest[: rest.index(",")] if "," in rest else rest]  # without its message
    calls = (part for part in assertion if isinstance(part, Group) and part.bracket == "(")
    verbs = [part for part in assertion if isinstance(part, str) and part.isidentifier()]
    return verbs, [arguments for call in calls for arguments in call.statements]


def _resolved(words: Iterable[str], values: Values, longest: int) -> Iterator[str]:
    """Put `6` for `expected` after `expected = 6`, where the value has at most `longest` words."""
    for word in words:
        value = list(islice(flattened(values.get(word, ())), longest + 1))
        yield from value if 0 < len(value) <= longest else [word]


def _plain(parts: Statement) -> Statement:
    """Leave out casts, brackets that only group, and the parameters and the block of a callback."""
    plain: list[str | Group] = []
    previous: str | Group = ","
    is_cast = False
    for part, following in pairwise((*parts, "")):
        is_cast = part == "as" or (is_cast and part not in (",", "==", "==="))
        if is_cast or following == "=>":
            continue
        if isinstance(part, str):
            plain.append(part)
        elif part.bracket != "{" or not (isinstance(previous, Group) or previous in ("=>", "->")):
            inner = tuple(map(_plain, part.statements))
            is_call = isinstance(previous, Group) or not _OPERATOR.fullmatch(previous)
            only_groups = part.bracket == "(" and not is_call and len(inner) == 1 and "," not in inner[0]
            plain += inner[0] if only_groups else [Group(part.bracket, inner)]
        previous = part
    return tuple(plain)
