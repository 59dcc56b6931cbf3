"""Reading thoughts and lists, in each format."""

import json

import pytest

from dispatcher.dates import date_text, parse_date
from dispatcher.errors import UsageError
from dispatcher.intake.capture import read_list


def lines(text):
    return [line for line in read_list(text.encode(), ["p"]) if not line.skipped]


def read(text):
    """Return each task as its title, followed by whichever other fields it has."""
    return [" | ".join(filter(None, fields(line))) for line in lines(text)]


def fields(line):
    task = line.task
    yield from (task.title, task.project and f"+{task.project}", *task.labels)
    yield from (str(value) for value in (task.priority, line.status) if value not in ("normal", "inbox"))
    yield from (task.due and f"due {date_text(task.due)}", task.defer and f"defer {date_text(task.defer)}")
    yield task.description


@pytest.mark.parametrize(
    "line",
    [
        "fix it",
        "- fix it",
        "  * [ ] fix  it\r",
        "1) fix it",
        "\u2022fix it",
        "> + fix it",
        "\u2610 fix it",
        "1. fix it",
    ],
)
def test_a_line_loses_its_list_marks(line):
    assert read(line) == ["fix it"]


THOUGHTS = """\
--json is ignored
#12 is back
1.5 rounds down
[x]y breaks
*.md too
404. The page is blank
404) The page is blank
(404) The page is blank
2. is parsed as a float
- 5 degrees
+ 5 more
* matches no file
> 5 rows crash it
** is the power operator
#+TITLE: is ignored
(A) or (B)?
x ray
@types/node is old
Title, description
3.11 support
x axis has no label
2027-03-01 is shown as a Tuesday
TODO list is empty
DONE button does nothing
Mail sam@example.com
Use @property here
Replace the getters with @cached_property
Remove @retry
Silence the last @ts-ignore
Support @this, @that
@Override is missing
Bump @types/node
Types are old in package @types/node
Work from @home on Fridays
Port it to C++
Count each +1
Run chmod +x
Fix paging +other
Explain `due:friday @night +p`
The text "due:never @night" breaks it
Payment due: check the invoice
It is overdue:friday
Maybe someday: who knows
Escape <b> in <i>titles</i>
Call parse(text), then stop"""


@pytest.mark.parametrize("line", THOUGHTS.splitlines())
def test_what_only_looks_like_syntax_stays_in_the_title(line):
    assert read(line) == [line]
    assert read(f"First\n{line}\nLast") == ["First", line, "Last"]


@pytest.mark.parametrize(
    "line",
    ["# of rows is wrong", "Fix login:", "|x| is not |y|", "#!/bin/sh is missing", "BEGIN:VTODO is lost"],
)
def test_a_single_line_is_no_heading_and_no_file(line):
    assert read(line) == [line]


@pytest.mark.parametrize(
    ("text", "tasks"),
    [
        ("- 5 degrees\n- 404) Not found", ["5 degrees", "404) Not found"]),
        ("# Plan\n* One", ["One"]),
        ("11) One\n12) Two", ["One", "Two"]),
        ("(A) One\nx Two", ["One | high"]),
        ("(A) One +p", ["One | +p | high"]),
        ("One @home\nx Two @home", ["One | @home"]),
        ("* ~~One~~\nTwo", ["Two"]),
        ("One\nx ray @home", ["One", "x ray | @home"]),
        ("2027-03-01 release notes @night", ["2027-03-01 release notes | @night"]),
    ],
)
def test_a_doubtful_mark_is_syntax_only_where_the_text_shows_a_list(text, tasks):
    assert read(text) == tasks


