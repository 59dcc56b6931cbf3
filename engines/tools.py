"""What a tool is, and those that the host offers to every agent.

A tool is one class: its fields are the schema, and its docstring is the description.
"""

import difflib
import json
import re
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, ClassVar, Generic, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from engines.contract import ClaimKind, Host, ToolResult, ToolSpec

_ESCAPE_SEQUENCE = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[()][0-9A-B]|[78=>])"
)
# What models that were trained on other harnesses call ours.
_OTHER_NAMES = {
    **dict.fromkeys(("shell", "sh", "terminal", "exec", "runcommand"), "bash"),
    **dict.fromkeys(("cat", "view", "open"), "read_file"),
    **dict.fromkeys(("ls", "glob"), "list_files"),
    **dict.fromkeys(("strreplace", "applypatch"), "edit_file"),
    **dict.fromkeys(("submit", "done", "finalanswer"), "finish"),
    "grep": "search",
}


class ToolError(Exception):
    """A call could not be carried out. The message goes back to the model, which can try something else."""


class CommandFailed(Exception):
    """The call was sound, and the command or the gate that it ran failed. Its text is the whole result."""


class Tool(BaseModel):
    name: ClassVar[str]

    @classmethod
    def spec(cls) -> ToolSpec:
        """Return the tool's schema without what a model need not be told, since every request carries it."""
        schema = cls.model_json_schema()
        for part in (schema, *schema["properties"].values()):
            for key in ("title", "minimum", "exclusiveMinimum", "minLength"):
                part.pop(key, None)
            if not part.get("default"):
                part.pop("default", None)
        return ToolSpec(cls.name, " ".join(schema.pop("description").split()), schema)


class HostTool(Tool):
    @abstractmethod
    def run(self, host: Host) -> str: ...


class RunChecks(HostTool):
    """Run the project's gate as a claim would, in a clean checkout of your files as they are now.

    That checkout has none of your ignored files. If your task is to write a proposal, this checks that.
    """

    name = "run_checks"

    def run(self, host: Host) -> str:
        result = host.run_checks()
        if result.code != 0:
            raise CommandFailed(result.output)
        return result.output


class Finish(HostTool):
    """End the task: done if it is complete, answered if it needs no change to any file,
    blocked if you need a person's decision, failed if you cannot do it."""

    name = "finish"
    disposition: Annotated[ClaimKind, BeforeValidator(lambda value: str(value).lower())]
    summary: str = Field(
        description="What you changed and why, your answer, your question, or why you could not."
    )
    subject: Annotated[str, BeforeValidator(lambda value: value or "")] = Field(
        "", description="With done: the first line of the commit message."
    )

    def run(self, host: Host) -> str:
        host.finish(self.disposition, self.summary, self.subject)
        return "Claim recorded. It is judged once the other calls in this reply have run."


class Capture(HostTool):
    """Tell the maintainer of a bug or chore outside your task, in place of fixing it. Your run goes on."""

    name = "capture"
    text: str = Field(description="A short title. On further lines, where it is and what is wrong.")

    def run(self, host: Host) -> str:
        result = host.capture(self.text)
        if result.is_error:
            raise CommandFailed(result.text)
        return result.text


T = TypeVar("T", bound=Tool)


class Toolbox(Generic[T]):
    def __init__(self, *tools: type[T]) -> None:
        self._tools = {tool.name: tool for tool in tools}

    @property
    def names(self) -> list[str]:
        return list(self._tools)

    @property
    def specs(self) -> list[ToolSpec]:
        return [tool.spec() for tool in self._tools.values()]

    def run(self, name: str, arguments: object, use: Callable[[T], str]) -> ToolResult:
        """Check a call and run it with `use`. Whatever is wrong with it, the result tells the model so."""
        try:
            tool = self._find(name)
            if not isinstance(arguments, dict):
                raise ToolError(f"the arguments are not a valid JSON object: {str(arguments)[:300]}")
            return ToolResult(use(tool.model_validate(arguments)), is_error=False)
        except CommandFailed as failure:
            return ToolResult(str(failure), is_error=True)
        except ValidationError as error:
            problem = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
            return ToolResult(f"Error: wrong arguments for {name}: {problem}", is_error=True)
        except (ToolError, OSError, ValueError) as error:
            return ToolResult(f"Error: {error}", is_error=True)

    def _find(self, name: str) -> type[T]:
        """Return the tool of this name, or of another spelling of it, such as "functions.readFile".

        A name that is only similar raises `ToolError`, which suggests the tool.
        """
        letters = {tool.replace("_", ""): tool for tool in self._tools}
        typed = re.sub(r"[^a-z]", "", name.lower().removeprefix("functions."))
        if typed in letters:
            return self._tools[letters[typed]]
        guesses = {**{word: tool for word, tool in _OTHER_NAMES.items() if tool in self._tools}, **letters}
        close = difflib.get_close_matches(typed, guesses, n=1)
        likely = f" Did you mean {guesses[close[0]]}?" if close else ""
        raise ToolError(f"there is no tool {name!r}.{likely} The tools are: {', '.join(self._tools)}")


def _host_tools(host: Host) -> Toolbox[HostTool]:
    return Toolbox[HostTool](RunChecks, Finish, *([Capture] if host.may_capture else []))


def host_tool_specs(host: Host) -> list[ToolSpec]:
    """Return the tools for an outside agent: the host's own, and those of the lane's MCP servers."""
    return [*_host_tools(host).specs, *host.tools]


def run_lane_tool(name: str, arguments: object, host: Host) -> ToolResult | None:
    """Call a tool of the lane's MCP servers. Return None if they have none of that name."""
    if all(tool.name != name for tool in host.tools):
        return None
    if not isinstance(arguments, dict):
        return ToolResult(f"Error: the arguments are not a valid JSON object: {str(arguments)[:300]}", True)
    return host.call_tool(name, arguments)


def run_host_tool(name: str, arguments: object, host: Host) -> ToolResult:
    """Run one of `host_tool_specs` for an outside agent, and return a result that is fit for its model."""
    result = run_lane_tool(name, arguments, host) or _host_tools(host).run(
        name, arguments, lambda tool: tool.run(host)
    )
    return replace(result, text=for_model(result.text, host))


def for_model(text: str, host: Host) -> str:
    """Return a tool's output without terminal escape sequences, such as colours, and without secrets."""
    return host.redact(_ESCAPE_SEQUENCE.sub("", text))


def write_afresh(file: Path, text: str) -> Path:
    """Write a new file in the scratch folder, first removing any link that the agent left in its place."""
    file.unlink(missing_ok=True)
    with file.open("xb") as new:
        new.write(text.encode(errors="replace"))
    return file


def action(name: str, arguments: object) -> str:
    """Describe a call in one string, the same whatever the order of its arguments or its `description`."""
    if isinstance(arguments, Mapping):
        # The path or command first, where a one-line display shows it.
        keys = sorted(arguments.keys() - {"description"}, key=lambda k: (k not in ("path", "command"), k))
        arguments = {key: arguments[key] for key in keys}
    return f"{name} {json.dumps(arguments, ensure_ascii=False)}" if arguments else name
