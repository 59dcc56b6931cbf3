"""Dividing a change into checks and code, and making trees that have one side of it without the other."""

import os
import posixpath
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cache, cached_property, partial
from pathlib import PurePath

from dispatcher.domain.patterns import matcher
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.workdir import without_folder
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.verifier import inline_tests
from dispatcher.verifier.file_roles import FileRoles, Role, is_source, may_support_tests
from dispatcher.verifier.gate_files import changed_gate_files
from dispatcher.verifier.meddling import meddles
from dispatcher.verifier.scope import named_in

_MOST_EXAMINED = 300  # files. The others count as code, but nothing is proven through them
_MANIFESTS = """*.lock *-lock.json *-lock.yaml package.json pyproject.toml setup.py setup.cfg Pipfile
    requirements*.txt Gemfile composer.json Cargo.toml go.mod go.sum pom.xml"""
_is_manifest = matcher(_MANIFESTS.split(), "manifests")
_TEST_START = re.compile(r"test\]|```|>>>")
_TEST_FUNCTION = re.compile(r"^\s*(async )?def test", re.MULTILINE)


@dataclass(frozen=True)
class _Edit:
    """Two versions of a source file, which may have tests inside it."""

    path: str
    old: str
    new: str

    @cached_property
    def _tests(self) -> tuple[list[str], list[str]]:
        """The lines of the old tests, and of the new."""
        old, new = ("\n".join(inline_tests.tests_in(self.path, text)) for text in (self.old, self.new))
        return old.splitlines(), new.splitlines()

    @property
    def is_file_of_tests(self) -> bool:
        """Whether the tests that a runner has found in it are more than a part of it."""
        return not any(self._tests) or _TEST_FUNCTION.search(self.old + self.new) is not None

    @property
    def changes_inline_tests(self) -> bool:
        return bool(self.old and self.new) and self._tests[0] != self._tests[1]

    @property
    def changes_code(self) -> bool:
        return inline_tests.with_tests_of(self.path, self.new, self.old).split() != self.old.split()

    @property
    def only_adds_tests(self) -> bool:
        old, new = self._tests
        return all(
            kind == "equal" or (kind == "insert" and _TEST_START.search("".join(new[start:end])) is not None)
            for kind, _, _, start, end in SequenceMatcher(None, old, new).get_opcodes()
        )


