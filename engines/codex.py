"""The `codex` engine: Codex through `app-server`.

Codex does not wait between iterations. But it is made to ask before every command or patch that could
write, and its events are handled in order, so nothing writes while an iteration is being judged. A
message goes in by `turn/steer`, and the reply that was already under way has not seen it.
"""

import shutil
import time
from collections.abc import Mapping
from contextlib import nullcontext, suppress
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from engines.contract import (
    ActionResult,
    Answer,
    Brief,
    CacheWrites,
    Crashed,
    Deliver,
    Failure,
    Host,
    Interrupted,
    Iteration,
    Limited,
    Paths,
    Program,
    Silent,
    Stop,
    ToolResult,
    Unavailable,
    Upstream,
    Usage,
)
from engines.failures import unavailable_for
from engines.guard import GuardSettings, refusal_of
from engines.instructions import instructions, project_folders
from engines.logins import LoginRefused, kept_fresh
from engines.logins.formats import CodexLogin
from engines.programs import Command, Json, ProgramEngine, ProgramSettings, home_of, receive, send
from engines.provider import AnyCase, ProviderEngine, ProviderSettings
from engines.tools import Finish, action, host_tool_specs, run_host_tool

_CALLS_WITHOUT_USAGE = 25  # more than any one reply makes
_KEY = "DISPATCHER_MODEL_KEY"
_ACCOUNT_ERRORS = frozenset(
    """usageLimitExceeded rateLimitExceeded apiKeySpendLimitExceeded projectSpendLimitExceeded
    organizationSpendLimitExceeded""".split()  # noqa: SIM905
)
_LANE_ERRORS = ("serverOverloaded", "modelNotFound", "flexUnavailable", "policyCapacityUnavailable")
_ITEM_ERRORS: dict[str, Failure] = {
    "contextWindowExceeded": "BudgetExhausted",
    "sessionBudgetExceeded": "BudgetExhausted",
    "cyberPolicy": "ModelRefusal",
    "bioPolicy": "ModelRefusal",
    "misalignmentPolicyViolation": "ModelRefusal",
}
# With its own endpoint or key, a lane needs nothing from the user's Codex, and gets a home of its own.
_OWN_HOME_CONFIG = """\
check_for_update_on_startup = false
analytics.enabled = false
features.apps = false
features.plugins = false
"""


class CodexSettings(ProviderSettings, GuardSettings, ProgramSettings):
    api: Annotated[Literal["openai", "responses"], AnyCase] = "openai"
    command: Command = ("codex",)
    trust_repository: bool = False