@pytest.mark.parametrize(
    ("line", "task"),
    [
        ("Fix paging +P @night due:2091-04-01", "Fix paging | +p | @night | due 2091-04-01"),
        ("+p Fix paging @garden +other", "Fix paging +other | +p | @garden"),
        ("@garden Weed the beds", "Weed the beds | @garden"),
        ("Call Sam @phone about the bill", "Call Sam about the bill | @phone"),
        ("Use @property @night", "Use @property | @night"),
        ("Add tests to +p", "Add tests to +p | +p"),
        ("Turn the heating on @home", "Turn the heating on @home | @home"),
        ("- Someday: learn Rust", "learn Rust | someday"),
        (
            "Pay defer:1 March 2091 the rent, Due:2091-03-05.",
            "Pay the rent | due 2091-03-05 | defer 2091-03-01",
        ),
        ("Pay defer:2001-01-01", "Pay"),
    ],
)
def test_syntax_moves_from_the_title_to_the_fields(line, task):
    assert read(line) == [task]


@pytest.mark.parametrize("typed", ["in 2 weeks", '"in 2 weeks"', "in-2-weeks", "2w"])
def test_a_date_may_have_several_words(typed):
    assert read(f"Pay due:{typed} @home") == [f"Pay | @home | due {date_text(parse_date('14d'))}"]


def test_each_line_with_a_bad_date_is_named_but_not_one_that_is_done():
    with pytest.raises(UsageError) as refusal:
        read("- a due:03/04\n- [x] b due:never\n- c defer:soon\n- d due:today due:friday")
    ambiguous, bad, two = str(refusal.value).splitlines()
    assert ambiguous.startswith("line 1") and "is ambiguous" in ambiguous
    assert bad.startswith("line 3") and two.startswith("line 4")


def export(**fields):
    return {"uuid": fields["description"], "entry": "20260101T000000Z", "status": "pending", **fields}


