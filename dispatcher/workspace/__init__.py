"""Everything that touches a disk or starts a process on behalf of a run."""
