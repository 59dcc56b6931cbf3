"""The real size of the model's window, from the lane's setting, the server's answer and its token counts."""

import re
from collections.abc import Iterable

from engines.catalog import Catalog
from engines.contract import Host
from engines.native.settings import NativeSettings

SMALLEST_WINDOW = 4_000  # the tools and a short brief take over half of this
_SMALL_WINDOW = 16_000
_PIECE = re.compile(r"\w+|[^\w\s]+")
_LEAST_TRUNCATED_COUNT = 2_000  # no server's window is smaller
_TOLERANCE = 50  # tokens


def advice_on(window: int) -> str:
    return (
        f"The server gives the model a window of only {window:,} tokens. Give it 32,000 or more: "
        "OLLAMA_CONTEXT_LENGTH for Ollama, --ctx-size for llama.cpp, or --max-model-len for vLLM."
    )


def served_window(settings: NativeSettings, catalog: Catalog, host: Host) -> int | None:
    """Return the server's window if it names one that is smaller than the lane's, and tell the maintainer."""
    window = catalog.window(settings.model, load_seconds=host.silence_seconds)
    if window is None or window >= settings.context_tokens:
        return None
    host.log("note", f"The server gives the model a window of {window:,} tokens.")
    if window < _SMALL_WINDOW:
        host.warn(advice_on(window))
    elif "context_tokens" in settings.model_fields_set:
        host.warn(
            f"context_tokens is {settings.context_tokens:,}, but the server's window is {window:,} tokens."
        )
    return window


class TruncationDetector:
    """Notices a server that drops part of a conversation in silence: its count of tokens stops growing.

    It must not be misled by servers that report a fixed number, or only the tokens that were not cached.
    """

    def __init__(self) -> None:
        self._last_count = 0
        self._has_grown = False

    def is_truncated(self, count: int, texts: Iterable[str], added: Iterable[str] | None) -> bool:
        """Record a request's token count, and return whether it shows that the server dropped text.

        `texts` is all of the request, and `added` is what the last request lacked. `added` is None if the
        two are not comparable, as after a compaction.
        """
        last = self._last_count
        self._last_count = count
        is_fixed = count == last and not self._has_grown
        self._has_grown |= 0 < last < count
        if count < _LEAST_TRUNCATED_COUNT or is_fixed:
            return False
        if added is None:
            return count + _TOLERANCE < _fewest_tokens(texts)
        fewest = _fewest_tokens(added)
        fills_a_window = count % 1024 == 0
        # Beside the conversation, a server that truncates always keeps the system prompt and the tools.
        is_uncached_part = count < 4 * fewest and count < last + fewest and not fills_a_window
        return not is_uncached_part and count + _TOLERANCE < max(last + fewest, _fewest_tokens(texts))


def _fewest_tokens(texts: Iterable[str]) -> int:
    """Return a number of tokens that no tokenizer goes below. Real counts are about twice this or more."""
    return sum(min(len(_PIECE.findall(text)) // 2, len(text) // 8) for text in texts)
