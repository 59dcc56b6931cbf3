"""A native lane's own keys."""

import re
from typing import Annotated, Literal

from pydantic import Field

from engines.provider import Address, AnyCase, ProviderSettings

Danger = Literal["history", "files", "cloud", "cluster", "infrastructure", "database"]


class NativeSettings(ProviderSettings):
    base_url: Address
    model: str = Field(min_length=1)
    context_tokens: int = Field(128_000, ge=1)
    max_output_tokens: int | None = Field(None, ge=1)
    command_lifetime_seconds: float = Field(1800, gt=0)
    allow: tuple[Annotated[Danger, AnyCase], ...] = ()
    deny: tuple[re.Pattern[str], ...] = ()
