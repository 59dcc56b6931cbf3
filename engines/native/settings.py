"""A native lane's own keys."""

import re
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, Field, JsonValue

from engines.guard import GuardSettings
from engines.provider import Address, ProviderSettings

_OWN_FIELDS = {"model", "messages", "input", "system", "instructions", "tools"}


def _extra_body(fields: dict[str, JsonValue]) -> dict[str, JsonValue]:
    if taken := sorted(_OWN_FIELDS.intersection(fields)):
        raise ValueError(f"must not set {', '.join(taken)}, which the engine fills in")
    return fields


def _extra_headers(headers: dict[str, str]) -> dict[str, str]:
    for name, value in headers.items():
        if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            raise ValueError(f"{name!r} is not the name of a header")
        if not (value.isascii() and value.isprintable()):
            raise ValueError(f"the value of {name} must be one line of ASCII text")
    return {name: value.strip() for name, value in headers.items()}


class NativeSettings(ProviderSettings, GuardSettings):
    base_url: Address
    model: str  # `init` leaves it empty if the endpoint cannot be asked, and no run starts until it is set
    context_tokens: int = Field(128_000, ge=1)
    max_output_tokens: int | None = Field(None, ge=1)
    extra_body: Annotated[dict[str, JsonValue], AfterValidator(_extra_body)] = Field(default_factory=dict)
    extra_headers: Annotated[dict[str, str], AfterValidator(_extra_headers)] = Field(default_factory=dict)
    command_lifetime_seconds: float = Field(1800, gt=0)

    def headers(self, environment: Mapping[str, str]) -> dict[str, str]:
        return super().headers(environment) | self.extra_headers
