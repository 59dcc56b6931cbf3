"""Running the tests that each candidate wrote on the work of the others, where nothing else can choose."""

import itertools
from collections.abc import Sequence
from functools import partial

from loguru import logger

from dispatcher.context import Context
from dispatcher.domain.candidates import FailedTests
from dispatcher.domain.record import RunRecord
from dispatcher.errors import DispatcherError
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.verifier.cross_check import CrossChecker
from dispatcher.worker.verification import recall, verify_outside_run
from engines.contract import Interrupted


def run_mutual_tests(context: Context, finalists: Sequence[RunRecord], stop: ShouldStop) -> FailedTests:
    """Return whose tests each finalist fails. To be fair to all, it is empty unless all could be run."""
    checkers = {each.name: _checker(context, each, stop) for each in finalists}
    failed: dict[str, list[str]] = {name: [] for name in checkers}
    try:
        for author, other in itertools.permutations(checkers, 2):
            if checkers[author].has_tests_that_fail_on(checkers[other]):
                failed[other].append(author)
    except Interrupted:
        return {}
    except (DispatcherError, OSError) as error:
        logger.warning("the candidates' tests could not be run on each other's work: {}", error)
        return {}
    return failed


def _checker(context: Context, candidate: RunRecord, stop: ShouldStop) -> CrossChecker:
    assert candidate.ending and candidate.ending.commit
    store = context.mirror_for(candidate)
    return CrossChecker(
        store,
        candidate,
        candidate.ending.commit,
        Redactor.of(store.project),
        partial(verify_outside_run, context.executor, store, candidate.plan.run_id, stop=stop),
        partial(recall, context.ledger, store),
    )
