"""What a page of a diff leaves out: the raw patch, and the whole of a very long line."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

from flask import Blueprint, Response, abort

from dispatcher.domain.text import escape_invisible
from dispatcher.operations.history import mirror_path
from dispatcher.operations.session import Session
from dispatcher.repository.objects import Objects
from dispatcher.repository.patches import PatchBytes, stream_patch
from dispatcher.web.diff.paging import paged_diff

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_PIECE_BYTES = 65_536


def diff_routes(session: Session) -> Blueprint:
    routes = Blueprint("diff", __name__)

    @routes.get("/diffs/<project>/<old>/<new>/raw.patch")
    def patch(project: str, old: str, new: str) -> Response:
        mirror = _mirror_with(session, project, old, new)
        return Response(stream_patch(mirror, old, new), mimetype="text/plain")

    @routes.get("/diffs/<project>/<old>/<new>/lines/<int:offset>")
    def line(project: str, old: str, new: str, offset: int) -> Response:
        patch = paged_diff(_mirror_with(session, project, old, new), old, new).patch
        if not (0 < offset < len(patch) and patch[offset - 1 : offset] == b"\n"):
            abort(404, "This diff has no such line.")
        return Response(_line_text(patch, offset), mimetype="text/plain")

    return routes


def _mirror_with(session: Session, project: str, *commits: str) -> Path:
    """Return a project's mirror, or answer 404 unless it has these commits or trees."""
    mirror = mirror_path(session, project)
    if not all(_HASH.fullmatch(each) and Objects(mirror).find(f"{each}^{{tree}}") for each in commits):
        abort(404, "There is no such diff. Its commits may have been pruned.")
    return mirror


def _line_text(patch: PatchBytes, offset: int) -> Iterator[str]:
    """Yield the line at an offset, without its + or -, and with invisible characters shown as on the page."""
    end = patch.find(b"\n", offset)
    starts = range(offset + 1, end, _PIECE_BYTES)
    pieces = (patch[start : min(start + _PIECE_BYTES, end)] for start in starts)
    return map(escape_invisible, codecs.iterdecode(pieces, "utf-8", "surrogateescape"))
