"""A diff hides nothing in silence, and its lines take comments."""

import subprocess

from playwright.sync_api import expect

from tests.support.app import FIX, commit
from tests.support.browser import at_both_sizes, button, fits_the_screen, on_a_phone, open_retry
from tests.support.results import Work, add_results


def show(app, page, server, files):
    add_results(app, [Work(files)])
    page.goto(server.start()), page.goto(server.at("/items/1"))


def file(page, path):
    return page.locator(f'.diff[data-path="{path}"]')


@on_a_phone
def test_a_huge_diff_comes_a_page_at_a_time_and_the_files_name_stays_on_top(app, page, server):
    show(app, page, server, {"big.py": "".join(f'value_{number} = "text"\n' for number in range(1, 50_001))})
    page.locator(".diff-pager").first.get_by_text("Next").click()
    expect(page.locator(".diff-pager").first).to_contain_text("Page 2 of")
    page.wait_for_load_state()
    assert 1000 < page.locator(".diff tr").count() <= 1500 and page.locator(".diff .s").count() > 100

    page.evaluate("scrollTo(0, 5000)")
    name = page.locator(".diff summary").bounding_box()
    topmost = "([x, y]) => !!document.elementFromPoint(x, y).closest('summary')"
    assert page.evaluate(topmost, [name["x"] + 20, name["y"] + name["height"] / 2])

    page.locator(".diff-pager").first.get_by_text("Last").click()
    expect(page.locator(".diff")).to_contain_text('value_50000 = "text"')
    assert fits_the_screen(page)


@at_both_sizes
def test_the_end_of_a_long_line_can_be_read(app, page, server):
    show(app, page, server, {"long": "x" * 5000 + "hidden\n", "vast": "y" * 500_000 + "far out\n"})
    button(file(page, "long"), "more characters").click()
    assert "hidden" in file(page, "long").inner_text() and fits_the_screen(page)
    address = page.get_by_role("link", name="Open the whole line").get_attribute("href")
    assert page.request.get(server.at(address)).text().endswith("yfar out")


def test_line_ends_and_changed_words_are_marked_and_the_raw_patch_applies(app, page, server):
    commit(app.repo, {"ends.txt": "one\ntwo\n", "code.py": "total = price * count\n"})
    show(app, page, server, {"ends.txt": "one\r\ntwo\r\n", "code.py": "total = price * amount\n"})
    expect(file(page, "ends.txt")).to_contain_text("Line ends change from LF to CRLF")
    expect(file(page, "code.py").locator("mark")).to_have_text(["count", "amount"])

    patch = page.request.get(server.at(page.get_by_text("Raw patch").get_attribute("href"))).body()
    subprocess.run(["git", "apply", "--index"], cwd=app.repo, input=patch, check=True, capture_output=True)
    assert app.git("write-tree") == app.git("rev-parse", "dispatch/1-change^{tree}")


def test_a_large_text_file_is_not_called_binary_and_every_file_is_listed(app, page, server):
    many = {f"many/{number:03}": "" for number in range(600)}
    show(app, page, server, {"a.log": ("x" * 99 + "\n") * 90_000, **many})
    page.locator(".files summary").click()
    expect(page.locator(".files summary")).to_contain_text("601 files")
    expect(page.locator(".files li").first).to_contain_text("+90,000")
    page.get_by_text("Later files").click()
    expect(page.locator(".files li").last).to_contain_text("many/599")


@at_both_sizes
def test_line_comments_go_back_as_one_revision_and_only_what_changed_since_is_shown(app, page, server):
    app.agent(f"cat > $ROOT/brief; if grep -q 42 answer.txt; then touch why; fi; {FIX}; finish done ok")
    app.cli("run", app.add())
    page.goto(server.start()), page.goto(server.at("/items/1"))
    for kind, text in [("added", "Explain this."), ("removed", "Who needed it?")]:
        page.locator(f".diff .{kind} .text").click()
        page.keyboard.type(text), button(page, "Save").click()
    page.reload(), open_retry(page)
    expect(page.locator("#line-comments")).to_contain_text("2 line comments")
    with page.expect_navigation():
        button(page.locator("#retry"), "Retry").last.click()

    app.cli("run", "1")
    brief = (app.root / "brief").read_text()
    assert all(text in brief for text in ("answer.txt:1", "Explain this.", "Who needed it?"))
    page.goto(server.at("/items/1"))
    page.get_by_role("link", name="Since you last decided").click()
    expect(page.locator(".diff summary code")).to_have_text(["why"])


def test_invisible_characters_are_marked_and_right_to_left_text_moves_nothing(app, page, server):
    hidden = "\u200b\u00a0\u2028\u3164\ufe0f\U000e0041\u202e"
    show(app, page, server, {"a\u200d.py": f"admin{hidden} = 1\n", "b.txt": "\u05d0 - 1\n"})
    marks = [f"<U+{ord(each):04X}>" for each in f"\u200d{hidden}"]
    expect(page.locator(".diff .invisible")).to_have_text(marks)
    assert all(mark in app.cli("review", "1").stdout for mark in marks)

    line = file(page, "b.txt").locator(".added code")
    assert line.locator("bdi").bounding_box()["x"] == line.bounding_box()["x"]
