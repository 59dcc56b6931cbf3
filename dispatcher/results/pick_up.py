"""How a maintainer picks up a result's branch in their own clone, and hands it back."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from dispatcher.config.repository_urls import repository_key, without_login
from dispatcher.domain.effect import Push
from dispatcher.domain.item import Status
from dispatcher.domain.record import RunRecord
from dispatcher.domain.shell_line import command_line
from dispatcher.domain.text import join_names
from dispatcher.repository.mirror import Mirror
from dispatcher.results.result import Result
from dispatcher.system.redact import Redactor
from dispatcher.system.shell import stopping_at_first_failure

# It fails, and lists the files, if a change to a tracked file has not been committed.
_IS_COMMITTED = "git --no-pager diff --stat --exit-code HEAD --"


@dataclass(frozen=True)
class Step:
    name: Literal["check_out", "gate", "hand_back", "accept"]
    text: str  # what it is for
    command: str  # for a POSIX shell. It stops at its first failure


def pick_up(config_file: Path, mirror: Mirror, result: Result) -> list[Step]:
    """Return the steps. There are none for a proposal, for a closed item, or if there is no work."""
    record = result.record
    is_closed = result.item.status in (Status.DONE, Status.CANCELLED)
    if is_closed or record.plan.is_clarifying or not (result.work and (branch := _branch_of(record))):
        return []
    # The config is named, since the clone may be far from it, and the branch may have one of its own.
    candidate = ("--candidate", record.preferred) if record.preferred else ()
    accept = command_line("dispatcher", "accept", result.item.id, *candidate, "--config", str(config_file))
    or_retry = "" if candidate else " Or retry it, and the engine goes on from them."
    return [
        _check_out(mirror, branch, result.work.commit, is_pushed=record.branch in mirror.branches()),
        _gate(mirror, record),
        _hand_back(mirror, branch, record.plan.base_branch),
        Step("accept", f"Accept it with your commits.{or_retry}", accept),
    ]


def _branch_of(record: RunRecord) -> str | None:
    """Return the run's branch. If that is not pushed yet, it is the one that the worker will look for."""
    push = record.push
    return (push.result or push.intent.branch) if push and isinstance(push.intent, Push) else None


def _check_out(mirror: Mirror, branch: str, commit: str, *, is_pushed: bool) -> Step:
    """No fetch is forced, so commits that the maintainer has on a branch of this name are never lost."""
    clone, remote, ref = mirror.user.clone, _remote(mirror), f"refs/heads/{branch}"
    commands = [command_line("cd", str(clone.root))] if clone else []
    text = "Check it out." if clone else "Check it out, in your clone."
    if not is_pushed:
        commands.append(command_line("git", "fetch", "--no-tags", str(mirror.path), f"{commit}:{ref}"))
        text += " The repository lacks the branch, so it comes from the worker's mirror, on this machine."
    elif remote:
        commands.append(command_line("git", "fetch", remote, f"{ref}:{ref}"))
    commands.append(command_line("git", "switch", branch))
    if mirror.tracks(commit, ".gitmodules"):
        commands.append("git submodule update --init --recursive")
    return Step("check_out", text, _chained(commands))


def _gate(mirror: Mirror, record: RunRecord) -> Step:
    """Each script gets a shell of its own, as in a run, so its `cd` or `exit` reaches no other."""
    criterion, project = record.plan.criterion, mirror.project
    redact = Redactor.of(project)
    settings = {name: f"{name}={value}" for name, value in project.env.items()}
    secret = [name for name, setting in settings.items() if redact(setting) != setting]

    def commands() -> Iterator[str]:
        folder = f"/{command_line(criterion.workdir)}" if criterion.workdir else ""
        yield f'cd "$(git rev-parse --show-toplevel)"{folder}'
        if public := [setting for name, setting in settings.items() if name not in secret]:
            yield command_line("export", *public)
        gates = map(stopping_at_first_failure, dict.fromkeys(criterion.gates))
        for script in filter(None, (criterion.setup, *gates)):
            yield command_line("sh", "-c", redact(script))

    what = "setup and the gate" if criterion.setup else "the gate"
    text = f"Run {what}. This runs the branch's code with your own rights, outside the sandbox."
    if needed := {*secret, *project.pass_env}:
        text += f" Set {join_names(needed)} first."
    return Step("gate", text, f"({_chained(list(commands()))})")


def _hand_back(mirror: Mirror, branch: str, base_branch: str) -> Step:
    """In the project's own repository it is enough to leave the branch, which is then the worker's again."""
    if remote := _remote(mirror):
        command = command_line("git", "push", remote, f"refs/heads/{branch}")
    else:  # a fork need not have its upstream's base
        command = command_line("git", "switch", "-" if mirror.project.upstream else base_branch)
    return Step(
        "hand_back", "Commit your changes, and then hand it back.", _chained([_IS_COMMITTED, command])
    )


def _remote(mirror: Mirror) -> str | None:
    """Return what the maintainer's clone calls the project's `repo`, or None if it is that repository."""
    user, project = mirror.user, mirror.project
    if user.clone and user.clone.common_dir == project.git_dir:
        return None
    key = repository_key(project.repo)
    names = user.remotes if user.clone else ()
    matching = (name for name in names if repository_key(user.get(f"remote.{name}.url") or "") == key)
    # A remote may be set to push elsewhere, as to a fork.
    usable = (name for name in matching if not user.get(f"remote.{name}.pushurl"))
    return next(usable, without_login(project.repo))


def _chained(commands: list[str]) -> str:
    return " &&\n".join(commands)
