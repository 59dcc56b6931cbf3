"""Items and what blocks them. `edges` maps each id to the ids of its blockers."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

Edges = Mapping[str, Collection[str]]


def cycles(edges: Edges) -> dict[str, str]:
    """Return the id of each item on a cycle, with a sentence that describes that cycle."""
    found: dict[str, str] = {}
    while True:
        try:
            TopologicalSorter(
                {key: blockers for key, blockers in edges.items() if key not in found}
            ).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            found |= dict.fromkeys(cycle, f"the blockers make a cycle: {' waits for '.join(cycle)}")
        else:
            return found


def depths(edges: Edges) -> dict[str, int]:
    """Return each item with the length of its longest chain of blockers, sorted by that length.

    Items of equal depth keep their order. Blockers that are not keys of `edges` do not count. `edges` must
    have no cycle.
    """
    depth: dict[str, int] = {}
    for key in TopologicalSorter(edges).static_order():
        if key in edges:
            depth[key] = max((depth[blocker] + 1 for blocker in edges[key] if blocker in edges), default=0)
    return {key: depth[key] for key in sorted(edges, key=depth.__getitem__)}


def in_order(edges: Edges) -> list[str]:
    """Return the ids, each after its blockers. The blockers of an item on a cycle are ignored."""
    on_cycles = cycles(edges)
    return list(depths({key: () if key in on_cycles else blockers for key, blockers in edges.items()}))
