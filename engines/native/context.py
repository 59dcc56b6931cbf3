"""Keeping a conversation inside the model's window: old tool output goes first, and then old steps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from jinja2 import Template

from engines.contract import Host
from engines.native.conversation import Conversation, Json, Reply, Step, user_message
from engines.native.endpoint import Endpoint, Overflow
from engines.native.outputs import Outputs
from engines.native.settings import NativeSettings
from engines.native.tokens import Gauge, estimate
from engines.tools import action

_SUMMARISE: Template = Template(Path(__file__).with_name("summarise.j2").read_text(encoding="utf-8"))
_NOTE_TAKER = "You keep notes for a software engineer whose memory is about to be cleared."
_LATEST_STEPS = 3
# All in tokens.
_SHORTEST_REPLY, _LONGEST_NOTES, _LONGEST_REPLY = 256, 2_000, 16_000
_TRIMMED_OUTPUT, _SHORTEST_OUTPUT, _LONGEST_OUTPUT = 24, 120, 8_000
# Compacting changes the start of the conversation and so spoils the cache. It had better last a while.
_ROOMY = 0.8


class WindowTooSmall(Exception):
    pass


class Context:
    def __init__(
        self,
        talk: Conversation,
        endpoint: Endpoint,
        outputs: Outputs,
        host: Host,
        settings: NativeSettings,
    ) -> None:
        window, reply = settings.context_tokens, settings.max_output_tokens
        self.compactions = 0
        self._talk = talk
        self._endpoint = endpoint
        self._outputs = outputs
        self._host = host
        self._window = window
        self._reply = reply or min(window // 4, _LONGEST_REPLY)
        self._is_reply_set = reply is not None
        self._full = window - min(self._reply, window // 2)
        self._gauge = Gauge()

    @property
    def output_limit(self) -> int:
        """For all the results of one reply, so that the latest steps take well under half of the room."""
        return max(min(self._full // 8, _LONGEST_OUTPUT), _SHORTEST_OUTPUT)

    def ask(self) -> Reply:
        if self._fill() > self._full:
            self._compact()
        while True:
            request, fill = self._talk.request(self._endpoint.api), self._fill()
            try:
                if (room := self._window - fill) < _SHORTEST_REPLY:
                    raise Overflow(f"they take about {fill:,} tokens, and context_tokens is {self._window:,}")
                reply = self._endpoint.ask(request, fill, min(self._reply, room), is_firm=self._is_reply_set)
            except Overflow as overflow:
                # The window is smaller than the lane says, though no smaller than what it has taken before.
                self._full = min(self._full, max(int(fill * _ROOMY), self._gauge.largest))
                if not (self._compact(forced=True) or self._ask_for_less() or self._shorten_latest()):
                    raise WindowTooSmall(
                        f"The model's window is too small for the brief and the latest step: {overflow}"
                    ) from None
            else:
                if reply.usage and reply.usage.input_tokens:
                    self._gauge.learn(request, reply.usage.input_tokens)
                return reply

    def _fill(self, without: int = 0) -> int:
        return self._gauge.read(
            replace(self._talk, steps=self._talk.steps[without:]).request(self._endpoint.api)
        )

    def _compact(self, *, forced: bool = False) -> bool:
        """False if there was nothing left to take out."""
        talk, before = self._talk, self._fill()
        trimmed, dropped = self._shorten(talk.steps[:-_LATEST_STEPS], _TRIMMED_OUTPUT), 0
        if self._fill() > self._full * _ROOMY or (forced and not trimmed):
            # All but the latest steps, and of those only as many as must go. The very last always stays.
            counts = range(max(len(talk.steps) - _LATEST_STEPS, 1), len(talk.steps))
            dropped = next((n for n in counts if self._fill(without=n) <= self._full), max(counts, default=0))
        if not forced and self._fill(without=dropped) > 0.95 * self._fill():
            dropped = 0  # the notes would be as long
        if dropped:
            talk.drop(dropped, self._summary(talk.steps[:dropped]))
        if trimmed or dropped:
            self.compactions += 1
            done = f"trimmed {trimmed} outputs and summarised {dropped} steps"
            self._host.log("note", f"Context: {done}, from about {before:,} tokens to {self._fill():,}.")
        return bool(trimmed or dropped)

    def _ask_for_less(self) -> bool:
        """Some servers count the longest reply against the window."""
        longer, self._reply = self._reply, min(self._reply, max(self._reply // 4, 4 * _SHORTEST_REPLY))
        return self._reply < longer

    def _shorten_latest(self) -> bool:
        """The last resort. The model has not seen these results yet, so it loses nothing that it knew."""
        latest = self._talk.steps[-1:]
        longest = max((estimate(e.result.text) for step in latest for e in step.exchanges), default=0)
        return self._shorten(latest, max(longest // 2, _SHORTEST_OUTPUT)) > 0

    def _shorten(self, steps: Sequence[Step], tokens: int) -> int:
        count = 0
        for exchange in (
            e for step in steps for e in step.exchanges if estimate(e.result.text) > 3 * tokens // 2
        ):
            if len(text := self._outputs.excerpt(exchange.output, tokens)) < len(exchange.result.text):
                exchange.result, count = replace(exchange.result, text=text), count + 1
        return count

    def _summary(self, steps: Sequence[Step]) -> str:
        """Asked with no tools, from a plain account that is cut to fit. If that fails, the bare calls do."""
        talk, longest = self._talk, min(max(self._full // 10, _SHORTEST_REPLY), self._reply, _LONGEST_NOTES)

        def request(account: str) -> Json:
            text = _SUMMARISE.render(brief=talk.brief, notes=talk.notes, account=account, words=longest // 2)
            return self._endpoint.api.request(_NOTE_TAKER, [user_message(text)], ())

        tokens = self._full - self._gauge.read(request(""))
        while self._gauge.read(asking := request(self._account(steps, tokens))) > self._full and tokens > 0:
            tokens = tokens * 3 // 4
        try:
            notes = self._endpoint.ask(asking, self._gauge.read(asking), longest, is_firm=True).text.strip()
        except Overflow:
            notes = ""
        calls = (action(e.call.name, e.call.arguments)[:100] for step in steps for e in step.exchanges)
        return notes[: longest * 4] or "\n".join([talk.notes, "I went on with:", *calls])[-longest * 2 :]

    def _account(self, steps: Sequence[Step], tokens: int) -> str:
        """With the outputs as they were before they were trimmed, each in an equal share of the room."""
        share = max(tokens // (sum(len(step.exchanges) + 1 for step in steps) + 1), _TRIMMED_OUTPUT)

        def entries() -> Iterator[str]:
            for step in steps:
                if step.reply.text.strip():
                    yield f"You said: {step.reply.text.strip()[: 4 * share]}"
                for exchange in step.exchanges:
                    call = action(exchange.call.name, exchange.call.arguments)
                    yield f"You called: {call[: 2 * share + 100]}"
                    yield f"It gave: {self._outputs.excerpt(exchange.output, share)}"

        return "\n".join(entries())[-4 * tokens :] if tokens > 0 else ""
