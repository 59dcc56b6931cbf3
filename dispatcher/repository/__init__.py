"""Git: the worker's mirror of each project, and the maintainer's own clone and settings."""
