"""The git repository that an engine or a gate finds in its checkout.

It borrows the mirror's objects and shares nothing else, and it has the refs that a gate would find in the
maintainer's clone. Its files are written directly, which costs a tenth of asking git to.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from dispatcher.domain.outcome import is_named_like_a_result
from dispatcher.repository.file_rules import FileRules
from dispatcher.repository.git import IDENTITY, config_text
from dispatcher.repository.mirror import Mirror, free_name
from dispatcher.repository.objects import object_format


def create_private_repository(
    git_dir: Path,
    mirror: Mirror,
    rules: FileRules,
    *,
    head: str,
    base: str,
    base_branch: str,
    ignore_file: Path,
    conversions: str,
) -> Path:
    """Write a repository at `git_dir` whose HEAD is a new branch at `head`, and return that branch's file.

    The base branch is at `base`, wherever it has moved to since, so that a gate's answer is stable.
    `conversions` is the part of its config that sets filters and line endings.
    """
    branches = {name: tip for name, tip in mirror.branches().items() if not is_named_like_a_result(name)}
    branches[base_branch] = base
    work_branch = free_name("work", branches)
    remotes = {"origin", *mirror.user.remotes}
    folders = "refs/heads", *(f"refs/remotes/{remote}" for remote in remotes)
    refs = {f"{folder}/{name}": tip for folder in folders for name, tip in branches.items()}
    tracking = mirror.fetched("refs/remotes")
    if tracking:  # then the clone's own branches are no guide to what its remotes have
        refs = {name: tip for name, tip in refs.items() if name.startswith("refs/heads/")} | tracking
    refs |= {f"refs/remotes/{remote}/{base_branch}": base for remote in remotes}
    refs |= mirror.fetched("refs/tags")  # builds take their version from these
    settings = [
        *IDENTITY.items(),
        *mirror.large_files.settings.items(),
        ("core.logAllRefUpdates", "true"),
        ("core.excludesFile", ignore_file),
        ("commit.gpgSign", "false"),
        *_format_settings(head),
        *_remote_settings(remotes, {work_branch: base_branch, base_branch: base_branch}),
    ]
    files = {
        "HEAD": f"ref: refs/heads/{work_branch}\n",
        "config": conversions + config_text(settings),
        "info/attributes": rules.clone_attributes,
        "info/exclude": rules.ignore,
        "objects/info/alternates": f"{mirror.public.path / 'objects'}\n",  # Git LFS looks beside these too
        f"refs/heads/{work_branch}": f"{head}\n",
        "packed-refs": "".join(f"{tip} {name}\n" for name, tip in refs.items()),
    }
    for remote in remotes:
        files[f"refs/remotes/{remote}/HEAD"] = f"ref: refs/remotes/{remote}/{base_branch}\n"
    for name, text in files.items():
        (git_dir / name).parent.mkdir(parents=True, exist_ok=True)
        (git_dir / name).write_bytes(os.fsencode(text))
    if (mirror.path / "shallow").exists():
        shutil.copy(mirror.path / "shallow", git_dir)
    return git_dir / "refs" / "heads" / work_branch


def _format_settings(commit: str) -> Iterator[tuple[str, str]]:
    if object_format(commit) != "sha1":
        yield "core.repositoryFormatVersion", "1"
        yield "extensions.objectFormat", object_format(commit)


def _remote_settings(remotes: set[str], upstreams: dict[str, str]) -> Iterator[tuple[str, str]]:
    """Yield settings that point each remote at the repository itself: fetches work and pushes do not."""
    for remote in remotes:
        yield f"remote.{remote}.url", "."
        yield f"remote.{remote}.pushurl", os.devnull
        yield f"remote.{remote}.fetch", f"+refs/heads/*:refs/remotes/{remote}/*"
    for branch, upstream in upstreams.items():
        yield f"branch.{branch}.remote", "origin"
        yield f"branch.{branch}.merge", f"refs/heads/{upstream}"
