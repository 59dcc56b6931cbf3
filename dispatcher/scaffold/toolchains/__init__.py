"""The package tools that `init` knows. Each is one file of this package."""

from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.toolchains.cargo import Cargo
from dispatcher.scaffold.toolchains.contract import Toolchain
from dispatcher.scaffold.toolchains.go import Go
from dispatcher.scaffold.toolchains.gradle import Gradle
from dispatcher.scaffold.toolchains.maven import Maven

TOOLCHAINS: tuple[type[Toolchain], ...] = Cargo, Go, Gradle, Maven


def toolchains_of(files: ProjectFiles) -> list[Toolchain]:
    """Return those that the project uses, first the one for the language that it has the most files in."""
    used = [toolchain for kind in TOOLCHAINS if (toolchain := kind(files)).is_used]
    return sorted(used, key=lambda each: -sum(name.endswith(each.suffixes) for name in files.names))