LISTS = {
    "checklist": (
        """\
# Plan
Some prose.

- [ ] 1. Fix paging
  - It repeats a row.

  ```
  - [ ] not a task
  ```
  - [ ] 1.1 Add a test
  - [x] Find the cause
- [x] 2. Old chore
  a note
  - [ ] its subtask
- [-] Dropped
- [ ] 3. Show the count of all the rows that match the filter, at the top
  of each page
<!-- - [ ] hidden -->
## Notes
- Not a task
## Someday
- [ ] Rewrite it
## Done ✓
- [ ] Moved here
""",
        [
            "Fix paging | - It repeats a row.\n\n```\n- [ ] not a task\n```",
            "Add a test | Part of: Fix paging",
            "Show the count of all the rows that match the filter, at the top of each page"
            " | <!-- - [ ] hidden -->",
            "Rewrite it | someday",
        ],
    ),
    "bullets": (
        "Todo:\n- ~~old~~\n- paging:\nthe error is as follows:\n- fixed (done)\nDone:\n- older",
        ["paging:", "the error is as follows:"],
    ),
    "numbers": ("41. One\n42. Two\n404. Not found", ["One", "Two", "404. Not found"]),
    "one title twice": (
        "## API\n- Test it\n- Test it\n## Page\n- Test it",
        ["Test it | Part of: API", "Test it | Part of: Page"],
    ),
    "todo.txt": (
        "x 2026-03-02 2026-03-01 Old chore\nx Older\n"
        "(A) 2026-03-01 Fix paging +p @night due:2091-04-01\n"
        "(C) Call @sam about it t:2091-01-01\nSecret h:1",
        [
            "Fix paging | +p | @night | high | due 2091-04-01",
            "Call @sam about it | @sam | low | defer 2091-01-01",
        ],
    ),
    "org": (
        """\
#+TITLE: Work
#+TODO: TODO FIXED | SHIPPED(s)
#+SEQ_TODO: IDEA DROPPED
* Shop :web:
** TODO [#A] Fix paging [0/1] :@night:
   DEADLINE: <2091-04-01 Sun> SCHEDULED: <2091-03-01 Thu>
   :PROPERTIES:
   :ID: 1
   :END:
   :LOGBOOK:
   - Note taken
   :END:
   It repeats a row.
** DONE Old chore
*** TODO Beneath it
** SHIPPED Older
** DROPPED Oldest
** FIXED Check it
* Other
- [-] Partly done
- [X] Done
* SOMEDAY Rewrite it
""",
        [
            "Fix paging | @night | web | high | due 2091-04-01 | defer 2091-03-01 | It repeats a row.",
            "Check it | web",
            "Partly done",
            "Rewrite it | someday",
        ],
    ),
    "org with no keywords": ("* Shop\n** Fix paging\n* Show the count", ["Fix paging", "Show the count"]),
    "org with bullets": (
        "#+TITLE: Shop\n* TODO\n+ Fix paging\n* Notes\n+ a remark\n* DONE\n+ Old\n* TODO Count",
        ["Fix paging", "Count"],
    ),
    "obsidian": (
        "---\ntags: [daily]\n---\n- [ ] Fix paging #web ⏫ 🛫 2091-03-01 📅 2091-04-01 ^a1\n"
        "- [x] Old ✅ 2026-01-01\n"
        "- [/] Water 🔁 every week [due:: 2091-01-01]\n- a remark",
        [
            "Fix paging | web | high | due 2091-04-01 | defer 2091-03-01",
            "Water | due 2091-01-01 | It repeats every week.",
        ],
    ),
    "logseq": (
        "- A meeting\n\t- TODO [#A] Fix paging\n\t  DEADLINE: <2091-04-01 Sun>\n\t  id:: 1\n"
        "\t\t- a note\n"
        "- DONE Old\n\t- TODO Beneath it",
        ["Fix paging | high | due 2091-04-01 | - a note"],
    ),
    "spec-kit": (
        "---\ndescription: Tasks\n---\n# Tasks\n**Purpose**: setup\n- [X] T001 Old\n"
        "- [ ] T002 [P] [US1] Fix paging\n"
        "\n**Checkpoint**: ready\n- T002 needs T001",
        ["Fix paging | In the plan, it is T002 [P] [US1]."],
    ),
    "taskpaper": (
        "The web shop:\n\t- Fix paging @due(2091-04-01) @defer(2001-01-01) @priority(2) @web\n"
        "\t\tit repeats\n\tA row.\n"
        "\t- Old @done(2026-01-01)\n"
        "\t\t- Beneath it\nArchive:\n\t- Older",
        ["Fix paging | @web | due 2091-04-01 | it repeats\nA row."],
    ),
    "xit": (
        "The web shop\n[ ] .! Fix paging #web -> 2091-Q1\n[~] Dropped\n[x] Old\n[@] Count\n"
        "    by -> 2091-W01",
        ["Fix paging | web | high | due 2091-03-31", "Count | due 2091-01-07 | by -> 2091-W01"],
    ),
    "icalendar": (
        "BEGIN:VCALENDAR\nBEGIN:VTODO\nUID:1\nSUMMARY:Fix pag\n ing\\, now @x\nPRIORITY:1\n"
        "CATEGORIES:a b,c\n"
        "DUE;VALUE=DATE:20910401\nEND:VTODO\nBEGIN:VTODO\nUID:3\nSUMMARY:Beneath it\nRELATED-TO:2\n"
        "END:VTODO\n"
        "BEGIN:VTODO\nUID:2\nSUMMARY:Old\nPRIORITY:\nSTATUS:CANCELLED\nEND:VTODO\nEND:VCALENDAR\n",
        ["Fix paging, now @x | a-b | c | high | due 2091-04-01"],
    ),
    "todoist": (
        "TYPE,CONTENT,PRIORITY,INDENT,DATE\nsection,Shop,,,\n"
        "task,Fix paging @30min,2,1,1 Apr 2091 10:00\n"
        'note,"a, b",,,\n,,,,\ntask,Test it,4,2,every monday',
        [
            "Fix paging | @30min | high | due 2091-04-01 | a, b",
            "Test it | It repeats every monday.\n\nPart of: Fix paging",
        ],
    ),
    "csv": (
        "My tasks\n\nTask;Status;Due Date;Owner;Project\nFix paging;In progress;2091-04-01;Sam;P\n"
        "Old;Done;03/04;;",
        ["Fix paging | +p | due 2091-04-01 | owner: Sam"],
    ),
    "markdown table": ("| Task | Done |\n|---|---|\n| Fix paging | [ ] |\n| Old | [x] |", ["Fix paging"]),
    "taskwarrior": (
        json.dumps(
            [
                export(description="Fix paging", project="p", priority="H", tags=["web"]),
                export(description="Old", status="deleted"),
                export(description="Rewrite it", project="q", wait="99991230T000000Z"),
            ],
            indent=1,
        ),
        ["Fix paging | +p | web | high", "Rewrite it | someday | Project: q"],
    ),
    "front matter": (
        "---\ntitle: Fix paging\nlabels: [web]\n---\n## Acceptance Criteria\n- [ ] #1 No row twice\n",
        ["Fix paging | web"],
    ),
    "front matter that is done": ("---\ntitle: Old\nstatus: Done\n---\n- [ ] A criterion\n", []),
}


