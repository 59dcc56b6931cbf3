"""Git URLs: whether two spellings name one repository, and how to write one without its login."""

import os
import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

from dispatcher.config.checkouts import checkout_at

# A password may hold an unescaped "/" or "@". Digits after the colon are a port instead.
_LOGIN = re.compile(r"([\w+.-]+)://((?:[^/:\[]*:(?!\d+/).*|[^/]*))@")
_HOST_AND_PATH = re.compile(
    r"(?:[\w+.-]+://(?:[^/]*@)?(\[[^\]]*\]|[^/:]*)(?::\d*)?|(?:[^/:]*@)?(\[[^\]]*\]|[^/:]*):)(.*)", re.DOTALL
)


def is_path(repo: str) -> bool:
    """Return whether `repo` is a path. As in git, a URL (scp-style too) has a colon before any slash."""
    return not re.match("[^/]*:", repo)


def is_over_ssh(repo: str) -> bool:
    """Return whether git reaches the repository with ssh, as for `ssh://host/path` and `git@host:path`."""
    return bool(re.match(r"(git\+)?ssh(\+git)?://|[^/:]+:(?!//|:)", repo))


def host_of(repo: str) -> str | None:
    """Return a repository's host, or None on this machine. A helper's address, such as `ext::`, gives ""."""
    if is_path(repo) or repo.startswith("file://"):
        return None
    if "::" in repo.partition("/")[0] and "[" not in repo:
        return ""
    return urlsplit(repo if "://" in repo else f"//{repo}").hostname or ""


def local_folder(repo: str) -> Path | None:
    """Return the folder that a path or a file:// URL names, or None for a repository that is elsewhere."""
    if repo.startswith("file://"):
        return Path("/", unquote(repo.removeprefix("file://")).partition("/")[2])
    return Path(repo) if repo and is_path(repo) else None


def without_login(url: str) -> str:
    """Remove the password or token. The user name of an ssh URL stays, since ssh needs it."""

    def replacement(match: re.Match[str]) -> str:
        scheme, login = match.groups()
        return f"{scheme}://{login.partition(':')[0]}@" if "ssh" in scheme else f"{scheme}://"

    return _LOGIN.sub(replacement, url, count=1)


def repository_key(repo: str) -> str:
    """Return a value that is equal for each spelling of a repository's URL or absolute path.

    The scheme, user and port are left out, because one repository is served over both ssh and https.
    """
    if (folder := local_folder(repo)) or not (match := _HOST_AND_PATH.fullmatch(repo)):
        path = str(folder or repo).removesuffix("/.git")
        checkout = checkout_at(Path(path)) or checkout_at(Path(f"{path}.git"))
        return str(checkout.common_dir) if checkout else os.path.realpath(path)
    path = unquote(match[3]).lower().strip("/").removesuffix(".git").rstrip("/")
    return f"{(match[1] or match[2] or '').lower()}:{path}"
