"""Seeing the calls of an object's methods, whatever its class."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def watching(target: object, methods: Iterable[str], instead: Callable[..., Any]) -> Iterator[None]:
    """Send each call to `instead`, with the method's name and the method itself before the arguments."""
    attributes = getattr(target, "__dict__", {})
    before = {name: attributes.get(name) for name in methods if hasattr(target, name)}
    for name in before:
        attributes[name] = functools.partial(instead, name, getattr(target, name))
    try:
        yield
    finally:
        for name, own in before.items():
            attributes.pop(name, None)
            attributes.update({name: own} if own else {})
