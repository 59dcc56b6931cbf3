"""The `commit_pattern` that `init` proposes: what commitlint requires, or else what the history follows."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from dispatcher.domain.commit_subject import is_automatic
from dispatcher.scaffold.commitlint import CONVENTIONAL_TYPES, commitlint_pattern
from dispatcher.scaffold.project_files import ProjectFiles

_MOST_SUBJECTS = 50
_FEWEST_SUBJECTS = 10
_CLEAR_SHARE = 0.9  # of them all, and of the newest few, since a project may have given a convention up
_TICKET = re.compile(r"\[?([A-Za-z][A-Za-z0-9]*-|#)\d+[\]:]")


@dataclass(frozen=True)
class ProposedPattern:
    pattern: str
    source: str  # for the config's comment, such as "commitlint.config.js" or "48 of the last 50 commits"


def propose_commit_pattern(files: ProjectFiles, subjects: Sequence[str]) -> ProposedPattern | None:
    """Return a pattern only if the repository clearly has a convention. `subjects` are newest first.

    A convention that always takes a ticket's number gets none, since an engine would have to invent one.
    """
    if found := commitlint_pattern(files):
        return ProposedPattern(*found)
    recent = [subject for subject in subjects if not is_automatic(subject)][:_MOST_SUBJECTS]
    if len(recent) < _FEWEST_SUBJECTS:
        return None
    for pattern in _conventions(recent):
        following = [subject for subject in recent if re.search(pattern, subject)]
        shares = (fmean(each in following for each in some) for some in (recent, recent[:_FEWEST_SUBJECTS]))
        if min(shares) >= _CLEAR_SHARE and not all(map(_TICKET.match, following)):
            return ProposedPattern(pattern, f"{len(following)} of the last {len(recent)} commits")
    return None


def _conventions(subjects: Sequence[str]) -> Iterator[str]:
    """Yield the patterns that the subjects may follow, the strictest first."""
    types = Counter(match[1] for each in subjects if (match := re.match(r"([a-z]+)(\(.+\))?!?: ", each)))
    if 2 * sum(types[name] for name in CONVENTIONAL_TYPES) > len(subjects):
        own = [name for name, count in types.items() if count > 1]
        yield rf"^({'|'.join(sorted({*CONVENTIONAL_TYPES, *own}))})(\([^()]+\))?!?: \S"
    yield r"^[^\s:]+(, ?[^\s:]+)*: \S"  # net/http: close the body
    yield r"^(\[[^\]]+\] ?)+:? \S"  # [parser] Accept tabs
    yield r"^(:\w+:|[\u2190-\u2bff\U0001f300-\U0001faff])"  # gitmoji
