"""The environment of one trial: its own repository, tracker and ledger, under the real worker.

Trials share no mirror, because a worktree can read every object in its mirror: another trial's solution
would be there, and so would the holdout that graded it.
"""

import contextlib
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from dispatcher.bootstrap import open_context
from dispatcher.config import Config, Project
from dispatcher.config.settings import GlobalSettings
from dispatcher.context import Context
from dispatcher.domain.evidence import Candidate, Receipt
from dispatcher.environments.store import empty_stores
from dispatcher.errors import UsageError
from dispatcher.evaluation.fixture import LEFTOVERS, TASK_FILE, Fixture, shipped_fixtures
from dispatcher.repository import history
from dispatcher.repository.batch import close_batches
from dispatcher.repository.git import Git, GitError
from dispatcher.repository.local_repository import repository_around
from dispatcher.repository.mirror import Mirror
from dispatcher.system import process
from dispatcher.system.environment import child_environment
from dispatcher.system.process import ShouldStop, how_it_ended
from dispatcher.system.redact import Redactor
from dispatcher.verifier import freeze_criterion
from dispatcher.worker.verification import verify_outside_run
from dispatcher.workspace.checkout import SetupError
from dispatcher.workspace.checkout_pool import empty_pool
from dispatcher.workspace.sandbox import choose_sandbox
from engines import contract
from engines.contract import Exit

_PROJECT = "fixture"
_VERSION_SECONDS = 60


@dataclass(frozen=True)
class Grade:
    """The grader's verdict on a commit."""

    correct: bool
    reason: str
    output: str
    exit_code: int | None = None

    @property
    def did_not_start(self) -> bool:
        """Whether the shell could not run the grader, which is more often the fixture's fault."""
        return self.exit_code in (126, 127)


@dataclass(frozen=True)
class EvalSettings:
    """What all the trials of one evaluation have in common."""

    config: Config  # the user's, for its lanes
    sandboxed: bool
    hidden: tuple[Path, ...]  # paths that the sandbox keeps from the engines
    clarify_lane: str | None = None  # if each trial starts from its fixture's title alone

    @classmethod
    def of(cls, config: Config, suite: Path, results: Iterable[Path] = ()) -> "EvalSettings":
        """Return settings that hide each known place that holds an answer.

        That includes the suite's other fixtures, which may be later commits of the same project.
        """
        hidden = [*results, default_results(), config.service.state_dir, shipped_fixtures()]
        for folder in (task.parent for task in suite.glob(f"*/{TASK_FILE}")):
            hidden += folder, folder / "holdout", folder / "solutions"  # they may be links
        if repository := suite.is_dir() and repository_around(suite):
            hidden.append(repository.paths.common_dir)
        service = config.service.model_copy(update={"clarify": "off"})
        return cls(
            config, choose_sandbox(replace(config, service=service, projects={})) is not None, tuple(hidden)
        )

    @contextlib.contextmanager
    def trial_env(self, fixture: Fixture, folder: Path, *, cross_check: bool = False) -> Iterator["TrialEnv"]:
        """Open the environment of one trial in `folder`, creating its repository if it has none."""
        settings, source = fixture.settings, fixture.source
        repo = folder / "repo.git"
        _commit_fixture(fixture, repo)
        # A gate that was mined from a project needs the variables, paths and files that the project gives it.
        origins = (p for p in self.config.projects.values() if source and p.repo == str(source))
        origin = next((p for p in origins if p.workdir == settings.workdir), Project())
        shown = {path for lane in self.config.lanes.values() for path in lane.readable}
        hidden = {*self.hidden, fixture.folder, *origin.hidden}
        if source and source not in shown:
            hidden.add(source)
        network = {"network": (*origin.network, *settings.network)} if self.sandboxed else {}
        project = origin.model_copy(
            update={
                **network,
                "repo": str(repo),
                "upstream": None,
                "base": None,
                "workdir": settings.workdir,
                "setup": settings.setup,
                "setup_inputs": (),  # a trial has a state directory of its own, so nothing could be reused
                "gate": settings.gate,
                "pins": settings.pins,
                "gate_timeout_seconds": settings.timeout_seconds,
                "setup_timeout_seconds": settings.timeout_seconds,
                "cross_check": cross_check,
                "clarify": None,
                "hold_on_red_base": False,
                "pull_requests": None,
                "lfs": "pointers",
                "hidden": tuple(hidden) if self.sandboxed else origin.hidden,
                "readable": (*origin.readable, *self._hidden_tools(hidden, source)),
            }
        )
        # Built without validation, which would let $DISPATCHER_STATE_DIR lead it to the real ledger.
        service = GlobalSettings.model_construct(
            state_dir=folder / "state",
            sandbox="bubblewrap" if self.sandboxed else "off",
            home=self.config.service.home if self.sandboxed else "readable",
            min_free_mb=self.config.service.min_free_mb,
        )
        trial_config = replace(
            self.config,
            service=service,
            projects={_PROJECT: project},
            tracker_kind="builtin",
            tracker_options={},
            tracker_supplies_projects=False,
            notify=None,
            fleet=None,
        )
        with open_context(trial_config) as context:
            yield TrialEnv(fixture, context)
            empty_pool(context.state_dir.checkout_pool)
            empty_stores(context.state_dir)
            close_batches()

    def engine_version(self, name: str) -> str | None:
        """Return the last line that the lane's version command prints, or None if it has none or fails."""
        lane = self.config.lanes[name]
        if lane.candidates or not (argv := lane.build_engine(name).version_command):
            return None
        redact = Redactor.of(Project(), lane)
        result = process.run(
            argv, cwd=Path(os.sep), env=child_environment(lane), redact=redact, timeout=_VERSION_SECONDS
        )
        return result.output.strip().rpartition("\n")[2] if result.code == 0 else None

    def _hidden_tools(self, hidden: Collection[Path], source: Path | None) -> Iterator[Path]:
        """Yield the programs that must stay readable in a hidden folder, such as a virtual environment."""
        words = [word for lane in self.config.lanes.values() for word in lane.options.get("command", ())]
        folders = [Path(folder) for folder in os.get_exec_path()]
        if source:
            folders += [source / name / "bin" for name in (".venv", "venv")]
        folders += [folder.parent for folder in folders if os.access(folder.parent / "pyvenv.cfg", os.F_OK)]
        files = (Path(word) for word in words if os.path.isfile(word))  # noqa: PTH113 - a word may be too long
        for path in (*folders, *files, Path(sys.prefix), Path(contract.__file__).parent):
            if any(place in path.parents for place in hidden):
                yield path


