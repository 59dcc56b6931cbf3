"""A candidate for a project's `setup` and gate."""

import posixpath
import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from dispatcher.scaffold.steps import Purpose, Step
from dispatcher.scaffold.toolchains.contract import Toolchain

_CHOOSES_NO_TESTS = re.compile(r"\w+=|--cov|--verbose|-v+$|-q$|--$")


@dataclass(frozen=True)
class Plan:
    source: str  # where the project declares it
    workdir: str
    installs: tuple[Step, ...]
    steps: tuple[Step, ...]
    hosts: tuple[str, ...] = ()  # that it has been found to need, beside the registries
    copies: tuple[str, ...] = ()  # ignored files of the clone that it has been found to need
    is_offline: bool = False  # the gate gets no network, and so no variables for a proxy
    skipped_tests: tuple[str, ...] = ()  # they need the internet

    @property
    def last(self) -> Step:
        return self.steps[-1]

    @property
    def label(self) -> str:
        """Its last step, as a person is shown it."""
        place = "" if self.last.folder == self.workdir else f"in {self.last.folder}/: "
        return place + self.last.command

    @property
    def setup(self) -> str | None:
        def commands(toolchain: Toolchain | None, installs: list[str]) -> list[str]:
            return toolchain.setup_from(installs) if toolchain else installs

        return " && ".join(self._in_folders(self.installs, commands)) or None

    @property
    def gate(self) -> str:
        def commands(toolchain: Toolchain | None, steps: list[str]) -> list[str]:
            is_installed = any(_is_same(toolchain, each.toolchain) for each in self.installs)
            activation = toolchain.activation(steps) if toolchain and is_installed else None
            return [activation, *steps] if activation else steps

        return "\n".join(dict.fromkeys(self._in_folders(self.steps, commands)))

    @property
    def toolchains(self) -> list[Toolchain]:
        """Those that its commands use, each once."""
        steps = *self.installs, *self.steps
        return list({type(step.toolchain): step.toolchain for step in steps if step.toolchain}.values())

    @property
    def downloaders(self) -> list[Toolchain]:
        """Those of `toolchains` that may go to their registry."""
        return [each for each in self.toolchains if self.installs or each.files.has(*each.manifests)]

    @property
    def missing_programs(self) -> list[str]:
        return [toolchain.program for toolchain in self.toolchains if not toolchain.is_installed]

    @property
    def started_but_missing(self) -> list[str]:
        """Those of `missing_programs` that its steps start. The rest only install, as another tool may."""
        started = (
            each for each in self.steps if each.toolchain and each.toolchain.is_started_by(each.command)
        )
        return replace(self, installs=(), steps=tuple(started)).missing_programs

    def has(self, step: Step) -> bool:
        return any(
            (each.folder, each.command) == (step.folder, step.command)
            for each in (*self.installs, *self.steps)
        )

    def has_tests_in(self, folder: str) -> bool:
        return any(step.purpose is Purpose.TEST and step.folder == folder for step in self.steps)

    def has_tests_like(self, step: Step) -> bool:
        """Return whether it has the step's command, but for variables and what it prints."""
        tests = (each for each in self.steps if each.purpose is Purpose.TEST and each.folder == step.folder)
        return any(_plain_words(each.command) == _plain_words(step.command) for each in tests)

    def adding(self, other: "Plan") -> "Plan":
        """Return it with another's installs and steps. Checks go before tests, since they are quicker."""
        installs = (step for step in other.installs if not self.has(step))
        order = list(Purpose)
        steps = sorted((*self.steps, *other.steps), key=lambda step: order.index(step.purpose))
        return replace(self, installs=(*self.installs, *installs), steps=tuple(steps))

    def _in_folders(
        self, steps: Sequence[Step], commands: Callable[[Toolchain | None, list[str]], list[str]]
    ) -> Iterator[str]:
        for (folder, _), group in groupby(steps, key=self._environment_of):
            together = list(group)
            lines = commands(self._installer_of(together[0]), [step.command for step in together])
            path = posixpath.relpath(f"/{folder}", f"/{self.workdir}")
            yield from lines if path == "." else [f"(cd {shlex.quote(path)} && {' && '.join(lines)})"]

    def _environment_of(self, step: Step) -> tuple[str, type]:
        return step.folder, type(self._installer_of(step))

    def _installer_of(self, step: Step) -> Toolchain | None:
        """Two jobs may use pip and uv, but a checkout has one environment: that of the first tool."""
        earlier = (each.toolchain for each in self.installs if _is_same(each.toolchain, step.toolchain))
        return next(earlier, step.toolchain)


def _plain_words(command: str) -> list[str]:
    return [word for word in command.split() if not _CHOOSES_NO_TESTS.match(word)]


def _is_same(one: Toolchain | None, other: Toolchain | None) -> bool:
    """Return whether two tools install for one language in one folder."""
    return bool(
        one and other and (one.manifests, one.files.workdir) == (other.manifests, other.files.workdir)
    )
