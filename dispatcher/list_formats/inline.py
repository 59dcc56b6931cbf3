"""What a typed line says beside its title: `@context`, `+project`, `due:DATE`, `defer:DATE` and `someday:`.

Programmers also write `@property` and `+1`. A word is taken out only where the title is whole without it.
"""

import re
from collections.abc import Collection
from dataclasses import replace

from dispatcher.errors import UsageError
from dispatcher.list_formats.contract import Entry, Syntax

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:[a-z]*(?:ary|ch|il|ust|ber)|e|y)?\b"
_DAY = r"\d\d?(?:st|nd|rd|th)?\b"
_DATE = (
    rf'"[^"]+"|(?:next|this) \w+|(?:in )?(?:\d+|an?|one) (?:day|week|month|year)s?\b'
    rf"|(?:{_DAY} {_MONTH}|{_MONTH} {_DAY})(?:,? 2\d{{3}}\b)?|\d{{4}}-\d\d-\d\d \d\d:\d\d|[^\s:]\S*"
)
_WORD = re.compile(
    rf'(?:(?i:due|defer):(?i:{_DATE})\S*)|(?:`[^`]*`|(?<!\S)"[^"]*"|\S)+'  # a quotation is one word
)
_DATE_FIELD = re.compile(r"(?i:(due|defer)):([^:].*)|t:(\d{4}-\d\d-\d\d)")
_CONTEXT = re.compile(r"@[^\W\d][\w-]*")
_TAGGED_CONTEXT = re.compile(r"@(?![\w-]+/)\S*\w")  # but not a package such as @types/node
# This is no part of a sentence, whether it is read or not.
_TAG = re.compile(r"[+#][^\W\d][\w./-]*|[a-z]+:[^\s/]+")


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


# These are contexts wherever they stand.
_USUAL_CONTEXTS = _set("""@home @work @office @phone @calls @computer @laptop @desk @errands @online @offline
    @anywhere @night @morning @evening @weekend @waiting""")
# These are never contexts in a typed line.
_CODE = _set("""@property @dataclass @staticmethod @classmethod @cache @override @overload @deprecated @param
    @returns @media @import @keyframes @ts-ignore @ts-expect-error @autowired @transactional @inject""")
# A sentence does not end with one of these, so the word after it is part of the sentence.
_LEADS_ON = _set("""a an the and or vs not is are of to for from with without by as at in on into about via
    than use using add remove drop delete replace rename fix support implement document deprecate bump upgrade
    update install migrate handle allow avoid try ask ping tell cc thank mention invite unused missing""")


def with_inline_fields(entry: Entry, projects: Collection[str]) -> Entry:
    """Return the entry with the syntax moved from its text to its fields. Raises `UsageError`."""
    if entry.syntax is Syntax.LITERAL:
        return entry
    entry = replace(entry, labels=[*entry.labels])
    entry.is_someday |= bool(entry.take(r"^(?i:(someday)(?:/maybe)?):(?!:)"))
    words = [word for word in _WORD.findall(entry.text) if not _take_date(entry, word)]
    is_tagged = entry.syntax is Syntax.TAGGED
    context = _TAGGED_CONTEXT if is_tagged else _CONTEXT
    sentence = [n for n, word in enumerate(words) if not (_TAG.fullmatch(word) or context.fullmatch(word))]
    sentence = sentence or [0]
    names = {f"+{name.lower()}": name for name in projects}
    kept: list[str] = []
    for index, word in enumerate(words):
        is_last = index > sentence[-1]
        is_first = index < sentence[0]
        is_needed = bool(kept) and (kept[-1].lower() in _LEADS_ON or bool(re.fullmatch("@.*,", kept[-1])))
        if word.lower() in names and entry.project in ("", names[word.lower()]):
            entry.project = names[word.lower()]
            is_removed = (is_first or is_last) and not is_needed
        elif context.fullmatch(word):
            is_usual = word.lower() in _USUAL_CONTEXTS
            is_apart = is_last or (is_first and (is_tagged or words[sentence[0]][0].isupper()))
            is_removed = (is_usual or is_apart) and not is_needed and word.lower() not in _CODE
            if is_removed or is_tagged or (is_usual and is_last):
                entry.labels.append(word)
        else:
            is_removed = False
        if not is_removed:
            kept.append(word)
    entry.text = " ".join(kept).rstrip(",") if len(kept) < len(_WORD.findall(entry.text)) else entry.text
    return entry


def _take_date(entry: Entry, word: str) -> bool:
    if not (match := _DATE_FIELD.fullmatch(word)):
        return False
    name = (match[1] or "defer").lower()
    value = (match[2] or match[3]).strip('",;.')
    if getattr(entry, name) not in ("", value):
        raise UsageError(f"{name}: there are two dates. Keep one")
    setattr(entry, name, value)
    return True
