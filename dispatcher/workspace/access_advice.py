"""The line of config that would give a failed command what the sandbox kept from it.

Few programs say that a proxy refused them, and none knows that its home folder is not the real one.
"""

import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from dispatcher.domain.network import AllowList, Destination
from dispatcher.domain.text import join_names
from dispatcher.workspace.sandbox import is_outside_the_system

Value = str | Sequence[str] | Mapping[str, str]
NOT_FOUND = re.compile(
    r"no such file|not found|not exist|ENOENT|(cannot|can't|unable to) open", re.IGNORECASE
)
_PATH = re.compile(r"(?<![\w./-])~?/[\w.@+][\w.@+/-]*\w")
_MOST_PATHS = 3


def setting_line(key: str, value: Value) -> str:
    """Return a setting as one line of TOML."""
    if isinstance(value, Mapping):
        return f"{key} = {{ {', '.join(setting_line(*pair) for pair in value.items())} }}"
    return f"{key} = {json.dumps(value, ensure_ascii=False)}"


def with_tilde(path: Path) -> str:
    return f"~/{path.relative_to(Path.home())}" if Path.home() in path.parents else str(path)


def network_advice(table: str, listed: Sequence[str], refused: Iterable[str]) -> str:
    """Name the refused hosts, and the `network` line that allows them. Empty if there are none."""
    if not (hosts := list(refused)):
        return ""
    refusal = f"The sandbox refused connections to {join_names(hosts)}."
    if not (missing := missing_hosts(listed, hosts)):
        return f"{refusal} A `domains` constraint forbids them."
    line = setting_line("network", [*listed, *missing])
    return f"{refusal} Only the maintainer can allow them, with this line in [{table}]:\n{line}"


def missing_hosts(listed: Sequence[str], refused: Iterable[str]) -> list[str]:
    """Return those of the refused entries that the list lacks."""
    allowed = AllowList.of(listed)

    def is_missing(entry: str) -> bool:
        try:
            destination = Destination.parse(entry)
        except ValueError:  # a secret in it has been masked
            return False
        return not allowed.allows(Destination(destination.host, destination.ports[-1]))

    return list(filter(is_missing, refused))


def readable_advice(table: str, listed: Sequence[Path], output: str, own: Iterable[Path]) -> str:
    """Name the hidden paths that the output misses, and the `readable` line that shows them.

    It goes by the text alone. Looking for a file would tell an agent whether it is there. The folders in
    `own` are the worker's, so no setting would show more of them.
    """
    home = Path.home()
    names = (name for line in output.splitlines() if NOT_FOUND.search(line) for name in _PATH.findall(line))
    paths = [home / name.removeprefix("~/") for name in dict.fromkeys(names)]
    known = [*listed, *own]
    hidden = (path for path in paths if home in path.parents or is_outside_the_system(path))
    if not (missing := [path for path in hidden if not any(map(path.is_relative_to, known))][:_MOST_PATHS]):
        return ""
    line = setting_line("readable", [with_tilde(path) for path in (*listed, *missing)])
    return (
        "The sandbox shows only the system's folders and an empty home. Only the maintainer can show another "
        f"file, with this line in [{table}]:\n{line}"
    )
