"""The native engine in a window that the conversation outgrows."""

import itertools
import json
from dataclasses import replace

import pytest

from tests.support.app import BREAK, FIX, commit
from tests.support.providers import DEEPSEEK, GLM, UNHEARD_OF
from tests.support.scripted_model import (
    Step,
    bash,
    call,
    count_tokens,
    error,
    finish,
    forever,
    history,
    say,
    words,
)

each_api = pytest.mark.parametrize("api", ["openai", "responses", "anthropic"])
EDITS = [bash(f"echo {number} >> notes.txt") for number in range(30)]
PROSE = "".join(f"line {number} of a long file, with some ordinary words in it\n" for number in range(2000))


def said(request):
    return "\n".join(words(message) for message in history(request) if message.get("role") == "user")


def unmarked(request):
    """Its messages, without the mark for the cache, which moves along."""
    text = json.dumps(history(request)).replace(', "cache_control": {"type": "ephemeral"}', "")
    return [("content" in m and words(m)) or m for m in json.loads(text)]


@pytest.mark.parametrize(("api", "steps"), [("openai", 500), ("responses", 50), ("anthropic", 50)])
def test_hundreds_of_iterations_in_a_window_of_twelve_thousand_tokens(app, api, steps):
    commit(app.repo, {"long.txt": PROSE})
    app.lane.update(api=api, context_tokens=12_000, max_iterations=steps)
    app.model.window = 12_000
    kinds = itertools.cycle(
        [
            lambda n: say(f"Step {n}.") + call("read_file", path="long.txt", offset=n),
            lambda n: call("write_file", path="draft.txt", content=PROSE[n : n + 900]),
            lambda n: bash(f"seq {n} 9999"),
            lambda n: call("search", pattern=f"line {n % 9}") + call("list_files") + bash("cat long.txt"),
        ]
    )
    early = bash(BREAK), finish(), bash(FIX), say("Fixed.")  # a refusal, and a nudge

    record = app.run(*early, *(next(kinds)(n) for n in range(steps - 5)), finish())

    model = app.model
    assert (record["iterations"], record["requests"]) == (steps, steps + len(model.asides))
    assert 0 < len(model.asides) < steps / 3 and max(model.sizes) <= 12_000
    assert all(model.brief in said(request) for request in (*model.requests, *model.asides))
    assert all(
        message in said(request)
        for request in model.requests[4:]
        for message in (model.told[2], model.told[4])
    )
    pairs = itertools.pairwise(map(unmarked, model.requests))
    assert sum(later[: len(earlier)] == earlier for earlier, later in pairs) > steps / 2
    print(f"largest request {max(model.sizes)}, {len(model.asides)} summaries")


def test_old_output_is_trimmed_before_anything_is_summarised_and_can_still_be_read(app):
    app.lane["context_tokens"] = app.model.window = 40_000
    floods = [
        bash(f"yes 'flood {'abcdefghijkl'[n]} of plain words' | head -n 5000; echo end") for n in range(11)
    ]
    app.run(bash(f"{FIX}; seq 100000"), *floods, call("read_output", id=1, offset=288_888), finish())

    first, *_, latest, rest = app.model.results
    assert app.model.asides == [] and len(first) < 300 and "read_output(id=1," in first
    assert latest.startswith("flood k") and latest.endswith("end\n\n[exit code 0]") and len(latest) > 5_000
    assert rest.startswith("50000\n50001\n")


def test_anthropic_is_asked_to_cache_and_cached_tokens_have_their_own_price(app):
    app.lane.update(
        api="anthropic", input_usd_per_million=10, output_usd_per_million=0, cached_usd_per_million=1
    )
    use = {"type": "tool_use", "id": "1", "name": "bash", "input": {"command": FIX}}
    cached = Step(body={"content": [use], "usage": {"input_tokens": 0, "cache_read_input_tokens": 1000}})
    assert app.run(cached, finish())["usage"]["cost_usd"] == pytest.approx(0.001 + 0.001)
    request = app.model.requests[1]
    assert (
        "cache_control" in request["system"][-1] and "cache_control" in request["messages"][-1]["content"][-1]
    )
    assert json.dumps(request).count("cache_control") == 2


