"""Giving up what is kept only to save time: pooled checkouts, download caches and prepared environments."""

from dispatcher.environments.store import empty_stores
from dispatcher.system.disk import Disk
from dispatcher.system.state_dir import StateDir
from dispatcher.workspace.checkout_pool import empty_pool

_POOLED_CHECKOUT_SECONDS = 7 * 24 * 3600


def remove_expired(state_dir: StateDir) -> None:
    empty_pool(state_dir.checkout_pool, unused_for=_POOLED_CHECKOUT_SECONDS)
    empty_stores(state_dir, expired_only=True)


def make_room(state_dir: StateDir, wanted_mb: int) -> None:
    """Remove these while the disk is short. Checkouts go first, since they are the quickest to make again."""
    disk = Disk(state_dir)
    if disk.shortage(wanted_mb):
        empty_pool(state_dir.checkout_pool)
    if disk.shortage(wanted_mb):
        empty_stores(state_dir)
