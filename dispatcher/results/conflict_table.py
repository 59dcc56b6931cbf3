"""Which results conflict with each other. Each pair is worked out once, when either is first shown."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import compress

from dispatcher.domain.evidence import digest
from dispatcher.repository.merge_prediction import conflicting_pairs
from dispatcher.results.facts import Facts
from dispatcher.results.result import Work
from dispatcher.results.subject import Subject

# The table has a row for each result, with one of these characters for each other result.
_UNKNOWN, _CLEAN, _CONFLICT = "?.x"


def conflicting_items(
    facts: Facts, subjects: Sequence[Subject], works: Mapping[str, Work], shown: Collection[str]
) -> dict[str, tuple[str, ...]]:
    """Map ids in `shown` to those of the other results on the same base that cannot be merged with them."""
    by_base = defaultdict[str, list[str]](list)
    for subject in subjects:
        if (work := works.get(subject.item.id)) and work.files:
            by_base[subject.record.plan.base_branch].append(subject.item.id)
    found: dict[str, tuple[str, ...]] = {}
    for base, ids in by_base.items():
        wanted = [number for number, item_id in enumerate(ids) if item_id in shown]
        rows = _rows(facts, base, [works[item_id] for item_id in ids], wanted)
        found |= {ids[n]: tuple(compress(ids, map(_CONFLICT.__eq__, rows[n]))) for n in wanted}
    return found


def _rows(facts: Facts, base: str, works: Sequence[Work], wanted: Sequence[int]) -> list[str]:
    """Return the table, with nothing unknown in the `wanted` rows. Only the present results stay in it."""
    commits = [work.commit for work in works]
    paths = [{path for file in w.files for path in (file.path, file.renamed_from) if path} for w in works]
    keys = [digest([commit, sorted(its_paths)]) for commit, its_paths in zip(commits, paths, strict=True)]
    old_keys, old_rows = facts.cache.get("conflict table", base) or ([], [])
    rows = _rearranged(old_keys, old_rows, keys)
    if not (unknown := set(_unknown_cells(rows, wanted))):
        return rows

    pairs = {
        (a, b): (min(commits[a], commits[b]), max(commits[a], commits[b]))
        for a, b in unknown
        if a != b and not paths[a].isdisjoint(paths[b])
    }
    conflicting = conflicting_pairs(facts.mirror, set(pairs.values()))
    cells = list(map(list, rows))
    for a, b in unknown:
        cells[a][b] = cells[b][a] = _CONFLICT if pairs.get((a, b)) in conflicting else _CLEAN
    rows = list(map("".join, cells))
    facts.cache.put("conflict table", base, [keys, rows])
    return rows


def _rearranged(old_keys: list[str], old_rows: list[str], keys: list[str]) -> list[str]:
    """Return a stored table with a row and a column for each of the `keys`, in their order."""
    if keys == old_keys:
        return old_rows
    padded = [row + _UNKNOWN for row in (*old_rows, _UNKNOWN * len(old_keys))]  # new keys get the last place
    old_places = {key: place for place, key in enumerate(old_keys)}
    places = [old_places.get(key, -1) for key in keys]
    return ["".join(map(padded[place].__getitem__, places)) for place in places]


def _unknown_cells(rows: Sequence[str], wanted: Sequence[int]) -> Iterator[tuple[int, int]]:
    for a in wanted:
        if _UNKNOWN in rows[a]:
            yield from ((min(a, b), max(a, b)) for b, cell in enumerate(rows[a]) if cell == _UNKNOWN)
