"""The kinds of value that a setting can have. Each says what is wrong with a bad one."""

import os
import re
from pathlib import Path, PurePosixPath
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo

from dispatcher.domain.constraints import Constraints
from dispatcher.domain.network import EVERY_PUBLIC_HOST, Destination


def absolute(config_dir: Path, path: Path) -> Path:
    # Unlike pathlib's, these raise nothing for an unknown ~user or a loop of links.
    return Path(os.path.realpath(config_dir / os.path.expanduser(path)))  # noqa: PTH111


def _config_path(path: Path, info: ValidationInfo) -> Path:
    return absolute(info.context, path) if info.context else path


def _command(text: str) -> str:
    if not text.strip() or "\0" in text:
        raise ValueError('is empty. Give a shell command that exits 0 on success, such as "make test"')
    return text


def _variable(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ValueError("must be the name of an environment variable, not its value")
    return name


def _inside(path: str) -> str:
    relative = PurePosixPath(path)
    if relative.is_absolute() or not relative.parts or {"..", ".git"} & set(relative.parts):
        raise ValueError("must be a path inside the repository. To copy from elsewhere, set copy_from")
    return str(relative)


def _workdir(path: str) -> str:
    relative = PurePosixPath(path)
    if relative.is_absolute() or {"..", ".git"} & set(relative.parts) or "\0" in path:
        raise ValueError('must be a folder of the repository, named from its top, such as "services/api"')
    return "/".join(relative.parts)


def _file_pattern(pattern: str) -> str:
    relative = PurePosixPath(pattern)
    if relative.is_absolute() or not relative.parts or ".." in relative.parts or "\0" in pattern:
        raise ValueError('must be a pattern of files inside the repository, such as "build/**/TEST-*.xml"')
    if relative.name == "**" or any("**" in part and part != "**" for part in relative.parts):
        raise ValueError('has a ** that is not a whole folder. Write it as in "build/**/*.xml"')
    if re.search(r"\{.*,.*\}|\[[^]]*$", pattern):
        raise ValueError("has braces or an open bracket. A pattern takes only *, **, ? and [abc]")
    return str(relative)


def _regular_expression(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def _repository(repo: str) -> str:
    url = urlsplit(repo)
    if not repo.strip():
        raise ValueError("is empty. Give the path or git URL of the repository")
    if url.password or (url.username and url.scheme in ("http", "https")):
        raise ValueError("holds a login, which would show in `ps`. Use a git credential helper or ssh")
    return repo


def _address(url: str) -> str:
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.username or parts.password:
        raise ValueError("must be an http or https URL with no login in it")
    return url.rstrip("/")


def _host_and_port(address: str) -> str:
    if not re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):\d{1,5}", address):
        raise ValueError('must be a host and a port, such as "temporal.example.com:7233"')
    return address


def _network_entry(entry: str) -> str:
    return entry if entry == EVERY_PUBLIC_HOST else str(Destination.parse(entry))


def _sandbox_mode(mode: object) -> object:
    if mode == "auto":
        raise ValueError(
            '"auto" is gone, since it could run agents with no sandbox. Write sandbox = "bubblewrap", or '
            'sandbox = "off" to give them your own rights'
        )
    return mode


def _constraints(table: dict[str, Any]) -> dict[str, Any]:
    lowered = {kind.lower(): value for kind, value in table.items()}
    Constraints.from_mapping(lowered)  # raises if one is invalid
    return lowered


Address = Annotated[str, AfterValidator(_address)]
AnyCase = BeforeValidator(lambda value: value.lower() if isinstance(value, str) else value)
Command = Annotated[str, AfterValidator(_command)]
CommandIfAny = Annotated[str, AfterValidator(lambda text: text and _command(text))]
ConfigPath = Annotated[Path, AfterValidator(_config_path)]  # written relative to the config's folder
Variable = Annotated[str, AfterValidator(_variable)]
Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Dollars = Annotated[float, Field(ge=0, allow_inf_nan=False)]
FilePattern = Annotated[str, AfterValidator(_file_pattern)]
InsidePath = Annotated[str, AfterValidator(_inside)]
Workdir = Annotated[str, AfterValidator(_workdir)]  # empty for the top
RegularExpression = Annotated[str, AfterValidator(_regular_expression)]
Repository = Annotated[str, AfterValidator(_repository)]
HostAndPort = Annotated[str, AfterValidator(_host_and_port)]
NetworkEntry = Annotated[str, AfterValidator(_network_entry)]
SandboxMode = Annotated[Literal["bubblewrap", "off"], BeforeValidator(_sandbox_mode), AnyCase]
ConstraintTable = Annotated[dict[str, Any], AfterValidator(_constraints)]
