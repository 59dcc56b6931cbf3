"""A repository's objects, read and written without starting a process for each."""

import functools
import hashlib
import os
import re
import stat
import tempfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from dispatcher.repository.batch import batch
from dispatcher.repository.git import GitError

GITLINK = "160000"
SYMLINK = "120000"
FOLDER = "040000"
_ABSENT = "000000"


class Entry(NamedTuple):
    """A file, folder or submodule in a git tree."""

    mode: str
    oid: str
    path: str


@dataclass(frozen=True)
class Change:
    """One path that differs between two trees."""

    status: str  # A, D, M or T
    old_mode: str
    new_mode: str
    path: str
    old_blob: str  # all zeros if there is none
    new_blob: str


@dataclass(frozen=True)
class Objects:
    """Wherever a method takes a tree, a commit will do."""

    git_dir: Path

    def find(self, name: str) -> tuple[str, int] | None:
        """Return the id and the size of the object with this name, or None if there is none."""
        with batch(self.git_dir, "cat-file", "--batch-check").ask(f"{name}\n") as answer:
            header = answer.readline().split()
            if not header:
                raise EOFError
        return (header[0].decode(), int(header[2])) if header[-1].isdigit() else None

    def read(self, name: str) -> tuple[str, bytes]:
        """Return the id and the content of an object. Raises `GitError` if there is none."""
        with batch(self.git_dir, "cat-file", "--batch").ask(f"{name}\n") as answer:
            header = answer.readline().split()
            if not header:
                raise EOFError
            if header[-1].isdigit():
                content = answer.read(int(header[2]))
                if answer.read(1) != b"\n":
                    raise EOFError
                return header[0].decode(), content
        raise GitError(f"the object {name} is missing from {self.git_dir}, or damaged")

    def write(self, kind: Literal["blob", "commit", "tree"], content: bytes, algorithm: str) -> str:
        """Store a loose object as git does, so that no power cut leaves half of it, and return its id."""
        data = b"%s %d\0%s" % (kind.encode(), len(content), content)
        oid = hashlib.new(algorithm, data).hexdigest()
        folder = self.git_dir / "objects" / oid[:2]
        try:
            folder.mkdir(exist_ok=True)
            descriptor, draft = tempfile.mkstemp(prefix="tmp_obj_", dir=folder)  # gc removes any leftover
            with os.fdopen(descriptor, "wb") as file:
                file.write(zlib.compress(data))
                file.flush()
                os.fchmod(descriptor, folder.stat().st_mode & 0o444)
                os.fsync(descriptor)
            Path(draft).replace(folder / oid[2:])
        except OSError as error:
            raise GitError(f"a {kind} could not be stored in {self.git_dir}: {error.strerror}") from None
        return oid

    def tree(self, commit: str) -> str:
        return self.read(f"{commit}^{{tree}}")[0]

    def entries(self, tree: str) -> Iterator[Entry]:
        """Yield every file and submodule, in git's order."""
        pending = [_listed(self, self.tree(tree), "")]
        while pending:
            for entry in pending[-1]:
                if entry.mode == FOLDER:
                    pending.append(_listed(self, entry.oid, f"{entry.path}/"))
                    break
                yield entry
            else:
                pending.pop()

    def folders(self, tree: str) -> Iterator[Entry]:
        """Yield every folder and submodule, each before those that are in it."""
        pending = [(self.tree(tree), "")]
        while pending:
            folder, prefix = pending.pop()
            for mode, oid, name in _subfolders(self, folder):
                yield Entry(mode, oid, prefix + name)
                if mode == FOLDER:
                    pending.append((oid, f"{prefix}{name}/"))

    def entry(self, tree: str, path: str) -> Entry | None:
        """Return what is at a path. No symbolic link is followed."""
        found = Entry(FOLDER, self.tree(tree), "")
        for name in path.split("/"):
            children = self._children(found.oid) if found.mode == FOLDER else {}
            if name not in children:
                return None
            found = children[name]
        return Entry(found.mode, found.oid, path)

    def changes(self, old: str, new: str) -> list[Change]:
        """Return what `git diff-tree -r --no-renames` would."""
        changes = self._changes(self.tree(old), self.tree(new))
        return sorted(changes, key=lambda change: os.fsencode(change.path))

    def with_entries(self, tree: str, entries: Mapping[str, Entry | None]) -> str:
        """Return the tree with these files put in, over whatever is in their way. None removes a file."""
        root = self.tree(tree)
        algorithm = object_format(root)
        return self._edited(root, entries, algorithm) or self.write("tree", b"", algorithm)

    def _children(self, tree: str | None) -> dict[str, Entry]:
        return {entry.path: entry for entry in _listed(self, tree, "")} if tree else {}

    def _changes(self, old: str, new: str) -> Iterator[Change]:
        absent = Entry(_ABSENT, "0" * len(old), "")
        pending: list[tuple[str | None, str | None, str]] = [(old, new, "")]
        while pending:
            old_folder, new_folder, prefix = pending.pop()
            before, after = self._children(old_folder), self._children(new_folder)
            for name in {entry.path for entry in set(before.values()) ^ set(after.values())}:
                sides = before.get(name, absent), after.get(name, absent)
                was, now = (side.oid if side.mode == FOLDER else None for side in sides)
                if was or now:
                    pending.append((was, now, f"{prefix}{name}/"))
                first, second = (absent if side.mode == FOLDER else side for side in sides)
                if first != second:
                    status = _status(first.mode, second.mode)
                    yield Change(status, first.mode, second.mode, prefix + name, first.oid, second.oid)

    def _edited(self, tree: str | None, entries: Mapping[str, Entry | None], algorithm: str) -> str | None:
        """Return the edited folder, or None if nothing is left in it."""
        children = self._children(tree)
        deeper: dict[str, dict[str, Entry | None]] = {}
        for path, entry in entries.items():
            name, _, rest = path.partition("/")
            if rest:
                deeper.setdefault(name, {})[rest] = entry
            elif entry:
                children[name] = entry
            elif name in children and children[name].mode != FOLDER:
                del children[name]
        for name, inner in deeper.items():
            folder = children[name].oid if name in children and children[name].mode == FOLDER else None
            if edited := self._edited(folder, inner, algorithm):
                children[name] = Entry(FOLDER, edited, name)
            elif folder:
                del children[name]
        return self.write("tree", _serialized(children), algorithm) if children else None


