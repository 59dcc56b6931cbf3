"""The `claude-code` engine: Claude Code over two-way stream-json.

A PostToolBatch hook holds the agent after each reply's tools, so the tree is inspected at rest. To
deliver a message the hook ends the turn and the message opens the next: sent any other way, it
would reach the model as tool output or as a hook's text, and not as the user's words.
"""

import json
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from engines.contract import (
    ActionResult,
    Answer,
    Brief,
    CacheWrites,
    Crashed,
    Deliver,
    GoOn,
    Host,
    Iteration,
    Limited,
    Paths,
    Program,
    Stop,
    Unavailable,
    Upstream,
    Usage,
)
from engines.failures import unavailable_for
from engines.guard import GuardSettings, refusal_of
from engines.instructions import instructions, project_folders
from engines.logins import LoginRefused, kept_fresh
from engines.logins.formats import ClaudeCodeLogin, LoginFile
from engines.mcp_bridge import NAME, Bridge
from engines.programs import Command, Json, ProgramEngine, ProgramSettings, home_of, receive, send
from engines.provider import AnyCase, ProviderEngine, ProviderSettings
from engines.tools import action
from engines.usage import reported_usage

# No subagents or background tasks: both go on editing while the agent is held.
_TOOLS = "Bash,Read,Edit,Write,Glob,Grep"
_OUR_TOOL_PREFIX = f"mcp__{NAME}__"
_A_DAY = 24 * 3600  # for Claude Code's own timeouts on the worker, whose deadlines are the ones that count
_ALIASES = ("default", "best", "fable", "opus", "opusplan", "sonnet", "haiku")
_SUBSCRIPTION_TOKEN = "CLAUDE_CODE_OAUTH_TOKEN"
# With one of these, Claude Code calls that cloud at an address of its own, and not through the gateway.
_CLOUDS = tuple(
    f"CLAUDE_CODE_USE_{name}"
    for name in ("BEDROCK", "MANTLE", "VERTEX", "FOUNDRY", "ANTHROPIC_AWS", "ANTHROPIC_GOOGLE_CLOUD")
)
_OVERFLOWS = "prompt_too_long", "blocking_limit", "rapid_refill_breaker"  # values of `terminal_reason`
_ACCOUNT_ERRORS = "billing_error", "rate_limit"
_ENVIRONMENT = {
    "CLAUDE_CODE_DISABLE_ADVISOR_TOOL": "1",  # the provider runs it, with another model
    "CLAUDE_CODE_DISABLE_ATTACHMENTS": "1",  # or "@path" in an item would inline that file
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1",
    "CLAUDE_CODE_DISABLE_BACKGROUND_TASKS": "1",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
    "DISABLE_AUTOUPDATER": "1",
    "DISABLE_TELEMETRY": "1",
    "ENABLE_CLAUDEAI_MCP_SERVERS": "false",  # a subscription's connectors run at the provider
    "MCP_CONNECT_TIMEOUT_MS": "60000",  # or a busy machine starts the turn without `finish`
    "MCP_TIMEOUT": "60000",
    # Its shells have a socket as stdin. A top-level bash then reads ~/.bashrc, over the project's variables.
    "SHLVL": "2",
}


class ClaudeCodeSettings(ProviderSettings, GuardSettings, ProgramSettings):
    api: Annotated[Literal["anthropic"], AnyCase] = "anthropic"
    command: Command = ("claude",)
    trust_repository: bool = False


