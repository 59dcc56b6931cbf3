"""Git LFS: the content that a mirror's commits only point to."""

import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from dispatcher.config import Project
from dispatcher.config.repository_urls import is_path
from dispatcher.errors import UsageError
from dispatcher.repository.file_rules import attribute_files, filters_named_in
from dispatcher.repository.git import Git, GitError
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor

_POINTER_BYTES = range(120, 200)


@dataclass(frozen=True)
class LargeFiles:
    mirror: Path
    name: str
    project: Project

    @property
    def settings(self) -> dict[str, str]:
        """The settings with which git checks out content and stores pointers."""
        if self.project.lfs == "fetch" and shutil.which("git-lfs"):
            return {"filter.lfs.process": "git-lfs filter-process", "filter.lfs.required": "true"}
        return {}

    def fetch(self, commit: str, stop: ShouldStop) -> None:
        """Download the content that the commit's pointers refer to."""
        if not self._uses_lfs(commit):
            return
        if not shutil.which("git-lfs"):
            raise UsageError(
                f"{self.project.base_repo} uses Git LFS and git-lfs is not installed. "
                f'Install it, or set lfs = "pointers" in [projects.{self.name}]'
            )
        if self.project.upstream:
            with suppress(GitError):  # only the fork has what a result adds, and that is asked for next
                self._lfs("fetch", _url(self.project.upstream), commit, stop=stop)
        self._lfs("fetch", _url(self.project.repo), commit, stop=stop)

    def send(self, commit: str, stop: ShouldStop) -> None:
        """Upload the content that the commit adds beyond the mirror's branches."""
        if self._has_lfs_store and self._uses_lfs(commit) and (objects := self._added_by(commit)):
            self._lfs("push", "--object-id", _url(self.project.repo), *objects, stop=stop)

    def copy(self, commit: str, git_dir: Path) -> None:
        """Link that content into another repository of the state directory."""
        for oid in self._added_by(commit) if self._has_lfs_store else ():
            name = Path("lfs", "objects", oid[:2], oid[2:4], oid)
            if (self.mirror / name).exists() and not (git_dir / name).exists():
                (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
                (git_dir / name).hardlink_to(self.mirror / name)

    def content_size(self, blob: str, size: int) -> int:
        """Return the size of the content if the blob is a pointer, and otherwise the blob's own `size`."""
        text = (
            Git(self.mirror)("cat-file", "blob", blob)
            if size in _POINTER_BYTES and self._has_lfs_store
            else ""
        )
        pointer = re.fullmatch(r"version \S+\noid sha256:\w{64}\nsize (\d+)", text)
        return int(pointer[1]) if pointer else size

    def _added_by(self, commit: str) -> list[str]:
        """A hidden store's branches are those of the mirror that it borrows from."""
        branches = "--branches", "--alternate-refs"
        patches = Git(self.mirror)("log", "--patch", "--format=", commit, "--not", *branches)
        return re.findall(r"^\+oid sha256:(\w{64})$", patches, re.M)

    @property
    def _has_lfs_store(self) -> bool:
        return (self.mirror / "lfs").exists()

    def _uses_lfs(self, commit: str) -> bool:
        if self.project.lfs != "fetch":
            return False
        return "lfs" in filters_named_in(attribute_files(self.mirror, commit).values())

    def _lfs(self, *arguments: str, stop: ShouldStop) -> None:
        git = Git(self.mirror, settings=self.settings)
        git.remote("lfs", *arguments, redact=Redactor.of(self.project), stop=stop)


def _url(repo: str) -> str:
    return f"file://{repo}" if is_path(repo) else repo
