"""Finding the settings for want of which `setup` or the gate fails, by running it again with them.

The output of the project's code chooses what that code is given, and some of it is secret. So a command that
has more than the config allows is in the sandbox, has no network, and leaves nothing that another can read.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from loguru import logger

from dispatcher.config import Project
from dispatcher.domain.evidence import Candidate
from dispatcher.domain.test_report import TestReport
from dispatcher.domain.text import join_names, strip_controls
from dispatcher.environments.provision import Provisioner
from dispatcher.network.refused_hosts import RefusedHosts
from dispatcher.repository.mirror import Mirror
from dispatcher.system.process import ShouldStop
from dispatcher.system.redact import Redactor
from dispatcher.workspace.causes import Cause, find_causes
from dispatcher.workspace.checkout import Checkout, SetupError
from dispatcher.workspace.commands import ProjectCommands
from dispatcher.workspace.missing_settings import mended_project
from dispatcher.workspace.workspace import Workspace

_MOST_ROUNDS = 4  # a command that is given one thing may go on to miss the next
_VARIES = re.compile(r"\S*\d\S*")  # times, addresses and the names of temporary files


@dataclass(frozen=True)
class Outcome:
    """How `setup` or the gate ended."""

    output: str
    tests: TestReport | None = None
    is_green: bool = False

    @property
    def score(self) -> tuple[bool, int]:
        return self.is_green, len(self.tests.passed) if self.tests and not self.is_green else 0

    @property
    def symptoms(self) -> set[str]:
        """What two runs that fail in the same way have in common."""
        text = (self.tests and self.tests.failure_text) or self.output
        return set(_VARIES.sub("", strip_controls(text)).split())


@dataclass(frozen=True)
class Findings:
    proven: Sequence[Cause] = ()  # a run did better with these, and needed each of them
    is_green: bool = False  # that run passed
    likely: Sequence[Cause] = ()  # the output points to them, and no run speaks against them
    guessed: Sequence[Cause] = ()


class CauseCheck:
    def __init__(
        self, workspace: Workspace, candidate: Candidate, stop: ShouldStop, *, is_setup: bool
    ) -> None:
        """`is_setup` says that it is `setup` which has failed, and not the gate."""
        self._workspace = workspace
        self._candidate = candidate
        self._stop = stop
        self._is_setup = is_setup
        self._outcomes: dict[frozenset[Cause], Outcome] = {}

    def findings(self, failure: Outcome, *, may_run: bool) -> Findings:
        causes = find_causes(self._workspace, failure.output)
        given: list[Cause] = []
        outcome = failure
        for _ in range(_MOST_ROUNDS if may_run and self._workspace.sandbox else 0):
            if not (new := [cause for cause in causes if cause.may_try and cause not in given]):
                break
            given += [cause for cause in new if cause.clue] or new
            if (outcome := self._outcome_with(given)).is_green:
                break
            known = {(cause.key, cause.entry) for cause in causes}
            mended = self._workspace_of(mended_project(self._workspace.mirror.project, given))
            further = find_causes(mended, outcome.output)
            causes += (cause for cause in further if (cause.key, cause.entry) not in known)
        proven = self._needed([], given, outcome) if outcome.score > failure.score else []
        if proven and outcome.is_green:
            return Findings(proven, is_green=True)

        had_no_effect = outcome.symptoms == failure.symptoms or outcome.score > failure.score
        doubtful = [cause for cause in causes if not (cause in given and had_no_effect)]
        likely = [
            cause
            for cause in doubtful
            if cause.clue and (cause not in given or cause.clue not in _beyond_commands(outcome.output))
        ]
        written = {cause.entry for cause in likely if cause.key == "writable"}
        likely = [cause for cause in likely if not (cause.key == "readable" and cause.entry in written)]
        return Findings(proven, likely=likely, guessed=() if proven or likely else doubtful)

    def _needed(self, kept: list[Cause], doubtful: list[Cause], best: Outcome) -> list[Cause]:
        """Return those of `doubtful` without which a run does worse than `best`, by halving them.

        None is needed if the run did better only by chance, or for having no network.
        """
        if self._outcome_with(kept).score >= best.score:
            return []
        if len(doubtful) == 1:
            return doubtful
        first, second = doubtful[: len(doubtful) // 2], doubtful[len(doubtful) // 2 :]
        of_second = self._needed([*kept, *first], second, best)
        return [*self._needed([*kept, *of_second], first, best), *of_second]

    def _outcome_with(self, causes: Sequence[Cause]) -> Outcome:
        if (key := frozenset(causes)) not in self._outcomes:
            given = join_names({cause.entry for cause in causes}) or "nothing added"
            logger.info(
                "running {} again, offline, with {}", "setup" if self._is_setup else "the gate", given
            )
            try:
                self._outcomes[key] = self._run(causes)
            except SetupError as error:
                self._outcomes[key] = Outcome(error.output)
        return self._outcomes[key]

    def _run(self, causes: Sequence[Cause]) -> Outcome:
        """Run the command that failed in a new checkout. A `setup` that passed runs as the config has it."""
        workspace = self._workspace
        mirror, base, criterion = workspace.mirror, self._candidate.base, self._candidate.criterion
        project = mended_project(mirror.project, causes)
        closed = {"network": (), "writable": (), "readable": (*project.readable, *project.writable)}
        mended = self._workspace_of(project.model_copy(update=closed))
        home = workspace.state_dir.trusted_checkout(workspace.run_id)
        checkout = Checkout(home, mirror, mended.redact, "verifier")
        with workspace.temporary_folder() as temp:
            try:
                checkout.create(base, mirror.tree(base), self._stop)
                if not self._is_setup:
                    as_configured = ProjectCommands(workspace, criterion, checkout, temp, {})
                    Provisioner(workspace, self._candidate, self._stop).set_up(as_configured, "advice")
                copies = (cause.entry for cause in causes if cause.key == "copy")
                checkout.copy_files(project.copy_from, copies)
                commands = ProjectCommands(mended, criterion, checkout, temp, {})
                if self._is_setup:
                    commands.setup("advice", criterion.setup or ":", self._stop)
                    return Outcome("", is_green=True)
                ended, tests = commands.gate("advice", self._stop)
                output = (tests.failure_text if tests else "") + strip_controls(ended.output)
                return Outcome(output, tests, is_green=ended.code == 0)
            finally:
                checkout.remove()

    def _workspace_of(self, project: Project) -> Workspace:
        workspace = self._workspace
        mirror = Mirror(workspace.state_dir, workspace.mirror.name, project)
        return replace(workspace, mirror=mirror, redact=Redactor.of(project), refused_hosts=RefusedHosts())


def _beyond_commands(output: str) -> str:
    """Return the output without the commands that it echoes, which name the same things in every run."""
    return re.sub(r"^\$ .*", "", output, flags=re.MULTILINE)
