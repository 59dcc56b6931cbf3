"""How many tokens a text has, without the model's tokenizer."""

import json
import string

from engines.transport import Json

_WORDS = (string.ascii_letters + " ").encode()
_DIGITS = string.digits.encode()
_LEAST_BELIEVED = 0.4  # of the estimate. Some servers leave out of their count what they had cached


def estimate(text: str) -> int:
    """Estimate the tokens in a text: four letters make one, a digit is one, and other signs lie between."""
    data = text.encode(errors="replace")
    others = data.translate(None, _WORDS)
    signs = len(others.translate(None, _DIGITS))
    return (len(data) - len(others)) // 4 + (len(others) - signs) + signs * 2 // 3 + 1


def characters_for(tokens: int, text: str) -> int:
    """Return about how many characters from the start of the text fit in that many tokens."""
    sample = text[: tokens * 4]
    return min(len(sample), len(sample) * tokens // estimate(sample))


class Gauge:
    """Estimates a request's size from the provider's count of the last one, and the difference."""

    def __init__(self) -> None:
        self.largest = 0  # the size of the largest request that the provider has accepted
        self._estimated = self._counted = 1

    @property
    def latest(self) -> int:
        """The size of the last request that was answered."""
        return self._counted

    def learn(self, request: Json, counted: int) -> None:
        """Record the provider's count of a request's tokens. A count that is far too low is ignored."""
        self._estimated = _estimate(request)
        self._counted = counted if counted >= self._estimated * _LEAST_BELIEVED else self._estimated
        self.largest = max(self.largest, self._counted)

    def read(self, request: Json) -> int:
        """Return the estimated number of tokens in a request."""
        estimated = _estimate(request)
        scale = self._counted / self._estimated
        if estimated < self._estimated:
            return int(estimated * scale)
        return self._counted + int((estimated - self._estimated) * max(scale, 1))


def _estimate(request: Json) -> int:
    return estimate(json.dumps(request, ensure_ascii=False))
