"""Prints, as JSON, each name that outside programs may rely on. It runs on this code and on a release's."""

import dataclasses
import importlib.util
import inspect
import json
import pkgutil
import tomllib
from pathlib import Path

import typer.main

import dispatcher
from dispatcher.cli import app
from dispatcher.config import Config, Lane, Project

MODULES = "engines.contract", "dispatcher.trackers.contract", "dispatcher.domain.item", "dispatcher.errors"


def names_in(path, value):
    yield path
    if inspect.isfunction(value):
        for position, parameter in enumerate(inspect.signature(value).parameters.values()):
            yield f"{path}({'' if parameter.kind is parameter.KEYWORD_ONLY else position}:{parameter.name})"
    elif inspect.isclass(value):
        for position, field in enumerate(
            dataclasses.fields(value) if dataclasses.is_dataclass(value) else ()
        ):
            yield f"{path}({'' if field.kw_only else position}:{field.name})"
        own_classes = [base for base in reversed(value.__mro__) if base.__module__ == value.__module__]
        for name, member in (each for base in own_classes for each in vars(base).items()):
            if not name.startswith("_"):
                yield from names_in(f"{path}.{name}", member if inspect.isfunction(member) else None)


def python_api():
    for module in map(importlib.import_module, MODULES):
        for name, value in vars(module).items():
            if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__:
                yield from names_in(f"{module.__name__}.{name}", value)
    yield from names_in("Config", Config)
    if importlib.util.find_spec("dispatcher.plugins"):  # the first release had none
        plugins = importlib.import_module("dispatcher.plugins")
        yield from (f"plugins.{name}" for name in plugins.__all__)
        yield from names_in("read_task", plugins.read_task)


def flags(path, command):
    yield path
    yield from (f"{path} {flag}" for option in command.params for flag in option.opts if flag.startswith("-"))
    for name, subcommand in getattr(command, "commands", {}).items():
        yield from flags(f"{path} {name}", subcommand)


def config_keys():
    tables = {"top": Config.__annotations__["service"], "project": Project, "lane": Lane}
    project = tomllib.loads((Path(dispatcher.__file__).parents[1] / "pyproject.toml").read_text())["project"]
    for group in ("dispatcher.engines", "dispatcher.trackers"):
        plugins = project["entry-points"][group]
        tables |= {name: pkgutil.resolve_name(target).Settings for name, target in plugins.items()}
    for table, model in tables.items():
        yield from (f"{table}: {field.alias or name}" for name, field in model.model_fields.items())


if __name__ == "__main__":
    print(json.dumps([*python_api(), *flags("dispatcher", typer.main.get_command(app)), *config_keys()]))
