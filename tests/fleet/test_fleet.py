"""What goes where in a fleet, and what must not."""

import asyncio
import contextlib
import copy
import re
import socket
import ssl
import subprocess
import sys
import threading

import pytest

from tests.support.app import BRANCH, FIX, GATE, commit, eventually, needs, toml
from tests.support.clarifying import CHECK, TEST, agents, capture, draft_setup, propose, task_file, write
from tests.support.scripted_model import bash, error, finish, forever
from tests.support.servers import noting_server, resolve_test_names

KEY = "sk-only-on-the-lane-host"


def test_the_receipt_comes_from_a_machine_with_no_engine_and_the_key_stays_on_its_host(fleet, temporal):
    fleet.project.update(gate=f'echo "gate on $(printenv WHERE)"; {GATE}', env={}, pass_env=["WHERE"])
    fleet.lane["api_key_env"] = "MODEL_KEY"
    fleet.host("gpu", "--lane", "local", MODEL_KEY=KEY, WHERE="gpu")
    fleet.host("big", "--verify", WHERE="big")
    fleet.add(description="A private description.")
    run = fleet.run(
        bash(f"{FIX}; echo new > tests/new.txt; echo {KEY} | tee leak") + finish(summary="My summary.")
    )

    assert "gate on big" in run["receipt"]["output"] and run["cross_check"]["base_tests_pass"]
    assert fleet.model.headers[0]["Authorization"] == f"Bearer {KEY}"
    gates, transcript = fleet.cli("logs", "1", "--gates").stdout, fleet.cli("logs", "1").stdout
    assert "gate on gpu" in gates and "gate on big" in gates and "tee leak" in transcript
    history = temporal.history(run["run_id"])
    assert run["commit"] in history
    assert not any(text in history for text in (KEY, "gate on", "private description", "My summary"))
    pushed = fleet.git("cat-file", "--batch-all-objects", "--batch")
    assert KEY not in transcript + pushed and "First parcel" in pushed
    run_key = re.search(r"[\w-]{43}=", history)[0]
    assert not any(text in pushed for text in (run_key, "gate on", "private description", "tee leak"))
    assert fleet.parcels() == [] and not fleet.worktrees() and not list(fleet.root.glob("[gb]*/runs/*"))


def test_a_tree_that_only_its_own_host_finds_green_is_refused(fleet):
    fleet.project.update(gate='[ "$WHERE" = gpu ]', pass_env=["WHERE"])
    fleet.host("gpu", "--lane", "local", WHERE="gpu"), fleet.host("big", "--verify")
    assert fleet.run(forever(bash(FIX) + finish()), exits=20)["failure_mode"] == "ClaimRefused"


def test_a_change_is_pushed_while_a_tool_is_still_running(fleet):
    fleet.model.script(bash(f"{FIX}; sleep 600"))
    fleet.start("run", fleet.add())
    eventually(fleet.has_pushed_a_tree)
    eventually(lambda: fleet.json("show", "1")["runs"][0]["recovery_facts"]["tree_dirty"])


def test_status_shows_the_hosts_and_a_lane_with_none_holds_up_no_other(fleet):
    fleet.settings["fleet"]["heartbeat_seconds"] = 1
    fleet.agent(f"{FIX}; finish done ok")
    fleet.settings["lanes"]["idle"] = dict(fleet.lane)
    host = fleet.host("host", "--lane", "local", "--verify")
    fleet.add(lane="idle"), fleet.add(lane="local")
    fleet.start("work")
    eventually(lambda: fleet.item("2").status == "review")
    status = fleet.json("status")
    assert [(host["lanes"], host["verifies"]) for host in status["hosts"]] == [(["local"], True)]
    assert "lane idle has no host" in fleet.cli("status").stdout and fleet.item("1").status == "ready"
    assert "lane idle has no host" in fleet.cli("doctor", exits=1).stdout
    host.kill()
    eventually(lambda: fleet.json("status")["hosts"] == [])


def test_the_coordinators_limits_and_holds_reach_the_hosts(fleet):
    fleet.settings["concurrency"] = 3
    fleet.agent(f'mkdir "$ROOT/busy"; sleep 1; rmdir "$ROOT/busy" && {FIX} && finish done ok')
    fleet.settings["lanes"]["model"] = {"engine": "native", "base_url": fleet.model.url, "model": "scripted"}
    fleet.host("host", "--concurrency", "3")
    eventually(lambda: "serves" in fleet.log_of("host"))
    fleet.lane["concurrency"], fleet.settings["lanes"]["model"]["max_iterations"] = 1, 2
    fleet.model.script(bash("touch a"), bash("touch b"), forever(error(401)))
    fleet.add(lane="local"), fleet.add(lane="local"), fleet.add(lane="model")
    assert sorted(run["failure_mode"] or "" for run in fleet.json("work", "--drain")) == [
        "",
        "",
        "MaxIterations",
    ]
    fleet.add(lane="model"), fleet.add(lane="model")
    fleet.settings["concurrency"] = 1
    assert [run["cause"] for run in fleet.json("work", "--drain")] == ["account"]


