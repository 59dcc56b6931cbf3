"""Keeping a conversation inside the model's window: old tool output goes first, and then old steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from jinja2 import Template

from engines.contract import Host
from engines.native.apis.contract import Reply
from engines.native.conversation import Conversation, Turn, user_message
from engines.native.endpoint import Endpoint, Overflow, StaleReasoning
from engines.native.tokens import Gauge, estimate
from engines.native.tools.outputs import Outputs
from engines.native.window import TruncationDetector
from engines.tools import action
from engines.transport import Json

_SUMMARISE: Template = Template(Path(__file__).with_name("summarise.j2").read_text(encoding="utf-8"))
_NOTE_TAKER = "You keep notes for a software engineer whose memory is about to be cleared."
_LATEST_TURNS = 3
# All in tokens.
_SHORTEST_REPLY = 256
_LONGEST_REPLY = 16_000
_LONGEST_NOTES = 2_000
_TRIMMED_OUTPUT = 24
_SHORTEST_OUTPUT = 120
# Compacting changes the start of the conversation and so spoils the cache. It had better last a while.
_ROOMY = 0.8


class WindowTooSmall(Exception):
    pass


class Compactor:
    def __init__(
        self,
        conversation: Conversation,
        endpoint: Endpoint,
        outputs: Outputs,
        host: Host,
        *,
        window: int,
        reply_tokens: int | None,
        system_for: Callable[[int], str],
    ) -> None:
        """`system_for` gives the system prompt for a window, in case this one turns out to be smaller."""
        self.compactions = 0
        self._conversation = conversation
        self._endpoint = endpoint
        self._outputs = outputs
        self._host = host
        self._system_for = system_for
        self._is_reply_set = reply_tokens is not None
        self._reply = reply_tokens or _LONGEST_REPLY
        self._window = self._full = window
        self._limit_to(window)
        self._gauge = Gauge()
        self._detector = TruncationDetector()
        self._is_edited = True  # since the last request, other than at its end

    @property
    def room_for_results(self) -> int:
        """Tokens for all the results of one reply: a quarter of what is free, or a twelfth of the whole."""
        return max((self._full - self._gauge.latest) // 4, self._full // 12, _SHORTEST_OUTPUT)

    def ask(self) -> Reply:
        if self._fill() > self._full:
            self._compact()
        while True:
            fill = self._fill()
            try:
                reply = self._send(fill)
            except StaleReasoning:
                if not self._conversation.rewrite_replies(
                    lambda r: self._endpoint.api.assistant(r.text, r.calls)
                ):
                    raise
                self._is_edited = True
            except Overflow as overflow:
                # The window is smaller than the lane says, though no smaller than what it has taken before.
                self._full = min(self._full, max(int(fill * _ROOMY), self._gauge.largest))
                has_shrunk = self._compact(forced=True) or self._ask_for_less() or self._shorten_latest()
                if not (has_shrunk or self._shorten_system(fill // 2)):
                    raise WindowTooSmall(
                        f"The model's window is too small for the brief and the latest step: {overflow}"
                    ) from None
            else:
                self._learn(reply)
                return reply

    def _send(self, fill: int) -> Reply:
        room = self._window - fill
        if room < _SHORTEST_REPLY:
            raise Overflow(f"they take about {fill:,} tokens, and the window has {self._window:,}")
        request = partial(self._conversation.request, self._endpoint.api)
        return self._endpoint.ask(request, fill, min(self._reply, room), is_firm=self._is_reply_set)

    def _learn(self, reply: Reply) -> None:
        """Take in the provider's count of the request, which shows whether it read all of it."""
        conversation, count = self._conversation, reply.usage.input_tokens if reply.usage else 0
        # After a user message, many chat templates leave out the reasoning of earlier replies.
        is_comparable = conversation.turns and not (self._is_edited or conversation.turns[-1].told)
        added = conversation.turns[-1].texts() if is_comparable else None
        self._is_edited = False
        if not self._detector.is_truncated(count, conversation.texts(), added):
            self._gauge.learn(conversation.request(self._endpoint.api), count)
            return
        window = max(count, self._gauge.largest)
        if window < self._window:
            self._host.warn(
                f"The server truncated the conversation in silence, so its window is smaller than the lane's "
                f"context_tokens. The run went on with about {window:,} tokens. Set context_tokens to the "
                "server's window, or give the server a larger one."
            )
            self._limit_to(window)
            self._shorten_system(window)

    def _limit_to(self, window: int) -> None:
        self._window = window
        if not self._is_reply_set:
            self._reply = min(self._reply, window // 4)
        self._full = min(self._full, window - min(self._reply, window // 2))

    def _shorten_system(self, window: int) -> bool:
        system = self._system_for(window)
        if len(system) >= len(self._conversation.system):
            return False
        self._conversation.system = system
        self._note_edit()
        return True

    def _note_edit(self) -> None:
        """Claude refuses a thinking block once anything before it has changed, so those have to go."""
        self._conversation.rewrite_replies(self._endpoint.api.after_edit)
        self._is_edited = True

    def _fill(self, without: int = 0) -> int:
        return self._gauge.read(
            replace(self._conversation, turns=self._conversation.turns[without:]).request(self._endpoint.api)
        )

    def _compact(self, *, forced: bool = False) -> bool:
        """False if there was nothing left to take out."""
        conversation, before = self._conversation, self._fill()
        trimmed, dropped = self._shorten(conversation.turns[:-_LATEST_TURNS], _TRIMMED_OUTPUT), 0
        if self._fill() > self._full * _ROOMY or (forced and not trimmed):
            # All but the latest steps, and of those only as many as must go. The very last always stays.
            counts = range(max(len(conversation.turns) - _LATEST_TURNS, 1), len(conversation.turns))
            dropped = next((n for n in counts if self._fill(without=n) <= self._full), max(counts, default=0))
        if not forced and self._fill(without=dropped) > 0.95 * self._fill():
            dropped = 0  # the notes would be as long
        if dropped:
            conversation.drop(dropped, self._summary(conversation.turns[:dropped]))
        if trimmed or dropped:
            self.compactions += 1
            conversation.changed_files = self._host.changed_files()
            self._note_edit()
            done = f"trimmed {trimmed} outputs and summarised {dropped} steps"
            self._host.log("note", f"Context: {done}, from about {before:,} tokens to {self._fill():,}.")
        return bool(trimmed or dropped)

    def _ask_for_less(self) -> bool:
        """Some servers count the longest reply against the window."""
        longer, self._reply = self._reply, min(self._reply, max(self._reply // 4, 4 * _SHORTEST_REPLY))
        return self._reply < longer

    def _shorten_latest(self) -> bool:
        """The last resort. The model has not seen these results yet, so it loses nothing that it knew."""
        latest = self._conversation.turns[-1:]
        longest = max((estimate(e.result.text) for turn in latest for e in turn.exchanges), default=0)
        return self._shorten(latest, max(longest // 2, _SHORTEST_OUTPUT)) > 0

    def _shorten(self, turns: Sequence[Turn], tokens: int) -> int:
        count = 0
        for exchange in (
            e for turn in turns for e in turn.exchanges if estimate(e.result.text) > 3 * tokens // 2
        ):
            if len(text := self._outputs.excerpt(exchange.output, tokens)) < len(exchange.result.text):
                exchange.result, count = replace(exchange.result, text=text), count + 1
        return count

    def _summary(self, turns: Sequence[Turn]) -> str:
        """Asked with no tools, from a plain account that is cut to fit. If that fails, the bare calls do."""
        conversation, longest = (
            self._conversation,
            min(max(self._full // 10, _SHORTEST_REPLY), self._reply, _LONGEST_NOTES),
        )

        def request(account: str) -> Json:
            text = _SUMMARISE.render(
                brief=conversation.brief, notes=conversation.notes, account=account, words=longest // 2
            )
            return self._endpoint.api.request(_NOTE_TAKER, [user_message(text)], ())

        tokens = self._full - self._gauge.read(request(""))
        while self._gauge.read(asking := request(self._account(turns, tokens))) > self._full and tokens > 0:
            tokens = tokens * 3 // 4
        try:
            rebuilt = partial(request, self._account(turns, tokens))
            notes = self._endpoint.ask(rebuilt, self._gauge.read(asking), longest, is_firm=True).text.strip()
        except Overflow:
            notes = ""
        calls = (action(e.call.name, e.call.arguments)[:100] for turn in turns for e in turn.exchanges)
        return (
            notes[: longest * 4] or "\n".join([conversation.notes, "I went on with:", *calls])[-longest * 2 :]
        )

    def _account(self, turns: Sequence[Turn], tokens: int) -> str:
        """With the outputs as they were before they were trimmed, each in an equal share of the room."""
        share = max(tokens // (sum(len(turn.exchanges) + 1 for turn in turns) + 1), _TRIMMED_OUTPUT)

        def entries() -> Iterator[str]:
            for turn in turns:
                if turn.reply.text.strip():
                    yield f"You said: {turn.reply.text.strip()[: 4 * share]}"
                for exchange in turn.exchanges:
                    call = action(exchange.call.name, exchange.call.arguments)
                    yield f"You called: {call[: 2 * share + 100]}"
                    yield f"It gave: {self._outputs.excerpt(exchange.output, share)}"

        return "\n".join(entries())[-4 * tokens :] if tokens > 0 else ""
