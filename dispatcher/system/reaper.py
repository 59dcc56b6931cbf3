"""Runs commands and leaves none of their descendants alive. A script: nothing imports it.

    python -I -S reaper.py PSUTIL_DIR

Killing a process group misses whatever called setsid, which servers and agent tools routinely do. So
each command gets a subreaper: every orphan below it becomes its child, where it can be found. Starting
Python costs more than most commands do, so one process is started, and forks a reaper for each.

A request is four descriptors on stdin: the command's three streams, and a control socket. The worker sends
the command on that socket, and reads the exit code from it. A further byte on it asks the reaper to end the
command and its descendants. End of file means that the worker has died.
"""

import contextlib
import ctypes
import json
import os
import select
import signal
import socket
import sys
import time
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 2.0
ORPHAN_GRACE_SECONDS = 0.2  # enough for git to take back its locks; another worker may want the tree
MEMORY_CHECK_SECONDS = 0.25
LINGER_SECONDS = 0.02  # bubblewrap's helper ends just after it does, and waiting is cheaper than a search


def serve(requests: socket.socket) -> None:
    """Fork a reaper for each request, until the worker closes the socket."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    libc = ctypes.CDLL(None)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        if os.fork() == 0:
            *streams, control_socket = descriptors
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
                os.close(stream)
            os.set_inheritable(control_socket, False)
            os.setsid()
            libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
            with contextlib.suppress(ConnectionError, EOFError):
                os.write(control_socket, b"%d" % supervise(control_socket))
            os._exit(0)
        for descriptor in descriptors:
            os.close(descriptor)


def supervise(control_socket: int) -> int:
    """Run the command that arrives on the socket, end its descendants, and return its exit code."""
    size = int.from_bytes(receive(control_socket, 4))
    argv, cwd, env, memory_mb = json.loads(receive(control_socket, size))
    signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        os.chdir(cwd)
        os.environ["PATH"] = env.get("PATH", os.defpath)
        # Its own group, so that `kill 0` in a script does not reach this process.
        child = os.posix_spawnp(argv[0], argv, env, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ))
    except (OSError, ValueError) as error:
        print(f"cannot run {argv[0]}: {error}", file=sys.stderr)
        return 127

    codes: dict[int, int] = {}
    grace = GRACE_SECONDS
    while reap(codes) and child not in codes:
        ready = select.select([control_socket, signals], [], [], memory_mb and MEMORY_CHECK_SECONDS)[0]
        if control_socket in ready:
            grace = GRACE_SECONDS if os.read(control_socket, 1) else ORPHAN_GRACE_SECONDS
            break
        if ready and signal.SIGTERM in os.read(signals, 4096):
            break
        if not ready and resident_bytes() > memory_mb * 2**20:
            print(f"\nEnded for using more than {memory_mb} MB (memory_mb).", file=sys.stderr)
            end_descendants(codes, 0)
            return 128 + signal.SIGKILL
    linger = time.monotonic() + LINGER_SECONDS
    while child in codes and reap(codes) and time.monotonic() < linger:
        time.sleep(0.0005)
    if reap(codes):
        end_descendants(codes, grace)
    return codes[child] if codes[child] >= 0 else 128 - codes[child]


def receive(descriptor: int, size: int) -> bytes:
    data = b""
    while len(data) < size:
        if not (more := os.read(descriptor, size - len(data))):
            raise EOFError
        data += more
    return data


def reap(codes: dict[int, int]) -> bool:
    """Collect the exit codes of the children that have ended, and return whether any are left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def descendants() -> list["psutil.Process"]:
    import psutil  # slow to import, and most commands leave nothing behind

    return psutil.Process().children(recursive=True)


def resident_bytes() -> int:
    total = 0
    for process in descendants():
        with contextlib.suppress(Exception):  # it has just ended
            memory = process.memory_info()
            total += memory.rss - memory.shared
    return total


def end_descendants(codes: dict[int, int], grace: float) -> None:
    def signal_all(number: int) -> None:
        for process in descendants():
            with contextlib.suppress(Exception):  # it has just ended, or is another user's
                # bubblewrap passes on no signal: it would die, and take the command with it at once.
                if number == signal.SIGKILL or process.name() != "bwrap":
                    process.send_signal(number)

    signal_all(signal.SIGTERM if grace else signal.SIGKILL)
    deadline = time.monotonic() + grace
    while reap(codes):
        if time.monotonic() >= deadline:
            signal_all(signal.SIGKILL)
        time.sleep(0.002)


if __name__ == "__main__":
    sys.path.append(sys.argv[1])
    serve(socket.socket(fileno=0))
