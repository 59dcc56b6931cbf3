"""What an errand leaves on its host. A tree that was never pushed stays in the host's mirror."""

import contextlib
import time

from loguru import logger

from dispatcher.errors import DispatcherError
from dispatcher.worker.fleet.letters import STANDARD
from dispatcher.workspace.checkout import Checkout
from dispatcher.workspace.commands import Site
from dispatcher.workspace.parcels import Parcels
from dispatcher.workspace.spares import remove_tree
from dispatcher.workspace.survivors import clear_away


def salvage(site: Site) -> None:
    """After this host died with the errand, or was replaced on it. The caller holds its lock."""
    logs, worktree = (
        site.layout.logs(site.run_id),
        Checkout(site.layout.worktree(site.run_id), site.mirror, site.redact),
    )
    if not logs.exists():
        return
    clear_away(site)
    if worktree.is_whole:
        name = _unsent(site)
        try:
            order = f"refs/dispatcher/{site.run_id}/fleet/order"
            base = STANDARD.read(Parcels(site.mirror, site.run_id, logs).letter(order, STANDARD.file)).base
            worktree.reopen(site.mirror.tree(base))
            kept = site.mirror.checkpoint(worktree.snapshot(), base, name, "tree")
            worktree.keep_history(f"{name}/engine")
            if worktree.state.skipped:
                raise DispatcherError("git would not take all of it")
            logger.warning(
                "the last tree of run {} on this host is {}, in {}", site.run_id, kept, site.mirror.path
            )
        except (DispatcherError, OSError) as error:
            aside = worktree.home.rename(worktree.home.with_name(name))
            logger.warning(
                "the last tree of run {} on this host is kept at {} ({})", site.run_id, aside, error
            )
    worktree.remove()
    remove_tree(logs)


def keep_unsent(site: Site, checkpoint: str | None) -> str:
    """Under a name that no later try will clear away. Returns where it is, in words."""
    if not checkpoint:
        return ""
    site.mirror.keep(checkpoint, f"{_unsent(site)}/tree")
    logger.warning("{}", said := f"The last tree was not pushed. It is {checkpoint}, in {site.mirror.path}. ")
    return said


def _unsent(site: Site) -> str:
    return f"{site.run_id}-unsent-{time.time_ns()}"


def forget(site: Site) -> None:
    """The repository has it all now, but for the engine's own commits and the files that were left out."""
    with contextlib.suppress(DispatcherError, OSError):
        if not site.layout.worktree(site.run_id).exists():  # else it could not be saved in full
            remove_tree(site.layout.logs(site.run_id))
        site.mirror.forget(site.run_id, lambda: False, but=("engine", "ignored", "set-aside"))
