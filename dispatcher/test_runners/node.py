"""`node --test`, Jest, Vitest and Mocha. Every Node process loads a hook that adds a reporter to them."""

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path

from dispatcher.domain.test_report import TestReport
from dispatcher.test_runners.contract import GateCommand
from dispatcher.test_runners.report_files import read_lines

# Coverage tools and transpilers leave alone what is in a folder named node_modules.
_HOOKS = "node_modules/dispatcher"


def prepare(command: GateCommand) -> Mapping[str, str]:
    if re.search(r"--(experimental-)?permission\b", command.script):  # that Node could not read the hook
        return {}
    hooks = command.folder / _HOOKS
    hooks.mkdir(parents=True)
    for hook in Path(__file__).with_name("node_hooks").iterdir():
        shutil.copyfile(hook, hooks / hook.name)
    option = "--require " + json.dumps(str(hooks / "preload.cjs"), ensure_ascii=False)
    settings = {
        "root": str(command.root.resolve()),
        "only": sorted({name.partition("::")[0] for name in command.only}),
        "option": option,
    }
    (hooks / "settings.json").write_text(json.dumps(settings))
    return {"NODE_OPTIONS": f"{command.env.get('NODE_OPTIONS', '')} {option}".lstrip()}


def read(command: GateCommand, output: str) -> TestReport | None:
    return read_lines(command.folder, f"{_HOOKS}/*.jsonl", can_narrow=True)
