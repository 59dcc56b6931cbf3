"""Whether a file outside the tests is code under test, or a part of the check, such as an expected value.

No run of a gate can tell those apart: a test fails until either of its two sides is changed. So this asks
who refers to the file. What the product uses is code. What only checks use is code if it is their subject.
"""

import posixpath
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from dispatcher.domain.workdir import without_folder
from dispatcher.repository.mirror import Mirror

_SOURCE = re.compile(
    r"\.(pyi?|[cm]?[jt]sx?|vue|go|rs|rb|java|kt|scala|cs|php|swift|exs?|[ch]|cc|[ch]pp|sh|bats|lua)$"
)
_PROSE = re.compile(
    r"\.(md|markdown|rst|adoc)$|(^|/)(README|CHANGE|NEWS|HISTORY|LICEN[CS]E|AUTHORS|NOTICE)[^/.]*(\.txt)?$"
)
_SOURCE_FOLDERS = "src/", "lib/", "app/"
_SUPPORT_NAME = re.compile(
    r"(?<![a-z])(test\w*|check|verify|helper|support|fixture|expect(ed)?|golden|snap(shot)?|mock|fake)s?(?![a-z])",
    re.IGNORECASE,
)
_IMPORT = re.compile(
    r"^[ \t]*(?:(?:pub |export .*|\} ?)?(?:import|from|use|mod|source|\#include)"
    r"|.{0,200}\b(?:require\w*|import)(?=\())\W.*",
    re.MULTILINE,
)
_COMMENT = re.compile(r"(?:^|\s)(?:\#(?!include)|//).*")
_DEFINITION = re.compile(r"\b(?:def|fn|func|function|class) +(\w+)")
_PACKAGE_FILES = "__init__", "index", "mod"


class Role(Enum):
    CODE = auto()
    CHECK = auto()
    UNKNOWN = auto()
    PROSE = auto()  # that nothing reads


def is_source(path: str) -> bool:
    return _SOURCE.search(path) is not None


def is_prose(path: str) -> bool:
    return _PROSE.search(path) is not None


def may_support_tests(path: str) -> bool:
    """Return whether the path could have the role of a check. Any other is code, or unknown."""
    return _is_data(path) or _is_named_like_support(path)


