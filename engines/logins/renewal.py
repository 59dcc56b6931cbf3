"""Renewing a login in the user's own file, so that each refresh token is spent once and the next is kept."""

import contextlib
import fcntl
import json
import os
import shutil
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import NamedTemporaryFile

from engines.logins.formats import Grant, LoginFile

# The programs renew in the last five minutes, and only Claude Code takes a lock for it. By renewing
# earlier, the worker leaves the user's own sessions nothing to renew.
_AHEAD_SECONDS = 600
_RETRY_SECONDS = 60
_STALE_LOCK_SECONDS = 60  # Claude Code's rule
_ROOM_BYTES = 65_536


class _Busy(Exception):
    """Another process is renewing the login."""


class Renewer:
    def __init__(self, login: LoginFile, environment: Mapping[str, str]) -> None:
        self.problems: dict[str, str] = {}  # by the grant's key, while its last renewal has failed
        self.is_refused = False  # then it is due, whatever its expiry says
        self._login = login
        self._environment = environment
        self._not_before: dict[str, float] = {}

    def renew_if_due(self) -> bool:
        """Renew each grant that is about to expire. Return False if another process is doing so."""
        for grant in self._grants():
            if not self._is_due(grant):
                continue
            try:
                with _worker_lock(self._login), _program_lock(self._login):
                    if grant not in self._grants():  # it has been renewed meanwhile
                        continue
                    self._renew(grant)
                self.problems.pop(grant.key, None)
            except _Busy:
                return False
            except OSError as error:
                self.problems[grant.key] = f"The login in {self._login.path} could not be renewed: {error}."
            self._not_before[grant.key] = time.monotonic() + _RETRY_SECONDS
        return True

    def _grants(self) -> list[Grant]:
        grants = self._login.grants(self._login.read() or {}, self._environment)
        return [grant for grant in grants if grant.refresh_token]

    def _is_due(self, grant: Grant) -> bool:
        may_try = time.monotonic() >= self._not_before.get(grant.key, 0)
        return may_try and (self.is_refused or grant.expires_at - time.time() < _AHEAD_SECONDS)

    def _renew(self, grant: Grant) -> None:
        """Spend the refresh token, but only once there is room on disk for the next one."""
        from engines.logins.token_endpoint import request_tokens  # slow to import

        login, target = self._login, self._login.path.resolve()
        before = login.read()
        with NamedTemporaryFile("w", dir=target.parent, prefix=f"{target.name}.", delete=False) as draft:
            try:
                os.posix_fallocate(draft.fileno(), 0, target.stat().st_size + _ROOM_BYTES)
                tokens = request_tokens(grant, self._environment, as_json=login.posts_json)
                document = (login.read() or before or {}) if target.exists() else {}
                if grant not in login.grants(document, self._environment):
                    return  # the user has logged in or out meanwhile, and that stands
                login.store(document, grant, tokens)
                json.dump(document, draft, indent=2)
                draft.truncate()
                os.fsync(draft)
                shutil.move(draft.name, target)  # it copies if the file is a mount point, as in a container
            finally:
                Path(draft.name).unlink(missing_ok=True)


@contextlib.contextmanager
def _worker_lock(login: LoginFile) -> Iterator[None]:
    """Keep other runs out, of any worker. The folder itself is locked, so nothing is left in it."""
    folder = os.open(login.path.resolve().parent, os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise _Busy from None
        yield
    finally:
        os.close(folder)


@contextlib.contextmanager
def _program_lock(login: LoginFile) -> Iterator[None]:
    """Keep the user's own sessions out, if the program has a lock."""
    if not login.lock_name:
        yield
        return
    lock = login.path.with_name(login.lock_name)
    with contextlib.suppress(FileNotFoundError):
        if time.time() - lock.stat().st_mtime > _STALE_LOCK_SECONDS:
            lock.rmdir()
    try:
        lock.mkdir()
    except FileExistsError:
        raise _Busy from None
    try:
        yield
    finally:
        with contextlib.suppress(FileNotFoundError):
            lock.rmdir()
