"""What tools have printed, kept so that the model can be shown little and still ask for the rest."""

from engines.native.tokens import characters_for, estimate

_KEPT_CHARACTERS = 4_000_000


class Outputs:
    def __init__(self) -> None:
        self._texts: dict[int, str] = {}
        self._count = self._size = 0

    def keep(self, text: str) -> int:
        """Store a text and return its number. The oldest texts are dropped when the store is full."""
        self._count += 1
        self._texts[self._count] = text
        self._size += len(text)
        while self._size > _KEPT_CHARACTERS and len(self._texts) > 1:
            self._size -= len(self._texts.pop(next(iter(self._texts))))
        return self._count

    def get(self, number: int) -> str | None:
        return self._texts.get(number)

    def excerpt(self, number: int, tokens: int) -> str:
        """Return an output cut to `tokens`: its head, and more of its tail, where a failure usually is."""
        text = self._texts.get(number, "[no longer kept]")
        if estimate(text) <= tokens:
            return text
        head = characters_for(tokens // 3, text)
        tail = characters_for(tokens * 2 // 3, text[-tokens * 3 :])
        gap = f"[{len(text) - head - tail:,} characters left out: read_output(id={number}, offset={head})]"
        return min(text, f"{text[:head]}\n{gap}\n{text[len(text) - tail :]}", key=len)
