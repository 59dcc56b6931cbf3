"""Detecting a config for a repository, and rendering it as TOML."""

import hashlib
import json
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs
from jinja2 import Template

from dispatcher.config.checkouts import checkout_at
from dispatcher.config.repository_urls import is_path, repository_key
from dispatcher.domain.text import slug
from dispatcher.errors import UsageError
from dispatcher.repository.local_repository import LocalRepository, Remote, repository_around
from dispatcher.scaffold.access import propose_access
from dispatcher.scaffold.lanes import ProposedLane, installed_agents, propose_lane
from dispatcher.scaffold.toolchain import detect_commands, detect_setup_inputs


@dataclass(frozen=True)
class DetectedConfig:
    repository: LocalRepository
    base: str
    setup: str | None
    gate: str | None
    lane: ProposedLane
    origin: Remote | None  # the remote to offer: origin, or else the first
    remote: Remote | None = None  # what was chosen as `repo`. None is the checkout itself

    @property
    def root(self) -> Path:
        return self.repository.root

    @property
    def other_lanes(self) -> list[ProposedLane]:
        """A lane for each agent that is installed, but was not chosen."""
        return [lane for lane in installed_agents() if lane.engine != self.lane.engine]

    def with_repo(self, repo: str) -> "DetectedConfig":
        """Choose `repo`: a remote's name, a git URL, or a path from the current folder."""
        remotes = self.repository.remotes()
        remote = next((known for known in remotes if known.name == repo), None)
        if remote is None:
            remote = Remote.at(repo, Path.cwd())
            if repo == "." or remote.url == str(self.root):
                return self
            if is_path(remote.url) and not checkout_at(Path(remote.url)):
                choices = ", ".join([".", *(known.name for known in remotes)])
                raise UsageError(
                    f"--repo: {repo!r} is neither a remote nor a repository. "
                    f"Give a git URL, or one of: {choices}"
                )
        same = (
            known for known in (remote, *remotes) if repository_key(known.url) == repository_key(remote.url)
        )
        named = next((known for known in same if known.name), None)
        base = self.repository.default_branch(named) if named else None
        return replace(self, remote=remote, base=base or self.base)

    def toml(self, folder: Path) -> str:
        """Return the text of a config that will be saved in `folder`."""
        name = slug(self.root.name) or "project"
        # Outside the repository, where test runners and editors would find the worktrees.
        root_hash = hashlib.sha256(bytes(self.root)).hexdigest()[:6]
        state = platformdirs.user_state_path("dispatcher") / f"{name}-{root_hash}"
        home = Path.home()
        state_dir = f"~/{state.relative_to(home)}" if state.is_relative_to(home) else str(state)
        checkout = "." if folder == self.root else str(self.root)
        # By default `copy` takes its files from `repo` if that is a checkout, else from the config's folder.
        needs_copy_from = self.remote and (checkout != "." or Path(self.remote.url, ".git").exists())
        template: Template = Template(
            Path(__file__).with_name("templates").joinpath("config.toml.j2").read_text(encoding="utf-8"),
            trim_blocks=True,
        )
        text = template.render(
            vars(self),
            name=name,
            setup_inputs=detect_setup_inputs(self.setup),
            access=propose_access(self.repository),
            other_lanes=self.other_lanes,
            checkout=checkout,
            needs_copy_from=needs_copy_from,
            state_dir=state_dir,
            has_dotenv=(self.root / ".env").is_file(),
            string=lambda value: json.dumps(value, ensure_ascii=False),
        )
        return text + "\n"


def detect_config(folder: Path, gate: str | None, model: str | None, base_url: str | None) -> DetectedConfig:
    """Return the config to propose for the repository that `folder` is in."""
    repository = repository_around(folder)
    if repository is None:
        raise UsageError(f"{folder} is not in a git repository. Run init in the one that you want worked on")
    if (base := repository.default_branch()) is None:
        raise UsageError(f"{repository.root} has no branch with a commit yet. Make one, then run init again")
    setup, found_gate = detect_commands(repository)
    lane = propose_lane(model, base_url)
    origin = next(iter(repository.remotes()), None)
    return DetectedConfig(repository, base, setup, gate or found_gate, lane, origin)
