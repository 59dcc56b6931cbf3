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
    failed: dict[str, list[str]] = {each.name: [] for each in finalists}
    try:
        for author, other in itertools.permutations(finalists, 2):
            if _fails_tests_of(context, author, other, stop):
                failed[other.name].append(author.name)
    except Interrupted:
        return {}
    except (DispatcherError, OSError) as error:
        logger.warning("the candidates' tests could not be run on each other's work: {}", error)
        return {}
    return failed


def _fails_tests_of(context: Context, author: RunRecord, other: RunRecord, stop: ShouldStop) -> bool:
    assert author.ending and author.ending.commit and other.ending and other.ending.commit
    store = context.mirror_for(author)
    checker = CrossChecker(
        store,
        author,
        author.ending.commit,
        Redactor.of(store.project),
        partial(verify_outside_run, context.executor, store, author.plan.run_id, stop=stop),
        partial(recall, context.ledger, store),
    )
    return bool(checker.new_tests_fail_on(other.ending.commit))
