"""The guest's kernel and disks: Debian on one disk, and the committed project on another.

They are apart so that a new commit does not have to wait for a new Debian. Both are kept in `.agents/vm`.
"""

import hashlib
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".agents" / "vm"
PYTHON = "3.11"  # the guest's. This machine's has to match, because it picks the wheels and compiles them
_KEEP_SECONDS = 3600
_SUITE = "bookworm"
_PACKAGES = """linux-image-cloud-amd64 systemd-sysv udev dbus e2fsprogs procps
    python3 git bubblewrap curl""".split()  # noqa: SIM905
_FILES = {
    "etc/fstab": "/dev/vda / ext4 defaults 0 1\n/dev/vdb /opt ext4 ro 0 0\n",
    "etc/hostname": "guest\n",
    "etc/hosts": "127.0.0.1 localhost guest\n",
    "etc/systemd/system/control.service": (
        "[Unit]\nAfter=multi-user.target\n[Service]\nExecStart=/usr/bin/python3 /opt/guest/control.py\n"
    ),
}
_SCRIPT = "#!/opt/dispatcher/bin/python\nimport sys\nfrom dispatcher.cli import main\n\nsys.exit(main())\n"


@dataclass(frozen=True)
class Image:
    kernel: Path
    initrd: Path
    debian: Path
    project: Path


def build() -> Image:
    """Build whatever is not in the cache."""
    debian = _cached("debian", [_SUITE, _PACKAGES, _FILES], _build_debian)
    guest_files = [path.read_text() for path in sorted(_guest_files())]
    commit = _run("git", "-C", ROOT, "rev-parse", "HEAD")
    project = _cached("project", [commit, guest_files, _SCRIPT], _build_project)
    return Image(debian / "vmlinuz", debian / "initrd.img", debian / "disk", project / "disk")


def _cached(name, inputs, fill):
    """Return the folder that `fill` makes from these inputs. Others go once no test can be using them."""
    folder = CACHE / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
    with FileLock(CACHE / "lock"):
        if not folder.exists():
            with TemporaryDirectory() as scratch, TemporaryDirectory(dir=CACHE, prefix=f"{name}-") as drafts:
                draft = Path(drafts, "draft")
                draft.mkdir()
                fill(draft, Path(scratch))
                draft.rename(folder)
        folder.touch()
        for other in CACHE.glob(f"{name}-*"):
            if time.time() - other.stat().st_mtime > _KEEP_SECONDS:
                shutil.rmtree(other)
    return folder


def _build_debian(folder, scratch):
    archive = scratch / "debian.tar"
    _run("mmdebstrap", "--variant=apt", f"--include={','.join(_PACKAGES)}", _SUITE, archive)
    for name, text in _FILES.items():
        (scratch / "extra" / name).parent.mkdir(parents=True, exist_ok=True)
        (scratch / "extra" / name).write_text(text)
    # fakeroot keeps the files' owners, for a user who is not root.
    script = """mkdir root; tar -xf debian.tar -C root --numeric-owner; cp -r extra/. root
        cp -L root/vmlinuz root/initrd.img "$1"; mke2fs -q -t ext4 -d root "$1/disk" 3G"""
    _run("fakeroot", "sh", "-ec", script, "sh", folder, cwd=scratch)


def _build_project(folder, scratch):
    """Install HEAD as a virtual environment of the guest's Python. pip compiles the bytecode here."""
    source = scratch / "source"
    source.mkdir()
    _run("git", "-C", ROOT, "archive", "--output", scratch / "source.tar", "HEAD")
    _run("tar", "-xf", scratch / "source.tar", "-C", source)
    venv = scratch / "opt" / "dispatcher"
    packages = venv / "lib" / f"python{PYTHON}" / "site-packages"
    pip = sys.executable, "-m", "pip", "install", "--quiet", "--compile"
    _run(*pip, "--constraint", source / "constraints.txt", "--target", packages, source)
    (venv / "pyvenv.cfg").write_text("home = /usr/bin\ninclude-system-site-packages = false\n")
    (venv / "bin").mkdir()
    (venv / "bin" / "python").symlink_to("/usr/bin/python3")
    (venv / "bin" / "dispatcher").write_text(_SCRIPT)
    (venv / "bin" / "dispatcher").chmod(0o755)
    (scratch / "opt" / "guest").mkdir()
    for path in _guest_files():
        shutil.copy(path, scratch / "opt" / "guest")
    _run("fakeroot", "mke2fs", "-q", "-t", "ext4", "-d", scratch / "opt", folder / "disk", "1G")


def _guest_files():
    return [path for path in Path(__file__).with_name("guest").iterdir() if path.is_file()]


def _run(*command, cwd=None):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, umask=0o022)
    assert done.returncode == 0, f"{command[0]} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}"
    return done.stdout
