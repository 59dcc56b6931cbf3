"""The finish watch: tells an agent that is working from one that sits on finished work.

It is a reducer. After each iteration the worker does:

    watch = watch.after(step)
    if watch.needs_verdict:
        watch = watch.with_verdict(green=...)
    watch, move = watch.decide()

"Green and unchanged for a while" would be simpler, and wrong: most gates are green before any work
starts, and agents read for long stretches. So only repetition, a pass that the agent has seen for
itself, or a very long quiet counts as idle.

An agent can also loop while it edits: each tree is new, but each failure is an old one. `Echoes` detects
that. An "echo" is an action that is a repeat, or a failure whose output has been seen before.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto

from dispatcher.domain.outcome import FailureMode
from engines.contract import ActionResult

ECHO_WINDOW = 10  # steps. A window of nothing but echoes ends the run
ECHOES_TO_WARN = 8  # in that window
SAME_FAILURES_TO_WARN = 10
SAME_FAILURES_TO_END = 20
MAX_REMINDERS = 10

Action = tuple[str, ActionResult | None]  # with its result, if the engine reports one


@dataclass(frozen=True)
class WatchRules:
    """The thresholds at which the watch prompts the engine or ends the run."""

    spin_iterations: int = 3  # idle iterations that count as a stall
    max_nudges: int = 2
    patience: int = 30  # iterations without progress, after which each one counts as idle
    max_research_iterations: int = 100  # iterations allowed before the first change

    @property
    def loop_iterations(self) -> int:
        return self.spin_iterations * (self.max_nudges + 1)


@dataclass(frozen=True)
class Check:
    """One `run_checks`."""

    tree: str
    passed: bool


@dataclass(frozen=True)
class Step:
    """One iteration: the tree that it left, and what it did."""

    tree: str
    actions: frozenset[Action] = frozenset()
    checks: tuple[Check, ...] = ()
    ended_turn: bool = False


class Prompt(Enum):
    """A kind of message that the watch wants sent to the engine."""

    NUDGE = auto()  # green and changed: claim it, or say what remains
    REMINDER = auto()  # it stopped on a red or untouched tree
    RESEARCH_WARNING = auto()
    LOOP_WARNING = auto()  # it keeps getting results that it has had before


Move = Prompt | FailureMode | None


@dataclass(frozen=True)
class IdleCounters:
    """Counts since the last progress, which resets them. Progress is a tree that has not been seen before."""

    iterations: int = 0
    actions: frozenset[Action] = frozenset()
    idle: int = 0
    repeats_in_a_row: int = 0
    nudges: int = 0


@dataclass(frozen=True)
class Echoes:
    """The results seen so far. Progress does not reset them, since a new edit may fail as the last did."""

    recent: tuple[bool, ...] = ()  # for each of the latest steps, whether it was an echo
    failed_outputs: frozenset[str] = frozenset()
    failures: Mapping[Action, int] = field(default_factory=dict)  # since that action last succeeded
    same_failures: int = 0  # the highest such count among the latest step's actions
    warned_of_window: bool = False

    def after(self, actions: frozenset[Action], repeats: frozenset[Action]) -> "Echoes":
        """Return the counts after one more step.

        A step is an echo if each of its actions is. A step without reported results never is.
        """
        failed = {(name, result) for name, result in actions if result and result.failed}
        succeeded = {name for name, result in actions if result and not result.failed}
        old_failures = {(name, result) for name, result in failed if result.digest in self.failed_outputs}
        is_echo = bool(failed or succeeded) and actions <= repeats | old_failures
        recent = (*self.recent, is_echo)[-ECHO_WINDOW:]
        failures = {action: count for action, count in self.failures.items() if action[0] not in succeeded}
        failures |= {action: failures.get(action, 0) + 1 for action in failed}
        return Echoes(
            recent=recent,
            failed_outputs=self.failed_outputs | {result.digest for _, result in failed},
            failures=failures,
            same_failures=max((failures[action] for action in failed), default=0),
            warned_of_window=self.warned_of_window and sum(recent) > ECHO_WINDOW // 2,
        )

    @property
    def is_loop(self) -> bool:
        return sum(self.recent) == ECHO_WINDOW or self.same_failures >= SAME_FAILURES_TO_END

    @property
    def needs_warning(self) -> bool:
        if self.warned_of_window:
            return False
        return sum(self.recent) >= ECHOES_TO_WARN or self.same_failures == SAME_FAILURES_TO_WARN


@dataclass(frozen=True)
class FinishWatch:
    """The state of the watch. It is immutable: each change returns a new one."""

    rules: WatchRules
    base: str
    tree: str
    seen: frozenset[str]  # every tree that the run has had
    idle_counters: IdleCounters = IdleCounters()
    echoes: Echoes = Echoes()
    ended_turn: bool = False
    progressed: bool = False
    green: frozenset[str] = frozenset()  # trees that the verifier passed
    red: frozenset[str] = frozenset()  # trees that the verifier refused
    seen_passing: frozenset[str] = frozenset()  # trees on which the engine saw `run_checks` pass
    nudged_about: frozenset[str] = frozenset()
    stop_nudges: int = 0  # nudges for ending a turn, which progress does not give back
    reminded: bool = False  # since the last progress
    reminders: int = 0
    warned: bool = False  # the research warning has been sent

    @classmethod
    def start(cls, rules: WatchRules, base: str, tree: str) -> "FinishWatch":
        """Return the watch for a new run. `tree` differs from `base` if it takes over earlier work."""
        return cls(rules, base, tree, seen=frozenset({base, tree}))

    def after(self, step: Step) -> "FinishWatch":
        """Return the watch after one more iteration."""
        trees = {step.tree, *(check.tree for check in step.checks)}
        progress = not trees <= self.seen
        return replace(
            self,
            tree=step.tree,
            seen=self.seen | trees,
            idle_counters=IdleCounters() if progress else self._counters_after(step),
            echoes=self.echoes.after(step.actions, frozenset() if progress else self.idle_counters.actions),
            ended_turn=step.ended_turn,
            reminded=self.reminded and not progress,
            progressed=self.progressed or progress,
            seen_passing=self.seen_passing | {check.tree for check in step.checks if check.passed},
        )

    def _counters_after(self, step: Step) -> IdleCounters:
        """Count a step that made no progress. It repeats if each action has had the same result before."""
        idle_counters = self.idle_counters
        repeated = step.actions <= idle_counters.actions
        knows_it_passes = step.tree in self.seen_passing and step.tree not in self.nudged_about
        out_of_patience = idle_counters.iterations + 1 > self.rules.patience
        is_idle = repeated or knows_it_passes or out_of_patience
        is_looping = repeated and step.tree not in self.green
        return replace(
            idle_counters,
            iterations=idle_counters.iterations + 1,
            actions=idle_counters.actions | step.actions,
            idle=idle_counters.idle + int(is_idle),
            repeats_in_a_row=idle_counters.repeats_in_a_row + 1 if is_looping else 0,
        )

    @property
    def needs_verdict(self) -> bool:
        """Whether to verify the present tree before `decide`. No tree is verified twice, nor the base."""
        return self._stalled and self.tree not in self.green | self.red | {self.base}

    def with_verdict(self, *, green: bool) -> "FinishWatch":
        """Record the verifier's verdict on the present tree."""
        return replace(self, green=self.green | {self.tree}) if green else self.refused(self.tree)

    def refused(self, tree: str) -> "FinishWatch":
        """Mark a tree as red. A flaky gate can refuse a tree that it has passed; the later verdict wins."""
        return replace(self, red=self.red | {tree}, green=self.green - {tree})

    def decide(self) -> tuple["FinishWatch", Move]:
        """Return the next state and the move: a prompt to send, a failure that ends the run, or None."""
        if self.tree in self.green:
            return self._nudge() if self._stalled else (self, None)
        if self.ended_turn:
            if self.reminded or self.reminders == MAX_REMINDERS:
                return self, FailureMode.STOPPED_WITHOUT_FINISH
            return replace(self, reminded=True, reminders=self.reminders + 1), Prompt.REMINDER
        if self.idle_counters.repeats_in_a_row >= self.rules.loop_iterations or self.echoes.is_loop:
            return self, FailureMode.LOOP
        if self.echoes.needs_warning:
            warned = replace(self.echoes, warned_of_window=sum(self.echoes.recent) >= ECHOES_TO_WARN)
            return replace(self, echoes=warned), Prompt.LOOP_WARNING
        if not self.progressed:
            if self.idle_counters.iterations >= self.rules.max_research_iterations:
                return self, FailureMode.LOOP
            if not self.warned and self.idle_counters.iterations >= self.rules.max_research_iterations // 2:
                return replace(self, warned=True), Prompt.RESEARCH_WARNING
        return self, None

    @property
    def _stalled(self) -> bool:
        return self.ended_turn or self.idle_counters.idle >= self.rules.spin_iterations

    @property
    def is_out_of_nudges(self) -> bool:
        return self.idle_counters.nudges + self.stop_nudges >= self.rules.max_nudges

    def _nudge(self) -> tuple["FinishWatch", Move]:
        if self.is_out_of_nudges:
            return self, FailureMode.FINISH_DISCIPLINE
        nudged = replace(
            self,
            idle_counters=replace(
                self.idle_counters, idle=0, nudges=self.idle_counters.nudges + (not self.ended_turn)
            ),
            stop_nudges=self.stop_nudges + self.ended_turn,
            nudged_about=self.nudged_about | {self.tree},
        )
        return nudged, Prompt.NUDGE
