"""What is particular to Taskwarrior, against the real program."""

import json
import shutil
from dataclasses import replace

import pytest

from dispatcher.dates import parse_date
from dispatcher.domain.item import Comment, Status, Task
from dispatcher.errors import UsageError
from dispatcher.service.problems import Problems
from dispatcher.service.queue import Queue
from tests.support.tracker_drivers import with_trackers


def brief(app):
    return (app.root / "brief").read_text()


@with_trackers("taskwarrior")
def test_a_poll_of_ten_thousand_tasks_is_two_calls(app, driver, monkeypatch):
    blocker = driver.add(project="elsewhere")
    task = {"status": "pending", "description": "Task", "entry": "20260101T000000Z", "tags": ["agent"]}
    tasks = [{**task, "project": "elsewhere"}] * 9_999 + [{**task, "depends": [blocker]}]
    driver.task("import", "-", stdin=json.dumps(tasks))
    wrapper = app.root / "task"
    wrapper.write_text(f'#!/bin/sh\necho >> {app.root}/calls; exec {shutil.which("task")} "$@"\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", str(app.root), prepend=":")
    with app.context() as context:
        assert list(Queue(Problems(drain=False)).startable(context, {}, lambda: False)) == []
    assert (app.root / "calls").read_text() == "\n\n"


@with_trackers("taskwarrior")
def test_only_tasks_in_the_filter_and_a_known_project_are_run_and_the_result_is_a_tag(app, driver):
    ours, elsewhere, later = driver.add(), driver.add(project="quizzical"), driver.add()
    driver.task("add", "project:quiz", "Not for agents")
    driver.task(later, "modify", "wait:tomorrow")
    driver.task(ours, "annotate", "--", "\x1b[31mMind the newline.")

    done = app.cli("work", "--drain", "--json")

    assert [run["item_id"] for run in json.loads(done.stdout)] == [ours]
    assert f"{elsewhere}: not started: its project 'quizzical' is not in the config" in done.stderr
    (task,) = json.loads(driver.task(ours, "export"), strict=False)
    assert (task["status"], sorted(task["tags"]), {"start", "worker"} & set(task)) == (
        "pending",
        ["agent", "review"],
        set(),
    )
    assert "Mind the newline." in brief(app)


@with_trackers("taskwarrior")
def test_a_mistyped_data_dir_is_refused_and_not_created(app, driver):
    app.settings["tracker"]["data_dir"] = "taks"
    assert "tracker.data_dir" in app.cli("list", exits=2).stderr
    assert not (app.root / "taks").exists()


@with_trackers("taskwarrior")
@pytest.mark.parametrize("words", ["+agent", "+agent status:pending"])
def test_a_recurring_task_that_has_come_due_runs_and_no_task_is_renumbered(app, driver, words):
    app.settings["tracker"]["filter"] = words
    driver.task("add", "Finished"), driver.task("add", "Mine")
    driver.task("rc.gc=off", "1", "done")
    driver.task("rc.gc=off", "add", "+agent", "recur:weekly", "due:now-1h", "wait:now-1h", "Fix the answer")

    (run,) = app.json("work", "--drain")

    tasks = {task["uuid"]: task for task in json.loads(driver.task("rc.gc=off", "export"))}
    instance = tasks[run["item_id"]]
    template = tasks[instance["parent"]]
    assert (run["disposition"], instance["imask"], sorted(instance["tags"])) == (
        "done",
        0,
        ["agent", "review"],
    )
    assert (template["status"], template["tags"]) == ("recurring", ["agent"])
    assert [task["id"] for task in tasks.values() if task["description"] == "Mine"] == [2]
    assert "template" in app.cli("move", template["uuid"], "ready", exits=2).stderr


@with_trackers("taskwarrior")
def test_a_task_that_has_expired_is_not_run(app, driver):
    driver.task("rc.gc=off", "add", "+agent", "until:now-1h", "Too late")
    assert app.json("work", "--drain") == []


@with_trackers("taskwarrior")
def test_each_way_to_put_a_task_off_is_read(app, driver):
    march = parse_date("2091-03-01")
    ways = {
        "+inbox wait:2091-03-01": ("inbox", march),
        "scheduled:2091-03-01": ("ready", march),
        "wait:2091-02-01 scheduled:2091-03-01": ("ready", march),
        "+someday +inbox": ("someday", None),
        "wait:someday": ("someday", None),
        "wait:later scheduled:2091-03-01": ("someday", march),
    }
    for words in ways:
        driver.task("add", "+agent", *words.split(), "--", words)
    with app.context() as context:
        assert {item.title: (item.status, item.defer) for item in context.tracker.items(*Status)} == ways


@with_trackers("taskwarrior")
@pytest.mark.parametrize(
    ("words", "stored"),
    [
        ("scheduled:2091-01-15", {"wait": "2091-03-15", "scheduled": "2091-01-15"}),
        ("scheduled:2091-06-15", {"wait": "2091-03-15", "scheduled": "2091-03-15"}),
        ("wait:someday", {"wait": "9999-12-30", "scheduled": "2091-03-15"}),
    ],
)
def test_deferring_a_task_changes_no_more_of_its_dates_than_it_must(app, driver, words, stored):
    driver.task(item_id := driver.add(), "modify", words)
    with app.context() as context:
        task = replace(context.tracker.get(item_id).task, defer=parse_date("2091-03-15"))
        context.tracker.update(item_id, task, ())
        assert {name: driver.task("_get", f"{item_id}.{name}")[:10] for name in stored} == stored
        context.tracker.move(item_id, Status.READY)
        context.tracker.update(item_id, replace(task, defer=None), ())
    assert driver.task("+READY", "count") == "1\n"


@with_trackers("taskwarrior")
def test_a_task_can_be_deferred_although_the_filter_leaves_it_out_until_then(app, driver):
    app.settings["tracker"]["filter"] = "+agent status:pending"
    later = Task(title="Later", labels=("@night",), defer=parse_date("2091-03-01"))
    with app.context() as context:
        context.tracker.add(later, ())
        context.tracker.update(driver.add(), later, ())
    assert driver.task("+WAITING", "+@night", "count") == "2\n"


@with_trackers("taskwarrior")
def test_a_recurring_template_is_not_clarified_and_an_instance_keeps_its_due_date(app, driver):
    driver.task("add", "+agent", "recur:yearly", "due:now-1h", "Yearly")
    with app.context() as context:
        instance = context.tracker.items(Status.READY)[0]
        template = context.tracker.get(driver.task("_get", f"{instance.id}.parent").strip())
        assert (template.status, template.is_deferred, instance.is_deferred) == ("inbox", True, False)
        with pytest.raises(UsageError, match="requires it to have a due date"):
            context.tracker.update(instance.id, replace(instance.task, due=None), ())


@with_trackers("taskwarrior")
def test_an_update_leaves_every_other_attribute_and_task_as_it_was(app, driver, monkeypatch):
    (app.root / "taskrc").write_text("default.scheduled=eoy\ndefault.project=home\nuda.priority.default=L\n")
    monkeypatch.setenv("TASKRC", str(app.root / "taskrc"))
    driver.task("add", "+agent", "recur:weekly", "due:now-1h", "Weekly")
    plain = driver.add()
    driver.task(plain, "modify", "priority:M", "wait:1y", "worker:maintainer")
    driver.task(plain, "annotate", "--", '\x1b[31m"C:\\\\x" [🎉]\nMind it.')

    def stored():
        tasks = json.loads(driver.task("export"), strict=False)
        return [{k: v for k, v in task.items() if k not in ("modified", "urgency")} for task in tasks]

    expected = stored()
    instance = next(task["uuid"] for task in expected if task.get("imask") == 0)
    with app.context() as context:
        for item in map(context.tracker.get, (plain, instance)):
            context.tracker.update(item.id, replace(item.task, title="New", labels=("waiting",)), ())
    assert stored() == [t | {"description": "New"} if t["uuid"] in (plain, instance) else t for t in expected]


@with_trackers("taskwarrior")
def test_an_update_refuses_a_label_that_is_no_tag_or_that_the_filter_excludes(app, driver):
    app.settings["tracker"]["filter"] = "+agent -manual"
    item = app.item(driver.add())
    with app.context() as context:
        for label, reason in (("a:b,c", "cannot store the label"), ("manual", "would no longer match")):
            with pytest.raises(UsageError, match=reason):
                context.tracker.update(item.id, replace(item.task, title="New", labels=(label,)), ())
        assert replace(context.tracker.get(item.id), changed_at=item.changed_at) == item


@with_trackers("taskwarrior")
def test_what_is_added_is_read_back_as_it_was_written_or_is_refused(app, driver):
    with app.context() as context:
        tracker = context.tracker
        item_id = tracker.add(Task(title="Match \\d+ in C:\\", project="quiz"), ())
        tracker.comment(item_id, Comment("Use \\w, not \\"))
        item = tracker.get(item_id)
        assert (item.title, item.comments) == ("Match \\d+ in C:\\", (Comment("Use \\w, not \\"),))
        with pytest.raises(UsageError, match="cannot store the label 'needs care'"):
            tracker.add(Task(title="Labelled", project="quiz", labels=("needs care",)), ())
