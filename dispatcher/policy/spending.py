"""The caps that a run shares with other runs: the night's, its project's and its mission's."""

import contextlib
from collections.abc import Iterator, Sequence

from dispatcher.context import Context, ItemUnavailable
from dispatcher.domain.budget import Balance, Share
from dispatcher.policy.constraints import ConstraintChecker
from dispatcher.policy.schedule import Schedule


@contextlib.contextmanager
def shared_caps(
    context: Context, constraints: ConstraintChecker, *, unattended: bool
) -> Iterator[Sequence[Balance]]:
    """Yield each cap's balance. No run, in any process, reserves anything else until the block ends."""
    caps_night = unattended and context.config.service.night_cap.is_set
    if not (caps_night or constraints.caps_spend):
        yield ()
        return
    with context.state_dir.lock("spend", ""):
        night = [Schedule(context).night_balance()] if caps_night else []
        yield [*night, *constraints.balances()]


def shares_for_host(context: Context, balances: Sequence[Balance]) -> tuple[Share, ...]:
    """Return what to reserve for a whole run on another machine, which cannot ask before each request.

    Raises `ItemUnavailable` if the runs that are live have reserved it all.
    """
    free_slots = max(context.config.service.concurrency - len(context.ledger.runs.running()), 1)
    for balance in balances:
        if balance.is_all_reserved:
            raise ItemUnavailable(f"what is left of {balance.scope.cap_name} is reserved for other runs")
    return tuple(balance.share(free_slots) for balance in balances)
