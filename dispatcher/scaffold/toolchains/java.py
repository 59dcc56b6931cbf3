"""What Maven and Gradle have in common."""

import os
import posixpath
import shutil
from collections.abc import Iterator
from typing import ClassVar

from dispatcher.scaffold.toolchains.contract import Toolchain


class JavaToolchain(Toolchain):
    """A project may track a wrapper: a script that downloads the version of the tool that it needs."""

    suffixes = ".java", ".kt", ".groovy", ".scala"
    is_compiled = True
    wrapper: ClassVar[str]

    @property
    def is_installed(self) -> bool:
        has_java = bool(os.environ.get("JAVA_HOME") or shutil.which("java"))
        return super().is_installed or (has_java and self.files.nearest(self.wrapper) is not None)

    def download_texts(self) -> Iterator[str]:
        yield from super().download_texts()
        yield from map(self.files.text, self.manifests)

    def setups(self) -> Iterator[str | None]:
        yield None  # only a build knows all that it needs, and what the gate downloads on the base is kept

    def launchers(self) -> Iterator[str]:
        """Yield the wrapper, and then the program, which may serve if the wrapper's download is refused."""
        if wrapper := self.files.nearest(self.wrapper):
            path = posixpath.relpath(wrapper, f"/{self.files.workdir}")
            if not os.access(self.files.root / self.files.path(wrapper), os.X_OK):  # committed on Windows
                yield f"sh {path}"
            else:
                yield path if "/" in path else f"./{path}"
        if not wrapper or super().is_installed:
            yield self.program
