"""Sending commits, payloads and logs between machines, through private refs of the project's repository.

The unit that is sent is a *parcel*: a git commit whose files are the payloads, and whatever has been added
to each log since the previous parcel. Its first parent is that previous parcel, and its other parents are
the commits that it carries. Each sender has a ref of its own, and a receiver asks for a parcel by its hash,
so a sender that should have stopped can overwrite nothing.

Whoever can read the repository can read its refs, so payloads and logs are encrypted. Each run has a key of
its own, which reaches a runner through Temporal.
"""

import contextlib
import os
import re
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path

from cryptography.fernet import Fernet

from dispatcher.repository.git import GitError
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.workspace.workspace import Workspace

_REMOTE_PREFIX = "refs/dispatcher/fleet"
_LOG = re.compile(r"(\w[\w.-]*)@(\d+)")
_REF = re.compile(r"^(\w[\w/-]*) ([0-9a-f]{40,64})$", re.MULTILINE)


class GitTransport:
    """Sends and receives the parcels of one run or verification.

    Its refs in the mirror have the workspace's run id. So do those in the repository, unless `name` is given.
    """

    def __init__(self, workspace: Workspace, name: str | None = None) -> None:
        self.mirror = workspace.mirror
        self._name = name or workspace.run_id
        self._logs = workspace.logs
        self._kept_as = workspace.run_id
        self._local_prefix = f"refs/dispatcher/{self._kept_as}"
        self._last_parcel: str | None = None  # the newest parcel that was sent or unpacked
        self._sizes: dict[str, int] = {}  # how many bytes of each log have been sent or received
        self._carried: set[str] = set()  # the commits that earlier parcels have carried

    @property
    def has_new_logs(self) -> bool:
        return any(file.stat().st_size > self._sizes.get(file.name, 0) for file in self._logs.glob("*"))

    def keep_key(self, key: str) -> None:
        """Store the run's key among its private refs, where it outlasts this process. It is never pushed."""
        self.mirror.keep(self.mirror.git("hash-object", "-w", "--stdin", stdin=key), f"{self._kept_as}/key")

    def send(
        self, sender: str, payloads: Mapping[str, str], carry: Iterable[str | None], stop: ShouldStop
    ) -> str:
        """Push a parcel with the payloads, the new log output and the commits in `carry`. Return its hash.

        Only those commits are sent, so one that the repository refuses does not hold up later parcels.
        """
        mirror, git = self.mirror, self.mirror.git
        contents = {name: text.encode() for name, text in payloads.items()}
        sizes = dict(self._sizes)
        for log in self._logs.glob("*"):
            with log.open("rb") as file:
                start = file.seek(sizes.get(log.name, 0))
                if added := file.read():
                    contents[f"{log.name}@{start}"] = added
                    sizes[log.name] = start + len(added)
        files = {name: self._cipher.encrypt(content).decode() for name, content in contents.items()}
        refs = {
            ref.removeprefix(f"{self._local_prefix}/"): tip
            for ref, tip in mirror.refs(self._local_prefix).items()
        }
        commits = set(filter(None, carry)) - self._carried
        files["refs"] = "".join(
            f"{ref} {tip}\n" for ref, tip in refs.items() if tip in commits | self._carried
        )
        entries = (
            f"100644 blob {git('hash-object', '-w', '--stdin', stdin=text)}\t{name}\n"
            for name, text in files.items()
        )
        parents = [
            word for commit in filter(None, (self._last_parcel, *sorted(commits))) for word in ("-p", commit)
        ]
        subject = "Parcel" if self._last_parcel else "First parcel"
        parcel = git("commit-tree", git("mktree", stdin="".join(entries)), *parents, stdin=f"{subject}\n")
        for commit in commits:
            mirror.large_files.send(commit, stop)
        mirror.push(f"+{parcel}:{_REMOTE_PREFIX}/{self._name}/{sender}", stop=stop)
        mirror.keep(parcel, f"{self._kept_as}/fleet/{sender}")
        self._last_parcel = parcel
        self._sizes = sizes
        self._carried |= commits
        return parcel

    def local_ref(self, name: str) -> str | None:
        """Return the commit of one of the run's private refs in the mirror, if it exists."""
        ref = f"{self._local_prefix}/{name}"
        return self.mirror.refs(ref).get(ref)

    def fetch(self, stop: ShouldStop, wanted: str | None = None) -> dict[str, str]:
        """Fetch, and return each sender's last parcel. The fetch is skipped if `wanted` is here already."""
        local = f"{self._local_prefix}/fleet/"
        if not (wanted and self.mirror.has(wanted) and self._is_fully_fetched(wanted)):
            self.mirror.fetch_refs(f"+{_REMOTE_PREFIX}/{self._name}/*:{local}*", stop)
        return {ref.removeprefix(local): tip for ref, tip in self.mirror.refs(local).items()}

    def read_file(self, parcel: str, file: str) -> str:
        return self._cipher.decrypt(self._blob(f"{parcel}:{file}")).decode()

    def unpack(self, parcel: str) -> None:
        """Write out the logs and refs of a parcel and of those before it. It is safe to do this twice."""
        for earlier in self._chain(parcel):
            for name, start, added in self._logs_in(earlier):
                with os.fdopen(os.open(self._logs / name, os.O_WRONLY | os.O_CREAT, 0o666), "wb") as log:
                    log.seek(start)
                    self._sizes[name] = start + log.write(added)
        refs = _REF.findall(self._blob(f"{parcel}:refs"))
        updates = "".join(f"update {self._local_prefix}/{ref} {tip}\n" for ref, tip in refs)
        self.mirror.git("update-ref", "--stdin", stdin=updates)
        self._last_parcel = parcel
        self._carried |= {tip for _, tip in refs}

    def adopt_logs(self, parcel: str, folder: Path) -> None:
        """Copy a verifier's logs into the run's folder, numbered as if its commands had been run here."""
        for name, _, text in self._logs_in(parcel):
            number = len(list(folder.glob("*.log"))) + 1
            path = folder / f"{number:03}-{name.partition('-')[2]}"
            path.write_bytes(text)

    @cached_property
    def _cipher(self) -> Fernet:
        return Fernet(self._blob(f"{self._local_prefix}/key"))

    def _blob(self, name: str) -> str:
        return self.mirror.git("cat-file", "blob", name)

    def _is_fully_fetched(self, parcel: str) -> bool:
        """Return whether a ref reaches the parcel. A killed fetch may leave a commit without its objects."""
        return bool(
            self.mirror.git("for-each-ref", "--count=1", "--contains", parcel, f"{self._local_prefix}/fleet")
        )

    def _chain(self, parcel: str) -> list[str]:
        """Return this parcel and the earlier ones that have not been unpacked yet, oldest first."""
        chain = []
        known = [f"^{self._last_parcel}"] if self._last_parcel else []
        for line in self.mirror.git("log", "--first-parent", "--format=%H %s", parcel, *known).splitlines():
            chain.append(line.partition(" ")[0])
            if line.endswith(" First parcel"):
                break
        return chain[::-1]

    def _logs_in(self, parcel: str) -> Iterable[tuple[str, int, bytes]]:
        """Yield each piece of a log in the parcel, as the log's name, the offset and the bytes."""
        for entry in self.mirror.entries(parcel):
            if match := _LOG.fullmatch(entry.path):
                yield match[1], int(match[2]), self._cipher.decrypt(self.mirror.objects.read(entry.oid)[1])


def remote_refs_by_name(mirror: Mirror, stop: ShouldStop) -> dict[str, list[str]]:
    """Return the repository's parcel refs, grouped by the name of their run or verification."""
    names: dict[str, list[str]] = {}
    for ref, name in re.findall(
        rf"\t({_REMOTE_PREFIX}/([^/\s]+)/\S+)", mirror.list_remote(f"{_REMOTE_PREFIX}/*", stop)
    ):
        names.setdefault(name, []).append(ref)
    return names


def delete_refs(mirror: Mirror, refs: Iterable[str], stop: ShouldStop) -> None:
    """Delete refs from the repository, and ignore a failure."""
    if deletions := [f":{ref}" for ref in refs]:
        with contextlib.suppress(GitError):  # they are only clutter, and the next run to end tries again
            mirror.push(*deletions, stop=stop)
