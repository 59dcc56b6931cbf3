"""A commit's subject, and the project's `commit_pattern`, which it has to match."""

import re
import textwrap
from collections.abc import Iterator

from dispatcher.domain.text import one_line, strip_controls

_LONGEST = 100  # characters
_USUAL_LIMITS = _LONGEST, 72, 50
_TYPES = {"fix": "fix", "add": "feat"}  # by a title's first word
# Git would read it as a trailer, a comment, or an order to fold the commit into another.
_HAS_MEANING_TO_GIT = re.compile(r"(Dispatcher-\w+|[\w-]+-by):|(fixup|squash|amend)!|#(?!\d)", re.IGNORECASE)
_VERSION = r"v?\d+\.\d+\S*"
_AUTOMATIC = re.compile(
    rf'Merge |Revert "|Reapply "|(fixup|squash|amend)!|Initial commit$|{_VERSION}( \(#\d+\))?$'
    rf"|(\S+: )?(bump|prepare|publish|released?|version)\b.*\b{_VERSION}|\w+\(release\):",
    re.IGNORECASE,
)


def clean_subject(text: str) -> str:
    """Return the first line of an engine's text, cut short, or nothing if that is no subject."""
    line = one_line("".join(strip_controls(text).strip().splitlines()[:1]), _LONGEST)
    return "" if _HAS_MEANING_TO_GIT.match(line) else line


def subject_of(message: str) -> str:
    return message.partition("\n")[0]


def with_subject(message: str, subject: str) -> str:
    return subject + message.removeprefix(subject_of(message))


def subject_from_title(title: str, commit_type: str | None) -> str:
    return f"{commit_type}: {one_line(title, _LONGEST)}" if commit_type else one_line(title, _LONGEST)


def is_automatic(subject: str) -> bool:
    """Return whether git, a forge or a release tool has worded it, so that it shows no convention."""
    return _AUTOMATIC.match(subject) is not None


def is_allowed(pattern: str | None, subject: str) -> bool:
    return re.search(pattern or "", subject) is not None


def fitted(pattern: str | None, *subjects: str) -> str | None:
    """Return the first subject that matches, or else a rewording of one that does, or None.

    This is for a subject that no engine can be asked for. "Fix the answer" becomes "fix: fix the answer".
    """
    given = list(filter(None, subjects))
    choices = (*given, *(each for subject in given for each in _rewordings(subject)))
    return next((choice for choice in choices if is_allowed(pattern, choice)), None)


def _rewordings(subject: str) -> Iterator[str]:
    own_type, text = match.groups() if (match := re.fullmatch(r"([a-z]+: )(.+)", subject)) else ("", subject)
    word, space, rest = text.rstrip(".").partition(" ")
    types = filter(None, (_TYPES.get(word.lower()), "chore", "fix"))
    typed = [f"{each}: " for each in types]
    for prefix in (own_type, *typed) if own_type else (*typed, ""):
        for first in (word.lower(), word) if word.istitle() else (word, word.lower()):
            for limit in _USUAL_LIMITS:
                yield textwrap.shorten(f"{prefix}{first}{space}{rest}", limit, placeholder="…")
