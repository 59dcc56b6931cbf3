"""Runs one command and leaves none of its descendants alive. A script: nothing imports it.

    python -I -S reaper.py LIFELINE_FD PSUTIL_DIR PROGRAM [ARGUMENT...]

Killing a process group misses whatever called setsid, which servers and agent tools routinely do.
So this process becomes a subreaper: every orphan below it becomes its child, where it can be found.

The lifeline is a pipe from the worker. A byte on it means "end them". End of file means that the
worker has died, and then they get no grace, because another worker may be about to salvage the tree.
"""

import contextlib
import ctypes
import os
import select
import signal
import sys
import time

PR_SET_CHILD_SUBREAPER = 36
GRACE_SECONDS = 2.0


def main(lifeline: int, psutil_dir: str, argv: list[str]) -> int:
    os.set_inheritable(lifeline, False)
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(wakeup)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    try:
        # Its own group, so that `kill 0` in a script does not reach this process.
        child = os.posix_spawnp(
            argv[0], argv, os.environ, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
        )
    except OSError as error:
        print(f"cannot run {argv[0]}: {error.strerror}", file=sys.stderr)
        return 127

    codes: dict[int, int] = {}
    grace = GRACE_SECONDS
    while reap(codes) and child not in codes:
        if lifeline in select.select([lifeline, signals], [], [])[0]:
            grace = GRACE_SECONDS if os.read(lifeline, 1) else 0
            break
        if signal.SIGTERM in os.read(signals, 4096):
            break
    if reap(codes):
        sys.path.append(psutil_dir)
        end_descendants(codes, grace)
    return codes[child] if codes[child] >= 0 else 128 - codes[child]


def reap(codes: dict[int, int]) -> bool:
    """Collect the children that have exited, and say whether any are left."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            codes[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    except ChildProcessError:
        return False
    return True


def end_descendants(codes: dict[int, int], grace: float) -> None:
    import psutil  # slow to import, and most commands leave nothing behind

    def signal_all(number: int) -> None:
        for process in psutil.Process().children(recursive=True):
            with contextlib.suppress(psutil.Error):
                process.send_signal(number)

    signal_all(signal.SIGTERM if grace else signal.SIGKILL)
    deadline = time.monotonic() + grace
    while reap(codes):
        if time.monotonic() >= deadline:
            signal_all(signal.SIGKILL)
        time.sleep(0.01)


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
