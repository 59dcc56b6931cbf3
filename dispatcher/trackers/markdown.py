"""A task as Markdown: a title, a description, and sections that are known by their headings."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from dispatcher.domain.item import Task
from dispatcher.errors import UsageError

LARGEST_BYTES = 256_000
_SECTIONS = {
    "acceptance criteria": "criteria",
    "criteria": "criteria",
    "files to modify": "files",
    "files": "files",
    "out of scope": "scope_out",
    "scope out": "scope_out",
    "gate": "gate",
    "pins": "pins",
}
_LABEL = re.compile(r"\*\*.+\*\*:?|.+:")
_BLOCKS = MarkdownIt().disable("inline")  # only the outline matters, and inline markup can nest without end
_CODE = ("fence", "code_block")


def read_task(path: Path) -> Task:
    """`-` is standard input."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with sys.stdin.buffer if str(path) == "-" else path.open("rb") as file:
            data = file.read(LARGEST_BYTES + 1)
        if len(data) > LARGEST_BYTES:
            raise UsageError(f"it is over {LARGEST_BYTES:,} bytes. Put long material in the repository")
        return parse_task(data.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{name} is not UTF-8 text: save it as UTF-8") from None
    except UsageError as error:
        raise UsageError(f"{name}: {error}") from None


def parse_task(markdown: str) -> Task:
    first, *lines = re.split(r"\r\n?|\n", markdown.strip())
    if not first:
        raise UsageError("it is empty. Its first line is the title")
    if re.fullmatch(r"(---|\+\+\+)\s*", first):
        raise UsageError(
            "front matter is not read. Start with the title, and give the rest as sections or flags"
        )
    if lines and re.fullmatch(r"(=+|-+)\s*", lines[0]):  # an underlined title
        del lines[0]
    return _task(re.sub(r"^#+(\s+|$)|\s+#+\s*$", "", first).strip(), lines, from_file=True)


def read_body(markdown: str) -> Task:
    """An item's description in another tracker. It was not written for us, so only a ```gate block is run."""
    return _task("", re.split(r"\r\n?|\n", markdown), from_file=False)


def write_body(task: Task) -> str:
    """What `read_body` reads back."""
    lists = {
        "Acceptance criteria": task.criteria,
        "Files to modify": task.files,
        "Out of scope": task.scope_out,
    }
    parts = [task.description]
    for heading, entries in lists.items():
        if entries:
            parts.append(
                "\n".join([f"## {heading}", *("- " + entry.replace("\n", "\n  ") for entry in entries)])
            )
    if task.pins:
        parts.append("\n".join(["## Pins", "~~~~", *task.pins, "~~~~"]))
    if task.gate:
        parts.append(f"## Gate\n~~~~gate\n{task.gate}\n~~~~")
    return "\n\n".join(filter(None, parts))


def _task(title: str, lines: list[str], *, from_file: bool) -> Task:
    lines = [line.replace("\xa0", " ") if line.startswith("#") else line for line in lines]
    blocks = SyntaxTreeNode(_BLOCKS.parse("\n".join(lines))).children
    starts = [block.map[0] for block in blocks if block.map]
    description = ""
    sections: dict[str, list[SyntaxTreeNode]] = defaultdict(list)
    section, depth = None, ""
    for block, start, end in zip(blocks, starts, [*starts[1:], None], strict=False):
        # A line such as "**Gate:**" serves as a heading too. Its tag, "p", sorts below every "h".
        if block.type == "heading" or (block.type == "paragraph" and _LABEL.fullmatch(lines[start].strip())):
            words = " ".join(re.findall(r"\w+", block.children[0].content.lower()))
            runnable = from_file or (
                block.next_sibling
                and block.next_sibling.type == "fence"
                and block.next_sibling.info.strip() == "gate"
            )
            if words in _SECTIONS and (words != "gate" or runnable):
                section, depth = sections[_SECTIONS[words]], block.tag
                continue
            if block.type == "heading" and block.tag <= depth:
                section = None
        if section is None:
            description += "\n".join(lines[start:end]) + "\n"
        else:
            section.append(block)

    def entries(name: str) -> tuple[str, ...]:
        return tuple(entry for block in sections[name] for entry in _entries(block))

    return Task(
        title=title,
        description=description.strip(),
        gate=None
        if "gate" not in sections
        else _gate(sections["gate"])
        if from_file
        else sections["gate"][0].content.strip() or None,
        criteria=entries("criteria"),
        files=entries("files"),
        scope_out=entries("scope_out"),
        pins=tuple(pin.strip("`") for pin in entries("pins")),
    )


def _entries(block: SyntaxTreeNode) -> Iterator[str]:
    """One for each item of a list, and otherwise one for each line."""
    if block.type in ("bullet_list", "ordered_list"):
        for item in block.children:
            parts = (node.content.strip() for node in item.walk() if node.type in ("inline", *_CODE))
            if text := re.sub(r"^\[[ xX]\]\s*", "", "\n".join(parts)):
                yield text
    else:
        for node in block.walk():
            if node.type in ("inline", *_CODE):
                yield from filter(None, map(str.strip, node.content.splitlines()))


def _gate(blocks: list[SyntaxTreeNode]) -> str:
    """It will be run, so prose must never be mistaken for it."""
    code = [node.content.strip() for block in blocks for node in block.walk() if node.type in _CODE]
    lines = [entry for block in blocks for entry in _entries(block)]
    if len(code) == 1 and code[0]:
        return code[0]
    if len(lines) == 1 and "`" not in (command := lines[0].strip("`")):
        return command
    raise UsageError("the Gate section must hold one command. Put it in a code block")
