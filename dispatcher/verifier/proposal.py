"""The proposal in a commit of a clarify run, and the test files that are taken with it."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from functools import partial

from dispatcher.domain.evidence import Candidate
from dispatcher.domain.held_back import names_test, visible_gate
from dispatcher.domain.patterns import matcher
from dispatcher.domain.proposal import PROPOSAL_FILE, SETUP_FILE, Proposal, ProposedItem
from dispatcher.domain.text import join_names, one_line
from dispatcher.domain.workdir import relative_to
from dispatcher.errors import UsageError
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import Change
from dispatcher.system.machine_paths import relative_to_checkouts
from dispatcher.verifier.inline_tests import tests_in
from dispatcher.verifier.proposed_setup import parse_setup

_MOST_TESTS = 200
_REGULAR_FILES = "100644", "100755"
_Naming = Callable[[str], str]  # from a path to the name that a gate has for it


def read_proposal(mirror: Mirror, candidate: Candidate) -> Proposal:
    """Return the candidate's proposal. Raises `UsageError`, which says what its author has to put right."""
    from dispatcher.task_files import parse_proposal  # the Markdown parser is slow to import

    criterion = candidate.criterion
    if criterion.finds_setup:
        return parse_setup(_text(mirror, candidate.commit, SETUP_FILE))
    text = _text(mirror, candidate.commit, PROPOSAL_FILE)
    try:
        proposal = parse_proposal(text)
        for item in proposal.items:
            matcher(item.task.pins, "pins")
    except UsageError as error:
        raise UsageError(f"the proposal cannot be used: {error}") from None
    changes = [c for c in mirror.changes(candidate.base, candidate.commit) if c.path != PROPOSAL_FILE]
    in_gate = partial(relative_to, criterion.workdir)
    is_test = matcher(criterion.proposal_tests or (), "tests")
    tests = [change.path for change in changes if is_test(change.path) and _is_plain_file(change)]
    if len(tests) > _MOST_TESTS:
        raise UsageError(f"the proposal has {len(tests):,} test files, and the most is {_MOST_TESTS}")
    if pinned := {file.path for file in criterion.pinned}.intersection(tests):
        raise UsageError(
            f"{join_names(pinned)} is pinned. Leave it as it is, and put the tests in a new file"
        )
    left_out = [change for change in changes if change.path not in tests]
    held_back = proposal.held_back
    if others := set(held_back).difference(c.path for c in changes if c.status == "A" and c.path in tests):
        raise UsageError(
            f'{join_names(others)} is listed under "Held back", but is not a new test file of the proposal. '
            "Held-back tests need files of their own, named from the top of the repository"
        )
    items = _with_tests(proposal.items, [path for path in tests if path not in held_back], in_gate)
    items = tuple(_with_held_back(item, items, held_back, in_gate) for item in items)
    for item in items:
        _check_gate(item, [change.path for change in left_out if change.status == "A"], in_gate)
    return replace(proposal, items=items, left_out=tuple(one_line(change.path) for change in left_out))


def check_no_test_is_left_out(mirror: Mirror, candidate: Candidate, proposal: Proposal) -> None:
    """Raise `UsageError` if a source file's own tests were edited, since such a file is not taken."""
    base, commit = candidate.base, candidate.commit
    if edited := [
        path
        for path in proposal.left_out
        if set(tests_in(path, mirror.text_of(commit, path))) - set(tests_in(path, mirror.text_of(base, path)))
    ]:
        raise UsageError(
            f"a test inside {join_names(edited)} would be dropped, since only test files are taken. "
            "Undo that change, and put the test in a file of tests, which for Rust is under tests/. "
            f"Its path has to match one of: {' '.join(candidate.criterion.proposal_tests or ())}"
        )


