"""What git says of a project's results. It is asked about many at once, and each answer is kept by commit."""

import os
import shlex
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter

import dispatcher
import dispatcher_shell
from dispatcher.domain.diff import FileStat
from dispatcher.domain.finding import Finding
from dispatcher.domain.plan import RunPlan
from dispatcher.repository import bulk, history, merges
from dispatcher.repository.absence import RunChange, surely_absent
from dispatcher.repository.answer_cache import AnswerCache
from dispatcher.repository.base_history import Presence, gained_at, presence
from dispatcher.repository.bulk import Pair
from dispatcher.repository.commit_graph import CommitGraph
from dispatcher.repository.file_rules import FileRules
from dispatcher.repository.mirror import Mirror
from dispatcher.system.redact import Redactor
from dispatcher.verifier.diff_warnings import diff_warnings, examine_diff

_PACKAGES = "domain", "repository", "results", "task_files", "verifier"  # their code decides the answers
_FINDINGS = TypeAdapter(list[Finding])


class BaseMerge(NamedTuple):
    tip: str
    work: str
    without: str | None = None  # a commit of `work` whose history has landed, perhaps in another form


class Facts:
    """The facts for one look at a mirror. They go by its branches as they were at the first question."""

    def __init__(self, mirror: Mirror, cache: AnswerCache | None = None) -> None:
        self.mirror = mirror
        self.cache = cache or AnswerCache()

    @cached_property
    def branches(self) -> dict[str, str]:
        return self.mirror.branches()

    @cached_property
    def _redact(self) -> Redactor:
        return Redactor.of(self.mirror.project)

    def tip(self, plan: RunPlan) -> str:
        """Return the tip of the run's base branch, or the run's base if that branch is gone."""
        return self.branches.get(plan.base_branch, plan.base)

    def existing(self, commits: Iterable[str | None]) -> set[str]:
        """Return those of the commits that the mirror has. That is never stored, since one can be pruned."""
        return set(filter(self.mirror.has, filter(None, set(commits))))

    def fork_points(self, pairs: Iterable[Pair]) -> dict[Pair, str | None]:
        def work_out(unknown: list[Pair]) -> dict[Pair, str | None]:
            path = self.mirror.path
            graph = CommitGraph(path, (commit for pair in unknown for commit in pair))
            return {pair: graph.merge_base(*pair) or history.fork_point(path, *pair) for pair in unknown}

        return self.cache.answers("fork point", pairs, work_out)

    def stats(self, pairs: Iterable[Pair]) -> dict[Pair, tuple[FileStat, ...]]:
        rows = self.cache.answers(
            "stats",
            pairs,
            lambda unknown: {
                pair: list(map(astuple, files))
                for pair, files in bulk.stats(self.mirror.path, unknown).items()
            },
        )
        return {pair: tuple(FileStat(*file) for file in files) for pair, files in rows.items()}

    def files(self, old: str, new: str) -> tuple[FileStat, ...]:
        return self.stats([(old, new)])[old, new]

    def conflicts(self, base_merges: Iterable[BaseMerge]) -> dict[BaseMerge, tuple[str, ...]]:
        """Return the paths that conflict in each merge."""

        def work_out(unknown: list[BaseMerge]) -> dict[BaseMerge, tuple[str, ...]]:
            targets = merges.rebase_targets(self.mirror, {(m.tip, m.without) for m in unknown if m.without})
            pairs = {m: (targets[m.tip, m.without] if m.without else m.tip, m.work) for m in unknown}
            merged = merges.merge_all(self.mirror, set(pairs.values()))
            return {merge: merged[pair].conflicts for merge, pair in pairs.items()}

        answers = self.cache.answers("base conflicts", base_merges, work_out)
        return {merge: tuple(paths) for merge, paths in answers.items()}

    def presences(self, changes: Iterable[RunChange]) -> dict[RunChange, Presence]:
        def work_out(unknown: list[RunChange]) -> dict[RunChange, str]:
            absent = surely_absent(self.mirror, unknown)
            return {c: (Presence.ABSENT if c in absent else presence(self.mirror, *c)).name for c in unknown}

        names = self.cache.answers("presence", changes, work_out)
        return {change: Presence[name] for change, name in names.items()}

    def gained_at(self, old: str, new: str, tip: str) -> str | None:
        return self.cache.answer("gained at", (old, new, tip), lambda: gained_at(self.mirror, old, new, tip))

    def diff_warnings(
        self, plan: RunPlan, commit: str, earlier: Sequence[RunPlan] = ()
    ) -> tuple[Finding, ...]:
        """Return the warnings about a diff. They are redacted afterwards, since the secrets may change."""

        def examine() -> object:
            return _FINDINGS.dump_python(examine_diff(self.mirror, plan, commit, earlier))

        try:
            warnings = _FINDINGS.validate_python(
                self.cache.answer("warnings", (plan, commit, *earlier), examine)
            )
        except Exception:  # the error may pass, so it is reported and not stored
            warnings = diff_warnings(self.mirror, plan, commit, earlier)
        return tuple(warning.cleaned(self._redact) for warning in warnings)


@contextmanager
def stored_facts(mirror: Mirror) -> Iterator[Facts]:
    """Yield facts that start with the answers of earlier looks, and store the new ones afterwards."""
    facts = Facts(mirror)
    conditions = _conditions(mirror)
    facts.cache.load(mirror.path, conditions)
    yield facts
    if _conditions(mirror) == conditions:  # a run that starts meanwhile may store other file rules
        facts.cache.save(mirror.path, conditions)


def _conditions(mirror: Mirror) -> str:
    """Return all that decides an answer, apart from the commits and plans in its question."""
    user = mirror.user
    merging = list(user.merging)
    code = Path(dispatcher.__file__).parent
    files: list[str | Path] = [
        *(file for package in _PACKAGES for file in sorted((code / package).glob("*.py"))),
        *(file for key, command in merging if key.endswith(".driver") for file in _programs(command)),
        dispatcher_shell.__file__,
        *_programs("git"),
        mirror.path / "shallow",
    ]
    return ascii(
        [
            mirror.project.model_dump_json(),
            merging,
            user.home_rules("attributes"),
            user.clone_rules("attributes"),
            FileRules.stored_in(mirror.path),
            (mirror.path / "lfs").exists(),
            list(map(_version, files)),
        ]
    )


def _programs(command: str) -> Iterator[str]:
    """Yield the files that a shell command names: those on PATH, and any with a full path."""
    words = shlex.shlex(command, posix=True, punctuation_chars=True)
    words.whitespace_split = True
    with suppress(ValueError):  # a quote is not closed
        for word in words:
            if file := shutil.which(os.path.expandvars(os.path.expanduser(word)), os.F_OK):  # noqa: PTH111
                yield file


def _version(file: str | Path) -> tuple[int, int] | None:
    with suppress(OSError):
        status = Path(file).stat()
        return status.st_size, status.st_ctime_ns
    return None
