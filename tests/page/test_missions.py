"""A mission on the page says where it stands, and can be steered."""

from playwright.sync_api import expect

from tests.support.browser import button, row


def two_parts(app, *flags):
    app.project["gate"] = "true"
    app.obey_descriptions()
    app.chain(a=(), b=())
    app.cli("mission", "create", "Plan", "1", "2", *flags)


def test_a_mission_is_no_longer_completed_once_a_part_is_retried(app, page, server):
    two_parts(app), app.cli("work", "--drain")
    page.goto(server.start())
    expect(row(page, "m1")).to_contain_text("Accept")
    mission, part = page.context.new_page(), page.context.new_page()
    mission.goto(server.at("/missions/m1"))
    expect(mission.locator(".kicker .tag")).to_have_text("completed")

    part.goto(server.at("/items/2"))
    part.locator("#note").fill("Again."), button(part, "Retry").click()

    expect(mission.locator(".kicker .tag")).to_have_text("ready")
    expect(page.locator("#missions .tag")).to_have_text("ready")
    expect(row(page, "m1")).to_contain_text("verified again")
    expect(page.locator("#accept-verified [name=item][value=m1]")).to_have_count(0)


def test_it_is_paused_resumed_and_approved_and_its_gates_output_is_whole(app, page, server):
    two_parts(app, "--gate", "seq -f 'Line-%g.' 300; test ! -e a -o ! -e b", "--max-repairs", "0")
    page.goto(server.start()), page.goto(server.at("/missions/m1"))
    state = page.locator(".kicker .tag")
    button(page, "Pause").click()
    expect(state).to_have_text("paused")
    button(page, "Resume").click()
    expect(state).to_have_text("ready")

    app.cli("mission", "amend", "m1", "--gate", "seq -f 'Line-%g.' 400; test ! -e a -o ! -e b")
    expect(page.locator("aside")).to_contain_text("In force until you approve that")
    button(page, "Approve the new contract").click()
    expect(state).to_have_text("ready")

    app.cli("work", "--drain", exits=(0, 20))
    expect(state).to_have_text("failed")
    assert "".join(f"Line-{n}.\n" for n in range(1, 401)) in f"{page.inner_text('#gate-output pre')}\n"
