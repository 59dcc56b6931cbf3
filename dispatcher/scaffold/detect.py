"""Detecting a config for a repository, and rendering it as TOML."""

import hashlib
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs
from jinja2 import Template

from dispatcher.config.checkouts import checkout_at
from dispatcher.config.editing import toml_item
from dispatcher.config.repository_urls import host_of, is_path, repository_key
from dispatcher.domain.text import slug
from dispatcher.errors import UsageError
from dispatcher.repository.local_repository import LocalRepository, Remote, repository_around
from dispatcher.scaffold.access import access_for
from dispatcher.scaffold.conventions import propose_commit_pattern
from dispatcher.scaffold.lanes import ProposedLane, installed_agents, propose_lane
from dispatcher.scaffold.project_files import ProjectFiles
from dispatcher.scaffold.search import Found
from dispatcher.scaffold.task_runners import declared_tests
from dispatcher.scaffold.toolchains import TOOLCHAINS


@dataclass(frozen=True)
class DetectedConfig:
    repository: LocalRepository
    base: str
    files: ProjectFiles
    lane: ProposedLane
    origin: Remote | None  # the remote to offer: origin, or else the first
    remote: Remote | None = None  # what was chosen as `repo`. None is the checkout itself
    upstream: Remote | None = None  # the remote of that name. It applies once a fork is chosen as `repo`

    @property
    def root(self) -> Path:
        return self.repository.root

    @property
    def folder(self) -> Path:
        """The project's own folder, which its config belongs in."""
        return self.root / self.files.workdir

    @property
    def name(self) -> str:
        return slug(self.folder.name) or "project"

    @property
    def state_dir(self) -> Path:
        """It is outside the repository, where test runners and editors would find the worktrees."""
        folder_hash = hashlib.sha256(bytes(self.folder)).hexdigest()[:6]
        return platformdirs.user_state_path("dispatcher") / f"{self.name}-{folder_hash}"

    @property
    def location(self) -> dict[str, str]:
        """The settings that say where the project is."""
        repo = self.remote.url if self.remote else str(self.root)
        location = {"repo": repo, "base": self.base, "checkout": str(self.root), "copy_from": str(self.root)}
        return location | ({"upstream": self.upstream.url} if self.remote and self.upstream else {})

    @property
    def own_server(self) -> str | None:
        """The web address of the server that has the base, unless that is github.com or this machine."""
        if not self.remote:
            return None
        url = (self.upstream or self.remote).url
        host = host_of(url)
        if not host or host.removeprefix("ssh.") == "github.com":
            return None
        return (
            url.rstrip("/").rsplit("/", 2)[0] if re.match(r"https?://[^/]+/.+/.", url) else f"https://{host}"
        )

    @property
    def subprojects(self) -> list[str]:
        """The folders just beneath that are projects of their own."""
        files = self.files
        folders = dict.fromkeys(name.partition("/")[0] for name in files.names if "/" in name)
        return [folder for folder in folders if _is_project(files.at(files.path(folder)))]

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
        upstream = _upstream_of(named, remotes)
        base = self.repository.default_branch(upstream or named) if named else None
        return replace(self, remote=remote, upstream=upstream, base=base or self.base)

    def toml(self, folder: Path, found: Found | None) -> str:
        """Return the text of a config that will be saved in `folder`."""
        home, state = Path.home(), self.state_dir
        is_inside = folder.is_relative_to(self.root)
        checkout = os.path.relpath(self.root, folder) if is_inside else str(self.root)
        # By default `copy` takes its files from `repo` if that is a checkout, else from the config's folder.
        needs_copy_from = self.remote and (checkout != "." or Path(self.remote.url, ".git").exists())
        template: Template = Template(
            Path(__file__).with_name("templates").joinpath("config.toml.j2").read_text(encoding="utf-8"),
            trim_blocks=True,
        )
        text = template.render(
            vars(self),
            name=self.name,
            own_server=self.own_server,
            found=found,
            table=found.settings if found else {},
            access=access_for(found.plan.toolchains if found else []),
            convention=propose_commit_pattern(self.files, self.repository.recent_subjects(self.base)),
            other_lanes=self.other_lanes,
            checkout=checkout,
            needs_copy_from=needs_copy_from,
            state_dir=f"~/{state.relative_to(home)}" if state.is_relative_to(home) else str(state),
            has_dotenv=(self.folder / ".env").is_file(),
            string=_in_toml,
        )
        return text + "\n"


def detect_config(folder: Path, model: str | None, base_url: str | None) -> DetectedConfig:
    """Return the config to propose for the project that `folder` is in."""
    repository = repository_around(folder)
    if repository is None:
        raise UsageError(f"{folder} is not in a git repository. Run init in the one that you want worked on")
    if (base := repository.default_branch()) is None:
        raise UsageError(f"{repository.root} has no branch with a commit yet. Make one, then run init again")
    remotes = repository.remotes()
    origin = next(iter(remotes), None)
    files, lane = _project_at(folder, repository), propose_lane(model, base_url)
    return DetectedConfig(repository, base, files, lane, origin, upstream=_upstream_of(origin, remotes))


def _upstream_of(fork: Remote | None, remotes: list[Remote]) -> Remote | None:
    """Return the remote called upstream, unless it is the same repository as `fork`."""
    upstream = next((remote for remote in remotes if remote.name == "upstream"), None)
    return (
        upstream if fork and upstream and repository_key(upstream.url) != repository_key(fork.url) else None
    )


def _project_at(folder: Path, repository: LocalRepository) -> ProjectFiles:
    """Return the files of the nearest folder that is a project, or else of the whole repository."""
    whole = ProjectFiles(repository.root, repository.files())
    inside = Path(os.path.relpath(folder, repository.root))
    folders = (whole.at(str(each)) for each in (inside, *inside.parents) if each.name)
    return next(filter(_is_project, folders), whole)


def _is_project(files: ProjectFiles) -> bool:
    """Return whether a folder has a manifest or a task for tests. Requirements, as docs/ has, are neither."""
    manifests = (name for kind in TOOLCHAINS for name in kind.manifests if not name.endswith(".txt"))
    return files.has(*manifests) or any(declared_tests(files))


def _in_toml(value: object) -> str:
    """A gate of several lines stands on lines of its own."""
    if isinstance(value, str) and "\n" in value:
        return re.sub(r"""^('''|"{3})""", "\\1\n", toml_item(f"{value.strip()}\n").as_string())
    return toml_item(value).as_string()
