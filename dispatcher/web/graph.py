"""The layout of a mission's dependency graph, with a column for each depth."""

from collections import Counter
from dataclasses import dataclass

from dispatcher.missions.members import Member, MemberStatuses

_WIDTH, _HEIGHT = 156, 46
_COLUMN_PITCH, _ROW_PITCH = _WIDTH + 36, _HEIGHT + 12


@dataclass(frozen=True)
class Drawing:
    boxes: list[tuple[Member, float, float]]
    curves: list[str]  # SVG paths, from each blocker to what it blocks
    width: int
    height: int
    box: tuple[int, int] = _WIDTH, _HEIGHT


def draw(members: MemberStatuses) -> Drawing:
    """Return a box for each member, and a curve from each blocker to the member that it blocks."""
    column_sizes = Counter(members.depths.values())
    placed = Counter[int]()
    tallest = max(column_sizes.values())
    corners: dict[str, tuple[float, float]] = {}
    for item_id, depth in members.depths.items():
        row = placed[depth] + (tallest - column_sizes[depth]) / 2
        corners[item_id] = depth * _COLUMN_PITCH, row * _ROW_PITCH
        placed[depth] += 1
    curves = []
    for member in members.members:
        for blocker in filter(corners.__contains__, member.blockers):
            start_x, start_y = corners[blocker]
            end_x, end_y = corners[member.id]
            # From the middle of the blocker's right edge to the middle of the member's left edge.
            start_x += _WIDTH
            start_y += _HEIGHT / 2
            end_y += _HEIGHT / 2
            middle = (start_x + end_x) / 2
            curves.append(f"M{start_x} {start_y}C{middle} {start_y} {middle} {end_y} {end_x} {end_y}")
    boxes = [(member, *corners[member.id]) for member in members.members]
    return Drawing(
        boxes, curves, max(column_sizes) * _COLUMN_PITCH + _WIDTH, (tallest - 1) * _ROW_PITCH + _HEIGHT
    )
