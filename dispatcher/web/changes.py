"""The one stream of changes. A page that is told of a new version fetches itself again."""

import contextlib
import json
import secrets
import threading
import time
from collections.abc import Iterator

from flask import Response

from dispatcher.domain.evidence import digest
from dispatcher.operations import watching
from dispatcher.operations.session import BadConfig
from dispatcher.operations.worker_state import worker_state
from dispatcher.web.cache import Cached
from dispatcher.web.state import POLL_SECONDS, AppState

MOST_STREAMS = 24  # each holds a thread. A tab has one only while it is visible
_TICK_SECONDS = 0.25
_HEARTBEAT_SECONDS = 5  # the page takes a longer silence for a server that is away


class ChangeStream:
    def __init__(self, app_state: AppState) -> None:
        self._app_state = app_state
        self._server = secrets.token_hex(4)
        self._streams = threading.Semaphore(MOST_STREAMS)
        self._versions = Cached(self.versions)

    def versions(self) -> dict[str, str]:
        """Return the version of the `results`, and that of the `runs`, which also changes as they go on."""
        state = self._app_state
        try:
            activity, stored = state.activity(), watching.versions(state.session)
            worker = worker_state(state.session)
        except BadConfig as error:  # a page that fetches itself now is told what is wrong
            return dict.fromkeys(("results", "runs"), digest(str(error))[:12])
        results = [
            self._server,
            time.time() // POLL_SECONDS,
            stored.inbox,
            activity.queued,
            (state.queue.progress, list(state.queue.under_way), sorted(state.started)),
            (state.notices(), state.pull_requests.version),
            (worker, list(activity.running), list(activity.orphaned)),
        ]
        sizes = []
        for record in activity.running.values():
            with contextlib.suppress(FileNotFoundError):
                sizes.append(state.transcript(record.plan.run_id).path.stat().st_size)
        runs = [results, sizes, stored.ledger]
        return {"results": digest(repr(results))[:12], "runs": digest(repr(runs))[:12]}

    def events(self) -> Response:
        return Response(self._stream(), mimetype="text/event-stream", headers={"X-Accel-Buffering": "no"})

    def _stream(self) -> Iterator[str]:
        """Yield server-sent events. A stream over the limit gets one event, and asks again each second."""
        may_stay = self._streams.acquire(blocking=False)
        try:
            sent, sent_at = None, 0.0
            while not self._app_state.session.stop():
                versions = self._versions.get(_TICK_SECONDS)
                if versions != sent or time.monotonic() - sent_at >= _HEARTBEAT_SECONDS:
                    yield f"retry: 1000\ndata: {json.dumps(versions)}\n\n"
                    sent, sent_at = versions, time.monotonic()
                if not may_stay:
                    return
                time.sleep(_TICK_SECONDS)
        finally:
            if may_stay:
                self._streams.release()
