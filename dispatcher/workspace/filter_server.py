"""Runs the maintainer's filters for the git in a checkout.

A filter needs its scripts and keys, which are in the maintainer's clone or home. No command may see those. So
the checkout's git only sends a file's content to the worker, and gets back what the filter made of it.
"""

import contextlib
import json
import os
import shlex
import shutil
import socket
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from dispatcher.repository.file_rules import settings_for_rules
from dispatcher.repository.git import Git, GitError

_CLIENT = Path(__file__).with_name("filter_client.py")
_REQUEST_BYTES = 100_000
_SILENCE_SECONDS = 60


class FilterServer:
    def __init__(self, folder: Path, mirror: Path) -> None:
        """`folder` is made for it. Commands have to be able to read it, and must not be able to write it."""
        self._folder = folder
        folder.mkdir()
        # Git runs each filter, in a repository whose only attributes are those of the request.
        rules = settings_for_rules(mirror)
        self._git = Git(folder, settings={**rules, "core.attributesFile": str(folder / "attributes")})
        self._git("init", "--quiet", "--bare", "--template=")
        listing = self._git.fields("config", "--file", rules["include.path"], "--list", "-z")
        self._settings = dict(entry.split("\n", 1) for entry in listing)
        shutil.copy(_CLIENT, folder)
        descriptor = os.open(folder, os.O_PATH)  # a socket's address is limited to 108 bytes
        try:
            self._listener = socket.create_server(f"/proc/self/fd/{descriptor}/socket", family=socket.AF_UNIX)
        finally:
            os.close(descriptor)
        self._thread = threading.Thread(target=self._serve, daemon=True)
        self._thread.start()

    def checkout_settings(self) -> Iterator[tuple[str, str]]:
        """Yield the rules' settings, with the client in place of each filter's command."""
        for key, value in self._settings.items():
            section, _, kind = key.rpartition(".")
            if not section.startswith("filter.") or kind == "required":
                yield key, value
            elif value:
                for direction in ("clean", "smudge") if kind == "process" else (kind,):
                    client = sys.executable, "-I", "-S", str(self._folder / _CLIENT.name)
                    name = section.removeprefix("filter.")
                    command = shlex.join([*client, str(self._folder), direction, name])
                    yield f"{section}.{direction}", f"{command.replace('%', '%%')} %f"

    def close(self) -> None:
        self._listener.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._listener.close()

    def _serve(self) -> None:
        while True:
            try:
                connection, _ = self._listener.accept()
            except OSError:  # it has been closed
                return
            connection.settimeout(_SILENCE_SECONDS)
            with contextlib.suppress(OSError), connection, connection.makefile("rb") as request:
                try:
                    result = self._convert(request)
                except (GitError, TypeError, ValueError) as error:
                    connection.sendall(os.fsencode(str(error)))
                    continue
                with result.open("rb") as content:
                    connection.sendall(b"ok\n")
                    connection.sendfile(content)

    def _convert(self, request: BinaryIO) -> Path:
        """Run the filter on the request's content, and return the file that holds the result."""
        direction, name, path = map(str, json.loads(request.readline(_REQUEST_BYTES)))
        file = self._folder / "content"
        with file.open("wb") as content:
            shutil.copyfileobj(request, content)
        if {"", ".", "..", ".git"} & set(path.split("/")) or name.split() != [name]:
            raise ValueError("a filter is run only on a file of the checkout")
        (self._folder / "attributes").write_bytes(os.fsencode(f"* filter={name} -text\n"))
        reading: tuple[str, ...]
        if direction == "clean":
            reading = "blob", self._git("hash-object", "-w", f"--path={path}", file)
        else:
            reading = "--filters", f"--path={path}", self._git("hash-object", "-w", "--no-filters", file)
        with file.open("wb") as content:
            content.writelines(self._git.stream("cat-file", *reading))
        return file
