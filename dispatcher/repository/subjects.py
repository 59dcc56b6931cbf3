"""The subjects of a branch's recent commits, which show how its project words them."""

import functools
import re
from pathlib import Path

from dispatcher.repository.git import Git

_COMMITS_READ = 300
_BOT = re.compile(r"\bbot\b|dependabot|renovate|github-actions|semantic-release", re.IGNORECASE)


@functools.lru_cache(maxsize=16)
def recent_subjects(git_dir: Path, tip: str) -> tuple[str, ...]:
    """Return the subjects that people wrote, newest first: not those of merges, bots or runs."""
    form = "--format=%an%x00%(trailers:key=Dispatcher-Run,valueonly,separator=%x2C)%x00%s"
    log = Git(git_dir)(
        "log", "--no-merges", "--no-show-signature", f"--max-count={_COMMITS_READ}", form, tip, "--"
    )
    commits = (line.split("\0", 2) for line in log.split("\n") if line)
    return tuple(subject for author, run, subject in commits if subject and not (run or _BOT.search(author)))
