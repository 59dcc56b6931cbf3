"""Variables that the maintainer's shell has, and the one that has mise trust a config."""

import os
import re
from collections.abc import Iterator

from dispatcher.system.redact import Redactor
from dispatcher.workspace import mise
from dispatcher.workspace.causes.contract import Cause, Failure

# A checkout has values of its own for these, or they would lead it to the maintainer's files and sockets.
_NEVER_PASSED = re.compile(
    r"DISPATCHER_\w+|\w+_(PROXY|CACHE_DIR|SOCK)|XDG_\w+|(OLD)?PWD|SHLVL|TMPDIR|VIRTUAL_ENV|PYTHONPATH|CARGO_HOME"
)
# Any shell has these, so an output that names one says little.
_USUAL = {"USER", "LOGNAME", "SHELL", "TERM", "EDITOR", "PAGER", "DISPLAY", "HOSTNAME", "CI", "DEBUG", "TZ"}
_LIKE_A_KEY = re.compile(r"[A-Za-z\d]{20}|@")


def causes(failure: Failure) -> Iterator[Cause]:
    redact = Redactor.of(failure.project)
    for name, word in failure.missing_variables().items():
        if name in os.environ and not _NEVER_PASSED.fullmatch(name):
            assignment = f"{name}={os.environ[name]}"
            is_secret = redact(assignment) != assignment or _LIKE_A_KEY.search(os.environ[name])
            reason = f"The output names {name}, which is set in your shell and not passed on."
            yield Cause(
                "pass_env" if is_secret else "inherit_env", name, reason, "" if name in _USUAL else word
            )
    if "`mise trust`" in failure.output:
        reason = "mise does not trust the project's config in a checkout."
        if failure.workspace.sandbox:
            reason += " Running `mise trust` in your clone mends that too."
        yield Cause(
            "env", f"{mise.TRUSTED_PATHS}={failure.workspace.state_dir.trees}", reason, "`mise trust`"
        )
