"""What a clarify run has left for a decision: a proposal, a question, an answer or a failure."""

from dataclasses import dataclass
from functools import partial

from pydantic import TypeAdapter

from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.item import Item, Task
from dispatcher.domain.proposal import Proposal
from dispatcher.domain.record import RunRecord
from dispatcher.errors import UsageError
from dispatcher.ledger import Ledger
from dispatcher.repository.mirror import Mirror
from dispatcher.results.facts import Facts
from dispatcher.results.judgement import judge_draft, judge_proposal
from dispatcher.results.result import Relations, Result, Standing, Work
from dispatcher.results.subject import Subject
from dispatcher.system.shell import combine_gates
from dispatcher.verifier.proposal import commit_tests, read_proposal

_PROPOSAL = TypeAdapter(Proposal)


@dataclass(frozen=True, kw_only=True)
class ProposalResult(Result):
    """`work` is the base with the proposal's tests, so its diff is what approving would take."""

    own: Task  # the item without what an earlier proposal for it has added
    proposal: Proposal | None = None
    candidate: Candidate | None = None  # the commit that has the proposal, as it was last edited
    proof: Receipt | None = None  # None for an edit that has not been proven
    failed_proof: Receipt | None = None  # why that edit cannot be approved, if it has been tried
    is_edited: bool = False

    @property
    def gates(self) -> list[str | None]:
        """The gate that each of the proposal's items would have, besides the project's."""
        if not (self.proposal and self.proposal.items):
            return []
        *others, last = [item.task.gate for item in self.proposal.items]
        return [*others, combine_gates([self.own.gate, last])]


def build_proposal_result(
    ledger: Ledger, mirror: Mirror, item: Item, runs: tuple[RunRecord, ...]
) -> ProposalResult:
    return proposal_result(ledger, Facts(mirror), Subject(item, runs), Relations())


def proposal_result(ledger: Ledger, facts: Facts, subject: Subject, relations: Relations) -> ProposalResult:
    item, mirror = subject.item, facts.mirror.hidden_store
    facts = Facts(mirror, facts.cache)
    plan, receipt = subject.record.plan, subject.record.proposal_receipt
    earlier = ledger.proposals.approval_of(item.id)
    own = earlier.removed_from(item.task) if earlier else item.task
    result = partial(ProposalResult, item, subject.runs, standing=Standing(), relations=relations, own=own)
    source = ledger.proposals.edit_of(plan.run_id) or (receipt.commit if receipt else None)
    if not (source and mirror.has(source)):
        draft = subject.ending.commit
        files = facts.files(plan.base, draft) if draft and mirror.has(draft) else ()
        work = Work(draft, plan.base, files) if draft and files else None
        return result(work=work, judgement=judge_draft(subject, work, ()))
    candidate = plan.candidate(source)
    try:
        stored = facts.cache.answer(
            "proposal", candidate, lambda: _PROPOSAL.dump_python(read_proposal(mirror, candidate))
        )
    except UsageError as error:  # it was stored by a release that read task files differently
        unreadable = Finding(FindingKind.PROPOSAL, f"Clarify it again, because {error}.")
        return result(work=None, judgement=judge_draft(subject, None, [unreadable]))
    proposal = _PROPOSAL.validate_python(stored)
    tests = facts.cache.get("proposed tests", (plan, source))
    if not (tests and mirror.has(tests)):
        tests = commit_tests(mirror, candidate, proposal.all_tests, plan.run_id)
        facts.cache.put("proposed tests", (plan, source), tests)
    warnings = facts.diff_warnings(plan, tests)
    review = subject.record.progress.review
    if review and review.found_something and review.tree == mirror.tree(source):
        unheeded = f"Lane {review.lane} found fault with this very draft, and nothing was changed."
        warnings += (Finding(FindingKind.PROPOSAL, unheeded),)
    is_edited = not receipt or receipt.commit != source
    latest = ledger.receipts.fresh(candidate) if is_edited else receipt
    proof = latest if latest and latest.passed else None
    return result(
        work=Work(tests, plan.base, facts.files(plan.base, tests)) if proposal.tests else None,
        judgement=judge_proposal(subject, proposal, warnings, is_edited=is_edited, is_proven=bool(proof)),
        proposal=proposal,
        candidate=candidate,
        proof=proof,
        failed_proof=None if proof else latest,
        is_edited=is_edited,
    )
