"""tox and nox choose the variables of the commands that they start. This adds those that load the hooks."""

from __future__ import annotations

import functools
import subprocess
from types import ModuleType
from typing import Any

from .report import Report
from .startup import with_hooks


def install(_: ModuleType) -> None:
    start = subprocess.Popen.__init__

    @functools.wraps(start)
    def start_with_hooks(self: Any, *arguments: Any, **options: Any) -> None:
        if options.get("env") is not None and not Report.current:
            options["env"] = {**options["env"], **with_hooks(options["env"])}
        start(self, *arguments, **options)

    subprocess.Popen.__init__ = start_with_hooks  # type: ignore[method-assign]
