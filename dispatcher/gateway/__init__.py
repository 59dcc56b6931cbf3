"""The gateway between an engine's program and its model. It adds the key, and counts what is spent."""
