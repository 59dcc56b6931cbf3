"""The commits that a result names, and the command that brings them into the maintainer's clone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from dispatcher.domain.record import RunRecord
from dispatcher.domain.shell_line import command_line
from dispatcher.repository.mirror import Mirror
from dispatcher.results.result import Result

_HASH = re.compile(r"\b(?:[0-9a-f]{64}|[0-9a-f]{40})\b")

_Named = tuple[str | None, str]  # a commit, if there is one, and what it is


@dataclass(frozen=True)
class Commits:
    """A view shows no hash that is not in here."""

    names: Mapping[str, str]  # what each commit is, by its hash
    fetch: str | None  # the command. None if there are no commits

    def __contains__(self, commit: object) -> bool:
        return commit in self.names


def commits_of_result(mirror: Mirror, result: Result) -> Commits:
    named: list[_Named] = []
    if result.work and not result.record.plan.is_clarifying:
        named += [(result.work.commit, "the work"), (result.work.fork, "its base")]
    named += _of_run(result.record, "the run")
    for run in reversed(result.runs):
        named += _of_run(run, f"item {run.plan.item_id}" if result.merged else f"attempt {run.plan.attempt}")
    return _fetchable(mirror, named)


def commits_of_run(mirror: Mirror, record: RunRecord) -> Commits:
    return _fetchable(mirror, list(_of_run(record, "the run")))


def _of_run(record: RunRecord, name: str) -> Iterator[_Named]:
    """A clarify run gives only its base, since its own commits may have held-back tests."""
    ending, progress = record.ending, record.progress
    yield record.plan.base, f"the base of {name}"
    if record.plan.is_clarifying or not ending:
        return
    yield ending.commit, f"what {name} left"
    yield ending.exit_check.commit if ending.exit_check else None, f"what the verifier saw of {name}"
    yield progress.last_green, f"the last green tree of {name}"
    for finding in (*progress.warnings, *progress.notes):
        yield from ((commit, f"named in a warning on {name}") for commit in _HASH.findall(finding.sentence))


def _fetchable(mirror: Mirror, named: Sequence[_Named]) -> Commits:
    """Keep those that have not been pruned.

    They come from the project's mirror and never from its hidden store. An engine may be able to read the
    clone, so the clone gets nothing that engines cannot read already.
    """
    names: dict[str, str] = {}
    for commit, name in named:
        if commit and commit not in names and mirror.public.has(commit):
            names[commit] = name
    fetch = command_line("git", "fetch", "--no-tags", str(mirror.public.path), *names)
    return Commits(names, fetch if names else None)
