"""A child's output in bounded memory, however much it prints."""

import codecs
from collections.abc import Callable

from dispatcher.domain.text import omission_marker
from dispatcher.system.redact import Redactor

LONGEST_LINE = 256 * 1024
_LONGEST_MESSAGE = 16 * 1024 * 1024  # a line of JSON is no use in pieces, and one can hold a picture


class Lines:
    """Turns one stream's bytes into text that ends at a line break, so that no secret is cut in two."""

    def __init__(self, redact: Redactor, *, is_protocol: bool = False) -> None:
        self._is_protocol = is_protocol
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._redact = redact
        self._pending = ""

    def feed(self, chunk: bytes) -> str:
        """Return the complete lines so far. An empty chunk ends the stream. A huge line comes in pieces."""
        text = self._decoder.decode(chunk, final=not chunk)
        end = text.rfind("\n") + 1 if chunk else len(text)
        if end or not chunk:
            complete = self._pending + text[:end]
            self._pending = text[end:]
            return complete
        self._pending += text
        is_message = self._is_protocol and self._pending.startswith("{")
        if len(self._pending) < (_LONGEST_MESSAGE if is_message else LONGEST_LINE):
            return ""
        # Hold back enough that a secret which is still arriving is seen whole.
        line = self._redact(self._pending)
        cut = len(line) - self._redact.longest
        self._pending = line[cut:]
        return line[:cut]


class HeadAndTail:
    """Passes on the first `head` characters as they come, and the last `tail` at the end."""

    def __init__(self, write: Callable[[str], object], head: int, tail: int) -> None:
        self._write = write
        self._room = head
        self._limit = tail
        self._tail = ""
        self._past_head = 0

    def add(self, text: str) -> None:
        head, rest = text[: self._room], text[self._room :]
        if head:
            self._room -= len(head)
            self._write(head)
        self._past_head += len(rest)
        self._tail = (self._tail + rest)[-self._limit :]

    def close(self) -> None:
        if omitted := self._past_head - len(self._tail):
            self._write(omission_marker(omitted))
        if self._tail:
            self._write(self._tail)
