"""Which forge a project uses, at which address and with which token.

A token is sent only to the host that it was configured for.
"""

import re
from urllib.parse import urlsplit

from dispatcher.config import Config, Project
from dispatcher.config.repository_urls import host_of
from dispatcher.config.settings import PullRequests
from dispatcher.config.validation import load_plugin
from dispatcher.errors import Impossible, UsageError
from dispatcher.forges.contract import Forge, ForgeAccess


def forge_access(config: Config, name: str, project: Project) -> tuple[type[Forge], ForgeAccess]:
    """Return the project's forge and how to reach it. Raises `UsageError` if its settings will not do."""
    settings = project.pull_requests
    where = f"projects.{name}.pull_requests"
    if settings is None:
        raise Impossible(f"{where} has been switched off")
    kind, url, token_env = forge_login(config, name, project, settings)
    named_in_url = _repo_on(kind, url, project)
    repo = settings.repo or named_in_url
    if not repo:
        raise UsageError(
            f"{where}: {project.base_repo} is not a URL on {urlsplit(url).hostname}. "
            'Set url to the root of its API, or write { repo = "owner/name" }'
        )
    # The fork's host is not compared, since an ssh alias for one's own account is common.
    fork = _name_in(project.repo) if project.upstream else None
    if project.upstream and not kind.opens_from_forks:
        raise UsageError(f"{where}.forge: {settings.forge} cannot open a pull request from a fork")
    if project.upstream and (not fork or project.is_checkout):
        raise UsageError(f"projects.{name}.repo: {project.repo} is not on the forge. Give your fork's URL")
    if fork and fork.lower() == repo.lower():
        raise UsageError(f"{where}.repo: {repo} is the fork. Name the upstream, or leave this key out")
    pushed_to = None if fork else named_in_url
    url_key = "upstream" if project.upstream else "repo"
    return kind, ForgeAccess(
        url.rstrip("/"),
        repo,
        token_env,
        f"{where}.token_env",
        fork,
        pushed_to,
        repo_setting=f"{where}.repo" if settings.repo else f"projects.{name}.{url_key}",
        fork_setting=f"projects.{name}.repo",
    )


def forge_login(
    config: Config, name: str, project: Project, settings: PullRequests
) -> tuple[type[Forge], str, str]:
    """Return the forge, the root of its API, and the variable that holds its token."""
    where = f"projects.{name}.pull_requests"
    kind: type[Forge] = load_plugin("dispatcher.forges", settings.forge, f"{where}.forge")
    given = settings.model_dump(include={"url", "token_env"} & settings.model_fields_set)
    tracker = config.tracker_options if config.tracker_kind == settings.forge else {}
    tracker_url = tracker.get("url", kind.default_url) if tracker else None
    tracker_token = tracker.get("token_env", kind.default_token_env) if tracker else None

    url, token_env = given.get("url", kind.default_url), given.get("token_env", kind.default_token_env)
    has_own_login = (
        url and token_env != tracker_token and ("token_env" in given or _repo_on(kind, url, project))
    )
    if "url" not in given and tracker_url not in (None, url) and not has_own_login:
        # The tracker has a server of its own, such as GitHub Enterprise.
        url, token_env = tracker_url, given.get("token_env", tracker_token)
    if not url:
        raise UsageError(f"{where}.url is missing. Give the root of the API, such as https://HOST/api/v1")
    is_trackers_host = (
        tracker_url is not None and urlsplit(tracker_url).netloc.lower() == urlsplit(url).netloc.lower()
    )
    is_trackers_token = token_env == (tracker_token or config.tracker_options.get("token_env"))
    if is_trackers_token and not is_trackers_host and given.keys() != {"url", "token_env"}:
        raise UsageError(
            f"{where}: {token_env} is the tracker's token, and is not sent to {urlsplit(url).netloc}. "
            "Set both url and token_env"
        )
    return kind, url, token_env


def _repo_on(kind: type[Forge], url: str, project: Project) -> str | None:
    """Return the name of the repository that has the base, if that is on the host of this API."""
    is_there = host_of(project.base_repo) in kind.git_hosts(urlsplit(url).hostname or "")
    return _name_in(project.base_repo) if is_there else None


def _name_in(repo: str) -> str | None:
    """Return "owner/name" from an https or ssh URL."""
    found = re.search(r"[:/]([\w.-]+/[\w.-]+?)(\.git)?/?$", repo)
    return found[1] if found else None
