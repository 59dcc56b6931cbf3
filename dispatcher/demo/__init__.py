"""The demo's setup: a sample repository, a scripted model and a config. The worker is the real one."""

import json
import os
import shutil
import sys
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Template

from dispatcher.config.search import FILE_NAME
from dispatcher.demo.model import Json, ScriptStep, serving
from dispatcher.domain.item import Task
from dispatcher.domain.proposal import PROPOSAL_FILE
from dispatcher.errors import UsageError
from dispatcher.evaluation.fixture import shipped_fixtures
from dispatcher.repository.git import Git


@dataclass(frozen=True)
class Scenario:
    """One item of the demo, a line on what its scripted agent does, and how its run should end."""

    task: Task
    story: str
    expect: str  # a disposition or a failure mode
    is_captured: bool  # its task is only a line, to be clarified first


@dataclass(frozen=True)
class DemoSetup:
    config: Path
    url: str
    scenarios: list[Scenario]


@contextmanager
def set_up_demo(folder: Path) -> Iterator[DemoSetup]:
    """Write the sample repository and its config into `folder`, and serve the model during the block."""
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise UsageError(f"{folder} is not an empty folder. Name a new one for the demo")
    fixture = shipped_fixtures() / "demo"
    _make_repository(fixture / "repo", folder / "pantry")
    agents = tomllib.loads((fixture / "scenes.toml").read_text(encoding="utf-8"))
    scenarios = [
        Scenario(
            Task(**agent.get("task") or {"title": agent["captured"]}, lane=name),
            agent["story"],
            agent["expect"],
            "captured" in agent,
        )
        for name, agent in agents.items()
    ]

    def script_for(request: Json) -> list[ScriptStep]:
        is_clarifying = PROPOSAL_FILE in request["messages"][0]["content"]
        return [
            ScriptStep(**step)
            for step in agents[request["model"]]["clarify_steps" if is_clarifying else "steps"]
        ]

    with serving(script_for) as url:
        template = Template((fixture / "dispatcher.toml.j2").read_text(encoding="utf-8"), trim_blocks=True)
        python = json.dumps(sys.executable, ensure_ascii=False)
        (folder / FILE_NAME).write_text(
            template.render(url=url, python=python, agents=agents), encoding="utf-8"
        )
        os.environ["no_proxy"] = "127.0.0.1"  # a proxy could not reach this machine's loopback
        yield DemoSetup(folder / FILE_NAME, url, scenarios)


def _make_repository(source: Path, root: Path) -> None:
    shutil.copytree(source, root, ignore=shutil.ignore_patterns("__pycache__"), copy_function=shutil.copyfile)
    git = Git(root / ".git", root)
    git("init", "--quiet", "--template=", "--initial-branch=main")
    git("add", "--all")
    git("commit", "--quiet", "--message=Start the pantry")
