"""Keeping a conversation inside the model's window: old tool output goes first, and then old turns.

The model's notes replace the old turns, with git's list of the changed files. The brief, every message from
the worker and the latest turns stay word for word. Trimmed output can still be had with `read_output`.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from jinja2 import Template

from engines.contract import Host
from engines.native.apis.contract import Reply
from engines.native.conversation import Conversation, Turn, user_message
from engines.native.endpoint import Endpoint, Rejected, StaleReasoning, WindowTooSmall
from engines.native.tokens import Gauge, estimate
from engines.native.tools.outputs import Outputs
from engines.native.window import SMALLEST_WINDOW, TruncationDetector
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
# Compact to this share of the limit. Each compaction spoils the provider's cache, so it should last a while.
_TARGET_FRACTION = 0.8


@dataclass
class Compactor:
    """Sends the conversation to the model, and first shortens it whenever it would not fit."""

    conversation: Conversation
    endpoint: Endpoint
    outputs: Outputs
    host: Host
    window: int
    max_output_tokens: int | None  # the lane's own limit on a reply
    system_for: Callable[[int], str]  # the system prompt for a window, in case this one proves smaller
    compactions: int = 0
    _gauge: Gauge = field(default_factory=Gauge)
    _detector: TruncationDetector = field(default_factory=TruncationDetector)
    _is_edited: bool = True  # since the last request, other than at its end
    _refused_tokens: int = 0  # the size of the last request that was refused, where a smaller one was taken

    def __post_init__(self) -> None:
        self._reply_tokens = self.max_output_tokens or _LONGEST_REPLY
        self._input_limit = self.window
        self._set_window(self.window)

    @property
    def room_for_results(self) -> int:
        """Tokens for all results of one reply: a quarter of what is free, or a twelfth of the limit."""
        return max((self._input_limit - self._gauge.latest) // 4, self._input_limit // 12, _SHORTEST_OUTPUT)

    def ask(self) -> Reply:
        """Return the model's next reply. Raises `WindowTooSmall` if nothing can make the request fit."""
        self._make_room()
        try:
            return self._send()
        except Rejected as rejected:
            refused_tokens = self._request_tokens()
            reply = self._send_smaller(rejected)
            self._learn_limit(refused_tokens)
            return reply

    def _make_room(self) -> None:
        """Shorten the request until it fits in the window as that is known."""
        if self._request_tokens() > self._input_limit:
            self._compact(self._input_limit)
        while (tokens := self._request_tokens()) > self.window - _SHORTEST_REPLY:
            has_shrunk = self._compact(self._input_limit, forced=True) or self._shorten_latest()
            if not (has_shrunk or self._shorten_system(tokens // 2)):
                raise WindowTooSmall(f"they take about {tokens:,} tokens, and the window has {self.window:,}")

    def _send(self) -> Reply:
        request = partial(self.conversation.request, self.endpoint.api)
        tokens = self._request_tokens()
        longest = min(self._reply_tokens, self.window - tokens)
        try:
            reply = self.endpoint.ask(request, tokens, longest, is_firm=bool(self.max_output_tokens))
        except StaleReasoning:
            if not self._drop_all_reasoning():
                raise
            self._is_edited = True
            return self._send()
        self._check_token_count(reply)
        return reply

    def _send_smaller(self, rejected: Rejected) -> Reply:
        """Find out whether a request was refused for its size, by sending a smaller one.

        Each provider has its own words for an overflow, so they are not relied on. If a size that the server
        has taken before is refused too, size is not the cause, and the first error is raised.
        """
        tokens = self._request_tokens()
        is_large = tokens > SMALLEST_WINDOW
        ways: list[tuple[bool, Callable[[], bool]]] = [
            (is_large, partial(self._shrink_to, min(tokens, self._gauge.largest))),
            (rejected.had_reply_limit, self._lower_reply_limit),
            (is_large, partial(self._shorten_system, tokens // 2)),
            (rejected.had_reply_limit, self._lower_reply_limit),  # to a size that hinders the work
        ]
        for could_help, shrink in ways:
            if could_help and shrink():
                self.host.log("note", f"A smaller request is sent, after this error: {rejected}")
                with suppress(Rejected):
                    return self._send()
                if self._request_tokens() <= self._gauge.largest:
                    break
        raise rejected.final_error from None

    def _shrink_to(self, limit: int) -> bool:
        """Bring the conversation as near to `limit` as it can be. Return whether anything was taken out."""
        has_shrunk = self._compact(limit, forced=True)
        while self._request_tokens() > limit and self._shorten_latest():
            has_shrunk = True
        return has_shrunk

    def _learn_limit(self, refused_tokens: int) -> None:
        """Lower the limit once two requests have been refused that were larger than any that was taken.

        One is too little, since a passing fault also seems to be cured by the smaller request.
        """
        smaller = min(self._refused_tokens, refused_tokens)
        self._refused_tokens = refused_tokens
        if smaller > self._gauge.largest:
            likely_limit = max(int(smaller * _TARGET_FRACTION), self._gauge.largest)
            self._input_limit = min(self._input_limit, likely_limit)

    def _drop_all_reasoning(self) -> bool:
        """Reduce each earlier reply to its text and its calls. Return whether any reply changed."""
        api = self.endpoint.api
        return self.conversation.rewrite_replies(lambda reply: api.assistant(reply.text, reply.calls))

    def _check_token_count(self, reply: Reply) -> None:
        """Learn from the provider's count of the request, which also shows whether it read all of it."""
        conversation = self.conversation
        count = reply.input_tokens
        # After a user message, many chat templates leave out the reasoning of earlier replies.
        is_comparable = conversation.turns and not (self._is_edited or conversation.turns[-1].told)
        added = conversation.turns[-1].texts() if is_comparable else None
        self._is_edited = False
        if not self._detector.is_truncated(count, conversation.texts(), added):
            self._gauge.learn(conversation.request(self.endpoint.api), count)
            return
        window = max(count, self._gauge.largest)
        if window < self.window:
            self.host.warn(
                f"The server truncated the conversation in silence, so its window is smaller than the lane's "
                f"context_tokens. The run went on with about {window:,} tokens. Set context_tokens to the "
                "server's window, or give the server a larger one."
            )
            self._set_window(window)
            self._shorten_system(window)

    def _set_window(self, window: int) -> None:
        self.window = window
        if not self.max_output_tokens:
            self._reply_tokens = min(self._reply_tokens, window // 4)
        self._input_limit = min(self._input_limit, window - min(self._reply_tokens, window // 2))

    def _shorten_system(self, window: int) -> bool:
        system = self.system_for(window)
        if len(system) >= len(self.conversation.system):
            return False
        self.conversation.system = system
        self._note_edit()
        return True

    def _note_edit(self) -> None:
        """Record an edit to the history, and drop the thinking blocks, which Claude refuses after one."""
        self.conversation.rewrite_replies(self.endpoint.api.after_edit)
        self._is_edited = True

    def _request_tokens(self, without: int = 0) -> int:
        """Estimate the size of the next request, without that many of the oldest turns."""
        conversation = replace(self.conversation, turns=self.conversation.turns[without:])
        return self._gauge.read(conversation.request(self.endpoint.api))

    def _compact(self, limit: int, *, forced: bool = False) -> bool:
        """Trim old outputs and, if need be, summarise old turns. Return whether anything was taken out."""
        conversation = self.conversation
        before = self._request_tokens()
        trimmed = self._shorten(conversation.turns[:-_LATEST_TURNS], _TRIMMED_OUTPUT)
        dropped = 0
        if self._request_tokens() > limit * _TARGET_FRACTION or (forced and not trimmed):
            # Drop all but the latest turns, and of those only as many as must go. The last always stays.
            counts = range(max(len(conversation.turns) - _LATEST_TURNS, 1), len(conversation.turns))
            fitting = (n for n in counts if self._request_tokens(without=n) <= limit)
            dropped = next(fitting, max(counts, default=0))
        if not forced and self._request_tokens(without=dropped) > 0.95 * self._request_tokens():
            dropped = 0  # the notes would be as long
        if dropped:
            conversation.drop(dropped, self._summary(conversation.turns[:dropped], limit))
        if trimmed or dropped:
            self.compactions += 1
            conversation.changed_files = self.host.changed_files()
            self._note_edit()
            done = f"trimmed {trimmed} outputs and summarised {dropped} steps"
            after = self._request_tokens()
            self.host.log("note", f"Context: {done}, from about {before:,} tokens to {after:,}.")
        return bool(trimmed or dropped)

    def _lower_reply_limit(self) -> bool:
        """Lower the reply limit, which some servers count against the window. Return whether it fell."""
        before = self._reply_tokens
        self._reply_tokens = min(before, max(before // 4, 4 * _SHORTEST_REPLY))
        return self._reply_tokens < before

    def _shorten_latest(self) -> bool:
        """Shorten the latest turn's results, as a last resort. The model has not seen them yet."""
        latest = self.conversation.turns[-1:]
        longest = max((estimate(e.result.text) for turn in latest for e in turn.exchanges), default=0)
        return self._shorten(latest, max(longest // 2, _SHORTEST_OUTPUT)) > 0

    def _shorten(self, turns: Sequence[Turn], tokens: int) -> int:
        """Cut the long results of these turns to about `tokens` each, and return how many were cut."""
        count = 0
        for exchange in (e for turn in turns for e in turn.exchanges):
            if estimate(exchange.result.text) <= 3 * tokens // 2:
                continue
            text = self.outputs.excerpt(exchange.output, tokens)
            if len(text) < len(exchange.result.text):
                exchange.result = replace(exchange.result, text=text)
                count += 1
        return count

    def _summary(self, turns: Sequence[Turn], limit: int) -> str:
        """Return notes on these turns, which the model writes from a transcript that is cut to fit.

        The request offers no tools. If it is refused or gives nothing, a list of the calls serves as the
        notes.
        """
        conversation = self.conversation
        longest = min(max(limit // 10, _SHORTEST_REPLY), self._reply_tokens, _LONGEST_NOTES)

        def request(account: str) -> Json:
            text = _SUMMARISE.render(
                brief=conversation.brief, notes=conversation.notes, account=account, words=longest // 2
            )
            return self.endpoint.api.request(_NOTE_TAKER, [user_message(text)], ())

        tokens = limit - self._gauge.read(request(""))
        summary_request = request(self._transcript(turns, tokens))
        while self._gauge.read(summary_request) > limit and tokens > 0:
            tokens = tokens * 3 // 4
            summary_request = request(self._transcript(turns, tokens))
        try:
            rebuilt = partial(request, self._transcript(turns, tokens))
            reply = self.endpoint.ask(rebuilt, self._gauge.read(summary_request), longest, is_firm=True)
            notes = reply.text.strip()
        except Rejected:
            notes = ""
        calls = (action(e.call.name, e.call.arguments)[:100] for turn in turns for e in turn.exchanges)
        if notes:
            return notes[: longest * 4]
        return "\n".join([conversation.notes, "I went on with:", *calls])[-longest * 2 :]

    def _transcript(self, turns: Sequence[Turn], tokens: int) -> str:
        """Return the turns as plain text. Each original output gets an equal share of `tokens`."""
        share = max(tokens // (sum(len(turn.exchanges) + 1 for turn in turns) + 1), _TRIMMED_OUTPUT)

        def entries() -> Iterator[str]:
            for turn in turns:
                if turn.reply.text.strip():
                    yield f"You said: {turn.reply.text.strip()[: 4 * share]}"
                for exchange in turn.exchanges:
                    call = action(exchange.call.name, exchange.call.arguments)
                    yield f"You called: {call[: 2 * share + 100]}"
                    yield f"It gave: {self.outputs.excerpt(exchange.output, share)}"

        return "\n".join(entries())[-4 * tokens :] if tokens > 0 else ""
