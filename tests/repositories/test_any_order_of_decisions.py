"""Whatever a maintainer does, in whatever order, only an item's own changes land with it.

No item is closed without its change, nothing that was removed comes back, and a mission's parts land in bulk
only with its repair. Each run adds a file of its own, so a file's name says which run's work is where. It
also edits a shared file, in which each line is one word that occurs nowhere else.
"""

import contextlib
import random
import subprocess
from collections import defaultdict

from dispatcher.config.search import FoundConfig
from dispatcher.context import ItemUnavailable
from dispatcher.decisions import decide
from dispatcher.decisions.inbox import open_inbox
from dispatcher.domain.item import Status
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.merge_queue.accept import MergeQueue
from dispatcher.merge_queue.queue_entry import Request
from dispatcher.missions import commands
from dispatcher.missions.integrate import integrate
from dispatcher.missions.reconcile import reconcile
from dispatcher.missions.reopen import reopen_rerun
from dispatcher.operations.accepting import resolve
from dispatcher.operations.retrying import retry
from dispatcher.operations.session import open_session
from dispatcher.worker.dispatch import dispatch
from dispatcher.worker.prepare import RunOptions
from tests.support.app import commit

STEPS = 22
ALWAYS = {"run": 2, "retry": 4, "commit": 4, "accept_verified": 2}
# Each seed takes some of these, so that it goes deep with a few and not a little way with all.
SOMETIMES = {
    "accept": 2,
    "accept_resolving": 3,
    "merge_by_hand": 2,
    "revert": 2,
    "rewrite_base": 2,
    "discard": 1,
    "restore": 2,
    "edit_branch": 3,
    "run_mission": 6,
}
ENDINGS = {
    "finish done ok": 18,
    "finish failed no": 2,
    "finish blocked which": 2,
    "finish answered none": 2,
    "true": 1,
    "kill -9 $$": 1,
}
RESOLUTIONS = {
    "sed -i '/^[<=>]\\{7\\}/d' shared": 4,  # both sides
    "sed -i '/^<\\{7\\}/,/^=\\{7\\}/d; /^>\\{7\\}/d' shared": 2,  # the item's side
    "sed -i '/^=\\{7\\}/,/^>\\{7\\}/d; /^<\\{7\\}/d' shared": 1,  # the base's side
    "true": 1,
}
UNDO = "git reset --quiet --hard; git clean --quiet --force"
OPEN = Status.REVIEW, Status.WAITING


def never():
    return False


