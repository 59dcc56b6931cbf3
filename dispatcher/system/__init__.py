"""The operating system: child processes, their environment, signals, the disk and the state directory."""
