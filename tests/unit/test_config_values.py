"""The kinds of value that a setting can have."""

import math

import pytest
from pydantic import TypeAdapter, ValidationError

from dispatcher.config import values
from dispatcher.config.repository_urls import is_over_ssh


def read(kind, value):
    return TypeAdapter(getattr(values, kind)).validate_python(value)


@pytest.mark.parametrize(
    ("kind", "written", "kept"),
    [
        ("Address", "https://forge.example/api/", "https://forge.example/api"),
        ("Variable", "_TOKEN_2", "_TOKEN_2"),
        ("InsidePath", "./certs//dev/", "certs/dev"),
        ("FilePattern", "./build/**/TEST-[a-z]*.xml", "build/**/TEST-[a-z]*.xml"),
        ("Repository", "ssh://git@forge.example/a.git", "ssh://git@forge.example/a.git"),
        ("Repository", "git@forge.example:a.git", "git@forge.example:a.git"),
        ("HostAndPort", "[::1]:7233", "[::1]:7233"),
        ("NetworkEntry", "*", "*"),
        ("NetworkEntry", "A.Test:443", "a.test:443"),
        ("SandboxMode", "OFF", "off"),
        ("Dollars", 0, 0),
    ],
)
def test_a_good_value_is_kept_in_one_spelling(kind, written, kept):
    assert read(kind, written) == kept


@pytest.mark.parametrize(
    ("kind", "bad_values", "words"),
    [
        ("Command", ["", " \n", "true\0"], "is empty"),
        ("Variable", ["sk-123", "$TOKEN", "2FA", ""], "name of an environment variable"),
        (
            "InsidePath",
            ["/etc", "../up", "a/../..", ".git/config", "a/.git", ".", ""],
            "inside the repository",
        ),
        ("FilePattern", ["/tmp/*.xml", "../*.xml", "", ".", "a\0"], "inside the repository"),
        ("FilePattern", ["build/**.xml", "build/**", "***/a.xml"], "not a whole folder"),
        ("FilePattern", ["{a,b}/*.xml", "TEST-[a.xml"], "takes only"),
        ("Repository", [" "], "is empty"),
        ("Repository", ["https://token@forge.example/a", "ssh://git:word@forge.example/a"], "holds a login"),
        (
            "Address",
            ["forge.example", "ftp://forge.example", "https://", "https://me@forge.example"],
            "http or https",
        ),
        (
            "HostAndPort",
            ["http://localhost", "localhost", "localhost:", ":7233"],
            "must be a host and a port",
        ),
        ("NetworkEntry", ["https://a.test", "*:80"], "must be a host"),
        ("SandboxMode", ["auto", "Auto"], "is gone"),
        ("Seconds", [0, -1], "greater than 0"),
        ("Seconds", [math.inf, math.nan], "finite"),
        ("Dollars", [-0.01], "greater than or equal to 0"),
    ],
)
def test_a_bad_value_is_refused_with_the_cause(kind, bad_values, words):
    for value in bad_values:
        with pytest.raises(ValidationError, match=words):
            read(kind, value)


def test_only_a_url_that_git_opens_with_ssh_is_over_ssh():
    over_ssh = ["git@example.org:a/b.git", "example.org:b", "ssh://example.org/b", "git+ssh://example.org/b"]
    others = ["https://example.org:8443/b", "file:///b", "/a:b", "./a:b", "ext::command", "b", ""]
    assert list(filter(is_over_ssh, over_ssh + others)) == over_ssh
