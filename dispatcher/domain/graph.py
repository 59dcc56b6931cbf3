"""Items and what blocks them. `edges` maps each id to the ids of its blockers."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

Edges = Mapping[str, Collection[str]]


def cycles(edges: Edges) -> dict[str, str]:
    """For each item on a cycle, that cycle in words."""
    found: dict[str, str] = {}
    while True:
        try:
            TopologicalSorter({key: rest for key, rest in edges.items() if key not in found}).prepare()
        except CycleError as error:
            ring = error.args[1][::-1]
            found |= dict.fromkeys(ring, f"the blockers make a cycle: {' waits for '.join(ring)}")
        else:
            return found


def depths(edges: Edges) -> dict[str, int]:
    """The items in an order in which they can be done, each with the longest chain beneath it.

    Otherwise they keep their order. Blockers that are not among them do not count. There is no cycle.
    """
    depth: dict[str, int] = {}
    for key in TopologicalSorter(edges).static_order():
        if key in edges:
            depth[key] = max((depth[blocker] + 1 for blocker in edges[key] if blocker in edges), default=0)
    return {key: depth[key] for key in sorted(edges, key=depth.__getitem__)}


def in_order(edges: Edges) -> list[str]:
    """Each after its blockers, but for those on a cycle."""
    rings = cycles(edges)
    return list(depths({key: () if key in rings else blockers for key, blockers in edges.items()}))
