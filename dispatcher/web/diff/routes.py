"""What a page of a diff leaves out: the raw patch, the whole of a very long line, and unchecked lines."""

import codecs
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from flask import Blueprint, Response, abort, jsonify, redirect, request, url_for
from flask.typing import ResponseReturnValue

from dispatcher.domain.text import escape_invisible
from dispatcher.operations import reviewing, verifying
from dispatcher.operations.history import mirror_path
from dispatcher.operations.session import Session
from dispatcher.repository.objects import Objects
from dispatcher.repository.patches import PatchBytes, stream_patch
from dispatcher.views import conversation
from dispatcher.web.diff.characters import name_html
from dispatcher.web.diff.paging import paged_diff
from dispatcher.web.state import is_from_script

_HASH = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_PIECE_BYTES = 65_536


def diff_routes(session: Session) -> Blueprint:
    routes = Blueprint("diff", __name__)
    routes.add_app_template_filter(name_html)
    routes.add_app_template_global(partial(reviewing.run_commits, session), "run_commits")
    routes.record_once(lambda setup: setup.app.jinja_env.globals.update(words=conversation))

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

    @routes.post("/unchecked/<path:item_id>")
    def check_hunks(item_id: str) -> ResponseReturnValue:
        """Work out a run's unchecked lines. They are stored even if the page is left meanwhile."""
        verifying.check_hunks(session, item_id, request.form["run"])
        return (
            jsonify(done=True, next=None)
            if is_from_script()
            else redirect(url_for("item", item_id=item_id), 303)
        )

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
