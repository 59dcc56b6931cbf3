"""The fields by which a Chat Completions request is limited and counted, on which servers disagree."""

from dataclasses import dataclass, replace
from typing import Any

LIMIT_FIELDS = "max_tokens", "max_completion_tokens"
REJECTIONS = 400, 413, 422  # the statuses by which a server objects to what is in a request


@dataclass(frozen=True)
class ChatDialect:
    """What one server takes. The native engine and the gateway learn it from the server's errors.

    The limit is `max_tokens` until a server asks for `max_completion_tokens`, as OpenAI's reasoning
    models do. The other order is not safe: DeepSeek and Ollama ignore the newer name, so no cap would bind.
    """

    limit_field: str = "max_tokens"
    takes_stream_options: bool = True

    @classmethod
    def expected_at(cls, host: str) -> "ChatDialect":
        return cls("max_completion_tokens") if host == "api.openai.com" else cls()

    @property
    def stream_fields(self) -> dict[str, Any]:
        """What asks for the usage of a stream. Mistral, which may refuse this, sends it unasked."""
        return {"stream_options": {"include_usage": True}} if self.takes_stream_options else {}

    def after(self, error: str) -> "ChatDialect":
        """Return the dialect that avoids what the error objects to. That is this one if there is no other."""
        return replace(
            self,
            limit_field="max_completion_tokens" if "max_completion_tokens" in error else self.limit_field,
            takes_stream_options=self.takes_stream_options and "stream_options" not in error,
        )
