"""The reference page for the commands, made from their `--help`. `make docs` writes it."""

import inspect
from pathlib import Path

import typer
import typer.main

from dispatcher.cli import app
from dispatcher.cli.commands.mine import mine

PAGE = Path(__file__).parents[2] / "docs" / "reference" / "commands.md"
SHARED = "--config", "--json"
INTRODUCTION = """\
# Commands

This page is made from `dispatcher COMMAND --help` by `make docs`. [JSON and exit codes](json.md) has what each
command prints for a program.

| flag | meaning |
|---|---|
| `--config FILE` | Use this config, and not [the one that is found](configuration.md). It can come before or after the command. |
| `--json` | Print one JSON value on stdout, and everything else on stderr. The commands that take it say so below. |
| `--install-completion` | Install completion for your shell. `--show-completion` prints it instead. Neither takes a command. |
| `--version` | Show the version. |

At a terminal, `run` and `work` show a live row for each run, with its iteration, gate, nudges and last action.

Without `--project`, `add` uses the project whose checkout, linked worktree or clone you are in, or else the only one.
With the user-level config, it refuses in a checkout that belongs to no project.
"""  # noqa: E501


def commands(path="dispatcher", group=None):
    """Yield each command with its full name."""
    for name, command in (group or typer.main.get_command(app)).commands.items():
        if hasattr(command, "commands"):
            yield from commands(f"{path} {name}", command)
            continue
        yield f"{path} {name}", command
        if name == "eval":  # which tells its subcommand apart by itself
            alone = typer.Typer(add_completion=False)
            alone.command()(mine)
            yield f"{path} eval mine", typer.main.get_command(alone)


def _is_argument(parameter):
    return parameter.param_type_name == "argument"


def _label(parameter):
    if _is_argument(parameter):
        name = parameter.metavar + ("..." if parameter.nargs == -1 else "")
        return name if parameter.required else f"[{name}]"
    value = "" if parameter.is_flag else f" {parameter.metavar}"
    return ", ".join([*parameter.opts, *parameter.secondary_opts]) + value


def _section(name, command):
    arguments = [_label(parameter) for parameter in command.params if _is_argument(parameter)]
    has_json = any("--json" in parameter.opts for parameter in command.params)
    yield f"\n## {name.removeprefix('dispatcher ')}\n"
    yield f"`{' '.join([name, *arguments, *(['[--json]'] if has_json else [])])}`\n"
    yield inspect.cleandoc(command.help)
    if own := [parameter for parameter in command.params if parameter.opts[0] not in SHARED]:
        yield "\n| argument or flag | meaning |\n|---|---|"
    for parameter in own:
        default = f" The default is {parameter.default}." if parameter.default else ""
        yield f"| `{_label(parameter)}` | {parameter.help}{default} |"


def page():
    return INTRODUCTION + "".join(f"{line}\n" for entry in commands() for line in _section(*entry))


if __name__ == "__main__":
    PAGE.write_text(page())
