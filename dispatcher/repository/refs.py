"""Reading and writing a mirror's refs, with as few git processes as that can take."""

import functools
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dispatcher.repository.batch import batch
from dispatcher.repository.git import Git


def list_refs(mirror: Path, *folders: str) -> dict[str, str]:
    listing = Git(mirror)("for-each-ref", "--format=%(refname) %(objectname)", *folders)
    return dict(line.split(" ") for line in listing.split("\n") if line)


def update_ref(mirror: Path, ref: str, commit: str) -> None:
    request = f"start\0update {ref}\0{commit}\0\0commit\0"
    with batch(mirror, "update-ref", "-z", "--stdin").ask(request) as answer:
        if answer.readline() + answer.readline() != b"start: ok\ncommit: ok\n":
            raise EOFError


class FetchedRefs:
    """A mirror's branches, tags and remote-tracking branches, listed again only after they have changed.

    Whoever changes them holds the mirror's lock, and writes a random version to a file. That file is empty
    during the change, and so after a crash in it.
    """

    def __init__(self, mirror: Path) -> None:
        self._mirror = mirror
        self._version_file = mirror / "refs-version"
        self._known: tuple[str, Mapping[str, str]] = "", {}

    @classmethod
    @functools.cache
    def of(cls, mirror: Path) -> "FetchedRefs":
        return cls(mirror)

    def read(self) -> Mapping[str, str]:
        version = ""
        with suppress(FileNotFoundError):
            version = self._version_file.read_text(errors="replace")
        known_version, refs = self._known
        if not version or version != known_version:
            refs = list_refs(self._mirror, "refs/heads", "refs/tags", "refs/remotes")
            self._known = version, refs
        return refs

    def add(self, ref: str, commit: str) -> None:
        refs = {**self.read(), ref: commit}
        with self.changing() as version:
            update_ref(self._mirror, ref, commit)
        self._known = version, dict(sorted(refs.items()))

    @contextmanager
    def changing(self) -> Iterator[str]:
        """Yield the version that the refs will have once the block has changed them."""
        version = secrets.token_hex(8)
        self._version_file.write_text("")
        yield version
        self._version_file.write_text(version)
