"""What only a maintainer's word does to a repository: moving its base, and deleting a branch."""

from dispatcher.workspace.base_checkout import BaseCheckout
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop


def advance(mirror: Mirror, branch: str, tip: str, commit: str, stop: Stop) -> None:
    """Move the branch from `tip` to `commit`, which descends from it.

    Raises `Rejected` if the repository says no, and `CheckoutRefused` if a checkout of the branch does.
    """
    mirror.large_files.send(commit, stop)
    if checkout := BaseCheckout.find(mirror, branch):
        checkout.fast_forward(tip, commit, stop)
    else:
        ref = f"refs/heads/{branch}"
        mirror.push(f"{commit}:{ref}", f"--force-with-lease={ref}:{tip}", stop=stop)


def delete(mirror: Mirror, branch: str, tip: str, stop: Stop) -> None:
    """Raises `Rejected` if it is no longer at `tip`, so that nobody's new commit goes with it."""
    ref = f"refs/heads/{branch}"
    mirror.push(f":{ref}", f"--force-with-lease={ref}:{tip}", stop=stop)
