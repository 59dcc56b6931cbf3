"""How each program stores its login, and how it asks for a renewal."""

import base64
import contextlib
import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, ClassVar

from pydantic import BaseModel, Field

from engines.programs import Json

_OPENAI_URL = "https://auth.openai.com/oauth/token"
_OPENAI_CLIENT = "app_EMoamEEZ73f0CkXaXp7hrann"
_CLAUDE_URL = "https://platform.claude.com/v1/oauth/token"
_CLAUDE_CLIENT = "9d1c250a-e61b-44d9-88ed-5944d1962f5e"
_XAI_URL = "https://auth.x.ai/oauth2/token"
_XAI_CLIENT = "b1a00492-073a-47ea-816f-4c329264a828"
_GITLAB_CLIENT = "1d89f9fdb23ee96d4e603201f6861dab6e143c5c3c00469a018a2d94bdc03d4e"
_REFRESH_KEYS = "refreshToken", "refresh_token", "refresh"


@dataclass(frozen=True)
class Grant:
    """An OAuth login that can be renewed."""

    key: str  # of its entry in the file
    refresh_token: str = field(repr=False)
    expires_at: float  # of its access token
    url: str
    client_id: str
    scope: str = ""


class Tokens(BaseModel):
    """A token endpoint's answer."""

    access_token: str = Field(min_length=1, repr=False)
    refresh_token: str | None = Field(None, repr=False)  # if there is none, the old one stays valid
    id_token: str | None = Field(None, repr=False)
    expires_in: float | None = None

    @property
    def expires_at_ms(self) -> int:
        return int((time.time() + (self.expires_in or 3600)) * 1000)


@dataclass(frozen=True)
class LoginFile:
    """A JSON file of logins. The worker renews none of them, unless a subclass says how."""

    path: Path
    posts_json: ClassVar[bool] = True  # or else a form
    lock_name: ClassVar[str | None] = None  # a folder that the program makes beside it while it renews
    token_keys: ClassVar[tuple[str, str, str]]  # those of a grant's access token, refresh token and expiry

    def read(self) -> Json | None:
        """Return the file's content, or None if it is missing or half written."""
        try:
            document = json.loads(self.path.read_bytes())
        except (OSError, ValueError):
            return None
        return document if isinstance(document, dict) else None

    def grants(self, document: Json, environment: Mapping[str, str]) -> Iterator[Grant]:
        return iter(())

    def store(self, document: Json, grant: Grant, tokens: Tokens) -> None:
        """Put a grant's new tokens in the document."""
        values = tokens.access_token, tokens.refresh_token or grant.refresh_token, tokens.expires_at_ms
        document[grant.key].update(zip(self.token_keys, values, strict=True))

    def without_refresh_tokens(self, document: Json) -> Json:
        return {key: "" if key in _REFRESH_KEYS else self._within(value) for key, value in document.items()}

    def _within(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._within, value))
        return LoginFile.without_refresh_tokens(self, value) if isinstance(value, dict) else value


class ClaudeCodeLogin(LoginFile):
    lock_name = ".oauth_refresh.lock"
    token_keys = "accessToken", "refreshToken", "expiresAt"

    def grants(self, document: Json, environment: Mapping[str, str]) -> Iterator[Grant]:
        match entry := document.get("claudeAiOauth", {}):
            case {"refreshToken": str(token), "expiresAt": int(ms) | float(ms), "scopes": [*scopes]}:
                client = entry.get("clientId") or _CLAUDE_CLIENT
                scope = " ".join(map(str, scopes))
                yield Grant("claudeAiOauth", token, ms / 1000, _CLAUDE_URL, client, scope)

    @property
    def is_subscription(self) -> bool:
        """Whether its token can call a model. One from a login to the Console cannot."""
        match self.read():
            case {"claudeAiOauth": {"scopes": [*scopes]}}:
                return "user:inference" in scopes
        return False


class CodexLogin(LoginFile):
    def grants(self, document: Json, environment: Mapping[str, str]) -> Iterator[Grant]:
        match entry := document.get("tokens", {}):
            case {"refresh_token": str(token), "access_token": str(access)} if expires_at := _expiry(access):
                url = environment.get("CODEX_REFRESH_TOKEN_URL_OVERRIDE", _OPENAI_URL)
                client = (entry.get("oauth_provenance") or {}).get("client_id") or _OPENAI_CLIENT
                yield Grant("tokens", token, expires_at, url, client)

    def store(self, document: Json, grant: Grant, tokens: Tokens) -> None:
        renewed = tokens.model_dump(include={"access_token", "refresh_token", "id_token"})
        document[grant.key] |= {name: token for name, token in renewed.items() if token}
        document["last_refresh"] = datetime.now(UTC).isoformat()


class OpenCodeLogin(LoginFile):
    """It has an entry for each provider."""

    posts_json = False
    token_keys = "access", "refresh", "expires"

    def grants(self, document: Json, environment: Mapping[str, str]) -> Iterator[Grant]:
        for provider, entry in document.items():
            match entry:
                case {"type": "oauth", "refresh": str(token), "expires": int(ms) | float(ms)}:
                    gitlab = str(entry.get("enterpriseUrl") or "https://gitlab.com").rstrip("/")
                    gitlab_client = environment.get("GITLAB_OAUTH_CLIENT_ID", _GITLAB_CLIENT)
                    endpoints = {
                        "openai": (_OPENAI_URL, _OPENAI_CLIENT),
                        "xai": (_XAI_URL, _XAI_CLIENT),
                        "gitlab": (f"{gitlab}/oauth/token", gitlab_client),
                    }
                    if provider in endpoints:
                        yield Grant(provider, token, ms / 1000, *endpoints[provider])

    def without_refresh_tokens(self, document: Json) -> Json:
        """Leave Copilot's entry whole. What it has as `refresh` is the token that every request carries."""
        copilot = {name: entry for name, entry in document.items() if name.startswith("github-copilot")}
        return super().without_refresh_tokens(document) | copilot


def _expiry(jwt: str) -> float | None:
    with contextlib.suppress(ValueError, LookupError, TypeError):
        return float(json.loads(base64.urlsafe_b64decode(jwt.split(".")[1] + "=="))["exp"])
    return None