@dataclass(frozen=True)
class Sides:
    """The paths that a commit changes. One with tests inside it may be in both `inline` and `code`."""

    mirror: Mirror
    plan: RunPlan
    commit: str
    tests: frozenset[str]  # with their helpers and their data
    gate_files: frozenset[str]
    inline: frozenset[str]  # source files in which tests have changed
    code: frozenset[str]
    only_adds_tests: bool  # so the base's own tests have just passed beside them
    inferred: frozenset[str] = frozenset()  # those of `tests` that are so only by who refers to them
    doubtful: frozenset[str] = frozenset()  # files that may be a part of the check

    @classmethod
    def of(cls, mirror: Mirror, plan: RunPlan, commit: str, test_files: Collection[str] = ()) -> "Sides":
        """`test_files` are those in which a runner has found tests, whatever their names."""
        held_back = plan.tests.held_back if plan.tests else ()
        changes = {c.path: c for c in mirror.changes(plan.untouched, commit) if c.path not in held_back}
        is_test = matcher(mirror.project.tests, "tests")
        # Linters obey .gitignore.
        gate_files = {path for path in changes if path.rpartition("/")[2] == ".gitignore"}
        gate_files.update(changed_gate_files(mirror, plan.untouched, commit, plan.criterion))
        tests = {path for path in changes if is_test(path) or (path in test_files and not is_source(path))}
        sources = sorted(filter(is_source, changes.keys() - tests - gate_files))[:_MOST_EXAMINED]
        edits = [_Edit(p, _text(mirror, plan.untouched, p), _text(mirror, commit, p)) for p in sources]
        tests.update(edit.path for edit in edits if edit.path in test_files and edit.is_file_of_tests)
        of_inline = [edit for edit in edits if edit.path not in tests and edit.changes_inline_tests]
        inline = {edit.path for edit in of_inline}
        rest = changes.keys() - tests - gate_files
        workdir = plan.criterion.workdir
        unclear = [
            p for p in sorted(rest) if may_support_tests(without_folder(workdir, p)) and not _is_manifest(p)
        ]
        roles = _roles(
            mirror, plan, commit, unclear[:_MOST_EXAMINED], {*tests, *gate_files, *test_files} - inline
        )
        inferred = {path for path in roles.paths if roles.of(path) is Role.CHECK}
        tests |= inferred
        are_new = all(changes[path].status == "A" and is_source(path) for path in tests)
        are_new = are_new and not _hides_code(mirror, commit, tests.difference(test_files))
        return cls(
            mirror,
            plan,
            commit,
            frozenset(tests),
            frozenset(gate_files),
            frozenset(inline),
            code=frozenset(rest - tests - {edit.path for edit in of_inline if not edit.changes_code}),
            only_adds_tests=are_new and all(edit.only_adds_tests for edit in of_inline) and not gate_files,
            inferred=frozenset(inferred),
        )

    @property
    def checks(self) -> frozenset[str]:
        """The files that belong to the check as a whole."""
        return self.tests | self.gate_files

    @property
    def changes_checks(self) -> bool:
        return bool(self.checks or self.inline or self.doubtful)

    def for_proof(self, fixed_tests: Collection[str]) -> "Sides":
        """Return the sides with only that as `code` which is known to be under test.

        Prose that no check reads is on neither side.
        """
        examined = sorted(path for path in self.code if not _is_manifest(path))[:_MOST_EXAMINED]
        test_files = {name.partition("::")[0] for name in fixed_tests} - self.code
        roles = _roles(self.mirror, self.plan, self.commit, examined, self.checks | test_files)
        roles = replace(roles, test_names=fixed_tests)
        text_of = cache(partial(_text, self.mirror, self.commit))
        tests = {name: text_of(name.partition("::")[0]) for name in fixed_tests}
        code = {path for path in examined if roles.of(path) is Role.CODE and not self._meddles(path, tests)}
        code.update(filter(_is_manifest, self.code))
        doubtful = self.code - code - {path for path in examined if roles.of(path) is Role.PROSE}
        return replace(self, code=frozenset(code), doubtful=doubtful)

    def new_tests_on_base(self) -> str:
        """Return the tree of the base's code with the work's tests, and with what those need installed."""
        return self._mixed(self.plan.untouched, self.commit, self.tests | self._needed_by_tests)

    def tests_on(self, other: "Sides") -> list[str]:
        """Return trees of another's code with this work's tests in place of its own and beside them.

        Either may fail for the mix alone: the code may name its tests, and those may need their helpers.
        There is none if the two need different things installed.
        """
        needed, others = self._needed_by_tests, other._manifests
        differing = {change.path for change in self.mirror.changes(self.commit, other.commit)}
        if needed and others and differing & (needed | others):
            return []
        both = replace(self, inline=self.inline | other.inline)
        in_place = both._mixed(other.commit, self.commit, self.tests | other.tests | needed)
        return list(dict.fromkeys([in_place, self._mixed(other.commit, self.commit, self.tests | needed)]))

    def base_checks_on_work(self) -> str:
        """Return the tree of the work's code with the base's checks."""
        return self._mixed(self.commit, self.plan.untouched, self.checks | self.doubtful)

    @property
    def _manifests(self) -> set[str]:
        return set(filter(_is_manifest, self.code | self.gate_files))

    @property
    def _needed_by_tests(self) -> set[str]:
        """The changed manifests, unless they are the whole change."""
        return self._manifests if self.code - self._manifests else set()

    def _mixed(self, code: str, donor: str, whole_files: Collection[str]) -> str:
        mirror = self.mirror
        tree = history.with_files_of(mirror.path, code, donor, whole_files)
        for path in self.inline.difference(whole_files):
            text = inline_tests.with_tests_of(path, _text(mirror, code, path), _text(mirror, donor, path))
            if entry := mirror.objects.entry(code, path):  # another candidate may have removed it
                tree = history.with_file(mirror.path, tree, path, text, entry.mode)
        return tree

    def _meddles(self, path: str, tests: Mapping[str, str]) -> bool:
        old, new = _text(self.mirror, self.plan.untouched, path), _text(self.mirror, self.commit, path)
        return is_source(path) and meddles(path, old, new, tests, self._gate_variables)

    @cached_property
    def _gate_variables(self) -> list[str]:
        paths = (posixpath.join(self.plan.criterion.workdir, name) for name in ("Makefile", "package.json"))
        files = (_text(self.mirror, self.commit, path) for path in paths)
        return re.findall(
            r"\b(?!HOME=|\w*PATH=)([A-Z][A-Z_\d]+)=", " ".join([*self.plan.criterion.gates, *files])
        )


def _roles(
    mirror: Mirror, plan: RunPlan, commit: str, paths: Collection[str], checks: Collection[str]
) -> FileRoles:
    is_test = matcher(mirror.project.tests, "tests")
    return FileRoles(
        mirror,
        commit,
        paths,
        plan.criterion.gates,
        is_check=lambda path: is_test(path) or path in checks or path.endswith(("Makefile", "package.json")),
        is_to_modify=named_in(plan.files, plan.criterion.workdir) or (lambda _: False),
        workdir=plan.criterion.workdir,
    )


def _hides_code(mirror: Mirror, commit: str, helpers: Collection[str]) -> bool:
    """Return whether a test could import one of these files in place of the product's of the same name."""
    names = {PurePath(path).stem for path in helpers} - {"__init__"}
    is_test = matcher(mirror.project.tests, "tests")
    paths = (entry.path for entry in mirror.entries(commit)) if names else ()
    return any(
        names.intersection(re.split("[/.]", path)) and not is_test(path) and path not in helpers
        for path in paths
        if is_source(path)
    )


def _text(mirror: Mirror, commit: str, path: str) -> str:
    return os.fsdecode(mirror.blob(commit, path))