@pytest.mark.parametrize("name", LISTS)
def test_a_list_gives_its_open_tasks_however_it_was_saved(name):
    text, tasks = LISTS[name]
    assert read(text) == tasks
    assert read(text.replace(" ", "\xa0")) == tasks
    assert read("\ufeff\n" + text.replace("\n", "\r\n") + "\r\n\r\n") == tasks


def test_a_long_line_is_kept_whole():
    (line,) = lines("word " * 200)
    assert (len(line.task.title), len(line.task.description)) == (500, 999)


def test_a_task_is_known_again_under_another_stage_and_date_but_not_under_another_parent():
    def key(text):
        return lines(text)[-1].key

    assert key("## Todo\n1. Test it due:today") == key("## In progress\n- [ ] test it @night")
    assert key("Caf\u00e9") == key("Cafe\u0301")
    assert key("- [ ] API\n  - [ ] Test it") != key("- [ ] Page\n  - [ ] Test it")


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"a\n" * 501, "501 tasks"),
        (b"a" * 300_000, "over 256,000 bytes"),
        ("a".encode("utf-16"), "not UTF-8"),
        (b"SQLite format 3\0", "binary"),
        (b'{\n "name": "shop"\n}', "JSON"),
        (b'["a", "b"]', "JSON"),
        (b'[{"uuid": "1", "entry": "", "description": "a", "status": "odd"}]', "task 1: status"),
        (b"<!DOCTYPE html>\n<p>a</p>", "HTML"),
        (b"import os\n\ndef main():\n    print(os.name)\n", "source code"),
        (b"name: CI\non:\n  push:\n    branches: [main]\n", "YAML"),
        (b'[project]\nname = "shop"\n', "settings"),
        (b'wheels = [\n  "a",\n  "b",\n  "c",\n]\n', "TOML"),
        (b"A line of a paragraph that is long enough to have been wrapped\n" * 3 + b"here.", "prose"),
        (b"ID,Area,Steps,Fix\n1,Undo,Select, then drag,Redraw\n", "a table"),
        (b"city,people\nOslo,1\n", "a table"),
        (b"Task,Status\na,Erledigt\n", "line 2: 'Erledigt'"),
        (b"Task,Status\na, b,open\n", "line 2 has more cells"),
        (b"BEGIN:VCALENDAR\nBEGIN:VEVENT\nSUMMARY:a\nEND:VEVENT\nEND:VCALENDAR\n", "Events are not captured"),
        (b"* TODO a\nDEADLINE: <2091-02-31>\n", "org file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_by_name(data, named):
    with pytest.raises(UsageError, match=named):
        read_list(data)


def test_a_projects_document_is_refused_unless_it_has_a_checklist():
    with pytest.raises(UsageError, match="CHANGELOG"):
        read_list(b"# 1.0\n- Fix paging\n", file_name="docs/CHANGELOG.md")
    assert read_list(b"- [ ] Fix paging\n", file_name="README.md")[0].task.title == "Fix paging"


def test_text_that_makes_no_item_is_reported_as_skipped():
    for text in ("Left out\n* TODO Fix paging", "Left out\nTask,Status\nFix paging,open"):
        assert [line.task.title for line in read_list(text.encode()) if line.skipped] == ["Left out"]
