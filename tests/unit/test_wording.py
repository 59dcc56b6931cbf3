"""A task is shown in its author's order, with nothing twice and nothing left out."""

import json
from dataclasses import asdict, replace
from types import SimpleNamespace

import pytest
from pydantic import TypeAdapter

from dispatcher.domain.item import Item, Status, Task, Wording
from dispatcher.messages.render import render
from dispatcher.task_files import parse_task, read_body, with_body, write_body
from dispatcher.views.runs import item_json, item_page

STORIES = """\
## Story 1
As a buyer.

### Acceptance Criteria
- [ ] Pays once

## Story 2
As a seller.

### Acceptance Criteria
- [ ] Gets paid"""
TASK = parse_task(f"# Shop\n\n{STORIES}\n")
BLANK = Item(id="1", title="Shop", status=Status.READY, created_at=0)


def test_the_fields_are_taken_from_the_text_and_the_text_is_left_alone():
    assert TASK.description == "## Story 1\nAs a buyer.\n\n## Story 2\nAs a seller."
    assert TASK.criteria == ("Pays once", "Gets paid")
    assert TASK.wording == read_body(write_body(TASK)).wording == Wording(STORIES, {})


def test_a_story_under_a_bold_label_is_not_a_criterion_of_the_one_before():
    task = read_body("**One**\n\n**Criteria:**\n- A\n\n**Two**\n\nAs a seller.\n\n**2. Criteria:**\n- B")
    assert (task.criteria, task.description) == (("A", "B"), "**One**\n\n**Two**\n\nAs a seller.")


def test_what_is_added_to_the_fields_follows_the_text():
    task = replace(TASK, description=f"{TASK.description}\n\nSoon.", criteria=(*TASK.criteria, "Is fast"))
    assert task.wording == Wording(f"{STORIES}\n\n## Notes\nSoon.", {"Acceptance criteria": ("Is fast",)})
    assert read_body(write_body(task)).criteria == task.criteria


@pytest.mark.parametrize("change", [{"description": "Rewritten."}, {"criteria": ("Pays once",)}])
def test_text_that_the_fields_no_longer_agree_with_is_not_shown(change):
    task = replace(TASK, **change)
    assert task.wording == Wording(task.description, {"Acceptance criteria": task.criteria})


def test_a_task_that_was_stored_without_its_text_or_as_plain_json_is_still_shown():
    earlier = TypeAdapter(Task).validate_json('{"title": "Shop", "description": "Why.", "criteria": ["A"]}')
    assert earlier.wording == Wording("Why.", {"Acceptance criteria": ("A",)})
    assert Task(**json.loads(json.dumps(asdict(TASK)))).wording == TASK.wording


def test_moving_a_criterion_to_another_story_is_an_edit_and_ticking_it_is_not():
    moved = STORIES.replace("- [ ] Pays once\n", "").replace("- [ ] Gets", "- [ ] Pays once\n- [ ] Gets")
    before = with_body(BLANK, STORIES)
    assert with_body(BLANK, moved).criteria == before.criteria
    assert with_body(BLANK, moved).demands != before.demands
    assert with_body(BLANK, STORIES.replace("[ ]", "[x]")).demands == before.demands


def test_each_reader_gets_the_text_in_order_and_then_the_criteria_of_the_tracker():
    item = with_body(replace(BLANK, criteria=("Is fast", "Gets paid")), STORIES)
    member = SimpleNamespace(id="1", title="Shop", item=item)
    pages = [
        "\n".join(item_page(item, ())),
        render("review_brief", item=item, plan={"criterion": {"workdir": ""}}, summary="", diff=""),
        render("repair", members=[member], trouble="", conflicts=(), output=""),
    ]
    phrases = ["As a buyer", "Pays once", "As a seller", "Gets paid", "Is fast"]
    for page in pages:
        assert [page.count(phrase) for phrase in phrases] == [1] * 5
        assert sorted(phrases, key=page.index) == phrases
    assert item_json(item)["text"] == STORIES