def commit_text(tree: str, parents: Iterable[str], author: str, committer: str, message: str) -> str:
    """Return a commit's content. `author` and `committer` are each a person and a date."""
    parent_lines = "".join(f"parent {parent}\n" for parent in dict.fromkeys(parents))
    return f"tree {tree}\n{parent_lines}author {author}\ncommitter {committer}\n\n{message}"


def object_format(object_id: str) -> str:
    return "sha256" if len(object_id) == 64 else "sha1"


def _listed(objects: Objects, tree: str, prefix: str) -> Iterator[Entry]:
    for mode, name, oid in _entry_pattern(len(tree)).findall(_tree_content(objects, tree)):
        yield Entry(_canonical(mode), oid.hex(), prefix + os.fsdecode(name))


@functools.lru_cache(maxsize=16_384)
def _tree_content(objects: Objects, tree: str) -> bytes:
    """Read one folder's object. The trees that a run looks at differ in a few folders, so most are known."""
    return objects.read(tree)[1]


@functools.lru_cache(maxsize=16_384)
def _subfolders(objects: Objects, tree: str) -> tuple[Entry, ...]:
    return tuple(entry for entry in _listed(objects, tree, "") if entry.mode in (FOLDER, GITLINK))


@functools.cache
def _entry_pattern(id_length: int) -> re.Pattern[bytes]:
    return re.compile(rb"(\d+) ([^\0]+)\0(.{%d})" % (id_length // 2), re.DOTALL)


@functools.cache
def _canonical(mode: bytes) -> str:
    """Return a mode as git reports it. Old versions stored others, such as 100664."""
    bits = int(mode, 8)
    permissions = (0o755 if bits & stat.S_IXUSR else 0o644) if stat.S_ISREG(bits) else 0
    return f"{stat.S_IFMT(bits) | permissions:06o}"


def _status(old_mode: str, new_mode: str) -> str:
    if _ABSENT in (old_mode, new_mode):
        return "A" if old_mode == _ABSENT else "D"
    return "M" if old_mode[:2] == new_mode[:2] else "T"


def _serialized(children: Mapping[str, Entry]) -> bytes:
    """Return a tree's content. Git sorts a folder as if its name ended in a slash."""
    names = sorted(
        children, key=lambda name: os.fsencode(f"{name}/" if children[name].mode == FOLDER else name)
    )
    return b"".join(
        os.fsencode(f"{children[name].mode.lstrip('0')} {name}\0") + bytes.fromhex(children[name].oid)
        for name in names
    )
