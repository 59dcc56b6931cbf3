"""Reading the file in which an engine proposes a project's `setup` and gate."""

import re
import tomllib
from typing import Any

from pydantic import Field

from dispatcher.config.settings import FrozenModel
from dispatcher.config.toml_limits import parse_toml_text
from dispatcher.config.validation import validated
from dispatcher.config.values import Command, FilePattern, NetworkEntry, Variable
from dispatcher.domain.patterns import matcher
from dispatcher.domain.proposal import SETUP_FILE, Proposal
from dispatcher.domain.text import join_names
from dispatcher.errors import UsageError
from dispatcher.system.environment import CERTIFICATES, COMPILER_HOMES

_MOST_CHARACTERS = 6_000  # so that it is always shown whole
# The worker acts on these outside the sandbox. They say what it shows, where traffic goes and what is loaded.
_WIDENS_SANDBOX = re.compile(
    "|".join(
        [
            *("PATH", "HOME", "TMPDIR", "GCONV_PATH", r"(LD|XDG|DISPATCHER)_\w*", *COMPILER_HOMES),
            *(r"\w*_PROXY", *CERTIFICATES),
            r"(ANTHROPIC|CLAUDE|CODEX|OPENAI)_\w*",  # an engine gets `env` too, and these steer its login
        ]
    ),
    re.IGNORECASE,
)


class _SetupFile(FrozenModel):
    setup: str = ""
    setup_inputs: tuple[str, ...] = ()
    gate: Command
    test_reports: tuple[FilePattern, ...] = ()
    env: dict[Variable, str] = Field(default_factory=dict)
    network: tuple[NetworkEntry, ...] = ()


def parse_setup(text: str) -> Proposal:
    """Return the proposal. Raises `UsageError`, which says what its author has to put right.

    Its text is written afresh from its settings, so no comment or layout can mislead whoever approves them.
    """
    from dispatcher.config.editing import as_toml  # tomlkit is slow to import

    try:
        file = validated(_SetupFile, {key.lower(): value for key, value in parse_toml_text(text).items()}, "")
        _check(file)
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{SETUP_FILE} is not valid TOML: {error}") from None
    except UsageError as error:
        raise UsageError(f"{SETUP_FILE} cannot be used: {error}") from None
    values = file.model_dump(mode="json", exclude={"network"})
    # These two are set even if they are empty, since the project's present ones would not suit the new gate.
    settings: dict[str, Any] = {k: v for k, v in values.items() if v or k in ("setup", "setup_inputs")}
    if len(shown := as_toml(settings)) > _MOST_CHARACTERS:
        raise UsageError(
            f"the settings in {SETUP_FILE} are over {_MOST_CHARACTERS:,} characters. Shorten them"
        )
    return Proposal("a `setup` and a gate", shown, (), settings=settings, hosts=file.network)


def _check(file: _SetupFile) -> None:
    matcher(file.setup_inputs, "setup_inputs")
    scripts = re.sub(r"[\n\t]", " ", file.setup + file.gate)
    text = "".join([scripts, *file.setup_inputs, *file.test_reports, *file.env.values()])
    if unseen := [character for character in text if not character.isprintable()]:
        raise UsageError(f"it has the character U+{ord(unseen[0]):04X}, which a reader cannot see. Remove it")
    if names := [name for name in file.env if _WIDENS_SANDBOX.fullmatch(name) or not name.isascii()]:
        raise UsageError(
            f"only the maintainer can set {join_names(names)} in env. Set it in the command that needs it"
        )
