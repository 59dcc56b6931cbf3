"""The install commands of which it is known what they depend on. Only their results are ever reused.

Any other command may read, list, link or look for any file, and no record of one run shows all of that.
"""

import re
from dataclasses import dataclass

from dispatcher.environments.installers.contract import Installer
from dispatcher.environments.installers.node import NODE
from dispatcher.environments.installers.uv import UV


@dataclass(frozen=True)
class Install:
    """The known command with which a `setup` starts."""

    installer: Installer
    command: str
    rest: str | None  # the script that finishes `setup` once that command has succeeded


def leading_install(setup: str) -> Install | None:
    for installer in (UV, NODE):
        pattern = rf"((?:/[\w./-]*/)?{installer.program}(?: +(?:{installer.options}))*)( *(?:&&|;|\n).+)?"
        if match := re.fullmatch(pattern, setup.strip(), re.DOTALL):
            return Install(installer, match[1], match[2] and f"true{match[2]}")
    return None
