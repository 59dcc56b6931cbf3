"""A network namespace for a checkout's commands, and the proxy that is the only way out of it."""
