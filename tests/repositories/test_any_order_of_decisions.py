"""Whatever a maintainer does, in whatever order, no item is closed without its change and nothing comes back.

Each run adds a file of its own, so a file's name says which run's work is where.
"""

import contextlib
import random
from collections import defaultdict

from dispatcher.domain.item import Status
from dispatcher.errors import UsageError
from dispatcher.review import decide
from dispatcher.review.accept import MergeQueue
from dispatcher.review.inbox import open_inbox
from dispatcher.review.queue_entry import Request
from dispatcher.review.retry import retry
from dispatcher.worker.dispatch import RunOptions, dispatch
from tests.support.app import commit

STEPS = 40


def never():
    return False


class Maintainer:
    def __init__(self, app, context, rng):
        self.app, self.context, self.rng = app, context, rng
        self.made = {}  # the file of each item's latest run
        self.chosen = set()  # files that the maintainer has put on the base, by `accept` or by hand
        self.removed = set()  # files that must not be on the base or in a later run, ever again
        self.written = defaultdict(set)
        self.discarded = {}  # what `restore` would bring back
        self.closed = set()
        self.root = app.git("rev-parse", "main")
        self.done = []

    def files(self, revision="main"):
        return set(self.app.git("ls-tree", "--name-only", revision).split())

    def pick(self, *statuses):
        items = self.context.tracker.items(*statuses)
        return self.rng.choice(items).id if items else None

    def run(self):
        if not (item_id := self.pick(Status.READY)):
            if len(self.context.tracker.items(Status.REVIEW, Status.WAITING)) > 2:
                return None
            blocker = self.pick(Status.REVIEW) if self.rng.random() < 0.3 else None
            item_id = self.app.add(after=[blocker] if blocker else [])
        (self.app.root / "ending").write_text(self.rng.choice(["done", "done", "done", "failed"]))
        before = self.files()
        record = dispatch(
            self.context, self.context.tracker.get(item_id), RunOptions(), never, lambda _: None
        )
        self.discarded.pop(item_id, None)
        self.made[item_id] = record.plan.run_id
        self.written[item_id].add(record.plan.run_id)
        added = self.files(record.branch) - self.files(record.plan.base) if record.plan.foundations else None
        assert not (self.files(record.branch) - before if added is None else added) & self.removed
        return item_id

    def retry(self):
        if item_id := self.pick(Status.REVIEW, Status.WAITING, Status.READY, Status.CANCELLED):
            fresh = self.rng.random() < 0.2
            retry(self.context, item_id, never, lane=None, note=None, fresh=fresh)
            self.discarded.pop(item_id, None)
            if fresh:
                self.removed |= self.written[item_id] - self.files()
                self.made.pop(item_id, None)
        return item_id

    def discard(self):
        if item_id := self.pick(Status.REVIEW, Status.WAITING):
            decide.discard(self.context, item_id, never)
            self.discarded[item_id] = self.written[item_id] - self.files() - self.removed
            self.removed |= self.discarded[item_id]
        return item_id

    def restore(self):
        if item_id := self.pick(Status.CANCELLED):
            decide.restore(self.context, item_id, never)
            self.removed -= self.discarded.pop(item_id)
        return item_id

    def accept(self):
        item_id = self.pick(Status.REVIEW, Status.WAITING)
        if item_id and MergeQueue(self.context, [Request(item_id)], never).outcome(item_id).decision:
            self.chosen |= self.written[item_id]
            return item_id
        return None

    def merge_by_hand(self):
        """Only a branch that brings nothing but its own item's files, as a maintainer would check."""
        if not (item_id := self.pick(Status.REVIEW, Status.WAITING)):
            return None
        branch, before = self.context.ledger.runs.latest(item_id).branch, self.files()
        new = set(self.app.git("diff", "--name-only", f"main...{branch}").split()) - before
        if not new or not new <= self.written[item_id] - self.removed:
            return None
        how = self.rng.choice(["--ff", "--no-ff", "--squash"])
        self.app.git("merge", "--no-edit", how, branch)
        if how == "--squash":
            self.app.git("commit", "--message", "Squash")
        self.chosen |= self.written[item_id]
        return item_id, how

    def revert(self):
        """The whole of an item's work, which may have come in several commits."""
        before = self.files()
        if landed := [files & before for files in self.written.values() if files & before]:
            self.app.git("rm", "--quiet", "--", *self.rng.choice(landed))
            self.app.git("commit", "--message", "Revert")
            self.removed |= before - self.files()
        return before - self.files()

    def commit(self):
        self.chosen.add(name := f"mine-{len(self.done)}")
        return commit(self.app.repo, {name: name})

    def rewrite_base(self):
        """Work of an item that is still open may be accepted after this, since nobody has decided on it."""
        before, subject = self.files(), self.app.git("log", "-1", "--format=%s")
        if self.app.git("rev-parse", "main") == self.root or subject == "Revert":
            return None
        self.app.git("reset", "--hard", "HEAD~")
        undecided = {name for key, names in self.written.items() if key not in self.closed for name in names}
        self.removed |= before - self.files() - undecided
        return before - self.files()

    def review(self):
        return open_inbox(self.context, never) is not None

    def check(self):
        files = self.files() - self.files(self.root)
        assert files <= self.chosen and not files & self.removed
        for item in self.context.tracker.items(Status.DONE):
            assert item.id in self.closed or self.made[item.id] in files
            self.closed.add(item.id)


def test_no_item_is_closed_without_its_change_and_nothing_removed_comes_back(app, seed):
    rng = random.Random(seed)
    app.project.update(
        gate="true", merge=rng.choice(["merge", "merge", "squash"]), signoff=rng.random() < 0.3
    )
    app.agent("echo $DISPATCHER_RUN_ID > $DISPATCHER_RUN_ID; finish $(cat $ROOT/ending) ok")
    weights = {"run": 8, "accept": 4, "retry": 3, "merge_by_hand": 3, "review": 3, "revert": 2}
    weights |= {"rewrite_base": 3, "commit": 3, "discard": 1, "restore": 1}
    with app.context() as context:
        maintainer = Maintainer(app, context, rng)
        for step in rng.choices(list(weights), list(weights.values()), k=STEPS):
            with contextlib.suppress(UsageError):  # a refusal changes nothing, which the check covers
                maintainer.done.append((step, getattr(maintainer, step)()))
                print(maintainer.done[-1])
            maintainer.check()
    assert len({step for step, effect in maintainer.done if effect}) >= 4
