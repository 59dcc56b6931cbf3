"""What goes on the branch of a clarify run that has claimed no proposal. Any engine can read a branch."""

import os

from dispatcher.domain.patterns import matcher
from dispatcher.domain.proposal import PROPOSAL_FILE
from dispatcher.domain.record import RunRecord
from dispatcher.repository import history
from dispatcher.repository.mirror import Mirror
from dispatcher.repository.objects import object_format


def kept_off_branch(mirror: Mirror, record: RunRecord) -> list[str]:
    """Return a draft's held-back files. If it has several tests and no proposal yet, any new one may be."""
    from dispatcher.task_files.held_back import held_back_in  # the Markdown parser is slow to import

    plan, draft = record.plan, record.progress.checkpoint
    if not (plan.is_clarifying and draft and (store := mirror.hidden_store).has(draft)):
        return []
    is_test = matcher(plan.criterion.proposal_tests or (), "tests")
    changes = [change for change in store.changes(plan.base, draft) if change.path != PROPOSAL_FILE]
    added = [change.path for change in changes if change.status == "A"]
    if text := store.text_of(draft, PROPOSAL_FILE).removeprefix("\ufeff").strip():
        return [path for path in held_back_in(text.splitlines()) if path in added]
    has_several = sum(is_test(change.path) for change in changes) > 1
    return list(filter(is_test, added)) if has_several else []


def commit_for_branch(mirror: Mirror, record: RunRecord, commit: str) -> str:
    """Return a run's commit without those files. It is the same commit each time, as a retried push needs."""
    if not (paths := kept_off_branch(mirror, record)):
        return commit
    store = mirror.hidden_store
    tree = history.with_files_of(store.path, commit, record.plan.base, paths)
    content = store.objects.read(commit)[1].replace(os.fsencode(store.tree(commit)), os.fsencode(tree), 1)
    return store.objects.write("commit", content, object_format(tree))
