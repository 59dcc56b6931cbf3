"""A result shows its task in the author's order."""

from dispatcher.task_files import parse_task
from tests.support.app import FIX


def test_review_shows_each_list_of_criteria_under_its_story(app):
    stories = "".join(f"## Story {n}\n\n### Acceptance Criteria\n- Holds {n}\n\n" for n in (1, 2))
    app.agent(f"{FIX}; finish done ok")
    app.cli("run", app.add(**vars(parse_task(f"# Fix the answer\n\n{stories}"))))
    page, phrases = app.cli("review", "1").stdout, ["Story 1", "Holds 1", "Story 2", "Holds 2"]
    assert sorted(phrases, key=page.index) == phrases and page.count("Holds") == 2