@each_api
def test_a_window_that_is_smaller_than_the_lane_says_is_learned_from_the_overflow(app, api):
    commit(app.repo, {"long.txt": PROSE})
    app.lane["api"], app.model.window, app.model.provider = api, 7_000, UNHEARD_OF
    reads = (call("read_file", path="long.txt", offset=n) + EDITS[n] for n in range(20))
    assert app.run(*reads, bash(FIX), finish())["iterations"] == 22
    assert 0 < sum(size > 7_000 for size in app.model.sizes) < 10


def test_long_refusals_and_a_runaway_reply_do_not_choke_a_small_window(app):
    app.lane["context_tokens"] = app.model.window = 12_000
    app.project["gate"] = "grep -q 42 answer.txt || { seq -f 'FAILED test_%g - assert 0' 600; exit 1; }"
    runaway = replace(say("and again " * 4_000), truncated=True)
    record = app.run(bash(BREAK), *[finish()] * 4, runaway, bash(FIX), finish())
    assert (record["claims"]["check_failed"], max(app.model.sizes) <= 12_000) == (4, True)


def test_a_window_that_nothing_fits_ends_the_run_and_says_so(app):
    app.lane["context_tokens"] = app.model.window = 1_000
    record = app.run(exits=20)
    assert (record["failure_mode"], "window is too small" in record["summary"]) == ("BudgetExhausted", True)
    assert app.model.sizes == []


def long_reads(count):
    return [call("read_file", path="long.txt", offset=1 + 100 * n, limit=100) for n in range(count)]


@pytest.mark.parametrize(
    ("refusal", "cause"), [(error(400, "Bad luck"), "unexplained"), (error(422, "Bad luck"), "lane")]
)
def test_an_error_that_a_smaller_request_does_not_cure_is_reported_as_it_first_came(app, refusal, cause):
    commit(app.repo, {"long.txt": PROSE})
    record = app.run(*long_reads(5), refusal, forever(error(400, "Worse luck")), exits=1)
    assert (record["cause"], record["summary"].count("luck"), "Bad luck" in record["summary"]) == (
        cause,
        1,
        True,
    )
    taken, refused, smaller = map(count_tokens, app.model.requests[4:])
    assert smaller < taken < refused


def test_one_error_that_passes_teaches_no_small_window(app):
    commit(app.repo, {"long.txt": PROSE})
    app.run(*long_reads(4), error(400), *long_reads(12)[4:], bash(FIX), finish())
    refused, *later = map(count_tokens, app.model.requests[4:])
    assert later == sorted(later) and later[0] < refused < later[-1] / 1.5


def test_a_first_request_that_is_refused_loses_some_instructions_and_keeps_a_useful_reply_limit(app):
    commit(app.repo, {"AGENTS.md": PROSE[:40_000]})
    app.lane["api"], app.model.window, app.model.provider = "anthropic", 8_000, UNHEARD_OF
    (warning,) = app.run(bash(FIX) + finish())["warnings"]
    assert ("AGENTS.md" in warning, app.model.requests[0]["max_tokens"]) == (True, 4_000)


def test_a_brief_that_is_too_long_for_glm_fails_the_item(app):
    app.add("Read this", description=PROSE[:60_000])
    app.model.window, app.model.provider = 8_000, GLM
    assert app.run(exits=20)["failure_mode"] == "BudgetExhausted"


def test_a_reply_limit_that_the_model_refuses_is_lowered(app):
    app.lane["max_tokens"], app.model.provider = 10**6, DEEPSEEK
    app.run(bash(FIX), finish())
    assert [request["max_tokens"] for request in app.model.requests] == [4_000, 4_000]