class ClaudeCodeEngine(ProgramEngine[ClaudeCodeSettings], ProviderEngine[ClaudeCodeSettings]):
    Settings = ClaudeCodeSettings
    takes_tools = True
    login_hosts = "api.anthropic.com", "platform.claude.com"

    @property
    def version_command(self) -> list[str]:
        return [*self.settings.command, "--version"]

    def preflight(self, environment: Mapping[str, str]) -> None:
        super().preflight(environment)
        if (cloud := _cloud(environment)) and (self.settings.base_url or self.settings.api_key_env):
            raise Unavailable(
                f"with {cloud}, Claude Code ignores `base_url` and `api_key_env`. Remove them or the variable"
            )

    def paths(self, environment: Mapping[str, str]) -> Paths:
        has_endpoint = self.settings.base_url or self.settings.api_key_env
        logins = [] if has_endpoint else [_login(environment).path]
        return replace(super().paths(environment), logins=logins)

    def upstream(self, environment: Mapping[str, str]) -> Upstream | None:
        """Return the lane's endpoint, which Claude Code's own variables may give. A subscription has none.

        The key of a login to the Console is used like any other, so Claude Code never gets it.
        """
        if _cloud(environment):
            return None
        address = self.settings.base_url or environment.get("ANTHROPIC_BASE_URL", "").rstrip("/")
        name = "ANTHROPIC_API_KEY" if environment.get("ANTHROPIC_API_KEY") else None
        found = {"base_url": address or None, "api_key_env": self.settings.api_key_env or name}
        settings = self.settings.model_copy(update=found)
        if token := environment.get("ANTHROPIC_AUTH_TOKEN", "").strip():
            keyed = settings.upstream(environment) or Upstream(settings.api_root, [], {})
            return Upstream(
                keyed.root, [*keyed.keys, token], {**keyed.login, "Authorization": f"Bearer {token}"}
            )
        if settings.api_key_env:
            return settings.upstream(environment)
        if environment.get(_SUBSCRIPTION_TOKEN):
            return None
        if self.settings.base_url:
            return settings.upstream(environment)
        key = _console_key(environment)
        return Upstream(settings.api_root, [key], {"x-api-key": key}) if key else None

    def _is_own_alias(self, model: str) -> bool:
        """Return whether Claude Code resolves this name itself, as it does "sonnet" or "opus[1m]"."""
        return model in _ALIASES or model.endswith("]")

    def run(self, brief: Brief, host: Host) -> None:
        variables, folder = self._environment(host), None
        has_own_login = host.gateway or host.environment.get(_SUBSCRIPTION_TOKEN) or _cloud(host.environment)
        if has_own_login or host.is_sandboxed:
            folder = host.scratch / "claude"
            folder.mkdir()
            variables["CLAUDE_CONFIG_DIR"] = str(folder)
        with (
            nullcontext() if has_own_login else kept_fresh(_login(host.environment), host, folder),
            closing(Bridge(host)) as bridge,
            host.start(self._argv(brief, host, bridge), env=variables) as program,
        ):
            _Session(host, program, bridge, self.settings).run(brief.text)

    def _argv(self, brief: Brief, host: Host, bridge: Bridge) -> list[str]:
        program, *arguments = bridge.command
        server = {"command": program, "args": arguments, "alwaysLoad": True, "timeout": _A_DAY * 1000}
        servers = host.scratch / "mcp.json"
        servers.write_text(json.dumps({"mcpServers": {NAME: server}}))
        # Turning off the repository's settings turns off its CLAUDE.md too, so that goes in by hand.
        system = host.scratch / "system.md"
        system.write_text(instructions(host), "utf-8")
        allowed = [_TOOLS, f"mcp__{NAME}"]
        trust = ["--setting-sources", "", "--strict-mcp-config"]
        if self.settings.trust_repository:
            trust = ["--setting-sources", "project"]
            for folder in project_folders(host):
                with suppress(OSError, ValueError, LookupError, TypeError):
                    theirs = json.loads((folder / ".mcp.json").read_bytes())["mcpServers"]
                    allowed += [f"mcp__{name}" for name in theirs]
        # Without the gateway, a request that its stream does not show is charged only when the turn ends.
        usd_left = None if host.gateway else brief.usd_left
        return [
            *self.settings.command,
            *("--print", "--verbose", "--input-format", "stream-json", "--output-format", "stream-json"),
            *("--include-partial-messages", "--no-session-persistence", "--disable-slash-commands"),
            *("--permission-mode", "dontAsk", "--tools", _TOOLS, "--allowedTools", ",".join(allowed)),
            *("--mcp-config", str(servers), "--append-system-prompt-file", str(system), *trust),
            *(("--effort", self.settings.effort) if self.settings.effort else ()),
            *(() if usd_left is None else ("--max-budget-usd", f"{max(usd_left, 0.0001):.4f}")),
        ]

    def _environment(self, host: Host) -> dict[str, str]:
        settings = self.settings
        variables = {**_ENVIRONMENT, "CLAUDE_CODE_MAX_RETRIES": str(settings.max_retries)}
        if settings.model:
            variables["ANTHROPIC_MODEL"] = settings.model
        if settings.base_url:
            variables["ANTHROPIC_BASE_URL"] = settings.base_url.removesuffix("/v1")
            if self.model:  # another endpoint has no Haiku for the small jobs
                variables["ANTHROPIC_DEFAULT_HAIKU_MODEL"] = self.model
        if host.gateway:
            variables[_SUBSCRIPTION_TOKEN] = ""  # the lane's key is used, so the agent has no need of it
        return variables | settings.variables_for(host.gateway)


