"""The lists, an item's editor, the order of the queue, the weekly review and the filter by project."""

import time

from playwright.sync_api import expect

from dispatcher.domain.item import Priority, Status, Task
from tests.support.app import FIX, repository
from tests.support.browser import button, on_a_phone, press_and_leave, row
from tests.support.clarifying import agents, capture
from tests.support.results import Work, add_results
from tests.support.tracker_drivers import with_trackers

DAY = 24 * 3600


def link(within, name):
    return within.get_by_role("link", name=name)


def listed(page):
    return page.locator("#items .id")


def notice(page):
    return page.locator("#notices")


def press(page, key):
    """Press a key once the page takes it again after a change."""
    expect(page.locator("[data-guarded], [data-held-key], [aria-busy]")).to_have_count(0)
    page.keyboard.press(key)


def move(page, item_id, name, text=None):
    button(row(page, item_id), "Move…").click()
    button(page.locator(".menu:popover-open"), name).click()
    if text:
        page.keyboard.type(f"{text}\n")


def test_a_long_list_is_paged_searched_and_filtered_and_each_row_has_its_facts(app, page, server):
    app.night(f"capture 'Fix paging'; {FIX}; finish done Fixed.")
    with app.context() as context:
        for number in range(3, 58):
            context.tracker.add(Task(title=f"Chore {number}", labels=("@night",) * (number > 55)), ())
    app.add("Renew the certificate", due=time.time() - 3 * DAY, labels=("@night",), description="It is TLS.")
    app.cli("move", "3", "waiting", "--note", "A reply about the licence")
    page.goto(server.start()), link(page, "Lists").click()

    expect(listed(page)).to_have_count(50)
    for fact in ("overdue since", "@night", "<1h old"):
        expect(row(page, 58)).to_contain_text(fact)
    link(page.locator(".pager"), "Next").click()
    expect(listed(page)).to_have_text(["53", "54", "55", "56", "57"])
    page.wait_for_load_state(), page.get_by_label("Label").select_option("@night")
    expect(listed(page)).to_have_text(["58", "56", "57"])
    page.wait_for_load_state(), page.keyboard.press("/"), page.keyboard.type("tls\n")
    expect(listed(page)).to_have_text(["58"])

    page.goto(server.at("/lists/waiting"))
    expect(row(page, 3)).to_contain_text(
        f"Waiting since {time.strftime('%F')} (<1h): A reply about the licence"
    )
    expect(row(page, 1)).to_contain_text("for your review")
    link(page, "Captured 1").click()
    expect(row(page, 2)).to_contain_text("An engine captured it, while it worked on item 1")


@on_a_phone
def test_an_item_is_put_off_brought_back_and_a_move_is_undone(app, page, server):
    app.add("First"), app.add("Second")
    page.goto(server.start()), page.goto(server.at("/lists/next"))

    move(page, 1, "Someday")
    expect(listed(page)).to_have_text(["2"])
    button(notice(page), "Undo").click()
    expect(listed(page)).to_have_text(["1", "2"])

    move(page, 1, "Defer", "03/04")
    expect(notice(page)).to_contain_text("ambiguous")
    expect(page.get_by_label("Until when?").first).to_have_value("03/04")
    page.get_by_label("Until when?").first.fill("2w"), page.keyboard.press("Enter")
    expect(notice(page)).to_contain_text("Item 1 is deferred until")
    move(page, 2, "Waiting", "The licence")
    expect(page.locator("#no-items")).to_be_visible()

    page.goto(server.at("/items/1"))
    expect(page.locator("#phase")).to_contain_text("It is deferred")
    expect(button(page, "Run now")).to_have_count(0)
    button(page, "Bring back").click()
    expect(button(page, "Run now")).to_be_visible()
    page.goto(server.at("/items/2"))
    expect(page.locator("#moves")).to_contain_text("The licence")
    button(page.locator("#moves"), "Captured").click()
    expect(page.locator("#phase")).to_contain_text("It has been captured")


@with_trackers("builtin", "github")
def test_keys_move_the_selected_item_unless_it_has_changed_since_it_was_shown(app, driver, page, server):
    first, second = app.add("First"), app.add("Second")
    page.route("**/events", lambda _: None)  # so that the page does not hear of the edit
    page.goto(server.start()), page.goto(server.at("/lists/next"))
    app.cli("edit", second, "--priority", "urgent")

    page.keyboard.press("j"), page.keyboard.press("j"), page.keyboard.press("x")
    expect(notice(page)).to_contain_text("has changed since you looked at it")
    assert app.item(second).status is Status.READY

    row(page, first).locator(".id").click(), press(page, "s")
    expect(listed(page)).to_have_text([second])
    assert app.item(first).status is Status.SOMEDAY


@on_a_phone
def test_an_item_is_added_and_edited_and_a_refused_edit_keeps_what_was_typed(app, page, server):
    app.add("Blocker")
    page.goto(server.start()), page.goto(server.at("/lists/next")), link(page, "Add an item").click()
    page.get_by_label("Title").fill("Renew it")
    page.get_by_label("Description").fill("Line one.\n\n  Line two.")
    page.get_by_label("Acceptance criteria").fill("It is valid\n\nIt is served")
    page.get_by_label("Gate").fill("true")
    page.get_by_label("Labels").fill("@night, docs")
    page.get_by_label("Priority").select_option("high")
    page.get_by_label("Due").fill("soonish")
    button(page, "Add to").last.click()
    expect(notice(page)).to_contain_text("'soonish' is not a date")
    page.get_by_label("Due").fill("friday"), button(page, "Add to").last.click()
    expect(listed(page)).to_have_text(["2", "1"])
    item = app.item("2")
    assert (item.criteria, item.labels) == (("It is valid", "It is served"), ("@night", "docs"))
    assert (item.description, item.gate, item.priority) == ("Line one.\n\n  Line two.", "true", Priority.HIGH)

    link(row(page, 2), "Edit").click()
    page.get_by_label("Title").fill("Renew the certificate"), page.get_by_label("After").fill("1")
    app.cli("edit", "2", "--gate", "false")
    button(page, "Save").last.click()
    expect(page.locator("#trouble")).to_contain_text("has changed")
    assert app.item("2").title == "Renew it"
    link(page, "Reload").click()
    expect(page.get_by_label("Gate")).to_have_value("false")
    expect(page.get_by_label("Title")).to_have_value("Renew the certificate")
    button(page, "Save").last.click()

    link(page, "Waiting 1").click()
    expect(row(page, 2)).to_contain_text("Renew the certificate")
    assert (app.item("2").gate, app.item("2").due) == ("false", item.due)


