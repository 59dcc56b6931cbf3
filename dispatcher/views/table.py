"""Rows of text as aligned columns."""

from collections.abc import Sequence

from dispatcher.domain.text import one_line


def table(rows: Sequence[Sequence[str]]) -> str:
    """Return the rows as aligned columns, with each cell cut to one line."""
    cells = [[one_line(cell, 100) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
