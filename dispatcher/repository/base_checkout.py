"""The maintainer's own checkout of the base branch, whose files `accept` updates when it moves the base."""

import contextlib
import os
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from dispatcher.config.checkouts import CheckoutPaths, checkout_at
from dispatcher.repository.git import PLAIN_FETCH, Git, GitError, null_terminated
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor

# Each file exists while its operation is under way. Aborting one puts the branch back where it was.
_OPERATIONS = {
    "rebase-merge": "a rebase",
    "rebase-apply": "a rebase or `git am`",
    "MERGE_HEAD": "a merge",
    "CHERRY_PICK_HEAD": "a cherry-pick",
    "REVERT_HEAD": "a revert",
    "sequencer": "a cherry-pick or a revert",
    "BISECT_START": "a bisection",
}
# HEAD is detached during these operations, and these files name the branches that they will move.
_DETACHED_FROM = (
    "rebase-merge/head-name",
    "rebase-merge/update-refs",
    "rebase-apply/head-name",
    "BISECT_START",
)
_IN_THE_WAY = re.compile(r"would be (overwritten|removed)|would lose untracked files|not uptodate")
_WAIT_SECONDS = 30
_CLOCK_SLACK_SECONDS = 0.05  # file times come from a coarser clock


class CheckoutRefused(GitError):
    """The base cannot be moved where it is checked out. `reason` says why in a few words."""

    def __init__(self, reason: str, *details: str) -> None:
        super().__init__(reason)
        self.reason = reason
        self.details = details


