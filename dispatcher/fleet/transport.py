"""Commits, letters and logs, sent between machines as a commit under a private ref of the repository.

A parcel's files are its letters, and what has been added to each log since the parcel before. That one is
its first parent, and the others are the commits that it carries. Each sender has a ref of its own, and a
receiver asks for a parcel by its hash. So a sender that should have stopped can overwrite nothing.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop

_REMOTE = "refs/dispatcher/fleet"
_LOG = re.compile(r"(\w[\w.-]*)@(\d+)")
_REF = re.compile(r"^(\w[\w/-]*) ([0-9a-f]{40,64})$", re.MULTILINE)


class GitTransport:
    """Those of one run or verification, as one machine sees them."""

    def __init__(self, mirror: Mirror, name: str, logs: Path, kept_as: str | None = None) -> None:
        self.mirror = mirror
        self._name = name
        self._logs = logs
        self._kept_as = kept_as or name
        self._local = f"refs/dispatcher/{self._kept_as}"
        self._last: str | None = None  # the newest that was sent, or unpacked
        self._sizes: dict[str, int] = {}  # of each log, as far as it has travelled
        self._carried: set[str] = set()

    @property
    def has_new_logs(self) -> bool:
        return any(file.stat().st_size > self._sizes.get(file.name, 0) for file in self._logs.glob("*"))

    def send(
        self, sender: str, payloads: Mapping[str, str], carry: Iterable[str | None], stop: ShouldStop
    ) -> str:
        """Only the commits to `carry` go, so one that the repository refuses holds up no later one."""
        mirror, git, files, sizes = self.mirror, self.mirror.git, dict(payloads), dict(self._sizes)
        for log in self._logs.glob("*"):
            with log.open("rb") as file:
                start = file.seek(sizes.get(log.name, 0))
                if added := file.read():
                    files[f"{log.name}@{start}"], sizes[log.name] = os.fsdecode(added), start + len(added)
        kept = {ref.removeprefix(f"{self._local}/"): tip for ref, tip in mirror.refs(self._local).items()}
        commits = set(filter(None, carry)) - self._carried
        files["refs"] = "".join(
            f"{ref} {tip}\n" for ref, tip in kept.items() if tip in commits | self._carried
        )
        entries = (
            f"100644 blob {git('hash-object', '-w', '--stdin', stdin=text)}\t{name}\n"
            for name, text in files.items()
        )
        parents = [word for commit in filter(None, (self._last, *sorted(commits))) for word in ("-p", commit)]
        subject = "Parcel" if self._last else "First parcel"
        parcel = git("commit-tree", git("mktree", stdin="".join(entries)), *parents, stdin=f"{subject}\n")
        for commit in commits:
            mirror.large_files.send(commit, stop)
        mirror.push(f"+{parcel}:{_REMOTE}/{self._name}/{sender}", stop=stop)
        mirror.keep(parcel, f"{self._kept_as}/fleet/{sender}")
        self._last, self._sizes, self._carried = parcel, sizes, self._carried | commits
        return parcel

    def kept(self, name: str) -> str | None:
        return self.mirror.refs(ref := f"{self._local}/{name}").get(ref)

    def fetch(self, stop: ShouldStop, wanted: str | None = None) -> dict[str, str]:
        """The last parcel of each sender. Nothing is asked if the one that is `wanted` is here."""
        local = f"{self._local}/fleet/"
        if not (wanted and self.mirror.has(wanted) and self._is_whole(wanted)):
            self.mirror.fetch_refs(f"+{_REMOTE}/{self._name}/*:{local}*", stop)
        return {ref.removeprefix(local): tip for ref, tip in self.mirror.refs(local).items()}

    def read_file(self, parcel: str, file: str) -> str:
        return self.mirror.git("cat-file", "blob", f"{parcel}:{file}")

    def unpack(self, parcel: str) -> None:
        """Its logs and its refs, and those of the parcels before it. Doing so twice does no harm."""
        for earlier in self._chain(parcel):
            for name, start, added in self._logs_in(earlier):
                with os.fdopen(os.open(self._logs / name, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as log:
                    log.seek(start)
                    self._sizes[name] = start + log.write(added)
        kept = _REF.findall(self.read_file(parcel, "refs"))
        self.mirror.git(
            "update-ref", "--stdin", stdin="".join(f"update {self._local}/{r} {tip}\n" for r, tip in kept)
        )
        self._last, self._carried = parcel, self._carried | {tip for _, tip in kept}

    def adopt_logs(self, parcel: str) -> None:
        """A verifier's, numbered as if its commands had been run here."""
        for name, _, text in self._logs_in(parcel):
            (
                self._logs / f"{len(list(self._logs.glob('*.log'))) + 1:03}-{name.partition('-')[2]}"
            ).write_bytes(text)

    def _is_whole(self, parcel: str) -> bool:
        """A fetch that was killed may have left the commit without all that it needs."""
        return bool(
            self.mirror.git("for-each-ref", "--count=1", "--contains", parcel, f"{self._local}/fleet")
        )

    def _chain(self, parcel: str) -> list[str]:
        """Oldest first, back to the last that is unpacked."""
        chain = []
        known = [f"^{self._last}"] if self._last else []
        for line in self.mirror.git("log", "--first-parent", "--format=%H %s", parcel, *known).splitlines():
            chain.append(line.partition(" ")[0])
            if line.endswith(" First parcel"):
                break
        return chain[::-1]

    def _logs_in(self, parcel: str) -> Iterable[tuple[str, int, bytes]]:
        for entry in self.mirror.entries(parcel):
            if match := _LOG.fullmatch(entry.path):
                yield match[1], int(match[2]), self.mirror.git.blob(entry.oid)


def sent_names(mirror: Mirror, stop: ShouldStop) -> dict[str, list[str]]:
    """The refs that the repository has, by the name of their run or verification."""
    names: dict[str, list[str]] = {}
    for ref, name in re.findall(rf"\t({_REMOTE}/([^/\s]+)/\S+)", mirror.list_remote(f"{_REMOTE}/*", stop)):
        names.setdefault(name, []).append(ref)
    return names


def delete_refs(mirror: Mirror, refs: Iterable[str], stop: ShouldStop) -> None:
    if deletions := [f":{ref}" for ref in refs]:
        with contextlib.suppress(GitError):  # they are only clutter, and the next run to end tries again
            mirror.push(*deletions, stop=stop)
