"""A rough reading of shell commands: which programs they start, and on which files. Nothing is run."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from dispatcher_shell import simple_commands

_SHELLS = re.compile(r"(ba|da|z|k)?sh|\.|source")
_INTERPRETERS = re.compile(r"python[\d.]*|node|deno|tsx|ts-node|ruby|perl|php|lua|awk|bats|pwsh|\$\{?\w+\}?")
# Words that come before the real program. Their options and numbers are passed over too.
_WRAPPERS = frozenset(
    """! { if then else elif while until do exec command time env timeout nice nohup xargs xvfb-run stdbuf
    uv uvx poetry pipenv hatch pdm npx bundle run""".split()  # noqa: SIM905
)
_TAKES_A_VALUE = re.compile(r"[-+]\w*o|-[WXr]|--require|--import")


@dataclass(frozen=True)
class Invocation:
    """One simple command, from its program on."""

    words: tuple[str, ...]
    is_captured: bool  # as by $(...)
    is_examined: bool  # its output is piped or redirected, or it is read in with `.`

    @property
    def program(self) -> str:
        return self.words[0].rpartition("/")[2]

    @property
    def operands(self) -> list[str]:
        return [word for word in self.words[1:] if not word.startswith("-")]

    @property
    def may_be_shell(self) -> bool:
        return not _INTERPRETERS.fullmatch(self.program)

    @property
    def inline(self) -> str | None:
        """The commands of `sh -c`."""
        options, operand = self._interpreter_arguments
        return operand if _SHELLS.fullmatch(self.program) and re.search(r"(^| )-\w*c", options) else None

    @property
    def module(self) -> str | None:
        """The module of `python -m`."""
        options, operand = self._interpreter_arguments
        return operand if options.endswith("-m") and not self.may_be_shell else None

    @property
    def script(self) -> str | None:
        """The file that it runs. One that it only parses, as with `sh -n`, is not run."""
        if not (_SHELLS.fullmatch(self.program) or _INTERPRETERS.fullmatch(self.program)):
            return self.words[0] if "/" in self.words[0] else None
        options, operand = self._interpreter_arguments
        return None if {"-n", "-c", "--check"}.intersection(options.split()) else operand

    def value_of(self, option: str) -> str | None:
        return next((b for a, b in zip(self.words, self.words[1:], strict=False) if a == option), None)

    @property
    def _interpreter_arguments(self) -> tuple[str, str | None]:
        """Its options, and the first word after them."""
        options: list[str] = []
        words = iter(self.words[1:])
        for word in words:
            if not word.startswith(("-", "+")):
                return " ".join(options), word
            options.append(word)
            if _TAKES_A_VALUE.fullmatch(word):
                next(words, None)
        return " ".join(options), None


def invocations(commands: str) -> Iterator[Invocation]:
    """Yield each simple command in a script, including those inside `$(...)`."""
    variables: dict[str, str] = {}  # the first value of each, from an assignment or a `for`
    for command in simple_commands(commands):
        words = [
            re.sub(r"\$\{?(\w+)\}?", lambda name: variables.get(name[1], name[0]), word)
            for word in (*command.words, *command.files)
        ]
        if defined := re.match(r"for (\w+) in (\S+)|(\w+)=([\w./*-]+)$", " ".join(words)):
            variables[defined[1] or defined[3]] = defined[2] or defined[4]
        if call := _without_wrappers(words):
            is_examined = command.is_redirected or command.ends_with == "|" or call[0] in (".", "source")
            yield Invocation(call, command.is_captured, is_examined)
            if command.stdin and any(_SHELLS.fullmatch(word.rpartition("/")[2]) for word in call):
                yield from invocations(command.stdin)


def _without_wrappers(words: list[str]) -> tuple[str, ...]:
    """Return the words from the real program on.

    Any command that has a shell among its words, as in `flock .lock sh run.sh`, is taken to wrap it.
    """
    if shell := next((position for position, word in enumerate(words[:-1]) if word in ("sh", "bash")), None):
        return tuple(words[shell:])
    for position, word in enumerate(words):
        if not (
            word.rpartition("/")[2] in _WRAPPERS
            or re.fullmatch(r"\w+=.*|-.*|[\d.]+[smh]?(?<!\.)", word, re.DOTALL)
        ):
            return tuple(words[position:])
    return ()
