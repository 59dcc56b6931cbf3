"""A conversation with a model, whichever API carries it."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from engines.contract import ToolResult, ToolSpec
from engines.native.apis.contract import Api, Call, Reply
from engines.transport import Json

_GO_ON = "Those are your notes on the steps that no longer fit. Go on from there."
_STILL_STANDS = "You were also told this, and it still stands:"
_CHANGED = "Files that you had changed when your earlier steps were shortened (Added, Modified or Deleted):"
_MOST_CHANGED_FILES = 40


@dataclass
class Exchange:
    """A tool call and its result."""

    call: Call
    result: ToolResult  # as the model is shown it now
    output: int  # the number under which `Outputs` keeps the full text


@dataclass
class Turn:
    """A reply with its results. It is kept or dropped as one, so no call is parted from its result."""

    reply: Reply
    exchanges: list[Exchange]
    told: list[str] = field(default_factory=list)  # the user messages that followed

    def texts(self) -> Iterator[str]:
        """Yield the texts that every server counts as tokens. Reasoning is left out, as some omit it."""
        yield self.reply.text
        for exchange in self.exchanges:
            yield from map(str, exchange.call.valid_arguments.values())
            yield exchange.result.text
        yield from self.told


@dataclass
class Conversation:
    """The messages so far. Between compactions it only grows at its end, so a provider's cache holds."""

    system: str
    brief: str
    tools: Sequence[ToolSpec]
    notes: str = ""  # a summary of the turns that have been dropped
    told_earlier: list[str] = field(default_factory=list)  # the user messages of those turns
    changed_files: Sequence[str] = ()  # at the last compaction
    turns: list[Turn] = field(default_factory=list)

    def request(self, api: Api) -> Json:
        return api.request(self.system, list(self._messages(api)), self.tools)

    def texts(self) -> Iterator[str]:
        yield from (self.system, self.brief, self.notes)
        for turn in self.turns:
            yield from turn.texts()

    def drop(self, count: int, notes: str) -> None:
        """Replace the oldest `count` turns with notes. Their user messages are kept."""
        told = (message for turn in self.turns[:count] for message in turn.told)
        self.told_earlier = list(dict.fromkeys([*self.told_earlier, *told]))
        self.notes = notes
        del self.turns[:count]

    def rewrite_replies(self, messages_for: Callable[[Reply], tuple[Json, ...]]) -> bool:
        """Change how each reply goes back to the model. Return whether any did change."""
        before = [turn.reply for turn in self.turns]
        for turn in self.turns:
            turn.reply = replace(turn.reply, messages=messages_for(turn.reply))
        return before != [turn.reply for turn in self.turns]

    def _messages(self, api: Api) -> Iterator[Json]:
        if self.notes:  # in the model's own voice, since some chat templates need the roles to alternate
            yield user_message(self.brief)
            yield {"role": "assistant", "content": self.notes}
            reminders = [_STILL_STANDS, *self.told_earlier] if self.told_earlier else []
            yield user_message("\n\n".join([_GO_ON, *self._changes(), *reminders]))
        else:
            yield user_message("\n\n".join([self.brief, *self._changes()]))
        for turn in self.turns:
            yield from turn.reply.messages
            yield from api.results([(exchange.call, exchange.result) for exchange in turn.exchanges])
            yield from map(user_message, turn.told)

    def _changes(self) -> list[str]:
        lines = list(self.changed_files[:_MOST_CHANGED_FILES])
        if more := len(self.changed_files) - len(lines):
            lines.append(f"and {more:,} more, which `git status` shows")
        return ["\n".join([_CHANGED, *lines])] if lines else []


def user_message(text: str) -> Json:
    return {"role": "user", "content": text}
