"""Finding the template that a forge would offer for a new pull request."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from dispatcher.domain.text import strip_controls
from dispatcher.repository.line_edits import REGULAR_FILES
from dispatcher.repository.mirror import Mirror

_LONGEST = 20_000  # characters. Cutting one short could leave a comment open, which would hide the evidence
_FRONT_MATTER = re.compile(r"\A---+\n+(?:\w+:.*\n)(?:.*\n)*?---+\n")


def pull_request_template(mirror: Mirror, commit: str, places: Sequence[str]) -> str:
    """Return the commit's template as Markdown, or nothing. `places` are expressions for its path.

    A place that has several is passed over, since which of them suits a change is a person's choice.
    """
    entries = mirror.entries(commit) if places else ()
    paths = [each.path for each in entries if each.mode in REGULAR_FILES and "template" in each.path.lower()]
    for place in places:
        found = [path for path in paths if re.fullmatch(place, path, re.IGNORECASE)]
        if len({path.lower() for path in found}) == 1:
            text = strip_controls(mirror.text_of(commit, found[0])).removeprefix("\ufeff")
            is_form = found[0].lower().endswith((".yml", ".yaml"))
            text = _form_as_markdown(text) if is_form else _FRONT_MATTER.sub("", text)
            return text.strip() if len(text) <= _LONGEST else ""
    return ""


def _form_as_markdown(text: str) -> str:
    """Return a form as Gitea writes it when nothing is entered. A malformed one counts as none."""
    import yaml  # slow to import, and seldom needed

    try:
        fields = yaml.load(text, yaml.BaseLoader)["body"]
        return "\n\n".join(part for field in fields for part in _field(field["type"], field["attributes"]))
    except (yaml.YAMLError, LookupError, TypeError):
        return ""


def _field(kind: str, attributes: Any) -> Iterator[str]:
    if kind != "markdown":
        yield f"### {attributes['label']}"
    if kind == "checkboxes":
        yield "\n".join(f"- [ ] {option['label']}" for option in attributes["options"])
