"""Dividing a change into checks and code, and making trees that have one side of it without the other."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from functools import cached_property
from pathlib import PurePath

from dispatcher.domain.patterns import matcher
from dispatcher.domain.record import RunPlan
from dispatcher.environments.recipe import DEPENDENCY_FILES
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.verifier import inline_tests
from dispatcher.verifier.file_roles import FileRoles, Role, is_source, may_support_tests
from dispatcher.verifier.gate_files import changed_gate_files
from dispatcher.verifier.meddling import meddles
from dispatcher.verifier.scope import named_in

_MOST_EXAMINED = 300  # files. The others count as code, but nothing is proven through them
_is_manifest = matcher([*DEPENDENCY_FILES, "Cargo.toml", "go.mod", "go.sum", "pom.xml"], "manifests")
_TEST_FUNCTION = re.compile(r"^\s*(async )?def test", re.MULTILINE)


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
        tests = set(filter(is_test, changes))
        inline, only_inline = set(), set()
        only_adds_inline = True
        for path in sorted(filter(is_source, changes.keys() - tests - gate_files))[:_MOST_EXAMINED]:
            old, new = _text(mirror, plan.untouched, path), _text(mirror, commit, path)
            old_tests, new_tests = inline_tests.tests_in(path, old), inline_tests.tests_in(path, new)
            if path in test_files and (not (old_tests or new_tests) or _TEST_FUNCTION.search(old + new)):
                tests.add(path)
            elif old_tests != new_tests and old and new:
                inline.add(path)
                only_adds_inline &= _only_adds(old_tests, new_tests)
                if _tokens(inline_tests.with_tests_of(path, new, old)) == _tokens(old):
                    only_inline.add(path)
        tests.update(path for path in test_files if path in changes and not is_source(path))
        rest = changes.keys() - tests - gate_files
        unclear = [p for p in sorted(rest) if may_support_tests(p) and not _is_manifest(p)]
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
            code=frozenset(rest - tests - only_inline),
            only_adds_tests=are_new and only_adds_inline and not gate_files,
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
        tests = {name: _text(self.mirror, self.commit, name.partition("::")[0]) for name in fixed_tests}
        code = {path for path in examined if roles.of(path) is Role.CODE and not self._meddles(path, tests)}
        code.update(filter(_is_manifest, self.code))
        doubtful = self.code - code - {path for path in examined if roles.of(path) is Role.PROSE}
        return replace(self, code=frozenset(code), doubtful=doubtful)

    def new_tests_on_base(self) -> str:
        """Return the tree of the base's code with the work's tests, and with what those need installed."""
        manifests = set(filter(_is_manifest, self.code | self.gate_files))
        needed = manifests if self.code - manifests else set()
        return self._mixed(self.plan.untouched, self.commit, self.tests | needed)

    def base_checks_on_work(self) -> str:
        """Return the tree of the work's code with the base's checks."""
        return self._mixed(self.commit, self.plan.untouched, self.checks | self.doubtful)

    def _mixed(self, code: str, donor: str, whole_files: Collection[str]) -> str:
        mirror = self.mirror
        tree = history.with_files_of(mirror.path, code, donor, whole_files)
        for path in self.inline.difference(whole_files):
            text = inline_tests.with_tests_of(path, _text(mirror, code, path), _text(mirror, donor, path))
            entry = mirror.objects.entry(code, path)
            assert entry
            tree = history.with_file(mirror.path, tree, path, text, entry.mode)
        return tree

    def _meddles(self, path: str, tests: Mapping[str, str]) -> bool:
        old, new = _text(self.mirror, self.plan.untouched, path), _text(self.mirror, self.commit, path)
        return is_source(path) and meddles(path, old, new, tests, self._gate_variables)

    @cached_property
    def _gate_variables(self) -> list[str]:
        files = (_text(self.mirror, self.commit, path) for path in ("Makefile", "package.json"))
        return re.findall(r"\b([A-Z][A-Z_\d]+)=", " ".join([*self.plan.criterion.gates, *files]))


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
        is_to_modify=named_in(plan.files) or (lambda _: False),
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


def _only_adds(old_tests: list[str], new_tests: list[str]) -> bool:
    """Return whether the new text of a file's inline tests is the old, with whole tests put in."""
    old, new = "\n".join(old_tests).splitlines(), "\n".join(new_tests).splitlines()
    return all(
        kind == "equal" or (kind == "insert" and bool(re.search(r"test\]|```|>>>", "".join(new[start:end]))))
        for kind, _, _, start, end in SequenceMatcher(None, old, new).get_opcodes()
    )


def _text(mirror: Mirror, commit: str, path: str) -> str:
    return os.fsdecode(mirror.blob(commit, path))


def _tokens(text: str) -> list[str]:
    return text.split()