class CodexEngine(ProgramEngine[CodexSettings], ProviderEngine[CodexSettings]):
    Settings = CodexSettings
    takes_tools = True
    login_hosts = "chatgpt.com", "auth.openai.com", "api.openai.com"

    @property
    def version_command(self) -> list[str]:
        return [*self.settings.command, "--version"]

    def paths(self, environment: Mapping[str, str]) -> Paths:
        has_endpoint = self.settings.base_url or self.settings.api_key_env
        logins = [] if has_endpoint else [_login(environment).path]
        settings = [login.with_name("config.toml") for login in logins]
        return replace(super().paths(environment), logins=logins, settings=settings)

    def upstream(self, environment: Mapping[str, str]) -> Upstream | None:
        return self.settings.upstream(environment)

    def run(self, brief: Brief, host: Host) -> None:
        settings = self.settings
        variables = {}
        trust = "trusted" if settings.trust_repository else "untrusted"
        config: Json = {
            "projects": {str(folder): {"trust_level": trust} for folder in project_folders(host)},
            # A login shell takes its PATH from /etc/profile, and the project's tools would not be found.
            "allow_login_shell": False,
            "shell_environment_policy": {"inherit": "all"},  # the worker has chosen the variables already
            "agents": {"enabled": False},  # newer models get subagents whatever `multi_agent` says
            "features": {
                "multi_agent": False,  # subagents and goals go on working unseen
                "multi_agent_v2": False,  # this one overrides `agents.enabled`
                "goals": False,
                "memories": False,  # a subagent writes them
                "shell_snapshot": False,  # it is taken in a login shell
                "unbounded_connection_retries": False,  # a refused connection would be retried for ever
                "instant_interrupt": False,  # a message would discard the reply under way, which is paid for
            },
        }
        # The provider runs these, where the sandbox's network does not limit them.
        if "web_search" not in host.provider_tools:
            config["web_search"] = "disabled"
        config["features"] |= {
            name: False for name in ("apps", "image_generation") if name not in host.provider_tools
        }
        if settings.effort:
            config["model_reasoning_effort"] = settings.effort
        home = host.scratch / "codex"
        login = _login(host.environment)
        if host.gateway:
            home.mkdir()
            (home / "config.toml").write_text(_OWN_HOME_CONFIG)
            variables = {"CODEX_HOME": str(home), _KEY: host.gateway.token}
            provider = {
                "name": "dispatcher",
                "base_url": f"{host.gateway.url}/v1",
                "wire_api": "responses",
                "request_max_retries": settings.max_retries,
                "stream_max_retries": settings.max_retries,
                "env_key": _KEY,
            }
            config |= {"model_provider": "dispatcher", "model_providers": {"dispatcher": provider}}
            config["shell_environment_policy"]["exclude"] = [_KEY]
        elif host.is_sandboxed:
            home.mkdir()
            for name in ("config.toml", "AGENTS.md"):
                with suppress(FileNotFoundError):
                    shutil.copy(login.path.with_name(name), home)
            variables = {"CODEX_HOME": str(home)}
        thread = {
            "cwd": str(host.workdir),
            "model": settings.model,
            "config": config,
            "ephemeral": True,
            "approvalPolicy": "untrusted",
            "approvalsReviewer": "user",  # or else a subagent may answer in place of the worker
            "sandbox": "danger-full-access",  # its own sandbox cannot reach the worktree's git directory
            # An untrusted repository's AGENTS.md is not read, so that goes in by hand.
            "developerInstructions": instructions(host) or None,
            "dynamicTools": [
                {"type": "function", "name": s.name, "description": s.description, "inputSchema": s.schema}
                for s in host_tool_specs(host)
            ],
        }
        with (
            nullcontext() if host.gateway else kept_fresh(login, host, home if host.is_sandboxed else None),
            host.start([*settings.command, "app-server"], env=variables) as program,
        ):
            _Session(host, program, settings, thread, brief.text).run()


def _login(environment: Mapping[str, str]) -> CodexLogin:
    return CodexLogin(home_of(environment) / environment.get("CODEX_HOME", ".codex") / "auth.json")


