"""The user's own login for an agent's program, during a run.

A refresh token works once, and nothing in a file of tokens proves whose they are. So the worker is the one
that renews a login. A sandbox gets a copy without refresh tokens, and that copy is never read.
"""

import contextlib
import json
import os
import secrets
import threading
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from engines.contract import Host, Limited
from engines.logins.formats import LoginFile
from engines.logins.renewal import Renewer

_POLL_SECONDS = 0.2  # a renewal may revoke the old access token, so the copy has to follow at once


class LoginRefused(Limited):
    """The provider has refused the program's login. It may revoke an access token before that expires."""


@contextlib.contextmanager
def kept_fresh(login: LoginFile, host: Host, copy_folder: Path | None) -> Iterator[None]:
    """Renew the login whenever it is due, and keep a copy of it up to date in `copy_folder`.

    A thread does so, because the engine's own may spend an hour in the gate.
    """
    renewer = Renewer(login, host.environment)
    stopping = threading.Event()
    with contextlib.closing(_Copy(login, copy_folder)) if copy_folder else contextlib.nullcontext() as copy:

        def keep_up() -> None:
            while not stopping.wait(_POLL_SECONDS):
                renewer.renew_if_due()
                if copy:
                    copy.update()

        while not renewer.renew_if_due():
            host.sleep(_POLL_SECONDS)
        if copy:
            copy.update()
        thread = threading.Thread(target=keep_up, name="login")
        thread.start()
        try:
            yield
        except LoginRefused:
            renewer.is_refused = True
            raise
        finally:
            stopping.set()
            thread.join()  # a renewal that is under way has to be saved
            if renewer.is_refused:  # for the next run
                renewer.renew_if_due()
            for problem in renewer.problems.values():
                host.warn(problem)


class _Copy:
    """The copy, in a folder where the agent can put a link or a pipe in place of anything."""

    def __init__(self, login: LoginFile, folder: Path) -> None:
        self._login = login
        self._folder = os.open(folder, os.O_DIRECTORY)
        self._written: object = None

    def update(self) -> None:
        document = self._login.read()
        if document is None or document == self._written:
            return
        draft = secrets.token_hex(8)
        with contextlib.suppress(OSError):  # the agent has spoiled its own folder
            with open(draft, "x", opener=partial(os.open, mode=0o600, dir_fd=self._folder)) as file:
                self._written = document
                json.dump(self._login.without_refresh_tokens(document), file)
            os.replace(draft, self._login.path.name, src_dir_fd=self._folder, dst_dir_fd=self._folder)

    def close(self) -> None:
        os.close(self._folder)
