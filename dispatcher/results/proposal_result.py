"""What a clarify run has left for a decision: a proposal, a question, an answer or a failure."""

from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import TypeAdapter

from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.item import Item, Task
from dispatcher.domain.proposal import Proposal
from dispatcher.domain.record import RunRecord
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.repository.mirror import Mirror
from dispatcher.results.facts import Facts
from dispatcher.results.result import Group, Result, Waiting
from dispatcher.system.shell import combine_gates

_PROPOSAL = TypeAdapter(Proposal)


@dataclass(frozen=True, kw_only=True)
class ProposalResult(Result):
    """`work` is the base with the proposal's tests, so its diff is what approving would take."""

    proposal: Proposal | None = None
    candidate: Candidate | None = None  # the commit that has the proposal, as it was last edited
    proof: Receipt | None = None  # None for an edit that has not been proven
    own: Task  # the item without what an earlier proposal for it has added

    @property
    def group(self) -> Group:
        if self.proposal:
            return Group.PROPOSAL
        group = super().group
        return group if group in (Group.QUESTION, Group.ANSWERED, Group.EMPTY) else Group.FAILED

    @property
    def is_edited(self) -> bool:
        receipt = self.record.proposal_receipt
        return self.candidate is not None and self.candidate.commit != (receipt and receipt.commit)

    @property
    def gates(self) -> list[str | None]:
        """The gate that each of the proposal's items would have, besides the project's."""
        *others, last = [item.task.gate for item in self.proposal.items] if self.proposal else [None]
        return [*others, combine_gates([self.own.gate, last])]

    @property
    def branch_was_changed(self) -> bool:
        return False

    @property
    def is_green(self) -> None:
        return None

    @property
    def gate(self) -> str:
        if not self.proposal:
            return "-"
        if not any(item.task.gate for item in self.proposal.items):
            return "no gate"
        return "red, as it must be" if self.proof else "not proven yet"

    @property
    def reason(self) -> str | None:
        if not self.proposal:
            return f"While clarifying: {super().reason or self.ending.summary}"
        items = self.proposal.items
        return f"It proposes{f' {len(items)} items' if items[1:] else ''}: {self.proposal.title}"

    @property
    def warnings(self) -> list[str]:
        unclaimed = bool(self.proposal) and not (self.record.is_done or self.is_edited)
        return [*self.concerns, *(["Its engine never said that it had finished."] if unclaimed else [])]

    @property
    def notes(self) -> list[str]:
        notes = []
        if self.proposal and self.is_edited and not self.proof:
            notes.append("It has been edited, so approving it proves it again.")
        notes += (
            f"{item.no_gate_reason}"
            for item in (self.proposal.items if self.proposal else ())
            if not item.task.gate
        )
        if self.proposal and self.proposal.left_out:
            notes.append(f"Changed, but not taken as tests: {join_names(self.proposal.left_out)}.")
        return [*notes, *self._notes_on_the_run]


def build_proposal_result(
    ledger: Ledger, mirror: Mirror, item: Item, runs: tuple[RunRecord, ...]
) -> ProposalResult:
    return proposal_results(ledger, Facts(mirror), [(item, runs)])[0]


def proposal_results(ledger: Ledger, facts: Facts, waiting: Sequence[Waiting]) -> list[ProposalResult]:
    return [_result(ledger, facts, item, runs) for item, runs in waiting]


def _source(ledger: Ledger, record: RunRecord) -> str | None:
    """Return the commit that has the run's proposal, as it was last edited."""
    receipt = record.proposal_receipt
    return ledger.proposals.edit_of(record.plan.run_id) or (receipt.commit if receipt else None)


def _result(ledger: Ledger, facts: Facts, item: Item, runs: tuple[RunRecord, ...]) -> ProposalResult:
    from dispatcher.verifier.proposal import commit_tests, read_proposal  # its parser is slow to import

    record = runs[-1]
    plan, receipt = record.plan, record.proposal_receipt
    earlier = ledger.proposals.approval_of(item.id)
    own = earlier.removed_from(item.task) if earlier else item.task
    source = _source(ledger, record)
    if not (source and facts.mirror.has(source)):
        draft = record.ending.commit if record.ending else None
        files = facts.files(plan.base, draft) if draft and facts.mirror.has(draft) else ()
        return ProposalResult(
            item, runs, draft if files else None, plan.base, files, record.concerns, own=own
        )
    candidate = plan.candidate(source)
    try:
        stored = facts.cache.answer(
            "proposal", candidate, lambda: _PROPOSAL.dump_python(read_proposal(facts.mirror, candidate))
        )
    except UsageError as error:  # it was stored by a release that read task files differently
        return ProposalResult(
            item, runs, None, plan.base, (), (f"Clarify it again, because {error}.",), own=own
        )
    proposal = _PROPOSAL.validate_python(stored)
    tests = facts.cache.get("proposed tests", (plan, source))
    if not (tests and facts.mirror.has(tests)):
        tests = commit_tests(facts.mirror, candidate, proposal.tests, plan.run_id)
        facts.cache.put("proposed tests", (plan, source), tests)
    concerns = (*record.concerns, *facts.diff_warnings(plan, tests))
    review = record.progress.review
    if review and review.found_something and review.tree == facts.mirror.tree(source):
        concerns += (f"Lane {review.lane} found fault with this very draft, and nothing was changed.",)
    return ProposalResult(
        item,
        runs,
        tests if proposal.tests else None,
        plan.base,
        facts.files(plan.base, tests),
        concerns,
        proposal=proposal,
        candidate=candidate,
        proof=receipt if receipt and receipt.commit == source else ledger.receipts.passing(candidate),
        own=own,
    )
