"""Imports the program once, and runs it in a fork for each client. It ends when its stdin is closed."""

import atexit
import contextlib
import functools
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import sys
from pathlib import Path

import flask
import jinja2
import typer.main

import dispatcher
import engines
from dispatcher import cli
from dispatcher.config.validation import load_plugin

LEFT_OUT = "dispatcher.__main__"  # it runs when it is imported
IMPORTED_LATE = "genai_prices", "psutil", "requests", "encodings.idna"


def import_all(package):
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        if module.name != LEFT_OUT:
            imported = importlib.import_module(module.name)
            if module.ispkg:
                import_all(imported)


def preload():
    """Do what each command would do first, and whose result depends on nothing that a test sets."""
    import_all(dispatcher)
    import_all(engines)
    for name in IMPORTED_LATE:
        importlib.import_module(name)
    load_plugin("dispatcher.engines", "native", "engine")  # reads the metadata of every installed package
    load_plugin("dispatcher.trackers", "builtin", "tracker")
    for each in gc.get_objects():
        if type(each) is jinja2.Environment and each.loader:
            for name in each.list_templates():
                each.get_template(name)
    # The page makes its own Jinja environment, so forks share its compiled templates through this folder.
    cache = jinja2.FileSystemBytecodeCache(str(Path.cwd()))
    flask.Flask.jinja_environment = staticmethod(
        functools.partial(flask.Flask.jinja_environment, bytecode_cache=cache)
    )
    build = typer.main.get_command
    parser = build(cli.app)
    typer.main.get_command = lambda app: parser if app is cli.app else build(app)
    gc.freeze()


def serve(address):
    """Return only in a fork, with its client. Tell each client its command's process id and exit code."""
    running = {}  # a descriptor that is readable once a command has ended, to its process id and its client
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print("ready", flush=True)
        while (ready := select.select([sys.stdin, listener, *running], [], [])[0][0]) is not sys.stdin:
            if ready is not listener:
                pid, client = running.pop(ready)
                os.close(ready)
                with client, contextlib.suppress(BrokenPipeError):
                    client.sendall(b"%d\n" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                continue
            client, _ = listener.accept()
            if pid := os.fork():
                running[os.pidfd_open(pid)] = pid, client
                client.sendall(pid.to_bytes(4))
                continue
            for descriptor, (_, other_client) in running.items():
                os.close(descriptor)
                other_client.close()
            return client
    for pid, _ in running.values():
        os.kill(pid, signal.SIGKILL)
    sys.exit()


def become_command(client):
    """Take the streams, arguments, folder and environment that the client has sent."""
    with client, client.makefile() as request:
        _, streams, *_ = socket.recv_fds(client, 1, 3)
        arguments, folder, env = json.load(request)
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(env)
    sys.argv = [f"{sys.prefix}/bin/dispatcher", *arguments]


@atexit.register  # before any handler of the program's, so that it runs after them
def skip_teardown():
    """End at once. Taking the modules apart would copy every page that this fork shares with the server."""
    if isinstance(code, int):
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)


if __name__ == "__main__":
    code = None
    preload()
    become_command(serve(sys.argv[1]))
    try:
        cli.main()
    except SystemExit as end:
        code = end.code
        raise
