"""A QEMU guest with no network device, and a shell in it."""

import json
import shlex
import socket
import subprocess
import time

PATIENCE_SECONDS = 400
# On a busy machine, emulation makes the worker's start take most of the usual 90 seconds.
_KERNEL_ARGUMENTS = (
    "root=/dev/vda console=ttyS0 quiet panic=-1 systemd.wants=control.service "
    f"systemd.default_timeout_start_sec={PATIENCE_SECONDS}"
)


class Machine:
    """Its disk starts as a copy of Debian's, and takes only the changes."""

    def __init__(self, image, folder):
        self._disk = folder / "disk.qcow2"
        self._image = image
        self._console = folder / "console.log"
        self._qemu = None
        create = "qemu-img", "create", "-q", "-f", "qcow2", "-b", image.debian, "-F", "raw", self._disk
        subprocess.run(create, check=True)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self._qemu:
            self.cut_power()

    def boot(self):
        """Start the guest, and return once systemd has started all that is enabled."""
        ours, theirs = socket.socketpair()
        command = [
            *("qemu-system-x86_64", "-nodefaults", "-nic", "none", "-display", "none", "-no-reboot"),
            *("-accel", "tcg", "-m", "2G", "-device", "virtio-rng-pci"),
            *("-kernel", self._image.kernel, "-initrd", self._image.initrd, "-append", _KERNEL_ARGUMENTS),
            # writeback passes each of the guest's flushes on. `unsafe` would ignore them.
            *("-drive", f"file={self._disk},format=qcow2,if=virtio,cache=writeback"),
            *("-drive", f"file={self._image.project},format=raw,if=virtio,readonly=on"),
            *("-chardev", f"socket,id=control,fd={theirs.fileno()}"),
            *("-device", "virtio-serial", "-device", "virtserialport,chardev=control,name=control"),
            *("-serial", "stdio"),
        ]
        with ours, theirs, self._console.open("a") as log:
            self._qemu = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, pass_fds=[theirs.fileno()]
            )
            ours.settimeout(PATIENCE_SECONDS)
            self._port = ours.makefile("rw")
        self._receive()

    def cut_power(self):
        """Kill QEMU. Whatever the guest had not written to its disk is lost."""
        self._qemu.kill()
        self._qemu.wait()
        self._qemu = None
        self._port.close()

    def attempt(self, script):
        """Run a script as root, with `bash -e`. Return its exit code, its output and its errors."""
        self._send(script)
        return self._receive()

    def run(self, script):
        """Run a script that has to succeed, and return its output."""
        code, output, errors = self.attempt(script)
        assert code == 0, f"`{script}` exited {code}:\n{output}{errors}"
        return output.strip()

    def write(self, path, text):
        self.run(f"mkdir -p $(dirname {path}); printf %s {shlex.quote(text)} > {path}")

    def wait_for(self, script):
        """Run a script again and again until it succeeds, and return its output."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        while time.monotonic() < deadline:
            code, output, _ = self.attempt(script)
            if code == 0:
                return output.strip()
            time.sleep(2)
        return self.run(script)

    def _send(self, script):
        print(json.dumps(script), file=self._port, flush=True)

    def _receive(self):
        try:
            line = self._port.readline()
        except (TimeoutError, ConnectionError):
            line = ""
        assert line, f"the guest does not answer:\n{self._console.read_text(errors='replace')[-3000:]}"
        return json.loads(line)
