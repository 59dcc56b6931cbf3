"""Why a command fails in a checkout that would work for the maintainer.

Each kind of cause takes the names in the command's output, and looks for one that the maintainer's machine
has and the checkout lacks. That tells whoever reads the answer what is on the disk, so it is for `doctor` and
`init`. An engine gets `access_advice`, which goes by the text alone.
"""

from dispatcher.workspace.causes import clone_files, hosts, outside_paths, variables
from dispatcher.workspace.causes.contract import Cause, Failure
from dispatcher.workspace.workspace import Workspace

__all__ = ["Cause", "find_causes"]


def find_causes(workspace: Workspace, output: str) -> list[Cause]:
    """Return what the failed command may have lacked, the likeliest first."""
    failure = Failure(workspace, output)
    causes: dict[tuple[str, str], Cause] = {}
    found = (
        cause for kind in (hosts, clone_files, outside_paths, variables) for cause in kind.causes(failure)
    )
    for cause in sorted(found, key=lambda cause: not cause.clue):
        causes.setdefault((cause.key, cause.entry), cause)
    return list(causes.values())
