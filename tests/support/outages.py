"""The ways in which a write to a server can fail."""

import signal

FAULTS = "refused", 500, 429, "lost", "killed"


def drain_with(app, server, matches, fault):
    """One worker meets the fault for as long as it lives. The next finds it gone."""
    how = (lambda: process.kill()) if fault == "killed" else fault
    order = server.fail(matches, how, headers={"Retry-After": "600"})
    process = app.start("work", "--drain")
    _, log = process.communicate(timeout=100)
    assert order.hits and "Traceback" not in log
    assert (process.returncode == -signal.SIGKILL) == (fault == "killed")
    server.faults.clear()
    app.cli("work", "--drain")