def test_the_queue_is_reordered_by_taps_and_keys_and_the_worker_follows_it(app, page, server):
    app.obey_descriptions()
    for name in "abcd":
        app.add(name, description=f"echo {name} >> $ROOT/order; {FIX}; finish done Fixed.")
    page.goto(server.start()), link(page, "Reorder").click()

    button(row(page, 4), "Put first").click()
    expect(listed(page)).to_have_text(list("4123"))
    press(page, "J")
    expect(listed(page)).to_have_text(list("1423"))
    press(page, "j"), press(page, "K")
    expect(listed(page)).to_have_text(list("1243"))
    button(row(page, 1), "Put last").click()
    expect(notice(page)).to_contain_text("Item 1 is number 4 of 4")

    app.cli("work", "--drain")
    assert (app.root / "order").read_text().split() == list("bdca")


def test_the_weekly_review_takes_one_key_for_each_item_and_undoes_them_in_turn(app, page, server):
    capture(app, "A thought"), capture(app, "Another"), app.add("Soon", due=time.time() + DAY), app.add("Old")
    app.cli("move", "4", "someday")
    page.goto(server.start()), page.goto(server.at("/lists/next")), press_and_leave(page, "W")
    title = page.locator("#under-review .title")

    for shown, key in [
        ("A thought", "n"),
        ("Another", "k"),
        ("Soon", "u"),
        ("Another", "u"),
        ("A thought", "x"),
    ]:
        expect(title).to_contain_text(shown), press(page, key)
    expect(title).to_contain_text("Another"), press(page, "d")
    expect(title).to_contain_text("Soon"), press(page, "t"), page.keyboard.type("none\n")
    expect(title).to_contain_text("Old"), page.reload(), button(page, "Keep").click()

    expect(page.locator("#week")).to_contain_text("1 item done")
    assert [app.item(each).status for each in "1234"] == ["cancelled", "done", "ready", "someday"]
    assert app.item("3").due is None
    link(page, "Go through the lists again").click()
    expect(title).to_contain_text("Old")


def test_rows_name_their_project_and_the_filter_stays_and_binds_accepting_all(app, page, server):
    repository(app.root / "other", {"answer.txt": "41\n"})
    app.settings["projects"]["other"] = {**app.project, "repo": "other"}
    app.agent(f"{FIX}; finish done Fixed.")
    app.add(project="quiz"), app.add(project="other"), app.cli("work", "--drain")
    app.add("Later", project="quiz"), app.add("Elsewhere", project="other")
    page.goto(server.start())
    expect(page.locator(".row .project")).to_have_text(["quiz", "other"])
    expect(page.locator("#queue .project")).to_have_text(["quiz", "other"])

    link(page.locator("#projects"), "other 1").click()
    link(page, "Lists").click()
    expect(listed(page)).to_have_text(["4"])
    link(page, "Inbox").click()
    expect(page.locator("#queue .title")).to_have_text(["4 Elsewhere"])
    page.locator("#thoughts").fill("404. page is blank @night due:friday\nsomeday: Rewrite it +quiz")
    button(page, "Capture").click()
    expect(page.locator("#captured .title")).to_have_text(["5 404. page is blank"])
    button(page, "Accept 1 without").click()

    expect(row(page, 2)).to_contain_text("Accepted")
    assert (app.item("1").status, app.item("5").project, app.item("5").labels) == (
        "review",
        "other",
        ("@night",),
    )
    assert (app.item("6").status, app.item("6").project) == ("someday", "quiz")
    press_and_leave(page, "p")
    expect(row(page, 1)).to_be_visible()


def test_a_result_that_changes_its_group_goes_under_that_heading_and_the_counts_follow(app, page, server):
    app.project["gate"] = "true"
    add_results(app, [Work({"a": ""}, green={"b": ""}), Work({"c": ""}), Work({"d": ""})])
    page.goto(server.start())
    expect(page.locator(".group > h2")).to_have_text(["Verified 2", "Failed with work 1"])

    button(row(page, 3), "Discard").click()
    app.agent(FIX, max_nudges=0)
    app.cli("retry", "1"), app.cli("run", "1", exits=(10, 20))

    expect(page.locator(".group > h2")).to_have_text(["Verified 1", "Green but unclaimed 1"])
    expect(page.locator("#group-unclaimed")).to_contain_text("your own claim")
    expect(row(page, 1).locator(".acts")).to_contain_text("as your claim")


def test_an_item_that_is_being_clarified_says_so_in_its_row(app, page, server):
    agents(app, clarify="sleep 100")
    capture(app)
    page.goto(server.start())

    button(page.locator("#captured"), "Clarify").click()

    expect(page.locator("#captured li")).to_contain_text("Clarifying")
    page.goto(server.at("/lists/inbox"))
    expect(row(page, 1)).to_contain_text("It is being clarified")
    app.cli("cancel", "1")
