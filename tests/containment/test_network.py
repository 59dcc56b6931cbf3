"""With `network`, commands reach what is listed and nothing else. Every target is the test's own."""

import os
import select
import socket
from uuid import uuid4

import pytest

from tests.support.app import commit, needs
from tests.support.clarifying import clarified, propose
from tests.support.scripted_model import bash, call, finish
from tests.support.servers import resolve_test_names

pytestmark = needs("curl")
GET = "curl -sS --max-time 20"
BY_PROXY = f"{GET} --noproxy ''"


def outputs(app, *commands):
    """Have the native engine run each command. Return the run's record, and what the model was shown."""
    app.add()
    record = app.run(*map(bash, commands), bash("touch work"), finish())
    return record, app.model.results[: len(commands)]


def python(code):
    return f"python3 -c 'import socket; {code}'"


def test_an_agent_that_tries_every_way_out_reaches_only_the_listed_server(app, listed, unlisted):
    app.project["network"] = [listed.address]
    page = app.start("web", "--port", "0").stdout.readline().split()[-1]
    names, abstract = resolve_test_names(app), uuid4().hex
    with (
        socket.socket(type=socket.SOCK_DGRAM) as dns,
        socket.create_server(f"\0{abstract}", family=socket.AF_UNIX) as unix,
    ):
        dns.bind(("127.0.0.1", 0))
        record, (direct, proxied, tunnelled, *refused) = outputs(
            app,
            f"{GET} {listed.address}",
            f"{BY_PROXY} --data sent {listed.address}/path?query",
            f"{BY_PROXY} --proxytunnel {listed.address}",
            f"{GET} {unlisted.address}",
            f"{BY_PROXY} --fail-with-body {unlisted.address}",
            f"{BY_PROXY} --proxytunnel {unlisted.address}",
            f"{BY_PROXY} --fail --location {listed.address}/redirect?http://{unlisted.address}/",
            f"{GET} https://secret-words.test",
            f"{GET} '{page}'",
            f"{BY_PROXY} --fail '{page}'",
            python(
                f's = socket.socket(type=2); s.connect({dns.getsockname()}); s.send(b"q"); s.recv(1)'.replace(
                    "'", '"'
                )
            ),
            python(f'socket.socket(socket.AF_UNIX).connect("\\0{abstract}")'),
            f"nsenter --net=/proc/{os.getpid()}/ns/net {GET} {unlisted.address}",
        )
        assert select.select([dns, unix], [], [], 0)[0] == []

    assert [output.split()[0] for output in (direct, proxied, tunnelled)] == ["listed"] * 3
    assert [output for output in refused if "[exit code 0]" in output] == []
    assert (unlisted.requests, names.read_text()) == ([], "")
    assert listed.requests[1][1::2] == ("/path?query", b"sent")
    assert f"{unlisted.address} is not in `network`" in refused[1]
    assert "The sandbox refused connections to secret-words.test" in refused[4]
    assert record["refused_hosts"] == [unlisted.address, "secret-words.test", page.split("/")[2]]
    assert "secret-words.test" in app.cli("review", "1").stdout and listed.address in app.model.brief


def test_a_second_request_on_a_connection_is_not_passed_on(app, listed, unlisted):
    app.project["network"] = ["unknown.test"]
    resolve_test_names(app)
    app.env.update(http_proxy=listed.address, no_proxy="127.0.0.1")
    requests = "".join(
        f"GET http://{host}/ HTTP/1.1\\r\\nHost: other\\r\\n\\r\\n"
        for host in ("unknown.test", unlisted.address)
    )
    outputs(
        app, f"exec 3<>/dev/tcp/127.0.0.1/${{http_proxy##*:}}; printf '{requests}' >&3; cat <&3; sleep 0.2"
    )
    assert [(path, headers["Host"]) for _, path, headers, _ in listed.requests] == [
        ("http://unknown.test/", "unknown.test")
    ]


def test_a_name_at_a_private_address_needs_that_address_listed_too(app, listed, unlisted):
    resolve_test_names(app)
    ports = listed.server_port, unlisted.server_port
    app.project["network"] = [*(f"*.Packages.test:{port}" for port in ports), listed.address]
    record, (allowed, refused) = outputs(app, *(f"{GET} a.packages.test:{port}" for port in ports))
    assert allowed.startswith("listed") and "private address" in refused
    assert (record["refused_hosts"], unlisted.requests) == ([unlisted.address], [])


def test_an_upstream_proxy_is_used_and_its_login_stays_in_the_worker(app, listed, unlisted):
    resolve_test_names(app)
    listed.tunnels_to = unlisted.server_address
    app.env["HTTPS_PROXY"] = f"http://me:pass%40word@{listed.address}"
    app.project["network"] = ["unknown.test"]
    _, (tunnelled, refused, variables) = outputs(
        app,
        *(f"{GET} -p -x $HTTPS_PROXY http://{host}" for host in ("unknown.test", "unknown-other.test")),
        "env",
    )
    ((method, target, headers, _),) = listed.requests
    assert (method, target, headers["Proxy-Authorization"]) == (
        "CONNECT",
        "unknown.test:80",
        "Basic bWU6cGFzc0B3b3Jk",
    )
    assert tunnelled.startswith("unlisted") and "403" in refused and listed.address not in variables


