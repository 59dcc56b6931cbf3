"""Making glibc give freed memory back, so that a worker does not stay as large as its busiest moment.

Other C libraries lack these functions, and do so unasked.
"""

import ctypes

_LIBC = ctypes.CDLL(None)
_M_ARENA_MAX = -8


def use_one_heap() -> None:
    """Have all threads share a heap. By default each may get its own, which keeps that thread's peak."""
    if hasattr(_LIBC, "mallopt"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def release_free_memory() -> None:
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.malloc_trim(0)
