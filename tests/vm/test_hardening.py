"""The sandbox, its network and the gateway inside the hardened unit, which could forbid what they need.

Emulation is slow, so one run of a `command` lane tries everything, and commits what each command printed.
"""

import json
import re

import pytest

from tests.support.app import BRANCH, FIX, GATE
from tests.vm.installation import ADDRESSES, ENDPOINT, KEY, NIGHTLY, SERVICE

LISTED = ADDRESSES["listed"]
UNLISTED = ADDRESSES["unlisted"]
DIRECT = "curl -fsS --noproxy '*'"
BY_PROXY = "curl -fsS --noproxy '' --proxy $http_proxy"
TOKEN = '-H "Authorization: Bearer $OPENAI_API_KEY"'
QUESTION = json.dumps({"model": "scripted", "messages": [{"role": "user", "content": "Hi"}]})
COMMANDS = {
    "direct": f"{DIRECT} {LISTED}/direct",
    "proxied": f"{BY_PROXY} {LISTED}/proxied",
    "unlisted_direct": f"{DIRECT} {UNLISTED}",
    "unlisted_proxied": f"{BY_PROXY} {UNLISTED}",
    "notes": "cat /home/dispatcher/notes",
    "home": "echo written > ~/new; cat ~/new",
    "reply": f"curl -fsS {TOKEN} $OPENAI_BASE_URL/chat/completions -d '{QUESTION}'",
    "model_direct": f"{DIRECT} {ADDRESSES['model']}",
    # In hex, because the worker would mask a key in a commit, and so hide that it had been seen.
    "places": "(env; cat /proc/*/environ /proc/*/cmdline /etc/dispatcher/*) 2>&1 | od -An -v -tx1",
    "status": "cat /proc/self/status",
}
# `nice` only warns if it is refused, so the gate prints what it has set. `taskset` would fail.
SCHEDULING = "nice -n 5 nice | sed 's/^/niceness /'; taskset --cpu-list 0 echo pinned"


@pytest.fixture(scope="module")
def guest(installation):
    installation.reset()
    return installation


@pytest.fixture(scope="module")
def record(guest):
    script = "".join(f"({command}) > {name}.txt 2>&1\n" for name, command in COMMANDS.items())
    command = ["sh", "-c", f"{script}{FIX}; finish done ok"]
    guest.lanes["local"] = {"engine": "command", "command": command, **ENDPOINT}
    guest.project["gate"] = f"{SCHEDULING}; {GATE}"
    guest.save_config()
    guest.as_user("echo private > ~/notes")
    guest.add()
    try:
        guest.run(f"systemctl start {SERVICE}")
        (record,) = guest.wait_for_result()
    finally:
        guest.print_journal()
    return record


@pytest.fixture(scope="module")
def seen(guest, record):
    return {name: guest.git(f"show {BRANCH}:{name}.txt") for name in COMMANDS}


def test_a_command_reaches_the_listed_server_directly_and_by_proxy(guest, seen):
    assert (seen["direct"], seen["proxied"]) == ("listed", "listed")
    assert [request["path"] for request in guest.requests("listed")] == ["/direct", "/proxied"]


def test_an_unlisted_server_is_refused_and_named_in_the_record(guest, record, seen):
    assert "Failed to connect" in seen["unlisted_direct"] and "403" in seen["unlisted_proxied"]
    assert (guest.requests("unlisted"), record["refused_hosts"]) == ([], [UNLISTED])


def test_a_command_has_a_home_of_its_own(guest, seen):
    assert "No such file" in seen["notes"] and seen["home"] == "written"
    guest.as_user("test ! -e ~/new")


def test_the_model_is_reached_only_through_the_gateway_which_adds_the_key(guest, record, seen):
    assert "Hello from the model." in seen["reply"] and "Failed to connect" in seen["model_direct"]
    assert [request["key"] for request in guest.requests("model")] == [f"Bearer {KEY}"]
    assert record["usage"]["input_tokens"] == 100


def test_a_command_has_a_token_and_does_not_find_the_key_that_the_worker_has(guest, seen):
    places = bytes.fromhex(seen["places"]).decode(errors="replace")
    assert "OPENAI_API_KEY=run-" in places and KEY not in places
    assert KEY in guest.run(f"cat /proc/{guest.unit(SERVICE)['MainPID']}/environ")


def test_nice_and_taskset_work_in_the_gate(record, seen):
    assert "Seccomp:\t2" in seen["status"]  # the unit's filter was in force
    assert "niceness 5\npinned" in record["receipt"]["output"]


@pytest.mark.usefixtures("record")
@pytest.mark.parametrize("unit", [SERVICE, NIGHTLY])
def test_the_unit_scores_3_or_better(guest, unit):
    summary = guest.run(f"systemd-analyze security {unit}").splitlines()[-1]
    print(summary)
    assert float(re.search(r": (\d+\.\d)", summary)[1]) <= 3.0
