"""The weekly review at a terminal: each item once, with one key for each decision."""

import shutil
import time
from collections import Counter, deque
from collections.abc import Mapping
from dataclasses import dataclass

from dispatcher.cli.keyboard import END_OF_INPUT, read_key, read_line
from dispatcher.cli.terminal import say
from dispatcher.decisions.seen import Outdated
from dispatcher.domain.text import counted, strip_controls
from dispatcher.domain.weekly import Choice, Section
from dispatcher.errors import DispatcherError
from dispatcher.operations import weekly
from dispatcher.operations.session import Session
from dispatcher.operations.weekly import Decided, Shown, WeeklyReview
from dispatcher.views.lists import wrapped
from dispatcher.views.weekly import HEADINGS, card

_KEYS = {
    "k": Choice.KEEP,
    "n": Choice.NEXT,
    "i": Choice.INBOX,
    "c": Choice.CLARIFY,
    "a": Choice.ANSWER,
    "r": Choice.REVIEW,
    "w": Choice.WAIT,
    "s": Choice.SOMEDAY,
    "f": Choice.DEFER,
    "t": Choice.DUE,
    "d": Choice.DONE,
    "x": Choice.DROP,
}
_SAME_KEYS = {" ": "k", END_OF_INPUT: "q"}
_QUESTIONS = {
    Choice.ANSWER: "What is your answer?",
    Choice.WAIT: "What does it wait for?",
    Choice.DEFER: "Until when? (friday, 2w, 1 march, none)",
    Choice.DUE: "When is it due? (friday, 2w, 1 march, none)",
}
_OTHER_KEYS = "At any item, u undoes, Tab goes to the next list, and q quits."


@dataclass(frozen=True)
class _Step:
    number: int
    section: Section
    item_id: str


class Walk:
    """Each decision is carried out when its key is pressed, so stopping at any point loses none."""

    def __init__(self, session: Session, review: WeeklyReview) -> None:
        first: dict[str, Section] = {}
        for section, items in review.sections.items():
            for listed in items if section.needs_decisions else ():
                first.setdefault(listed.item.id, section)
        self._session = session
        self._pending = deque(_Step(n, first[item_id], item_id) for n, item_id in enumerate(first, 1))
        self._counts = Counter(first.values())
        self._undoable: list[tuple[_Step, Decided]] = []
        self._decisions = 0

    def run(self) -> None:
        if not self._pending:
            say("No item needs a decision.")
            return
        counts = ", ".join(f"{count} {section}" for section, count in self._counts.items())
        say(wrapped(f"To go through: {counts}.\n{_OTHER_KEYS}", _width()))
        try:
            self._go_through()
        finally:
            say(f"\nYou decided on {self._decisions} of {counted(self._counts.total(), 'item')}.")

    def _go_through(self) -> None:
        section = None
        while self._pending:
            step = self._pending[0]
            if step.section is not section:
                section = step.section
                say(f"\n== {HEADINGS[section]} ({self._counts[section]}) ==")
            if not (shown := self._show(step)):
                self._pending.popleft()
            elif not self._ask(step, shown):
                return
            if self._undoable and not self._pending:
                say("\nThat was the last item. u undoes, and any other key ends the review.")
                if self._read_key({}) == "u":
                    self._undo()

    def _show(self, step: _Step) -> Shown | None:
        """Show the item as it is now, unless it is gone."""
        try:
            shown = weekly.look_at(self._session, step.item_id)
        except DispatcherError as error:
            _remark(f"Item {step.item_id} is passed over: {error}")
            return None
        if not shown.listed.is_open:
            _remark(f"Item {step.item_id} has been closed meanwhile.")
            return None
        say(f"\n{card(shown, time.time(), _width(), f'[{step.number}/{self._counts.total()}]')}")
        say(wrapped("  ".join(f"{key} {choice}" for key, choice in _keys_for(shown).items()), _width()))
        return shown

    def _ask(self, step: _Step, shown: Shown) -> bool:
        """Read keys until there is something else to show. Return False to quit."""
        keys = _keys_for(shown)
        while (key := self._read_key(keys)) != "q":
            if key == "\t":
                self._pending = deque(each for each in self._pending if each.section is not step.section)
                return True
            if key == "u":
                if self._undo():
                    return True
            elif key not in keys:
                _remark(f"The keys for this item are {', '.join(keys)}.\n{_OTHER_KEYS}")
            elif self._decide(step, shown, keys[key]):
                return True
        return False

    def _decide(self, step: _Step, shown: Shown, choice: Choice) -> bool:
        """Return False if the item is as it was shown, and still needs a decision."""
        question = _QUESTIONS.get(choice)
        while True:
            text = strip_controls(read_line(f"  {question} ", self._session.stop)) if question else ""
            if question and not text:
                return False
            try:
                decided = weekly.decide(self._session, shown, choice, text)
            except Outdated:
                _remark("It has changed since it was shown, so nothing was done.")
                return True
            except DispatcherError as error:
                _remark(f"{error}. An empty line goes back." if question else str(error))
                if question:
                    continue
                return False
            self._pending.popleft()
            self._undoable.append((step, decided))
            self._decisions += 1
            if decided.message:
                _remark(decided.message)
            return True

    def _undo(self) -> bool:
        """Take back the last decision, so that its item comes next. Return whether that was done."""
        if not self._undoable:
            _remark("There is nothing to undo.")
            return False
        step, decided = self._undoable.pop()
        try:
            weekly.undo(self._session, decided)
        except DispatcherError as error:
            _remark(f"That was not undone: {error}")
            return False
        self._pending.appendleft(step)
        self._decisions -= 1
        _remark(f"Undone: {decided.choice}, on item {step.item_id}.")
        return True

    def _read_key(self, keys: Mapping[str, Choice]) -> str:
        typed = read_key("> ", self._session.stop).lower()
        key = _SAME_KEYS.get(typed, typed)
        say(keys.get(key, ""))
        return key


def _keys_for(shown: Shown) -> dict[str, Choice]:
    return {key: choice for key, choice in _KEYS.items() if choice in shown.choices}


def _remark(text: str) -> None:
    say(wrapped(text, _width(), "  "))


def _width() -> int:
    return shutil.get_terminal_size().columns