class Maintainer:
    def __init__(self, app, session, context, rng):
        self.app, self.session, self.context, self.rng = app, session, context, rng
        self.made = {}  # the file of each item's latest run
        self.chosen = set()  # files that the maintainer has put on the base, by `accept` or by hand
        self.removed = set()  # files that must not be on the base or in a later run, ever again
        self.written = defaultdict(set)
        self.discarded = {}  # what `restore` would bring back
        self.closed = set()
        self.edited = defaultdict(set)  # the lines of `shared` that were added or deleted for each item
        self.conflicted = defaultdict(set)  # those that its engine was shown between conflict markers
        self.root = app.git("rev-parse", "main")
        self.first_files = self.files()

    def files(self, revision="main"):
        return set(self.app.git("ls-tree", "--name-only", revision).split())

    def lines(self):
        return set((self.app.repo / "shared").read_text().splitlines())

    def choose(self, weights):
        return self.rng.choices(list(weights), list(weights.values()))[0]

    def pick(self, *statuses):
        items = self.context.tracker.items(*statuses)
        return self.rng.choice(items).id if items else None

    def edit_of_shared(self):
        """A command that adds a line or deletes one, and writes that line to $ROOT/edited."""
        word, place = f"word{self.rng.randrange(10**9)}", self.rng.randint(1, 4)
        if self.rng.random() < 0.25:
            return f"sed -i -e '{place}{{/^[a-z]/!b' -e 'w '$ROOT/edited -e 'd}}' shared"
        return f"sed -i '{place}a {word}' shared; echo {word} > $ROOT/edited"

    @contextlib.contextmanager
    def engine(self, item_id):
        """Script the item's next run, and take note of what it did."""
        is_repair = item_id.startswith("m")
        steps = ["sed -n '/^<\\{7\\}/,/^>\\{7\\}/p' shared > $ROOT/conflicted", self.choose(RESOLUTIONS)]
        earlier = self.context.ledger.runs.latest(item_id)
        work = self.choose({"edit": 6, "file": 2} | ({"undo": 3, "none": 1} if earlier else {}))
        endings = {
            ending: weight for ending, weight in ENDINGS.items() if work != "undo" or "done" not in ending
        }
        steps += [self.edit_of_shared()] if work == "edit" else [UNDO] if work == "undo" else []
        if work in ("edit", "file"):
            steps.append(
                f"echo $DISPATCHER_RUN_ID > {f'glue-{item_id}' if is_repair else '$DISPATCHER_RUN_ID'}"
            )
        (self.app.root / "script").write_text("\n".join([*steps, self.choose(endings)]))
        before = self.files()
        with self.noting_edits(item_id):
            yield
        if (record := self.context.ledger.runs.latest(item_id)) == earlier:
            return
        print("   ", *steps[1:], record.ending.disposition, record.branch, sep=" | ")
        self.discarded.pop(item_id, None)
        self.made.pop(item_id, None)
        if work in ("edit", "file"):
            self.made[item_id] = f"glue-{item_id}" if is_repair else record.plan.run_id
            self.written[item_id].add(self.made[item_id])
        if commit := record.ending.commit:
            beneath = self.files(record.plan.base) if record.plan.foundations else before
            assert not (self.files(commit) - beneath) & self.removed
            self.app.git("merge-base", "--is-ancestor", record.plan.base, commit)

    @contextlib.contextmanager
    def noting_edits(self, item_id):
        notes = {self.app.root / "edited": self.edited, self.app.root / "conflicted": self.conflicted}
        for file in notes:
            file.write_text("")
        yield
        for file, lines in notes.items():
            lines[item_id].update(file.read_text().splitlines())

    def run(self, item_id=None):
        if not (item_id := item_id or self.pick(Status.READY)):
            if len(self.context.tracker.items(*OPEN)) > 2:
                return None
            blocker = self.pick(Status.REVIEW) if self.rng.random() < 0.3 else None
            item_id = self.app.add(after=[blocker] if blocker else [])
        with self.engine(item_id):
            dispatch(self.context, self.context.tracker.get(item_id), RunOptions(), never, lambda _: None)
        return item_id

    def retry(self):
        if item_id := self.pick(*OPEN, Status.READY, Status.CANCELLED):
            fresh = self.rng.random() < 0.15
            retry(self.session, item_id, fresh=fresh)
            self.discarded.pop(item_id, None)
            if fresh:
                self.removed |= self.written[item_id] - self.files()
                self.made.pop(item_id, None)
        return item_id

    def discard(self):
        if item_id := self.pick(*OPEN):
            decide.discard(self.context, item_id, never)
            self.discarded[item_id] = self.written[item_id] - self.files() - self.removed
            self.removed |= self.discarded[item_id]
        return item_id

    def restore(self):
        if item_id := self.pick(Status.CANCELLED):
            decide.restore(self.context, item_id, never)
            self.removed -= self.discarded.pop(item_id)
        return item_id

    def land(self, requests):
        """Accept, and check that nothing of the base has changed unless a closed item changed it."""
        ledger = self.context.ledger
        files, lines, decisions = self.files(), self.lines(), len(ledger.decisions.recent(1000))
        queue = MergeQueue(self.context, requests, never)
        outcomes = [queue.outcome(request.item_id) for request in requests]
        assert not any("no engine or person" in outcome.message for outcome in outcomes)
        new_decisions = ledger.decisions.recent(1000)[::-1][decisions:]
        merged = {decision.item_id for decision in new_decisions if decision.commit}
        self.closed |= {decision.item_id for decision in new_decisions if decision.verb == "answer_accepted"}
        own_files = set().union(*(self.written[item_id] for item_id in merged))
        own_lines = set().union(*(self.edited[item_id] for item_id in merged))
        if not all(request.in_bulk for request in requests):  # whoever names a result has read its warnings
            own_lines.update(*(self.conflicted[item_id] for item_id in merged))
        assert files <= self.files() <= files | own_files
        assert lines ^ self.lines() <= own_lines
        self.chosen |= own_files
        return outcomes, merged

    def accept(self):
        if results := open_inbox(self.context, never).results:
            return self.land([Request(self.rng.choice(results).item.id)])[1]
        return None

    def accept_verified(self):
        clear = open_inbox(self.context, never).clear_to_accept()
        assert all(result.record.branch in self.app.branches() for result in clear)
        _, merged = self.land([Request(result.item.id, result.commit, in_bulk=True) for result in clear])
        for mission in self.context.ledger.missions.all():
            if merged.intersection(mission.contract.members.keys() - self.closed):
                assert f"glue-{mission.id}" in self.files() | self.removed
        return merged

    def accept_resolving(self):
        if not (item_id := self.pick(Status.REVIEW)):
            return None
        (outcome,), merged = self.land([Request(item_id)])
        if outcome.to_resolve:
            with self.engine(item_id):
                return resolve(self.session, outcome, lambda _: None).item_id
        return merged

    def run_mission(self):
        """Put the free results in a mission, and do what `work` does up to the verification of one repair."""
        missions = self.context.ledger.missions
        if free := [i.id for i in self.context.tracker.items(Status.REVIEW) if not missions.of_item(i.id)]:
            terms = commands.ContractEdit(
                dict.fromkeys(free, True), gate=f"test -e glue-m{len(missions.all()) + 1}"
            )
            commands.create(self.context, "Together", terms)
        reopen_rerun(self.context, never)
        for mission_id in [mission.id for mission in missions.active()] * 2:
            mission = reconcile(self.context, missions.find(mission_id), never, working=True)
            if mission.state == "VERIFYING":
                with contextlib.suppress(DispatcherError):  # as for a part on a rewritten base
                    integrate(self.context, mission, never)
            if self.context.tracker.get(mission_id).status is Status.READY:
                self.run(mission_id)
        return [(mission.id, str(mission.state)) for mission in missions.all()]

    def branch_of_open_item(self):
        item_id = self.pick(*OPEN)
        branch = item_id and self.context.ledger.runs.latest(item_id).branch
        return (item_id, branch) if branch in self.app.branches() else (None, None)

    def try_git(self, *arguments):
        """A merge or a rebase, which is given up if it conflicts."""
        done = subprocess.run(["git", "-C", self.app.repo, *arguments], capture_output=True)
        if done.returncode and arguments[0] == "rebase":
            self.app.git("rebase", "--abort")
        elif done.returncode:
            self.app.git("reset", "--hard")
        return not done.returncode

    def edit_branch(self):
        item_id, branch = self.branch_of_open_item()
        if not branch:
            return None
        plan = self.context.ledger.runs.latest(item_id).plan
        how = self.rng.choice(["fix up", "fix up", "amend", "merge the base", "move back", "delete"])
        self.app.git("switch", "--quiet", branch)
        if how in ("fix up", "amend"):
            with self.noting_edits(item_id):
                self.edit_by_hand(*(["--amend", "--no-edit"] if how == "amend" else []))
        elif how == "merge the base":
            self.try_git("merge", "--no-edit", "main")
        elif how == "move back" and not plan.foundations and plan.base != self.root:
            # A rebase would copy what was merged in and removed since, and a copy is the maintainer's own.
            if not (self.files(branch) - self.files(plan.base) - self.written[item_id]) & self.removed:
                self.try_git("rebase", "--onto", f"{plan.base}~", plan.base)
            if self.made.get(item_id) not in self.files(branch):  # a rebase drops a revision that is a merge
                self.made.pop(item_id, None)
        self.app.git("switch", "--quiet", "main")
        if how == "delete":
            self.app.git("branch", "--delete", "--force", branch)
        return item_id, how

    def edit_by_hand(self, *options):
        command = f"ROOT={self.app.root}; {self.edit_of_shared()}"
        subprocess.run(command, shell=True, cwd=self.app.repo, check=True)
        self.app.git("commit", "--all", "--allow-empty", *(options or ["--message", "Edit"]))

    def merge_by_hand(self):
        """Only a branch that brings nothing but its own item's files, as a maintainer would check."""
        item_id, branch = self.branch_of_open_item()
        if not branch or "<<<<<<<" in self.app.read(branch, "shared"):
            return None
        new = set(self.app.git("diff", "--name-only", f"main...{branch}").split()) - self.files()
        if not new or not new <= self.written[item_id] - self.removed:
            return None
        how = self.rng.choice(["--ff", "--no-ff", "--squash"])
        if not self.try_git("merge", "--no-edit", how, branch):
            return None
        if how == "--squash":
            self.app.git("commit", "--message", "Squash")
        self.chosen |= self.written[item_id]
        return item_id, how

    def revert(self):
        """All the files of an item's work, which may have come in several commits."""
        before = self.files()
        if landed := [files & before for files in self.written.values() if files & before]:
            self.app.git("rm", "--quiet", "--", *self.rng.choice(landed))
            self.app.git("commit", "--message", "Revert")
            self.removed |= before - self.files()
        return before - self.files()

    def commit(self):
        if self.rng.random() < 0.6:
            self.edit_by_hand()
            return "shared"
        self.chosen.add(name := f"mine-{self.rng.randrange(10**9)}")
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

    def next_step(self, weights):
        items = self.context.tracker.items
        if items(Status.READY) and self.rng.random() < 0.6:
            return "run"
        return self.choose(weights if items(*OPEN) else {"run": 3, "commit": 1})

    def check(self):
        files = self.files()
        assert files - self.first_files <= self.chosen and not files & self.removed
        for item in self.context.tracker.items(Status.DONE):
            assert item.id in self.closed or self.made.get(item.id, "shared") in files
            self.closed.add(item.id)


def test_only_an_items_own_changes_land_and_nothing_removed_comes_back(app, seed):
    rng = random.Random(seed)
    commit(app.repo, {"shared": "".join(f"line{number}\n" for number in range(12))})
    app.project.update(
        gate="true", merge=rng.choice(["merge", "merge", "squash"]), signoff=rng.random() < 0.3
    )
    app.agent(". $ROOT/script", max_nudges=0)
    app.save()
    with open_session(FoundConfig(app.config)) as session, session.open() as context:
        maintainer = Maintainer(app, session, context, rng)
        weights = ALWAYS | dict(rng.sample(sorted(SOMETIMES.items()), 4))
        for _ in range(STEPS):
            print(step := maintainer.next_step(weights))
            with contextlib.suppress(UsageError, ItemUnavailable):  # a refusal changes nothing
                print("   ", getattr(maintainer, step)())
            maintainer.check()
        maintainer.accept_verified()
        maintainer.check()
        assert context.ledger.runs.history("1")