@dataclass(frozen=True)
class FileRoles:
    """The roles of some `paths` in one commit."""

    mirror: Mirror
    commit: str
    paths: Collection[str]
    gates: Collection[str]
    is_check: Callable[[str], bool]  # a file that is known to be one
    is_to_modify: Callable[[str], bool]  # the item says so
    workdir: str
    test_names: Collection[str] = ()  # of the tests in question

    def of(self, path: str) -> Role:
        users = [user for user, words in self._users.items() if user != path and _keys(path) & words]
        checks = [user for user in users if user in self.gates or self._is_on_checks_side(user)]
        if self._is_used_by_product(path, set(users).difference(checks), checks):
            return Role.CODE
        if is_prose(path) and not checks:
            return Role.PROSE
        if _is_named_like_support(self._own(path)) and not (
            is_source(path) and self._has_own_tests(path, checks)
        ):
            return Role.CHECK if checks or _is_data(path) else Role.UNKNOWN
        is_in_source_folder = self._own(path).startswith(_SOURCE_FOLDERS)
        if self.is_to_modify(path) or (is_source(path) and (not checks or is_in_source_folder)):
            return Role.CODE
        if checks and self._is_subject(path, checks):
            return Role.CODE
        return Role.CHECK if checks and _is_data(path) else Role.UNKNOWN

    def _is_used_by_product(self, path: str, users: Collection[str], checks: Collection[str]) -> bool:
        """A folder's name is a common word, so it counts only for a file that nothing else speaks against."""
        name = posixpath.basename(path)
        is_suspect = _is_named_like_support(self._own(path)) or any(
            name in self._users[check] for check in checks
        )
        keys = {key for key in _keys(path) if not (is_suspect and key.endswith("/"))}
        return any(is_source(user) and keys & self._users[user] for user in users)

    def _is_subject(self, path: str, checks: Collection[str]) -> bool:
        """Return whether the checks that use the path are tests of it, and not of another file."""
        rivals = self._rivals(path, checks)
        if not is_source(path):  # a test in Go or Rust does not name the source file that it tests
            is_read_by_test = any(is_source(check) and not check.endswith(".sh") for check in checks)
            return not (rivals or (self._product and is_read_by_test))
        names = words_in_names([*checks, *self.test_names])
        rivals = [other for other in rivals if not _is_in_same_package(other, path)]
        return not rivals or (
            self._is_among(path, names) and not any(self._is_among(r, names) for r in rivals)
        )

    def _has_own_tests(self, path: str, checks: Collection[str]) -> bool:
        """Return whether a test is named after the path, or it is all that a test uses of its package."""
        tests = [check for check in checks if check not in self.gates]
        if any(words_in_names([_stem(path)]) < words_in_names([test]) for test in tests):
            return True
        is_in_product = any(_is_in_same_package(other, path) for other in self._product)
        rivals = (
            other for other in self._rivals(path, tests) if self.mirror.blob(self.commit, other).strip()
        )
        return bool(tests) and is_in_product and not any(rivals)

    def _rivals(self, path: str, checks: Collection[str]) -> list[str]:
        """Return the other source files that the checks could be tests of."""
        used = set().union(*(self._users[check] for check in checks))
        return [other for other in self._product if other != path and _keys(other) & used]

    def _is_among(self, path: str, names: set[str]) -> bool:
        defined = _DEFINITION.findall(self.mirror.text_of(self.commit, path))
        return any(words_in_names([name]) <= names for name in (_stem(path), *defined))

    def _is_on_checks_side(self, path: str) -> bool:
        return self.is_check(path) or _is_named_like_support(self._own(path))

    def _own(self, path: str) -> str:
        return without_folder(self.workdir, path)

    @cached_property
    def _product(self) -> list[str]:
        paths = (entry.path for entry in self.mirror.entries(self.commit))
        return [path for path in paths if is_source(path) and not self._is_on_checks_side(path)]

    @cached_property
    def _users(self) -> dict[str, set[str]]:
        """The gates and the files that may refer to one of the paths, each with the keys that it mentions."""
        words = {key.strip("/:") for path in self.paths for key in _keys(path)}
        patterns = (argument for word in words if word and "\n" not in word for argument in ("-e", word))
        _, listing = self.mirror.git.answer("grep", "-I", "-l", "-z", "-F", "-w", *patterns, self.commit)
        files = (entry.partition(":")[2] for entry in listing.split("\0")[:-1])
        texts = {f: self.mirror.text_of(self.commit, f) for f in files if is_source(f) or self.is_check(f)}
        return {user: _mentions(text) for user, text in (texts | {gate: gate for gate in self.gates}).items()}


def _keys(path: str) -> set[str]:
    """Return the ways to refer to a path: by its file's name, as `:module`, or for data as `folder/`."""
    folder, name = posixpath.split(path)
    if is_source(path):
        return {name, f":{_stem(path)}"}
    return {name, f"{posixpath.basename(folder)}/"} if folder else {name}


def _mentions(text: str) -> set[str]:
    text = _COMMENT.sub("", text)
    names: Iterable[str] = re.findall(r"[\w.@+-]+", text)
    modules = _words(" ".join(_IMPORT.findall(text)))
    folders = re.findall(r"""(?<=["'`/ ])([\w.-]+)(?=/[*{$"'`]|["'`])""", text)
    return {*names, *(f":{module}" for module in modules), *(f"{folder}/" for folder in folders)}


def _stem(path: str) -> str:
    folder, name = posixpath.split(path)
    stem = name.partition(".")[0]
    return posixpath.basename(folder) if stem in _PACKAGE_FILES and folder else stem


def _words(text: str) -> set[str]:
    return set(re.findall(r"[\w-]+", text))


def words_in_names(texts: Iterable[str]) -> set[str]:
    """Return the words in the names of files, tests or functions."""
    return {word for text in texts for word in re.findall("[a-z0-9]+", posixpath.basename(text).lower())}


def _is_named_like_support(path: str) -> bool:
    return _SUPPORT_NAME.search(path) is not None and not (
        is_source(path) and path.startswith(_SOURCE_FOLDERS)
    )


def _is_data(path: str) -> bool:
    return not (is_source(path) or is_prose(path))


def _is_in_same_package(one: str, other: str) -> bool:
    return "/" in one and posixpath.dirname(one) == posixpath.dirname(other)
