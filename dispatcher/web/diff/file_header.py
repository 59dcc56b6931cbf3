"""What a file's header in a patch says: that it is a submodule, or that its lines were not compared."""

import re
from dataclasses import dataclass
from pathlib import Path

from dispatcher.repository import history
from dispatcher.repository.objects import GITLINK
from dispatcher.repository.patches import PatchBytes
from dispatcher.web.diff.paging import ChangedFile

_BLOBS = re.compile(rb"\nindex (\w+)\.\.(\w+)")


@dataclass(frozen=True)
class Uncompared:
    """A file whose lines git has not compared. A size is in bytes, and None if there is no such file."""

    old_size: int | None
    new_size: int | None

    @property
    def is_too_large(self) -> bool:
        """Whether that was for its size. Otherwise it is binary."""
        return max(self.old_size or 0, self.new_size or 0) > history.LARGEST_COMPARED_BYTES


def uncompared(mirror: Path, patch: PatchBytes, file: ChangedFile) -> Uncompared | None:
    header = _header(patch, file)
    if not (b"\nBinary files " in header and (blobs := _BLOBS.search(header))):
        return None
    old, new = (
        history.sizes(mirror, [blob.decode()])[0] if blob.strip(b"0") else None for blob in blobs.groups()
    )
    return Uncompared(old, new)


def is_submodule(patch: PatchBytes, file: ChangedFile) -> bool:
    return bool(re.search(rb"\n(index \S+|\w+ file mode) %s\n" % GITLINK.encode(), _header(patch, file)))


def _header(patch: PatchBytes, file: ChangedFile) -> bytes:
    """Return what the patch says of a file before its first hunk."""
    hunk = patch.find(b"\n@@ ", file.start, file.end)
    return patch[file.start : file.end if hunk < 0 else hunk]
