"""How long the text of a claim may be. It is stored whole, because an answer may be all of an item's work."""

from dispatcher.domain.text import clip

LONGEST_SUMMARY = 200_000  # characters
SHORT_SUMMARY = 4_000


def shortened(summary: str) -> str:
    """Return as much of a summary as belongs in a commit message, a brief or a listing."""
    return clip(summary, SHORT_SUMMARY)
