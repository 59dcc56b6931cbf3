"""What a maintainer makes of a result: approving, retrying, discarding, restoring and editing."""
