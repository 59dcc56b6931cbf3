"""Runs the tests' shell commands in the guest. They arrive on a serial port, since there is no network."""

import json
import os
import subprocess
from pathlib import Path

ENVIRONMENT = {"PATH": "/opt/dispatcher/bin:/usr/sbin:/usr/bin", "HOME": "/root", "LANG": "C.UTF-8"}


def main():
    port = os.open("/dev/virtio-ports/control", os.O_RDWR)
    with os.fdopen(port, "r") as requests, os.fdopen(os.dup(port), "w") as replies:
        print(json.dumps("ready"), file=replies, flush=True)
        for line in requests:
            done = subprocess.run(
                ["bash", "-ec", json.loads(line)],
                cwd=Path("/"),
                env=ENVIRONMENT,
                capture_output=True,
                text=True,
                errors="replace",
            )
            print(json.dumps([done.returncode, done.stdout, done.stderr]), file=replies, flush=True)


if __name__ == "__main__":
    main()
