"""Reading and amending the tests that an item's work is done under."""

import getpass
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from dispatcher.context import Context
from dispatcher.domain.item import Item, Status
from dispatcher.domain.proposal import Approval
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError
from dispatcher.operations.session import Session
from dispatcher.policy.clarifying import unapproved_run
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.worker.acceptance_tests import store_approval

Editor = Callable[[str, str], str]  # given a text and its file's name, it returns the edited text


@dataclass(frozen=True)
class ApprovedTest:
    path: str
    text: str
    is_held_back: bool


def approved_tests(session: Session, item: Item) -> list[ApprovedTest]:
    """Return the tests that the item's next run would get, and those that are held back from it."""
    with session.open() as context:
        approval = context.ledger.proposals.approval_of(item.id)
        if not (approval and approval.tests) or unapproved_run(context.ledger, item):
            return []
        store = _store_of(context, approval)
        return [
            ApprovedTest(path, store.text_of(commit, path), path in approval.tests.held_back)
            for path, commit in _commits_by_path(approval).items()
            if store.has(commit)
        ]


def amend_test(context: Context, item: Item, path: str, editor: Editor) -> str:
    """Have the person edit an approved test, and return what to tell them."""
    approval = context.ledger.proposals.approval_of(item.id)
    sources = _commits_by_path(approval) if approval else {}
    check_is_test(item, path, list(sources))
    assert approval and approval.tests
    tests, source, store = approval.tests, sources[path], _store_of(context, approval)
    tree = with_text(store, source, path, editor(store.text_of(source, path), path))
    if tree == store.tree(source):
        return f"Item {item.id} is unchanged."
    with context.lock_item(item.id):
        if context.ledger.proposals.approval_of(item.id) != approval:
            raise UsageError(f"the tests of item {item.id} were changed while you were editing one")
        commit = store.commit(tree, [tests.base], "Amended tests\n", f"amended/{tree}")
        if source != tests.commit:  # the others get a new commit too, by which a result is seen to be older
            approval = replace(approval, held_back_commit=commit)
            message = f"Amended tests\n\nHeld-back: {commit}\n"
            commit = store.commit(store.tree(tests.commit), [tests.base], message, f"amended/{commit}")
        amended = replace(tests, commit=commit, approved_by=getpass.getuser())
        store_approval(context.ledger, store, replace(approval, tests=amended, at=time.time()))
    queue = "" if item.status is Status.READY else f" `dispatcher retry {item.id}` queues that."
    check = "first checks that the tests fail" if path in tests.paths else "has it run after its claim"
    return f"{path} is amended. The next run {check}.{queue}"


def check_is_test(item: Item, path: str, tests: list[str]) -> None:
    if path not in tests:
        known = f"Its tests are {join_names(tests)}" if tests else "It has none"
        raise UsageError(f"{path} is not a proposed or approved test of item {item.id}. {known}")


def with_text(mirror: Mirror, commit: str, path: str, text: str) -> str:
    """Return the commit's tree with a file's new text. Its mode and its line ends stay as they are."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if "\r\n" in mirror.text_of(commit, path):
        text = text.replace("\n", "\r\n")
    mode = next(entry.mode for entry in mirror.entries(commit) if entry.path == path)
    return history.with_file(mirror.path, commit, path, text, mode)


def _commits_by_path(approval: Approval) -> dict[str, str]:
    """Return the commit that has each test, in the order of their paths."""
    if not (tests := approval.tests):
        return {}
    held_back = dict.fromkeys(tests.held_back, approval.held_back_commit) if approval.held_back_commit else {}
    return dict(sorted((held_back | dict.fromkeys(tests.paths, tests.commit)).items()))


def _store_of(context: Context, approval: Approval) -> Mirror:
    return context.mirror_for(context.ledger.runs.record(approval.run_id)).hidden_store
