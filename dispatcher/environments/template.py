"""Files from a checkout in which no engine has worked, of which each later checkout borrows a copy.

<folder>/files         the files, by their paths in the checkout's folder. No command can see them
<folder>/listing.json  what they are. It is present only while they are whole
<folder>/copies/       copies that are not in use

Writing thousands of files takes seconds, so a copy is used again. Before that, whatever a command has added
to it is removed, and whatever it has touched is written anew.
"""

import contextlib
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

from filelock import FileLock
from loguru import logger

from dispatcher.environments.relocation import mentions, relocate
from dispatcher.environments.sync import Facts, LastSync, list_files, remove, sync
from dispatcher.system.disk import remove_tree
from dispatcher.system.process import ShouldStop
from dispatcher.system.state_dir import acquire_cancellable
from dispatcher.workspace.checkout import Checkout


@dataclass(frozen=True)
class _Listing:
    origin: str  # the name of the checkout's folder
    roots: list[str]  # the paths that are lent. One that is not among the files is removed
    files: dict[str, Facts]
    to_relocate: list[str]


@dataclass(frozen=True)
class Template:
    folder: Path
    lock: FileLock  # for `files` and the listing

    @property
    def version(self) -> tuple[int, int] | None:
        """A value that changes whenever the files are saved. None if there are none."""
        with contextlib.suppress(FileNotFoundError):
            facts = self._listing_file.stat()
            return facts.st_ino, facts.st_ctime_ns
        return None

    def save(self, checkout: Checkout, roots: Sequence[str], stop: ShouldStop, *, is_cache: bool) -> None:
        """Make these paths of the checkout the template's files. In a cache, only links are relocated."""
        home = checkout.home
        files = list_files(home, roots)
        naming_it = [
            path for path in files if mentions(home / path, files[path], home.name, links_only=is_cache)
        ]
        listing = _Listing(home.name, list(roots), files, naming_it)
        with acquire_cancellable(self.lock, stop):
            self._listing_file.unlink(missing_ok=True)
            sync(home, files, self.folder / "files")
            draft = self._listing_file.with_suffix(".new")
            draft.write_text(json.dumps(vars(listing)))
            draft.replace(self._listing_file)

    def lend(self, checkout: Checkout, stop: ShouldStop) -> bool:
        """Put a copy of the files in the checkout, until that is removed. False if there are none to lend."""
        if not self.version:
            return False
        copy = checkout.home / f"copy-of-{self.folder.name}"
        pool = self.folder / "copies" / checkout.user  # so the verifier never gets an engine's copy
        with acquire_cancellable(self.lock, stop):
            try:
                listing = _Listing(**json.loads(self._listing_file.read_bytes()))
                self._make_copy(listing, pool, copy)
            except (FileNotFoundError, ValueError, TypeError) as error:
                logger.warning("{} is damaged or gone, so it will be made again: {}", self.folder, error)
                remove_tree(self.folder)
                return False
        for path in listing.to_relocate:
            relocate(copy / "files" / path, listing.origin, checkout.home.name)
        for root in listing.roots:
            remove(checkout.home / root)
            if root in listing.files:
                (checkout.home / root).parent.mkdir(parents=True, exist_ok=True)
                (copy / "files" / root).rename(checkout.home / root)
        checkout.on_removal.callback(_take_back, checkout.home, listing.roots, copy, pool)
        return True

    @property
    def _listing_file(self) -> Path:
        return self.folder / "listing.json"

    def _make_copy(self, listing: _Listing, pool: Path, copy: Path) -> None:
        pool.mkdir(parents=True, exist_ok=True)
        if spare := next(pool.iterdir(), None):
            spare.rename(copy)
        stamp = copy / "synced"
        last = LastSync(stamp.stat().st_ctime_ns, json.loads(stamp.read_bytes())) if stamp.exists() else None
        stamp.write_text(json.dumps(sync(self.folder / "files", listing.files, copy / "files", last)))


def _take_back(home: Path, roots: Sequence[str], copy: Path, pool: Path) -> None:
    """Return a copy to the pool, in whatever state it is. What cannot be moved is copied the next time."""
    for root in roots:
        lent = home / root
        with contextlib.suppress(OSError):
            if os.path.realpath(lent.parent) == str(lent.parent):  # a link could lead to the user's files
                lent.rename(copy / "files" / root)
    with contextlib.suppress(OSError):  # the template has been pruned
        copy.rename(pool / uuid4().hex)