def default_results() -> Path:
    return platformdirs.user_state_path("dispatcher") / "evals"


class TrialEnv:
    """A trial's worker context, with the means to run the gate and the grader on its commits."""

    def __init__(self, fixture: Fixture, context: Context) -> None:
        self.context = context
        self.fixture = fixture
        self._mirror = Mirror(context.state_dir, _PROJECT, context.config.projects[_PROJECT])

    def base(self, stop: ShouldStop) -> str:
        """Fetch the fixture's repository, and return its base commit."""
        self._mirror.fetch(stop)
        return self._mirror.base()[1]

    def patched(self, base: str, patch: Path) -> str:
        """Return a commit of `patch` applied to `base`. Raises `GitError` if it does not apply."""
        return self._mirror.checkpoint(history.with_patch(self._mirror.path, base, patch), base, "solutions")

    def gate(self, base: str, commit: str, stop: ShouldStop) -> Receipt:
        """Return the receipt that the worker would get for a claim on this commit."""
        criterion = freeze_criterion(self._mirror, base, self.fixture.task)
        return self._verify(Candidate(base, commit, criterion), stop)

    def grade(self, commit: str, stop: ShouldStop) -> Grade:
        """Run the grader on the commit, with the holdout's files added.

        They are added in git and not on disk, so no symlink that an engine has left can redirect them.
        """
        mirror = self._mirror
        holdout = history.tree_of(mirror.path, self.fixture.holdout, leave_out=LEFTOVERS)
        tree = history.with_files_of(mirror.path, commit, holdout, [e.path for e in mirror.entries(holdout)])
        settings = self.fixture.settings
        try:
            receipt = self._run_gates((settings.grade,), tree, commit, stop)
        except SetupError as error:
            return Grade(False, "setup failed", str(error))
        if receipt.exit_code == 0:  # unlike a gate, a grader may write what it likes
            return Grade(True, "the grader passed", receipt.output, 0)
        ending = how_it_ended(Exit(receipt.exit_code, ""), settings.timeout_seconds)
        return Grade(False, f"the grader {ending}", receipt.output, receipt.exit_code)

    def passes_tests(
        self, commit: str, donor: str, tests: Collection[str], gates: tuple[str, ...], stop: ShouldStop
    ) -> bool:
        """Return whether the gates pass on the commit, with the tests of the commit `donor` added."""
        tree = history.with_files_of(self._mirror.path, commit, donor, tests)
        try:
            return self._run_gates(gates, tree, commit, stop).passed
        except SetupError:
            return False

    def _run_gates(self, gates: tuple[str, ...], tree: str, parent: str, stop: ShouldStop) -> Receipt:
        """Run these gates in place of the fixture's. The tree is its own base, so no pin can fail it."""
        commit = self._mirror.checkpoint(tree, parent, "graded")
        criterion = replace(freeze_criterion(self._mirror, commit, self.fixture.task), gates=gates)
        return self._verify(Candidate(commit, commit, criterion), stop)

    def _verify(self, candidate: Candidate, stop: ShouldStop) -> Receipt:
        return verify_outside_run(
            self.context.local_executor,
            self._mirror,
            f"grading-{self.context.ledger.worker}",
            candidate,
            stop,
        )


def _commit_fixture(fixture: Fixture, repo: Path) -> None:
    """Create a bare repository with the fixture's files as one commit, whatever history repo/ may have."""
    git = Git(repo)
    repo.mkdir(parents=True, exist_ok=True)
    if git.succeeds("rev-parse", "--verify", "refs/heads/main"):
        return
    try:
        git("init", "--bare", "--template=", "--initial-branch=main")
        tree = history.tree_of(repo, fixture.repo, leave_out=LEFTOVERS)
        git("update-ref", "refs/heads/main", git("commit-tree", tree, stdin="Initial commit\n"))
    except GitError as error:
        raise UsageError(f"{fixture.repo} cannot be made a repository: {error}") from None
