"""Which hosts and ports a list allows. Nothing here opens a connection."""

import pytest

from dispatcher.domain.network import AllowList, Destination


@pytest.mark.parametrize(
    ("text", "host", "port"),
    [
        ("a.test", "a.test", None),
        (" A.Test. ", "a.test", None),
        ("*.a.test:8443", "*.a.test", 8443),
        ("127.0.0.1:65535", "127.0.0.1", 65535),
        ("[0:0:0:0:0:0:0:1]:80", "::1", 80),
    ],
)
def test_an_entry_is_read_in_one_spelling_that_reads_back(text, host, port):
    destination = Destination.parse(text)
    assert destination == Destination(host, port) == Destination.parse(str(destination))


@pytest.mark.parametrize(
    "text",
    [
        "https://a.test",
        "a.test/path",
        "a.test:0",
        "a.test:99999",
        "",
        "*:80",
        "[:]",
        "a b",
        "me@a.test",
        "::1",
    ],
)
def test_an_entry_that_is_no_host_is_refused(text):
    with pytest.raises(ValueError):  # noqa: PT011
        Destination.parse(text)


@pytest.mark.parametrize(
    ("host", "is_private"),
    [
        *((host, True) for host in ("127.0.0.2", "0.0.0.0", "10.1.2.3", "172.31.0.1", "192.168.0.1")),
        *((host, True) for host in ("100.64.0.1", "169.254.0.1", "::1", "fd00::1", "fe80::1")),
        ("::ffff:10.0.0.1", True),
        ("64:ff9b::a00:1", True),
        ("::ffff:203.0.113.7", False),
        ("203.0.113.7", False),
        ("2001:db8::1", False),
        ("a.test", False),
    ],
)
def test_a_private_address_is_known_in_each_of_its_forms(host, is_private):
    assert Destination(host).is_private == is_private


@pytest.mark.parametrize(
    ("entries", "asked", "is_allowed"),
    [
        (["a.test"], "a.test:443", True),
        (["a.test"], "a.test:80", True),
        (["a.test"], "a.test:22", False),
        (["a.test:22"], "a.test:443", False),
        (["a.test"], "b.a.test:443", False),
        (["*.a.test"], "b.a.test:443", True),
        (["*.a.test"], "ba.test:443", False),
        ([], "a.test:443", False),
        (["*"], "a.test:22", True),
        (["*"], "localhost:80", False),
        (["*"], "10.0.0.1:80", False),
        (["*", "10.0.0.1"], "10.0.0.1:80", True),
    ],
)
def test_a_destination_is_allowed_by_its_host_and_its_port(entries, asked, is_allowed):
    assert AllowList.of(entries).allows(Destination.parse(asked)) == is_allowed


def test_a_listed_name_leads_to_a_private_address_only_if_that_is_listed_too():
    private, public = Destination("10.0.0.1", 443), Destination("203.0.113.7", 443)
    assert AllowList.of(["a.test"]).allows_address(public)
    assert not AllowList.of(["a.test", "*"]).allows_address(private)
    assert AllowList.of(["a.test"], ["10.0.0.1"]).allows_address(private)


def test_domains_only_narrow_a_list():
    allowed = AllowList.of(["a.test", "b.test", "localhost:5432"], domains=(("a.test", "c.test"),))
    assert [host for host in ("a.test", "b.test", "c.test") if allowed.allows(Destination(host, 443))] == [
        "a.test"
    ]
    assert (allowed.names(), allowed.loopback_ports()) == (["a.test"], [])


def test_loopback_ports_are_spelled_out():
    ports = AllowList.of(["localhost", "127.0.0.1:5432", "a.test"]).loopback_ports()
    assert list(map(str, ports)) == ["localhost:80", "localhost:443", "127.0.0.1:5432"]
