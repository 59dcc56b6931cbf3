"""The worker's own git index over a directory: what differs from it, and bringing it up to date."""

import os
import shutil
import stat
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from dispatcher.repository.git import AccessDenied, Git, GitError, null_terminated
from dispatcher.system.redact import MASK, Redactor

_LARGEST_SCANNED_BYTES = 10_000_000


class Index:
    def __init__(self, git: Git, redact: Redactor) -> None:
        assert git.work_tree and git.index
        self.git = git
        self.root, self.file = git.work_tree, git.index
        self._redact = redact
        # Git rereads a file that is as new as the index, until the index is written in a later second.
        self._is_racy = False

    def within(self, folder: str, name: str) -> "Index":
        """Return another index, over a folder of this one."""
        return Index(
            replace(self.git, work_tree=self.root / folder, index=self.file.with_name(name)), self._redact
        )

    def copy(self, name: str) -> "Index":
        """Return another index over the same folder, which starts with this one's content."""
        other = Index(replace(self.git, index=self.file.with_name(name)), self._redact)
        shutil.copy2(self.file, other.file)  # copy2: git dates its cache by the file's mtime
        return other

    def check_out(self, tree: str) -> None:
        """Make the directory's tracked files those of `tree`. Only those that differ are written."""
        self._is_racy = not self.file.exists()
        self.git("read-tree", "--reset", "-u", tree)

    def scan(self, caches: Sequence[str]) -> tuple[set[str], set[str]]:
        """Return the changed and the untracked files. Both are listed at once: every iteration waits."""
        if self._is_racy and time.time() >= int(self.file.stat().st_mtime) + 1:
            self.refresh()
            self._is_racy = False
        with ThreadPoolExecutor(1) as executor:
            changed = executor.submit(self.changed)
            untracked = set(self.untracked(caches))
            return set(changed.result()), untracked

    def differs(self, caches: Sequence[str]) -> bool:
        """Return whether any tracked file has changed, or there is any other file, even an ignored one."""
        excludes = [f"--exclude={name}" for name in caches]
        return bool(self.git("ls-files", "--modified", "--others", "--directory", *excludes))

    def refresh(self) -> None:
        self.git("update-index", "-q", "--ignore-submodules", "--refresh")

    def changed(self) -> list[str]:
        return self.git.fields("diff-files", "-z", "--name-only", "--ignore-submodules=all")

    def untracked(self, caches: Sequence[str]) -> Iterator[str]:
        excludes = [f"--exclude={name}" for name in caches]
        for path in self.git.fields("ls-files", "-z", "--others", "--exclude-standard", *excludes):
            if path.endswith("/"):
                # A repository inside the tree. Git would record a link to a commit that nobody else has.
                yield from (path + name for name in self.within(path, "none").untracked(caches))
            else:
                yield path

    def ignored(self) -> list[str]:
        return self.git.fields("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")

    def is_file(self, path: str) -> bool:
        file = self.root / path
        return os.path.realpath(file.parent) == str(file.parent) and (file.is_symlink() or file.is_file())

    def is_empty(self, path: str) -> bool:
        return self.is_file(path) and (self.root / path).lstat().st_size == 0

    def remove(self, paths: Iterable[str]) -> None:
        self.git("update-index", "--force-remove", "-z", "--stdin", stdin=null_terminated(paths))

    def set_blobs(self, blobs: Mapping[str, str]) -> None:
        """Record these blobs for these paths, with the modes that their files have."""
        entries = (f"{file_mode(self.root / path)} {blob}\t{path}" for path, blob in blobs.items())
        self.git("update-index", "--add", "--replace", "-z", "--index-info", stdin=null_terminated(entries))

    def add(self, paths: Sequence[str]) -> list[str]:
        """Add the files, and return those that git would not take, such as an unreadable one."""
        if not paths:
            return []
        try:
            self.git("update-index", "--add", "--replace", "-z", "--stdin", stdin=null_terminated(paths))
        except GitError as error:
            if (
                isinstance(error, AccessDenied)
                or "No space left" in str(error)
                or "quota exceeded" in str(error)
            ):
                raise
            middle = len(paths) // 2
            return self.add(paths[:middle]) + self.add(paths[middle:]) if middle else list(paths)
        return []

    def add_masked(self, path: str) -> bool:
        """If a secret has been written into the file, add it with the secret masked and return True."""
        file = self.root / path
        secrets = self._redact.unmistakable
        try:
            facts = file.lstat()
            scanned = secrets and stat.S_ISREG(facts.st_mode) and facts.st_size <= _LARGEST_SCANNED_BYTES
            text = os.fsdecode(file.read_bytes()) if scanned else ""
        except OSError:
            return False
        # A secret that the project already has in this file is left alone.
        new = [secret for secret in secrets if secret in text and secret not in self._content(path)]
        if not new:
            return False
        for secret in new:
            text = text.replace(secret, MASK)
        self.set_blobs({path: self.git("hash-object", "-w", "--stdin", f"--path={path}", stdin=text)})
        return True

    def _content(self, path: str) -> str:
        try:
            return self.git("cat-file", "--filters", f":0:{path}")
        except GitError:
            return ""

    def stamp(self, path: str) -> int:
        """Return the file's modification time in nanoseconds, or 0 if there is no such file."""
        try:
            return Path(self.root, path).lstat().st_mtime_ns
        except OSError:
            return 0


def file_mode(file: Path) -> str:
    """Return the mode that git records for a file or a link."""
    mode = file.lstat().st_mode
    return "120000" if stat.S_ISLNK(mode) else "100755" if mode & stat.S_IXUSR else "100644"
