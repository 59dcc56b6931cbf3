"""A short outline of a repository, which saves an engine its first few listings."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from dispatcher.domain.text import one_line

_MOST_LINES = 40
_MOST_OPENED = 200  # folders, which bounds the work on a chain of folders that each hold just the next
_FEW = 8  # entries of a folder
_LINE_CHARACTERS = 80
_INLINE_CHARACTERS = 1_500
# At the top: what is hidden, pictures, lock files, and prose other than what an engine may have to read.
_MINOR = re.compile(
    r"\..*|.*\.(png|jpe?g|gif|svg|ico|lock|sum)|.*-lock\.\w+|(licen[cs]e|notice|copying)[^/]*"
    r"|(?!(readme|change\w+|history|news|contributing|agents)\.\w+$).*\.(md|rst)",
    re.IGNORECASE,
)
_PICTURE = re.compile(r"\.(png|jpe?g|gif|svg|ico|webp|avif|ai|psd)$", re.IGNORECASE)
# Any other suffix is taken for a language's.
_NOT_CODE = re.compile(
    rf"(^|/)\.?[^./]*$|{_PICTURE.pattern}|\.(mp[34]|pdf|ttf|otf|eot|woff2?|zip|gz|jar"
    r"|mdx?|rst|txt|html|json|ya?ml|toml|xml|ini|cfg|csv|po|mo|pem|snap|lock)$",
    re.IGNORECASE,
)
_TESTS = re.compile(r"(^|/)_*(tests?|specs?|e2e)(-d)?_*/", re.IGNORECASE)
_NOT_THE_PRODUCT = re.compile(
    r"(\.|_*(docs?|examples?|samples?|demos?|scripts|tools|website|site|vendor|third_party)/"
    r"|_*(bench|perf(ormance)?[-_/]))",
    re.IGNORECASE,
)


def outline(paths: Sequence[str]) -> list[str]:
    """Return at most about 40 lines that cover all the paths. A folder that is not opened shows its size.

    Source comes first: its folders are opened while there is room, and then those of tests. Hidden files and
    the like get what room is left. Folders of pictures, documents or examples are not opened.
    """
    top = _entries(paths, "")
    entries = Counter({name: files for name, files in top.items() if not _MINOR.fullmatch(name)})
    code = [path for path in paths if _is_code(path) and not _NOT_THE_PRODUCT.match(path)]
    code = code or [path for path in paths if not _PICTURE.search(path)]  # as in a project of documents
    source = _by_folder(path for path in code if not _TESTS.search(path))
    _open_folders(entries, paths, source)
    inline = _listed_inline(entries, paths, source)
    _open_folders(entries, paths, _by_folder(filter(_TESTS.search, code)))
    shown = sorted(entries, key=lambda name: (name not in source, not name.endswith("/"), name))
    shown += sorted(filter(_MINOR.fullmatch, top), key=lambda name: (name.startswith("."), name))
    lines = [
        _line(name, entries[name] or top[name]) + inline.get(name, "") for name in sorted(shown[:_MOST_LINES])
    ]
    left_out = len(shown) - len(lines)
    return [*lines, f"and {left_out:,} more at the top"] if left_out else lines


def _is_code(path: str) -> bool:
    return _NOT_CODE.search(path) is None


def _by_folder(paths: Iterable[str]) -> Counter[str]:
    """Return how many of the paths are in each folder, at any depth."""
    return Counter(path[: slash.end()] for path in paths for slash in re.finditer("/", path))


def _listed_inline(entries: Counter[str], paths: Sequence[str], source: Counter[str]) -> dict[str, str]:
    """Return the entries of the largest folder of source that is still closed, as the rest of its line."""
    for folder, _ in source.most_common():
        if folder in entries:
            inside = sorted(_entries([path for path in paths if path.startswith(folder)], folder))
            names = one_line(", ".join(name.removeprefix(folder) for name in inside), _INLINE_CHARACTERS)
            return {folder: f": {names}"} if len(inside) > _FEW else {}
    return {}


def _open_folders(entries: Counter[str], paths: Sequence[str], code: Mapping[str, int]) -> None:
    """Replace folders with what is in them, those with the most `code` first, while there is room."""
    tried = set[str]()
    while len(tried) < _MOST_OPENED and (closed := entries.keys() & code.keys() - tried):
        tried.add(folder := min(closed, key=lambda name: (-code[name], name)))
        inside = _entries([path for path in paths if path.startswith(folder)], folder)
        is_mostly_code = 2 * sum(name.endswith("/") or _is_code(name) for name in inside) >= len(inside)
        if len(entries) - 1 + len(inside) <= _MOST_LINES and (is_mostly_code or len(inside) <= _FEW):
            del entries[folder]
            entries.update(inside)


def _entries(paths: Sequence[str], folder: str) -> Counter[str]:
    """Return what lies directly in the folder, each with its number of files. A folder's name ends in "/"."""
    return Counter(folder + "".join(path[len(folder) :].partition("/")[:2]) for path in paths)


def _line(name: str, files: int) -> str:
    label = one_line(name, _LINE_CHARACTERS)
    return f"{label} ({files:,} {'file' if files == 1 else 'files'})" if name.endswith("/") else label