def _login(environment: Mapping[str, str]) -> ClaudeCodeLogin:
    folder = home_of(environment) / environment.get("CLAUDE_CONFIG_DIR", ".claude")
    return ClaudeCodeLogin(folder / ".credentials.json")


def _console_key(environment: Mapping[str, str]) -> str | None:
    """Return the API key that a login to the Console has saved. A subscription comes before it."""
    if _login(environment).is_subscription:
        return None
    state = LoginFile(home_of(environment) / environment.get("CLAUDE_CONFIG_DIR", "") / ".claude.json").read()
    return str((state or {}).get("primaryApiKey") or "").strip() or None


def _cloud(environment: Mapping[str, str]) -> str | None:
    """Return the variable that sends Claude Code to a cloud's own API, if one does."""
    return next(
        (name for name in _CLOUDS if environment.get(name, "").strip().lower() in ("1", "true", "yes", "on")),
        None,
    )


@dataclass
class _Session:
    host: Host
    program: Program
    bridge: Bridge
    guard: GuardSettings
    # Message ids since the last report. `num_turns` counts something else.
    _replies: set[str] = field(default_factory=set)
    _text: str = ""
    _running: set[str] = field(default_factory=set)
    _results: dict[str, ActionResult] = field(default_factory=dict)  # by the call's id
    _pending_answer: Deliver | Stop | None = None  # why the hook ended this turn
    _error: str | None = None
    _resets_at: float | None = None
    _charged: Usage = field(default_factory=Usage)
    _model: str | None = None  # of the last reply

    def run(self, brief: str) -> None:
        hooks = {
            "PreToolUse": [{"matcher": "Bash", "hookCallbackIds": ["guard"], "timeout": _A_DAY}],
            "PostToolBatch": [{"hookCallbackIds": ["iteration"], "timeout": _A_DAY}],
        }
        request = {"subtype": "initialize", "hooks": hooks}
        send(self.program, {"type": "control_request", "request_id": "start", "request": request})
        self._send_user_message(brief)
        while True:
            for event in receive(self.program, tool_running=bool(self._running)):
                if event.get("type") != "result":
                    self._on_event(event)
                    continue
                answer = self._end_turn(event)
                if not isinstance(answer, Deliver):
                    return
                self._send_user_message(answer.message)
            self.bridge.serve()

    def _send_user_message(self, text: str) -> None:
        send(self.program, {"type": "user", "message": {"role": "user", "content": text}})

    def _on_event(self, event: Json) -> None:
        match event:
            case {"type": "system", "subtype": "init", "mcp_servers": servers}:
                if not any(s["name"] == NAME and s["status"] == "connected" for s in servers):
                    raise Crashed("Claude Code could not start the server that offers `finish`.")
            case {"type": "system", "subtype": "api_retry", "error_status": status, "retry_delay_ms": delay}:
                reason = f"Claude Code's request failed ({status or 'no answer'})."
                self.host.log("note", reason)
                if delay / 1000 >= min(self.host.seconds_left(), self.host.silence_seconds):
                    raise unavailable_for(status, reason, delay / 1000) or Unavailable(reason)
            case {"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": at}}:
                self._resets_at = at
            case {"type": "stream_event", "event": {"type": "message_start", "message": message}}:
                self._model = message.get("model")
                if reported := reported_usage(message.get("usage")):
                    so_far, cached_tokens, cache_writes = reported
                    self._charge(Usage(so_far.input_tokens), cached_tokens, cache_writes)
            case {"type": "stream_event", "event": {"type": "message_delta", "usage": usage}}:
                self._charge(Usage(output_tokens=usage.get("output_tokens") or 0))
            case {"type": "assistant", "message": {"model": "<synthetic>"}}:
                self._error = event.get("error")
            case {"type": "assistant", "message": {"id": reply, "content": blocks}}:
                self._replies.add(reply)
                for block in blocks:
                    self._on_block(block)
            case {"type": "user", "message": {"content": [*blocks]}}:
                for block in blocks:
                    self._on_block(block)
            case {"type": "control_request", "request": {"callback_id": "guard", "input": call}}:
                self._on_command(event["request_id"], str(call["tool_input"].get("command", "")))
            case {"type": "control_request", "request": {"subtype": "hook_callback", "input": batch}}:
                self._on_hook(event["request_id"], batch.get("tool_calls", ()))

    def _on_block(self, block: Json) -> None:
        match block:
            case {"type": "text", "text": text} if self._replies:
                self._text += text
                self.host.log("say", text)
            case {"type": "tool_use", "id": call, "name": name}:
                self._running.add(call)
                self.host.log("call", action(name.removeprefix(_OUR_TOOL_PREFIX), block.get("input")))
            case {"type": "tool_result", "tool_use_id": call}:
                self._running.discard(call)
                content = block.get("content") or ""
                parts = [content] if isinstance(content, str) else [part.get("text", "") for part in content]
                output = "\n".join(parts)
                self._results[call] = ActionResult.of(output, failed=bool(block.get("is_error")))
                self.host.log("result", output)

    def _on_command(self, request_id: str, command: str) -> None:
        refusal = refusal_of(command, self.guard, self.host)
        denial = {
            "hookEventName": "PreToolUse",
            "permissionDecision": "deny",
            "permissionDecisionReason": refusal,
        }
        self._answer_hook(request_id, {"hookSpecificOutput": denial} if refusal else {})

    def _answer_hook(self, request_id: str, answer: Json) -> None:
        response = {"subtype": "success", "request_id": request_id, "response": answer}
        send(self.program, {"type": "control_response", "response": response})

    def _on_hook(self, request_id: str, calls: list[Json]) -> None:
        answer = self._report(calls)
        self._pending_answer = None if isinstance(answer, GoOn) else answer
        self._answer_hook(request_id, {"continue": not self._pending_answer})
        if isinstance(answer, Stop):  # only the cost is still to come
            self.program.wind_down()

    def _end_turn(self, result: Json) -> Answer:
        self._charge_remainder(result)
        if pending := self._pending_answer:
            self._pending_answer = None
            return pending
        if result.get("stop_reason") == "refusal":
            reason = f"The model refused the task: {result.get('result') or 'it gave no reason'}"
            return self.host.report(Iteration(text=reason, failure="ModelRefusal"))
        if not result.get("is_error"):  # `subtype` says "success" even when the API failed
            return self._report((), ended_turn=True)
        if self._replies:
            answer = self._report((), watched=False)
            if isinstance(answer, Stop):
                return answer
        if result.get("subtype") == "error_max_budget_usd":
            self.host.report(
                Iteration(text="Claude Code spent its budget.", count=0, failure="BudgetExhausted")
            )
            return Stop()
        reason = f"Claude Code: {result.get('result') or result.get('errors') or result.get('subtype')}"
        if result.get("terminal_reason") in _OVERFLOWS:
            self.host.report(Iteration(text=reason, count=0, failure="BudgetExhausted"))
            return Stop()
        retry_after = self._resets_at and max(self._resets_at - time.time(), 1)
        if self._error == "authentication_failed":
            raise LoginRefused(reason)
        if self._error in _ACCOUNT_ERRORS:
            raise Limited(reason, retry_after)
        status = result.get("api_error_status")
        if status is None and self._error == "server_error":  # no answer at all
            raise Unavailable(reason)
        raise unavailable_for(status, reason, retry_after) or Crashed(reason)

    def _report(self, calls: Sequence[Json], *, ended_turn: bool = False, watched: bool = True) -> Answer:
        actions = tuple(action(c["tool_name"].removeprefix(_OUR_TOOL_PREFIX), c["tool_input"]) for c in calls)
        results = tuple(filter(None, (self._results.get(call.get("tool_use_id", "")) for call in calls)))
        count = max(len(self._replies), 1)
        iteration = Iteration(actions, self._text, ended_turn, count, watched, results=results)
        self._results.clear()
        self._text = ""
        self._replies = set()
        self._running = set()
        return self.host.report(iteration)

    def _charge(self, usage: Usage, cached_tokens: int = 0, writes: CacheWrites = CacheWrites()) -> None:
        self._charged += usage
        self.host.charge(usage, cached_tokens, writes, self._model)

    def _charge_remainder(self, result: Json) -> None:
        """Charge what a result's totals add. They also cover requests that the stream did not show."""
        models = (result.get("modelUsage") or {}).values()
        charged = self._charged
        inputs = ("inputTokens", "cacheCreationInputTokens", "cacheReadInputTokens")
        # Claude Code prices a model that it does not know as if it were one of its own.
        priced = models and all(model.get("costBasis") != "unknown" for model in models)
        cost = result.get("total_cost_usd") if priced else None
        self._charge(
            Usage(
                max(sum(model.get(name, 0) for model in models for name in inputs) - charged.input_tokens, 0),
                max(sum(model.get("outputTokens", 0) for model in models) - charged.output_tokens, 0),
                None if cost is None else cost - (charged.cost_usd or 0),
            )
        )
