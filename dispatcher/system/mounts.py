"""Which kind of file system a path is on."""

from pathlib import Path

import psutil

# As Linux names them, without the "fuse." of those that run in user space.
_NETWORK_KINDS = {
    *("nfs", "nfs4", "cifs", "smb3", "afs", "sshfs"),
    *("ceph", "ceph-fuse", "glusterfs", "lustre", "gpfs", "beegfs", "gfs2", "ocfs2"),
    *("rclone", "s3fs", "gcsfuse", "juicefs"),
}


def network_file_system(path: Path) -> str | None:
    """Return the kind of the file system that holds the path, such as "nfs4", if machines can share it."""
    path = path.resolve()
    # In the order of mounting, so a later mount replaces one that it covers.
    kinds = {Path(mount.mountpoint): mount.fstype for mount in psutil.disk_partitions(all=True)}
    kind = next((kinds[folder] for folder in (path, *path.parents) if folder in kinds), "")
    return kind if kind.removeprefix("fuse.") in _NETWORK_KINDS else None
