"""Where to draw a mission's items: a column for each step of the chain."""

from collections import Counter
from dataclasses import dataclass

from dispatcher.missions.members import Member, MemberStatuses

_WIDTH, _HEIGHT = 156, 46
_ACROSS, _DOWN = _WIDTH + 36, _HEIGHT + 12


@dataclass(frozen=True)
class Drawing:
    boxes: list[tuple[Member, float, float]]
    curves: list[str]  # SVG paths, from each blocker to what it blocks
    width: int
    height: int
    box: tuple[int, int] = _WIDTH, _HEIGHT


def draw(members: MemberStatuses) -> Drawing:
    sizes, placed = Counter(members.depths.values()), Counter[int]()
    tallest = max(sizes.values())
    corners: dict[str, tuple[float, float]] = {}
    for item_id, depth in members.depths.items():
        corners[item_id] = depth * _ACROSS, (placed[depth] + (tallest - sizes[depth]) / 2) * _DOWN
        placed[depth] += 1
    curves = []
    for member in members.members:
        for blocker in filter(corners.__contains__, member.blockers):
            (left, top), (right, bottom) = corners[blocker], corners[member.id]
            left, top, bottom = left + _WIDTH, top + _HEIGHT / 2, bottom + _HEIGHT / 2
            middle = (left + right) / 2
            curves.append(f"M{left} {top}C{middle} {top} {middle} {bottom} {right} {bottom}")
    boxes = [(member, *corners[member.id]) for member in members.members]
    return Drawing(boxes, curves, max(sizes) * _ACROSS + _WIDTH, (tallest - 1) * _DOWN + _HEIGHT)