def test_remote_runs_together_stay_within_the_nights_cap(fleet):
    fleet.settings.update(max_night_cost_usd=7, concurrency=2)
    fleet.lane.update(input_usd_per_million=0, output_usd_per_million=50_000, max_output_tokens=20)
    fleet.model.script(*(bash(f"echo {number} > count") for number in range(200)))  # a dollar a reply
    fleet.add(), fleet.add()
    runs = fleet.json("work", "--drain")
    assert all(run["disposition"] == "canceled" and "night's cap" in run["summary"] for run in runs)
    assert 6 <= sum(run["usage"]["cost_usd"] or 0 for run in runs) == len(fleet.model.requests) <= 7
    assert runs[0]["branch"]


def test_a_mission_and_its_repair_run_on_the_hosts(fleet):
    fleet.project.update(gate='[ "$WHERE" = host ]', pass_env=["WHERE"])
    fleet.obey_descriptions(repair="touch glue; finish done glued")
    fleet.host("host", WHERE="host")
    fleet.chain(a=(), b=(), c="ab")
    fleet.cli("mission", "create", "M", *"123", "--gate", "test -e glue")
    assert [run["item_id"] for run in fleet.json("work", "--drain")] == ["1", "2", "3", "m1"]
    assert fleet.json("mission", "show", "m1")["state"] == "COMPLETED" and fleet.parcels() == []


def test_a_host_whose_lane_is_not_the_one_that_was_checked_runs_nothing_under_constraints(fleet):
    fleet.project["constraints"] = {"domains": ["127.0.0.1"]}
    theirs = copy.deepcopy(fleet.settings)
    theirs["lanes"]["local"]["base_url"] = fleet.model.url.replace("127.0.0.1", "localhost")
    (fleet.root / "host.toml").write_text(
        "".join(f"{key} = {toml(value)}\n" for key, value in theirs.items())
    )
    fleet.host("host", "--config", "host.toml")
    run = fleet.run(bash(FIX) + finish(), exits=1)
    assert (run["cause"], fleet.model.requests) == ("lane", []) and "Make them the same" in run["summary"]


def test_commands_and_odd_file_names_arrive_as_they_are(fleet):
    fleet.env["TOOL"] = "answer.txt"  # so it counts as a secret
    fleet.project.update(pass_env=["TOOL"], gate=f"touch \"$(printf 'by\\377')\"; {GATE}")
    fleet.agent(f"{FIX}; finish done ok")
    assert fleet.run()["disposition"] == "done"


def test_a_host_runs_engines_in_its_sandbox_and_says_so(fleet):
    fleet.sandboxed()
    fleet.agent(f'ls "$ROOT/state" > seen; {FIX}; finish done ok')
    assert fleet.run()["sandbox"] == "bubblewrap" and fleet.read(BRANCH, "seen") == ""


@needs("curl")
def test_the_coordinators_domains_bind_a_host_whose_own_config_has_none(fleet):
    with noting_server("listed") as listed, noting_server("unlisted") as unlisted:
        hosts = f"in.test:{listed.server_port}", f"out.test:{unlisted.server_port}"
        reach = "; ".join(f"curl -s --max-time 20 --noproxy '' {host}/$WHO" for host in hosts)
        resolve_test_names(fleet)
        fleet.sandboxed()
        fleet.project.update(
            network=[*hosts, listed.address, unlisted.address], gate=f"WHO=gate; {reach}; {GATE}"
        )
        fleet.agent(f"WHO=agent; {reach}; {FIX}; finish done ok")
        fleet.save()
        (fleet.root / "host.toml").write_text(fleet.config.read_text())
        fleet.host("host", "--config", "host.toml")
        fleet.project["constraints"] = {"domains": ["in.test"]}

        fleet.run()

    assert ({path for _, path, _, _ in listed.requests}, unlisted.requests) == ({"/agent", "/gate"}, [])


@needs("git-lfs")
def test_large_files_travel_too(fleet):
    fleet.git("lfs", "install", "--local"), fleet.git("lfs", "track", "*.bin")
    fleet.git("add", ".gitattributes"), fleet.git("commit", "-qm", "Track")
    fleet.project["gate"] = "grep -q payload data.bin"
    fleet.agent("echo payload > data.bin; finish done ok")
    fleet.host("lane", "--lane", "local"), fleet.host("verifier", "--verify")
    fleet.run(), fleet.cli("accept", "1")
    assert (fleet.repo / "data.bin").read_text() == "payload\n"


