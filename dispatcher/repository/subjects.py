"""The subjects of a branch's recent commits, which show how its project words them."""

import re

from dispatcher.repository.git import Git

_COMMITS_READ = 300
_BOT = re.compile(r"\bbot\b|dependabot|renovate|github-actions|semantic-release", re.IGNORECASE)


def recent_subjects(git: Git, tip: str) -> list[str]:
    """Return the subjects that people wrote, newest first: not those of merges, bots or runs."""
    form = "--format=%an%x00%(trailers:key=Dispatcher-Run,valueonly,separator=%x2C)%x00%s"
    log = git("log", "--no-merges", "--no-show-signature", f"--max-count={_COMMITS_READ}", form, tip, "--")
    commits = (line.split("\0", 2) for line in log.split("\n") if line)
    return [subject for author, run, subject in commits if subject and not (run or _BOT.search(author))]
