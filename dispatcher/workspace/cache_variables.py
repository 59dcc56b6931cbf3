"""The variables that point package tools at a checkout's own cache, which is laid out like a home folder."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from dispatcher.workspace.checkout import Checkout

# These files are shown in the checkout's cache, since their tools look for them there.
SETTINGS_IN_CACHES = (
    *(".cargo/config.toml", ".cargo/config"),
    *(".gradle/gradle.properties", ".gradle/init.d", ".gradle/init.gradle", ".gradle/init.gradle.kts"),
)
# These keep one command from reaching another through a cache.
SEPARATING_VARIABLES = {
    "UV_LINK_MODE": "copy",  # an installed file that is a hard link into the cache would carry an edit there
    # A daemon that is registered there would build with the files and the proxy of the command that began it.
    "GRADLE_OPTS": "-Dorg.gradle.daemon=false",
}
_OPTION_LISTS = "MAVEN_OPTS", "GRADLE_OPTS"


@dataclass(frozen=True)
class _Cache:
    variable: str
    folder: str  # where the tool has it by default, from the home folder
    # It has settings or programs too. Only a sandbox can show those in another place.
    has_more_than_downloads: bool = False


_CACHES = (
    _Cache("XDG_CACHE_HOME", ".cache", has_more_than_downloads=True),  # Go's builds, Yarn 1 and many more
    _Cache("UV_CACHE_DIR", ".cache/uv"),
    _Cache("PIP_CACHE_DIR", ".cache/pip"),
    _Cache("npm_config_cache", ".npm"),
    _Cache("pnpm_config_store_dir", ".local/share/pnpm/store"),
    _Cache("YARN_GLOBAL_FOLDER", ".yarn/berry"),
    _Cache("GOMODCACHE", "go/pkg/mod"),
    _Cache("CARGO_HOME", ".cargo", has_more_than_downloads=True),
    _Cache("GRADLE_USER_HOME", ".gradle", has_more_than_downloads=True),
    _Cache("MAVEN_OPTS", ".m2/repository", has_more_than_downloads=True),
    _Cache("MAVEN_USER_HOME", ".m2/wrapper"),  # only `mvnw` reads it
)


def joined_options(defaults: Mapping[str, str], environment: Mapping[str, str]) -> dict[str, str]:
    """Return the lists of options that both have, so that a user's `-Xmx1g` does not replace the defaults."""
    shared = (name for name in _OPTION_LISTS if name in defaults and name in environment)
    return {name: f"{defaults[name]} {environment[name]}" for name in shared}


class CacheVariables:
    """The caches that a command in this checkout gets, in place of the user's own.

    One that lies in a `writable` path is left alone, since the user has chosen to share it.
    """

    def __init__(
        self,
        checkout: Checkout,
        environment: Mapping[str, str],
        writable: Sequence[Path],
        *,
        in_sandbox: bool,
    ) -> None:
        self._checkout = checkout
        self._home = Path(environment.get("HOME") or Path.home())
        shared = [path.resolve() for path in writable]
        self._caches = [
            cache
            for cache in _CACHES
            if (in_sandbox or not cache.has_more_than_downloads)
            and not any(map((self._home / cache.folder).resolve().is_relative_to, shared))
            and not (cache.folder.startswith(".cache/") and "XDG_CACHE_HOME" in environment)
        ]

    def folders(self) -> Iterator[tuple[Path, Path]]:
        """Yield each of the user's cache folders, with the one that takes its place."""
        for cache in self._caches:
            yield (self._home / cache.folder).resolve(), self._checkout.cache / cache.folder

    def values(self) -> dict[str, str]:
        values = {cache.variable: str(self._checkout.cache / cache.folder) for cache in self._caches}
        # Maven splits this variable at spaces. From version 3.9 it also reads the repository in `tail`.
        if (repository := values.pop("MAVEN_OPTS", "")) and len(f"{repository}{self._home}".split()) == 1:
            tail = self._home / ".m2/repository"
            values["MAVEN_OPTS"] = f"-Dmaven.repo.local={repository} -Dmaven.repo.local.tail={tail}"
        if (store := values.get("pnpm_config_store_dir")) and self._checkout.uses_pnpm:
            # Before version 11, pnpm reads only these names. npm warns of them, so other projects get none.
            values |= {"npm_config_store_dir": store, "npm_config_package_import_method": "clone-or-copy"}
        if "XDG_CACHE_HOME" in values:  # pre-commit stores absolute paths, so its cache cannot be lent
            values["PRE_COMMIT_HOME"] = str(self._checkout.scratch / "pre-commit")
        # In a cache, Poetry would name an environment after the checkout's path, and no other would find it.
        return values | {"POETRY_VIRTUALENVS_IN_PROJECT": "true"}