@contextlib.contextmanager
def behind_mutual_tls(folder, port):
    """The development server has no TLS of its own, so this ends it in front."""
    subject = "-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost"
    own = "-addext", "basicConstraints=CA:FALSE", "-keyout", "key.pem", "-out", "cert.pem"
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", *subject, *own]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=folder / "cert.pem")
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    context.verify_mode = ssl.CERT_REQUIRED
    context.set_alpn_protocols(["h2"])

    async def pipe(source, sink):
        with contextlib.closing(sink), contextlib.suppress(OSError):
            while data := await source.read(65536):
                sink.write(data)

    async def forward(reader, writer):
        back, forth = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(pipe(reader, forth), pipe(back, writer))

    async def serve(listener):
        async with await asyncio.start_server(forward, sock=listener, ssl=context):
            await asyncio.to_thread(over.wait)

    over, listener = threading.Event(), socket.create_server(("127.0.0.1", 0))
    (thread := threading.Thread(target=asyncio.run, args=(serve(listener),))).start()
    try:
        yield f"localhost:{listener.getsockname()[1]}"
    finally:
        over.set(), thread.join()


@needs("openssl")
def test_it_works_over_mutual_tls_and_not_without_the_certificate(fleet, temporal):
    fleet.agent(f"{FIX}; finish done ok")
    fleet.add()
    with behind_mutual_tls(fleet.root, temporal.port) as address, fleet:
        fleet.settings["fleet"].update(address=address, tls_ca="cert.pem")
        assert "Temporal at" in fleet.json("status")["unmanned"][0]
        fleet.settings["fleet"].update(tls_cert="cert.pem", tls_key="key.pem")
        assert fleet.run()["disposition"] == "done"


@pytest.mark.parametrize(
    ("settings", "flags", "said"),
    [
        ({"address": "http://localhost"}, [], "fleet.address: must be a host and a port"),
        ({"api_key_env": "NO_SUCH"}, [], "NO_SUCH, which is not set"),
        ({"tls_ca": "absent.pem"}, [], "cannot read"),
        ({"namespace": "absent"}, [], "Namespace absent is not found"),
        ({}, ["--lane", "locl"], "Did you mean local?"),
        ({}, ["--state-dir", "state"], "is a coordinator's"),
    ],
)
def test_a_host_names_its_mistake(fleet, settings, flags, said):
    fleet.add()
    fleet.settings["fleet"].update(settings)
    assert said in fleet.cli("host", *flags, exits=2).stderr


def test_one_machine_imports_nothing_of_temporal(fleet):
    del fleet.settings["fleet"]
    fleet.agent(f"{FIX}; finish done ok"), fleet.add(), fleet.save()
    command = [sys.executable, "-X", "importtime", "-m", "dispatcher", "work", "--drain"]
    imports = subprocess.run(command, cwd=fleet.root, capture_output=True, text=True, check=True).stderr
    assert "dispatcher.attempt.run" in imports and "temporalio" not in imports


def test_the_host_that_wrote_held_back_tests_keeps_them_from_the_engine_that_does_the_work(fleet):
    look = 'git cat-file --batch-all-objects --batch > "$ROOT/out/seen"'
    tests = write("tests/more.sh", f"# unseen\n{CHECK}")
    proposal = propose(f"{task_file()}\n## Held back\n- tests/more.sh")
    agents(fleet, tests + proposal, f"{look}; {FIX}; finish done Fixed.")
    fleet.host("only", "--lane", "local", "--verify")
    fleet.cli("clarify", capture(fleet)), fleet.cli("approve", "1")

    (run,) = fleet.json("work", "--drain")

    seen = (fleet.out / "seen").read_bytes()
    assert CHECK.encode() in seen and b"unseen" not in seen
    assert (run["evidence"], fleet.parcels()) == ("proven", []) and "tests/more.sh" in fleet.changed(run)


def test_a_setup_is_found_and_tried_on_a_host(fleet):
    agents(fleet, f"{draft_setup()}finish done Found.")
    fleet.project["gate"] = ""
    fleet.host("big")

    record = fleet.json("find-setup")

    assert record["host"] and record["proposal"]["settings"]["gate"] and fleet.parcels() == []


def test_an_item_is_clarified_on_one_host_proven_on_another_and_then_run_under_its_test(fleet):
    fleet.settings["clarify"] = "propose"
    fleet.project["pass_env"] = ["WHERE"]
    agents(fleet, propose(test=f'echo "on $(printenv WHERE)"; {CHECK}'))
    fleet.host("gpu", "--lane", "local", WHERE="gpu"), fleet.host("big", "--verify", WHERE="big")
    capture(fleet)

    (clarified,) = fleet.json("work", "--drain")
    assert "on big" in fleet.json("review")[0]["proposal"]["failure"] and clarified["host"]
    fleet.cli("approve", "1")
    commit(fleet.repo, {"answer.txt": "40\n"})
    (run,) = fleet.json("work", "--drain")

    assert (run["evidence"], fleet.changed(run), fleet.parcels()) == ("proven", {"answer.txt", TEST}, [])