@dataclass
class _Session:
    host: Host
    program: Program
    guard: GuardSettings
    thread_settings: Json
    brief: str
    _requested: dict[int, str] = field(default_factory=dict)  # the method of each request, by its id
    _thread: str = ""
    _turn: str = ""
    _model: str | None = None
    _actions: dict[str, str] = field(default_factory=dict)  # by the item's id
    _results: dict[str, ActionResult] = field(default_factory=dict)
    _text: str = ""
    _replies: int = 0  # since the last report
    _running: set[str] = field(default_factory=set)
    _background: set[str] = field(default_factory=set)  # commands that have outlived their reply
    _warned: bool = False
    _has_usage: bool = False
    _retrying: Json | None = None  # the error, until a request gets through
    _undelivered: str | None = None  # a message that the model has not been given yet
    _resets_at: float | None = None
    _stopped: bool = False

    def run(self) -> None:
        try:
            self._converse()
        except (Silent, Interrupted) as error:
            # Codex sleeps through a Retry-After of any length. That is not the item's time.
            if self._retrying and (isinstance(error, Silent) or self.host.seconds_left() <= 0):
                raise self._failure(self._retrying) from None
            raise

    def _converse(self) -> None:
        client = {"name": "dispatcher", "version": "1"}
        self._request("initialize", clientInfo=client, capabilities={"experimentalApi": True})
        while True:
            for event in receive(self.program, tool_running=bool(self._running - self._background)):
                if "method" in event:
                    self._on_event(event["method"], event.get("params") or {}, event.get("id"))
                else:
                    self._on_response(event)
                if self._stopped:
                    self._request("turn/interrupt", threadId=self._thread, turnId=self._turn)
                    return

    def _request(self, method: str, **params: object) -> None:
        number = len(self._requested) + 1
        self._requested[number] = method
        send(self.program, {"id": number, "method": method, "params": params})

    def _respond(self, request: object, **outcome: Json) -> None:
        send(self.program, {"id": request, **outcome})

    def _on_response(self, event: Json) -> None:
        match self._requested.get(event.get("id", 0)), event:
            case "turn/steer", _:
                pass  # it fails if the turn has just ended, and then the message opens the next
            case method, {"error": error}:
                raise Crashed(f"Codex refused {method}: {error.get('message')}")
            case "initialize", _:
                send(self.program, {"method": "initialized"})
                self._request("thread/start", **self.thread_settings)
            case "thread/start", {"result": {"thread": {"id": thread_id}}}:
                self._thread = thread_id
                self._model = event["result"].get("model")
                self._start_turn(self.brief)

    def _start_turn(self, text: str) -> None:
        self._undelivered = None
        self._request("turn/start", threadId=self._thread, input=[{"type": "text", "text": text}])

    def _on_event(self, method: str, params: Json, request: object) -> None:
        match method, params:
            case _, {"threadId": thread} if thread != self._thread:
                self._on_other_thread(params, request)
            case "item/commandExecution/requestApproval", _:
                self._on_command(request, str(params.get("command") or ""))
            case "item/fileChange/requestApproval", _:
                self._respond(request, result={"decision": "accept"})
            case "item/tool/call", {"tool": name, "arguments": arguments}:
                result = self._call(name, arguments or {})
                self._results[params.get("callId", "")] = result.digested()
                self.host.log("result", result.text)
                content = [{"type": "inputText", "text": result.text}]
                self._respond(request, result={"success": not result.is_error, "contentItems": content})
            case _ if request is not None:
                self._respond(request, error={"code": -32601, "message": "Nobody is here to ask."})
            case "turn/started", {"turn": {"id": turn}}:
                self._turn = turn
            case "item/started", {"item": item}:
                self._retrying = None
                self._on_item_started(item)
            case "item/completed", {"item": item}:
                self._on_item_completed(item)
            case "thread/tokenUsage/updated", {"tokenUsage": {"last": usage}}:
                self._charge(usage)
                self._has_usage = True
                self._background = set(self._running)
                self._end_reply()
            case "account/rateLimits/updated", {"rateLimits": limits}:
                windows = filter(None, (limits.get("primary"), limits.get("secondary")))
                self._resets_at = max(
                    (w.get("resetsAt") or 0 for w in windows if w["usedPercent"] >= 100), default=None
                )
            case "error", {"error": error, "willRetry": True}:
                self._retrying = error
                self.host.log("note", str(error.get("message")))
            case "turn/completed", {"turn": turn}:
                self._end_turn(turn)

    def _on_other_thread(self, params: Json, request: object) -> None:
        """Charge for a thread that Codex has started by itself, and refuse whatever that asks for.

        Its replies are not the run's iterations, and the end of its turn is not the end of the run's.
        """
        if request is not None:
            self._respond(request, error={"code": -32601, "message": "Only the main thread may act."})
        elif usage := params.get("tokenUsage"):
            self._charge(usage["last"])

    def _charge(self, usage: Json) -> None:
        self.host.charge(
            Usage(usage["inputTokens"], usage["outputTokens"]),
            usage.get("cachedInputTokens") or 0,
            CacheWrites(usage.get("cacheWriteInputTokens") or 0),
            self._model,
        )

    def _on_command(self, request: object, command: str) -> None:
        """Answer a request to run a command. A refusal has no field for a reason, so a message has it."""
        if refusal := refusal_of(command, self.guard, self.host):
            self._steer(f"Your last command was {refusal}.")
        self._respond(request, result={"decision": "decline" if refusal else "accept"})

    def _steer(self, message: str) -> None:
        text = [{"type": "text", "text": message}]
        self._request("turn/steer", threadId=self._thread, expectedTurnId=self._turn, input=text)

    def _call(self, name: str, arguments: object) -> ToolResult:
        """Run one of the host's tools.

        A claim is refused while a background command may still be writing. That happens only once, since the
        command may be a server that never ends.
        """
        if name == Finish.name and self._running & self._background and not self._warned:
            self._warned = True
            return ToolResult(
                "Error: a command is still running. Wait for it or stop it, then call finish again.", True
            )
        return run_host_tool(name, arguments, self.host)

    def _on_item_started(self, item: Json) -> None:
        match item:
            case {"type": "userMessage"}:
                self._undelivered = None
                self._text = ""
                return
            case {"type": "commandExecution", "command": command}:
                described = action("shell", {"command": command})
            case {"type": "fileChange", "changes": changes}:
                described = action("patch", changes)
            case {"type": "dynamicToolCall" | "mcpToolCall", "tool": name}:
                described = action(name, item.get("arguments"))
            case {"type": "webSearch" | "imageView" as kind}:
                described = action(kind, item.get("query") or item.get("path"))
            case _:
                return
        self._running.add(item["id"])
        self._actions[item["id"]] = described
        self.host.log("call", described)
        if not self._has_usage and len(self._actions) > _CALLS_WITHOUT_USAGE:
            raise Unavailable("The endpoint reports no token usage, which is how Codex shows an iteration.")

    def _on_item_completed(self, item: Json) -> None:
        self._running.discard(item["id"])
        match item:
            case {"type": "agentMessage", "text": text}:
                self._text += text
                self.host.log("say", text)
            case {"type": "commandExecution"}:
                output = f"{item.get('aggregatedOutput') or ''}\n[exit code {item.get('exitCode')}]"
                self._results[item["id"]] = ActionResult.of(output, failed=bool(item.get("exitCode")))
                self.host.log("result", output)
            case {"type": "fileChange"}:
                self._results[item["id"]] = ActionResult.of(
                    self._actions.get(item["id"], ""), failed=item.get("status") == "failed"
                )

    def _end_reply(self) -> None:
        """Count a model reply, and report the iteration if it is known to be over.

        A reply that showed no call may end the turn, or may have polled a command. Only the next event tells
        which, so its report waits.
        """
        self._replies += 1
        if self._actions or self._replies > 1:
            waiting = not self._actions and bool(self._running)
            pending = 0 if self._actions else 1
            answer = self._report(self._replies - pending, watched=self._undelivered is None and not waiting)
            if isinstance(answer, Deliver):
                self._undelivered = answer.message
                self._steer(answer.message)

    def _end_turn(self, turn: Json) -> None:
        if turn.get("status") != "completed":
            error = turn.get("error") or {"message": f"the turn was {turn.get('status')}"}
            if not (failure := _ITEM_ERRORS.get(str(error.get("codexErrorInfo")))):
                raise self._failure(error)
            self.host.report(Iteration(text=f"Codex: {error.get('message')}", count=0, failure=failure))
            self._stopped = True
            return
        self._running.clear()  # a command that it sent to the background may never be reported complete
        undelivered = self._undelivered
        answer = self._report(self._replies, watched=undelivered is None, ended_turn=undelivered is None)
        message = answer.message if isinstance(answer, Deliver) else undelivered
        if message and not self._stopped:
            self._start_turn(message)

    def _report(self, count: int, *, watched: bool, ended_turn: bool = False) -> Answer:
        actions = tuple(self._actions.values())
        results = tuple(self._results[item] for item in self._actions if item in self._results)
        iteration = Iteration(actions, self._text, ended_turn, count, watched, results=results)
        self._actions.clear()
        self._results.clear()
        self._text = ""
        self._replies -= count
        answer = self.host.report(iteration)
        self._stopped = isinstance(answer, Stop)
        return answer

    def _failure(self, error: Json) -> Exception:
        reason = f"Codex: {error.get('message')}"
        kind = error.get("codexErrorInfo")
        retry_after = max(self._resets_at - time.time(), 1) if self._resets_at else None
        # After a 401 Codex tries to renew its login, and its failure to do so has no type.
        if kind == "unauthorized" or "Failed to refresh token" in reason:
            return LoginRefused(reason)
        if isinstance(kind, dict):  # such as {"httpConnectionFailed": {"httpStatusCode": 401}}
            detail = next(iter(kind.values()))
            if "httpStatusCode" in detail:
                status = detail["httpStatusCode"]
                if not status:
                    return Unavailable(reason)
                return unavailable_for(status, reason, retry_after) or Crashed(reason)
        elif kind in _ACCOUNT_ERRORS:
            return Limited(reason, retry_after)
        return (
            Unavailable(reason) if kind in _LANE_ERRORS else unavailable_for(None, reason) or Crashed(reason)
        )