def commit_tests(mirror: Mirror, candidate: Candidate, paths: Collection[str], run_id: str) -> str:
    """Return a commit of the base with these of the candidate's files, and nothing else of it."""
    if not paths:
        return candidate.base
    tree = history.with_files_of(mirror.path, candidate.base, candidate.commit, paths)
    return mirror.checkpoint(tree, candidate.base, run_id, f"tests/{tree}")


def _text(mirror: Mirror, commit: str, name: str) -> str:
    try:
        text = mirror.blob(commit, name).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text. Save it as UTF-8") from None
    if not text.strip():
        raise UsageError(f"there is no proposal. Write it in {name}, at the top of the checkout")
    text = relative_to_checkouts(text, mirror.state_dir)  # it goes to the tracker
    return re.sub(r"\r\n?", "\n", text)


def _is_plain_file(change: Change) -> bool:
    """Return whether the change leaves a regular file, under a name that a pin and a person can read."""
    return change.new_mode in _REGULAR_FILES and change.path.isprintable()


def _with_tests(
    items: Sequence[ProposedItem], tests: Sequence[str], in_gate: _Naming
) -> tuple[ProposedItem, ...]:
    """Give each item its tests. With those of a later item, the project's gate could never pass."""
    if len(items) == 1:
        return (replace(items[0], tests=tuple(tests)),)

    def belongs_to(item: ProposedItem, path: str) -> bool:
        return matcher(item.task.pins, "pins")(path) or _names(item.task.gate or "", in_gate(path))

    shared = tuple(replace(item, tests=tuple(p for p in tests if belongs_to(item, p))) for item in items)
    if strays := set(tests).difference(*(item.tests for item in shared)):
        raise UsageError(
            f'{join_names(strays)} belongs to no item. List it under "Pins" in each that needs it'
        )
    return shared


def _with_held_back(
    item: ProposedItem, items: Sequence[ProposedItem], held_back: Sequence[str], in_gate: _Naming
) -> ProposedItem:
    """Give the item its held-back tests, and take their names out of its gate and its pins.

    A test belongs to the items whose gate or pins name it, or else to the one that lists it.
    """

    def names(each: ProposedItem, path: str) -> bool:
        return path in each.task.pins or names_test(each.task.gate or "", in_gate(path))

    own = tuple(
        path
        for path in held_back
        if names(item, path) or (path in item.held_back and not any(names(each, path) for each in items))
    )
    task = item.task
    if not own:
        return replace(item, held_back=())
    if not (item.tests and task.gate):
        raise UsageError(
            f'"{one_line(task.title, 60)}" holds tests back, so it also needs a gate and a test that is not '
            "held back"
        )
    gate = visible_gate(task.gate, list(map(in_gate, item.tests)), list(map(in_gate, own)))
    if named := [path for path in own if names_test(gate, in_gate(path))]:
        raise UsageError(
            f"the gate names {join_names(named)}, which the work will not have. Name only the visible tests, "
            "and write the held-back ones in files of the same kind"
        )
    pins = tuple(pin for pin in task.pins if pin not in own)
    text = task.text.replace(task.gate, gate)
    return replace(item, task=replace(task, gate=gate, pins=pins, text=text), held_back=own)


def _check_gate(item: ProposedItem, new_files_left_out: Sequence[str], in_gate: _Naming) -> None:
    title, gate = one_line(item.task.title, 60), item.task.gate
    if item.tests and not gate:
        raise UsageError(
            f'"{title}" has no gate to run {join_names(item.tests)}. Add one, or delete the file'
        )
    if needed := [path for path in new_files_left_out if _names(gate or "", in_gate(path))]:
        raise UsageError(
            f"the gate names {join_names(needed)}, which is not taken, since its path is not a test's. "
            "If it is a test, move it. If it is for the work to add, delete it"
        )


def _names(gate: str, path: str) -> bool:
    """Return whether the gate has the path as a word, or as a module such as tests.test_paging."""
    module = path.removesuffix(".py").replace("/", ".") if "/" in path else path
    return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", gate) for name in (path, module))
