"""The line of config that would give a failed command what the sandbox kept from it.

Few programs say that a proxy refused them, and none knows that its home folder is not the real one.
"""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from dispatcher.domain.network import AllowList, Destination
from dispatcher.domain.text import join_names

_NOT_FOUND = re.compile(
    r"no such file|not found|not exist|ENOENT|(cannot|can't|unable to) open", re.IGNORECASE
)
_MOST_PATHS = 3


def network_advice(table: str, listed: Sequence[str], refused: Iterable[str]) -> str:
    """Name the refused hosts, and the `network` line that allows them. Empty if there are none."""
    if not (hosts := list(refused)):
        return ""
    refusal = f"The sandbox refused connections to {join_names(hosts)}."
    if not (missing := missing_hosts(listed, hosts)):
        return f"{refusal} A `domains` constraint forbids them."
    line = f"network = {json.dumps([*listed, *missing])}"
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


def home_advice(table: str, listed: Sequence[Path], output: str) -> str:
    """Name the paths in the home folder that the output misses, and the `readable` line that shows them.

    It goes by the text alone. Looking in the real home would tell an agent which files are there.
    """
    home = Path.home()
    in_home = re.compile(rf"(?<![\w./-])(?:{re.escape(str(home))}|~)/([\w.@+/-]*\w)")
    names = (
        name for line in output.splitlines() if _NOT_FOUND.search(line) for name in in_home.findall(line)
    )
    paths = [home / name for name in dict.fromkeys(names)]
    if not (missing := [path for path in paths if not any(map(path.is_relative_to, listed))][:_MOST_PATHS]):
        return ""
    line = json.dumps([str(path).replace(f"{home}/", "~/", 1) for path in (*listed, *missing)])
    return (
        "The sandbox has an empty home folder. Only the maintainer can show a file of the real one, "
        f"with this line in [{table}]:\nreadable = {line}"
    )
