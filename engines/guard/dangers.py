"""Recognising commands that destroy history, data or infrastructure beyond the worktree.

It is a guard against a model's mistakes and not a boundary: a script, an alias or a variable gets past it.
"""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Literal

from dispatcher_shell import SimpleCommand
from engines.guard.shell import CD_BACK, commands

Danger = Literal["history", "files", "cloud", "cluster", "infrastructure", "database"]

_FLAGS = r"(?: -\S+(?: [^-\s]\S*)?)*?"  # any options before a subcommand, each perhaps with a value
_CLOUDS = "gcloud|az|doctl|hcloud|oci|eksctl|wrangler|flyctl|fly|heroku|gsutil|bq|rclone"
# Over a command's words, joined by spaces. A space inside a word has become an underscore.
_RULES: dict[Danger, list[str]] = {
    "history": [
        rf"git{_FLAGS} push\b.* (-[a-zA-Z]*[fd][a-zA-Z]*|--force\S*|--delete|--mirror|--prune|[+:]\S+)( |$)",
        rf"(gh|glab){_FLAGS} ((repo|release) delete|api .*(-X ?|--method[ =])DELETE)",
        r"(npm unpublish|cargo yank|gem yank)\b",
    ],
    "files": [
        r"(mkfs(\.\w+)?|wipefs|blkdiscard) .*/dev/",
        r"dd .*of=/dev/(?!null|stdout|stderr|shm/)",
        r"(zfs|zpool) destroy\b",
    ],
    "cloud": [
        rf"aws{_FLAGS} (\S+ (delete|terminate|deregister|purge)|s3 (rm|rb|sync .*--delete))\b",
        rf"({_CLOUDS})( \S+)*? (\w+:)?(delete|destroy|terminate|purge|rm|rb|reset)( |$)",
    ],
    "cluster": [
        rf"(kubectl|oc){_FLAGS} (delete|drain)\b",
        rf"helm{_FLAGS} (uninstall|delete|del|un)\b",
        rf"(docker|podman){_FLAGS} (system prune|volume (rm|remove|prune)|(stack|service) rm)\b",
        r"docker[ -]compose .*\bdown .*(-v|--volumes)\b",
    ],
    "infrastructure": [
        rf"(terraform|tofu|terragrunt){_FLAGS}( run-all)? (destroy|apply .*-destroy|state rm)\b",
        rf"(pulumi|(aws-)?cdk(tf)?|vagrant|sam|serverless){_FLAGS} (destroy|down|delete|remove|stack rm)\b",
    ],
    "database": [r"(dropdb|dropuser)\b|mysqladmin .*\bdrop\b", r"(?i)(redis|valkey)-cli .*\bflush(all|db)\b"],
}
HARM: dict[Danger, str] = {
    "history": "overwrites or deletes what has been published",
    "files": "destroys files outside the worktree",
    "cloud": "deletes cloud resources",
    "cluster": "deletes from a cluster, or containers' data",
    "infrastructure": "destroys infrastructure",
    "database": "drops or empties a database, or part of one",
}
_SQL_CLIENTS = re.compile(
    r"psql|pgcli|mysql|mariadb|mycli|sqlcmd|sqlplus|clickhouse.*|cockroach|cqlsh|mongo(sh)?|snowsql"
)
_SQL = re.compile(
    r"\b(drop\s+(table|database|schema|keyspace|user|role|owned|column)|truncate)\s|\.drop(Database)?\("
    r"""|\bdelete\s+from\s+[\w."`]+\s*(;|'|\Z)""",
    re.IGNORECASE,
)


def dangers(script: str, worktree: str, temp: str, start: str) -> Iterator[Danger]:
    """Yield the kind of each dangerous command in a script, which is run from the folder `start`.

    Files in `worktree` or `temp` may be deleted.
    """
    places = _Places(worktree, temp, start)
    for command in commands(script):
        name, *arguments = command.words
        line = " ".join(re.sub(r"\s", "_", word) for word in command.words)[:2_000]
        if "--help" in arguments or any(
            re.fullmatch("--dry-?run(=client|=server)?", word) for word in arguments
        ):
            continue
        if name == "popd" or command.words == CD_BACK:
            places.change_to(start)
        elif name in ("cd", "pushd"):
            places.change_to(next(iter(_operands(arguments)), "~"))
        yield from (kind for kind, rules in _RULES.items() if any(re.match(rule, line) for rule in rules))
        if any(map(places.is_outside, _removed_by(command))):
            yield "files"
        is_foreign_sqlite = name == "sqlite3" and any(map(places.is_outside, _operands(arguments)[:1]))
        is_sql_client = _SQL_CLIENTS.fullmatch(name) or is_foreign_sqlite
        if is_sql_client and _SQL.search("\n".join([*arguments, command.stdin])):
            yield "database"


def _removed_by(command: SimpleCommand) -> Sequence[str]:
    name, *arguments = command.words
    if name in ("rm", "shred"):
        return _operands(arguments) or command.stdin.split()[:1]  # as in `find ~ | xargs rm`
    if name == "find" and {"-delete", "rm", "/bin/rm", "shred"}.intersection(arguments):
        arguments = [word for word in arguments if word not in ("-H", "-L", "-P")]
        first_option = next(n for n, word in enumerate([*arguments, "-"]) if word.startswith("-"))
        return arguments[:first_option] or ["."]
    if name == "rsync" and any(word.startswith("--del") for word in arguments):
        return ["/" if ":" in word else word for word in _operands(arguments)[-1:]]
    return []


def _operands(arguments: Sequence[str]) -> list[str]:
    return [word for word in arguments if not word.startswith("-")]


class _Places:
    """Where a path leads, going by its text alone."""

    _HOME = "/~"

    def __init__(self, worktree: str, temp: str, start: str) -> None:
        self._worktree = worktree
        self._temp = temp
        self._cwd: str | None = start

    def change_to(self, word: str) -> None:
        self._cwd = self._resolve(word)

    def is_outside(self, word: str) -> bool:
        if (resolved := self._resolve(word)) is None:
            return False
        path = PurePosixPath(resolved)
        if path.is_relative_to(self._worktree) or path.is_relative_to(self._temp):
            return False
        # A file of its own in /tmp is an everyday thing. All of /tmp, or a folder around the tree, is not.
        folder = PurePosixPath(resolved.rstrip("*"))
        return (
            PurePosixPath(self._worktree).is_relative_to(folder)
            or PurePosixPath("/tmp") not in folder.parents
        )

    def _resolve(self, word: str) -> str | None:
        """Return the absolute path that a word names, or None if that depends on something unknown."""
        for pattern, value in (("HOME", self._HOME), ("TMPDIR", self._temp), ("PWD", self._cwd or "$PWD")):
            word = re.sub(rf"^\$({pattern}\b|\{{{pattern}(:\?)?\}})", value.replace("\\", r"\\"), word)
        word = re.sub(r"^~[\w-]*", self._HOME, word)
        if word.startswith("$") or not (word.startswith("/") or self._cwd):
            return None
        return "/" + os.path.normpath(PurePosixPath(self._cwd or "/", word)).lstrip("/")
