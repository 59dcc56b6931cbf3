"""What only a maintainer's word does to a repository: moving its base, and deleting a branch."""

from pathlib import Path

from dispatcher.workspace.git import Git, GitError
from dispatcher.workspace.mirror import Mirror
from dispatcher.workspace.process import Stop
from dispatcher.workspace.redact import Redactor


class Disturbing(GitError):
    """The base is checked out, and moving it would touch uncommitted work."""


def advance(mirror: Mirror, branch: str, tip: str, commit: str, stop: Stop) -> None:
    """Only from `tip`, which is an ancestor of `commit`. Raises `Rejected` if the repository says no."""
    mirror.send_large_files(commit, stop)
    redact = Redactor.of(mirror.project)
    if not (folder := _checked_out_in(mirror, branch, redact)):
        mirror.push(
            f"{commit}:refs/heads/{branch}", f"--force-with-lease=refs/heads/{branch}:{tip}", stop=stop
        )
        return
    # With the user's own settings, since their filters decide how files are written there.
    checkout = Git(folder / ".git", folder)
    quietly = "--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules"
    checkout.remote("fetch", *quietly, "--", mirror.path, commit, redact=redact, stop=stop)
    if checkout.remote("rev-parse", "HEAD", redact=redact).strip() != tip:
        raise GitError(f"{branch} has moved in {folder}")
    try:
        # Git refuses rather than write over a change. It is not stopped halfway, which would leave a mess.
        carefully = "--ff-only", "--no-autostash", "--no-overwrite-ignore", "--no-squash", "--quiet"
        checkout.remote("merge", *carefully, commit, redact=redact)
    except GitError as error:
        raise Disturbing(f"{branch} is checked out in {folder}, and cannot be moved there: {error}") from None


def delete(mirror: Mirror, branch: str, tip: str, stop: Stop) -> None:
    """Raises `Rejected` if it is no longer at `tip`, so that nobody's new commit goes with it."""
    ref = f"refs/heads/{branch}"
    mirror.push(f":{ref}", f"--force-with-lease={ref}:{tip}", stop=stop)


def _checked_out_in(mirror: Mirror, branch: str, redact: Redactor) -> Path | None:
    if not (git_dir := mirror.project.git_dir):
        return None
    for entry in Git(git_dir).remote("worktree", "list", "--porcelain", "-z", redact=redact).split("\0\0"):
        folder, *facts = entry.split("\0")
        if f"branch refs/heads/{branch}" in facts:
            return Path(folder.removeprefix("worktree "))
    return None
