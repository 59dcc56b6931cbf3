"""The package tools that `init` knows. Each is one file of this package."""

from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.toolchains.bun import Bun
from dispatcher.scaffold.toolchains.cargo import Cargo
from dispatcher.scaffold.toolchains.contract import Toolchain
from dispatcher.scaffold.toolchains.go import Go
from dispatcher.scaffold.toolchains.gradle import Gradle
from dispatcher.scaffold.toolchains.maven import Maven
from dispatcher.scaffold.toolchains.npm import Npm
from dispatcher.scaffold.toolchains.pip import Pip
from dispatcher.scaffold.toolchains.pnpm import Pnpm
from dispatcher.scaffold.toolchains.poetry import Poetry
from dispatcher.scaffold.toolchains.uv import Uv
from dispatcher.scaffold.toolchains.yarn import Yarn

TOOLCHAINS: tuple[type[Toolchain], ...] = Uv, Poetry, Pip, Pnpm, Bun, Yarn, Npm, Cargo, Go, Gradle, Maven


def toolchains_of(files: ProjectFiles) -> list[Toolchain]:
    """Return those that the project uses, first the one for the language that it has the most files in."""
    used = [toolchain for kind in TOOLCHAINS if (toolchain := kind(files)).is_used]
    return sorted(used, key=lambda each: -sum(name.endswith(each.suffixes) for name in files.names))


def toolchain_for(files: ProjectFiles, commands: str) -> Toolchain | None:
    """Return the one that these commands start, or else the project's main one."""
    possible = (kind(files) for kind in TOOLCHAINS if files.has(*kind.manifests))
    return next(
        (each for each in possible if each.is_started_by(commands)), next(iter(toolchains_of(files)), None)
    )
