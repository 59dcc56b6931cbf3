"""Imports the program once, and runs it in a fork for each client. It ends when its stdin is closed."""

import gc
import importlib
import marshal
import os
import select
import signal
import socket
import sys

from dispatcher.cli import main

MODULES = (
    "dispatcher.bootstrap",
    "dispatcher.views.results",
    "dispatcher.merge_queue.accept",
    "dispatcher.decisions.approve",
    "dispatcher.task_files",
    "dispatcher.worker.dispatch",
    "dispatcher.attempt.run",
    "engines.native.engine",
    "requests",
)


def wait_for_client(address):
    """Return a client's connection, in a fork of its own."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # so that no fork is left as a zombie
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(address)
        listener.listen()
        print("ready", flush=True)
        while sys.stdin not in select.select([sys.stdin, listener], [], [])[0]:
            client, _ = listener.accept()
            if not os.fork():
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                return client
            client.close()
    sys.exit()


def become_command(client):
    """Return in a fork that has what the client sent. This process stays to report how that ends."""
    _, streams, *_ = socket.recv_fds(client, 1, 3)
    with client.makefile("rb") as request:
        arguments, folder, env = marshal.load(request)
    ended, held_by_command = os.pipe()
    if pid := os.fork():
        os.close(held_by_command)
        if client in select.select([client, ended], [], [])[0]:  # the test has killed the client
            os.kill(pid, signal.SIGKILL)
        else:
            client.sendall(b"%d" % os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
        os._exit(0)
    client.close()
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    os.environb.clear()
    os.environb.update(env)
    sys.argv = [f"{sys.prefix}/bin/dispatcher", *arguments]


if __name__ == "__main__":
    for name in MODULES:
        importlib.import_module(name)
    gc.freeze()
    become_command(wait_for_client(sys.argv[1]))
    main()
