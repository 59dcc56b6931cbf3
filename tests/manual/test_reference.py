"""The manual agrees with the code."""

import re
import tomllib
from importlib.metadata import entry_points
from pathlib import Path

import pytest

from dispatcher.config import Project
from dispatcher.config.settings import (
    CandidatesTable,
    Fleet,
    GlobalSettings,
    LaneLimits,
    Notify,
    PullRequests,
)
from tests.manual.commands_page import PAGE, commands, page

PROJECT = Path(__file__).parents[2]
PAGES = [*PROJECT.glob("*.md"), *(PROJECT / "docs").rglob("*.md")]
CONFIGURATION = (PROJECT / "docs" / "reference" / "configuration.md").read_text()
each_page = pytest.mark.parametrize("file", PAGES, ids=lambda file: str(file.relative_to(PROJECT)))


def prose(file):
    return re.sub(r"^ *```.*?^ *```", "", file.read_text(), flags=re.M | re.S)


def fields(model):
    return {field.alias or name: field for name, field in model.model_fields.items()}


def test_the_page_of_commands_is_up_to_date():
    assert PAGE.read_text() == page(), "run `make docs`"


def test_each_argument_and_flag_has_a_sentence_of_its_own():
    helps = {(name, p.name): p.help or "" for name, command in commands() for p in command.params}
    assert [key for key, text in helps.items() if not re.fullmatch(r"[A-Z]\S* .+\.", text)] == []


def test_help_lists_every_command_and_a_shell_can_complete_them(app):
    listed = re.findall(r"^  ([a-z][a-z-]+)  ", app.cli("--help").stdout, re.M)
    assert set(listed) == {name.split()[1] for name, _ in commands()}
    app.env |= {"_DISPATCHER_COMPLETE": "complete_bash", "COMP_WORDS": "dispatcher re", "COMP_CWORD": "1"}
    assert set(app.cli().stdout.split()) == {"reorder", "restore", "resume", "retry", "review"}


@pytest.mark.parametrize(
    ("heading", "keys"),
    [
        ("Top level", fields(GlobalSettings)),
        ("Projects", fields(Project)),
        ("Lanes", fields(CandidatesTable) | fields(LaneLimits)),
    ],
)
def test_each_setting_has_a_row_with_its_default(heading, keys):
    section = CONFIGURATION.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    rows = dict(re.findall(r"^\| `(\w+)` \|(.*?)\|", section, re.M))
    assert rows.keys() == keys.keys()
    for key, field in keys.items():
        if isinstance(field.default, bool | int | float | str) and field.default != "":
            assert rows[key].strip(" `") == str(field.default).lower(), key


def test_each_key_of_an_engine_a_tracker_or_a_table_is_in_the_reference():
    plugins = (*entry_points(group="dispatcher.engines"), *entry_points(group="dispatcher.trackers"))
    models = Fleet, Notify, PullRequests, *(plugin.load().Settings for plugin in plugins)
    text = "".join(file.read_text() for file in PAGES if file.parent.name == "reference")
    assert [
        key for model in models for key in fields(model) if not re.search(rf"`{key}\b|\b{key} = ", text)
    ] == []


@each_page
def test_its_links_and_source_paths_lead_somewhere(file):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(file)):
        path, _, anchor = link.partition("#")
        target = file.parent / path if path else file
        headings = re.findall(r"^#+ (.*)", prose(target), re.M) if anchor and target.exists() else []
        anchors = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
        if not target.exists() or (anchor and anchor not in anchors):
            broken.append(link)
    paths = re.findall(r"`((?:dispatcher|engines|examples)/[\w/.-]+\.py)`", prose(file))
    assert broken + [path for path in paths if not (PROJECT / path).exists()] == []


@each_page
def test_its_commands_have_those_flags_and_its_toml_parses(file):
    flags = {
        name: {flag for p in c.params for flag in (*p.opts, *p.secondary_opts)} for name, c in commands()
    }
    for line in re.findall(r"(?:^ *|`)(dispatcher [a-z][^`#\n|;&\"']*)", file.read_text(), re.M):
        if names := [name for name in flags if f"{line} ".startswith(f"{name} ")]:
            assert set(re.findall(r" (--[a-z-]+)", line)) <= {"--help", *flags[max(names, key=len)]}, line
    for text in re.findall(r"```toml\n(.*?)```", file.read_text(), re.S):
        tomllib.loads(text)