@dataclass(frozen=True)
class BaseCheckout:
    """A checkout of the maintainer's in which the base branch is checked out.

    Its commands use the maintainer's own settings, since their filters decide how files are written.
    """

    mirror: Mirror
    branch: str
    paths: CheckoutPaths

    @classmethod
    def find(cls, mirror: Mirror, branch: str) -> "BaseCheckout | None":
        """Return the checkout that is on the branch, or is in an operation that started from it."""
        for paths in _checkouts(mirror):
            lines = {line for name in _DETACHED_FROM for line in _lines(paths.git_dir / name)}
            head = Git(paths.git_dir).answer("symbolic-ref", "--quiet", "HEAD")[1]
            if {f"refs/heads/{branch}", branch} & {head, *lines}:
                return cls(mirror, branch, paths)
        return None

    def check_idle(self) -> None:
        """Raise `CheckoutRefused` if a rebase, a merge or a similar operation is under way."""
        for name, operation in _OPERATIONS.items():
            if (self.paths.git_dir / name).exists():
                raise CheckoutRefused(
                    f"{operation} is under way on {self.branch} in {self.paths.root}",
                    "Finish or abort that, and accept again.",
                )

    def uncommitted_paths(self) -> set[str]:
        """Return the changed, untracked and ignored paths. A folder stands for all that is in it."""
        options = "--porcelain", "-z", "--no-renames", "--untracked-files=normal", "--ignored=matching"
        listing = self._git.as_user("status", *options, env={"GIT_OPTIONAL_LOCKS": "0"})
        return {line[3:].removesuffix("/") for line in listing.split("\0")[:-1]}

    def fast_forward(self, tip: str, commit: str, stop: ShouldStop) -> None:
        """Move the branch and its files from `tip` to `commit`. Raises `CheckoutRefused` if git refuses."""
        git, root = self._git, self.paths.root
        started = time.time()
        redact = Redactor.of(self.mirror.project)
        git.remote("fetch", *PLAIN_FETCH, "--", self.mirror.path, commit, redact=redact, stop=stop)
        self.check_idle()
        if not self._is_at(tip):
            raise GitError(f"{self.branch} has moved in {root}")
        try:
            # Git refuses rather than write over a change.
            git.as_user(
                "merge",
                "--ff-only",
                "--no-autostash",
                "--no-overwrite-ignore",
                "--no-squash",
                "--quiet",
                commit,
            )
        except GitError as error:
            if _IN_THE_WAY.search(str(error)):
                where = f"{self.branch} is checked out in {root}, and cannot be moved there: {error}"
                advice = "Commit or stash that, and accept again."
                raise CheckoutRefused("it would disturb your checkout", where, advice) from None
            details = [str(error), *self.roll_back(tip, commit, started)]
            if "signature" in str(error):
                details.append(
                    "merge.verifySignatures is on. Turn commit.gpgSign on too, with a trusted key."
                )
            raise CheckoutRefused(f"your git would not move {self.branch} in {root}", *details) from None

    def await_fast_forward(self, commit: str) -> None:
        """Wait for any git that is still fast-forwarding to `commit`. It outlives a killed `accept`."""
        deadline = time.monotonic() + _WAIT_SECONDS
        while any("--ff-only" in argv and commit in argv for argv in self._git_commands()):
            if time.monotonic() > deadline:
                raise GitError(
                    f"git is still updating the files in {self.paths.root} for an earlier `accept`"
                )
            time.sleep(0.05)

    def roll_back(self, tip: str, commit: str, since: float) -> list[str]:
        """Undo a fast-forward that stopped halfway, and return what to tell the maintainer.

        Only files that were written after `since`, and are empty or just as `commit` has them, are touched.
        """
        root = self.paths.root
        since -= _CLOCK_SLACK_SECONDS
        if not (self._is_at(tip) and self._git.succeeds("cat-file", "-e", commit)):
            return []
        lock = self.paths.git_dir / "index.lock"
        was_killed = _changed_at(lock) >= since and not any(self._git_commands())
        changes = {change.path: change for change in self.mirror.changes(tip, commit)}
        recent = [
            path for path in changes if _changed_at(root / path) >= since and not _is_folder(root / path)
        ]
        if not (was_killed or recent):
            return []
        if was_killed:
            lock.unlink()
        not_as_before, not_as_merged = self._differing_from(tip), self._differing_from(commit)
        recent = [path for path in recent if path in not_as_before]
        edited = {path for path in recent if path in not_as_merged and (root / path).lstat().st_size}
        written = [path for path in recent if path not in edited]
        gone = [
            path
            for path, change in changes.items()
            if change.status != "A" and (not os.path.lexists(root / path) or _is_folder(root / path))
        ]
        if not (was_killed or written):
            return []
        self._restore(tip, [*written, *gone])
        messages = [f"{root} had been updated in part. Its files are as they were before again."]
        if edited:
            messages.append(
                f"These were left as they are, since you may have edited them: {', '.join(sorted(edited))}."
            )
        return messages

    @property
    def _git(self) -> Git:
        return Git(self.paths.git_dir, self.paths.root)

    def _is_at(self, tip: str) -> bool:
        head = self._git("rev-parse", "HEAD", "--symbolic-full-name", "HEAD").split()
        return head == [tip, f"refs/heads/{self.branch}"]

    def _differing_from(self, commit: str) -> set[str]:
        """Return the paths whose files are not as the commit has them, or that it lacks."""
        with TemporaryDirectory() as folder:
            git = replace(self._git, index=Path(folder, "index"))
            git.as_user("read-tree", commit)
            return set(git.as_user("ls-files", "-z", "--modified", "--others").split("\0"))

    def _restore(self, tip: str, paths: Sequence[str]) -> None:
        git, root = self._git, self.paths.root
        tracked = {entry.path for entry in self.mirror.entries(tip)}
        added = [path for path in paths if path not in tracked]
        git.as_user("update-index", "--force-remove", "-z", "--stdin", stdin=null_terminated(added))
        for path in added:
            (root / path).unlink()
            with contextlib.suppress(OSError):
                os.removedirs((root / path).parent)
        if kept := [f":(literal){path}" for path in paths if path in tracked]:
            options = "--quiet", "--pathspec-from-file=-", "--pathspec-file-nul"
            git.as_user("checkout", *options, tip, stdin=null_terminated(kept))

    def _git_commands(self) -> Iterator[list[str]]:
        """Yield the arguments of each git that is running in this checkout."""
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.name() == "git" and Path(process.cwd()) == self.paths.root:
                    yield process.cmdline()


def _checkouts(mirror: Mirror) -> Iterator[CheckoutPaths]:
    if not (own := mirror.project.local_paths):
        return
    listing = Git(own.common_dir).as_user("worktree", "list", "--porcelain", "-z").split("\0")
    listed = (Path(line.removeprefix("worktree ")) for line in listing if line.startswith("worktree "))
    # Git does not know where the main checkout is when its repository lies elsewhere.
    for paths in filter(None, map(checkout_at, dict.fromkeys([own.root, *listed]))):
        if paths.root != paths.git_dir:
            yield paths


def _lines(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).split("\n") if file.is_file() else []


def _changed_at(path: Path) -> float:
    try:
        return path.lstat().st_ctime
    except OSError:
        return 0


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()
