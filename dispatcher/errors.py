"""Errors that reach a person as one message and an exit code, never as a traceback."""


class DispatcherError(Exception):
    """Something around the worker failed. The message says what, where, and what to do next."""

    exit_code = 1


class Impossible(DispatcherError):
    """An operation failed for a lasting reason, so trying it again would not help."""


class UsageError(DispatcherError):
    """The command line, the config or an input file asks for something that cannot be done."""

    exit_code = 2


def reportable(error: BaseException) -> DispatcherError:
    """Return any error as one that can be shown in a line, for code that must go on after it."""
    if isinstance(error, DispatcherError):
        return error
    return DispatcherError(f"{type(error).__name__}: {error}")
