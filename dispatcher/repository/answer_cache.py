"""Answers that git has given, kept in one file that may be lost at any time."""

import hashlib
import json
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from dispatcher.repository.scratch import scratch_folder

Q = TypeVar("Q", bound=Hashable)
A = TypeVar("A")
_FILE = "inbox-cache"
_MOST_UNUSED = 3000  # answers that are kept beyond those which the last writer used


class AnswerCache:
    """Answers by the kind and `repr` of their question. Each is JSON, so a tuple may come back as a list.

    Each thread or process reads the whole file and replaces it whole, so none needs a lock. If two do so
    at once, some answers are only worked out again.
    """

    def __init__(self) -> None:
        self._unused: dict[str, Any] = {}  # the longest unused comes first
        self._used: dict[str, Any] = {}
        self._has_changed = False

    def load(self, mirror: Path, conditions: str) -> None:
        """Take the stored answers, if they are intact and were saved under the same `conditions`."""
        with suppress(OSError):
            checksum, _, body = (mirror / _FILE).read_bytes().partition(b"\n")
            if checksum == _checksum(conditions, body):
                self._unused = json.loads(body)

    def save(self, mirror: Path, conditions: str) -> None:
        """Store the answers if any is new. `conditions` holds all that decides them, but the questions."""
        if not self._has_changed:
            return
        body = json.dumps(dict(list(self._unused.items())[-_MOST_UNUSED:]) | self._used).encode()
        with suppress(OSError), scratch_folder(mirror) as folder:
            draft = Path(folder, _FILE)
            draft.write_bytes(_checksum(conditions, body) + b"\n" + body)
            draft.replace(mirror / _FILE)

    def answers(
        self, kind: str, questions: Iterable[Q], work_out: Callable[[list[Q]], Mapping[Q, A]]
    ) -> dict[Q, A]:
        """Return the answer to each question. `work_out` is called once, with all that are not known."""
        keys = {question: self._use(kind, question) for question in questions}
        if unknown := [question for question, key in keys.items() if key not in self._used]:
            self._used |= {keys[question]: answer for question, answer in work_out(unknown).items()}
            self._has_changed = True
        return {question: self._used[key] for question, key in keys.items()}

    def answer(self, kind: str, question: object, work_out: Callable[[], A]) -> A:
        if (key := self._use(kind, question)) not in self._used:
            self.put(kind, question, work_out())
        answer: A = self._used[key]
        return answer

    def get(self, kind: str, question: object) -> Any:
        """Return the answer to a question, or None if it is not known."""
        return self._used.get(self._use(kind, question))

    def put(self, kind: str, question: object, answer: object) -> None:
        self._used[self._use(kind, question)] = answer
        self._has_changed = True

    def _use(self, kind: str, question: object) -> str:
        """Return a question's key, and mark any answer to it as used."""
        key = hashlib.blake2b(ascii((kind, question)).encode(), digest_size=16).hexdigest()
        if key in self._unused:
            self._used[key] = self._unused.pop(key)
        return key


def _checksum(conditions: str, body: bytes) -> bytes:
    return hashlib.sha256(conditions.encode() + body).hexdigest().encode()