def test_a_server_that_one_command_starts_is_reached_by_the_next_even_on_a_port_in_use_outside(app, unlisted):
    app.project["network"] = []
    serve = f"python3 -m http.server --bind 127.0.0.1 {unlisted.server_port}"
    fetch = f"{GET} --retry 20 --retry-connrefused --retry-delay 1 {unlisted.address}/answer.txt"
    app.project["gate"] = f"{serve} & {fetch} | grep 41"
    app.run(
        call("start_command", command=serve),
        bash(f"{fetch} -o fetched"),
        call("cancel_command", handle=1),
        finish(),
    )
    assert (app.read("dispatch/1-fix-the-answer", "fetched"), unlisted.requests) == ("41", [])


def test_a_lane_adds_to_the_list_for_its_engine_alone(app, listed, unlisted):
    app.project.update(network=[listed.address], setup=f"{GET} {listed.address}")
    app.project["gate"] = f"{GET} {listed.address} && ! {GET} {unlisted.address}"
    app.lane["network"] = [unlisted.address]
    outputs(app, f"{GET} {unlisted.address}")
    assert len(unlisted.requests) == 1


def test_maven_and_gradle_are_told_of_the_proxy_and_keep_their_other_options(app):
    app.project["env"] = {"MAVEN_OPTS": "-Xmx1g"}
    _, (port, maven, gradle) = outputs(
        app, "echo ${HTTPS_PROXY##*:}", "echo $MAVEN_OPTS", "echo $GRADLE_OPTS"
    )
    proxy = f"-Dhttps.proxyPort={port.split()[0]}"
    assert {"-Xmx1g", proxy} < set(maven.split()) and "-Dmaven.repo.local=" in maven
    assert {"-Dorg.gradle.daemon=false", proxy} < set(gradle.split())


def test_a_port_below_1024_can_be_listed(app):
    app.project["network"] = ["localhost:1"]
    _, (listening,) = outputs(app, "cat /proc/net/tcp")
    assert "0100007F:0001 " in listening


@pytest.mark.parametrize("owner", ["project", "mission"])
def test_domains_bind_setup_the_agent_and_every_gate(app, listed, unlisted, owner):
    resolve_test_names(app)
    port = unlisted.server_port
    app.project["network"] = [
        f"in.test:{listed.server_port}",
        f"out.test:{port}",
        listed.address,
        unlisted.address,
    ]
    reach = f"{GET} out.test:{port}; {GET} {unlisted.address}; {GET} in.test:{listed.server_port}"
    app.project.update(setup=f"{reach}/setup", gate=f"{reach}/gate")
    app.agent(f"{reach}/agent; touch work; finish done ok")
    target = app.add()
    if owner == "project":
        app.project["constraints"] = {"domains": ["in.test"]}
    else:
        app.cli("mission", "create", "Plan", target, "--constraint", "domains=in.test")
        target = "m1"

    (record,) = app.json("work", "--drain")
    assert record["refused_hosts"] == [f"out.test:{port}"]
    assert {path for _, path, _, _ in listed.requests} == {"/setup", "/agent", "/gate"}

    listed.requests.clear()
    commit(app.repo, {"other": "so that the merge needs a gate"})
    app.cli("accept", target)
    assert (listed.requests != [], unlisted.requests) == (True, [])


def test_a_star_allows_public_hosts_but_no_private_address(app, listed, unlisted):
    resolve_test_names(app)
    app.env.update(http_proxy=listed.address, no_proxy="127.0.0.1")  # it stands in for the internet
    app.project["network"] = ["*"]
    port = unlisted.server_port
    record, (public, *refused) = outputs(
        app,
        f"{GET} unknown.test:8080",
        *(f"{BY_PROXY} {host}:{port}" for host in ("near.test", "localhost", "127.0.0.1")),
    )
    assert public.startswith("listed") and all("The sandbox refuses" in output for output in refused)
    assert (len(listed.requests), unlisted.requests) == (1, [])
    assert record["refused_hosts"] == [unlisted.address, f"localhost:{port}"]
    assert "every public host" in app.model.brief


def test_doctor_prints_the_line_to_add(app):
    app.project.update(network=["known.test"], setup=f"{GET} https://one.test || {GET} https://two.test:8443")
    assert 'network = ["known.test", "one.test", "two.test:8443"]' in app.cli("doctor", exits=(1, 2)).stdout


def test_an_entry_that_is_no_host_is_refused(app):
    app.project["network"] = ["https://a.test"]
    assert "projects.quiz.network" in app.cli("list", exits=2).stderr


def test_a_proposals_review_lists_what_its_run_was_refused(app):
    app.project["network"] = []
    clarified(app, f"{GET} https://other.test; {propose()}")
    assert "refused connections to other.test" in app.cli("review", "1").stdout
