from dataclasses import replace

import pytest

from dispatcher.config import Project
from dispatcher.domain.constraints import Constraints, micros, parse
from dispatcher.domain.graph import cycles, depths
from dispatcher.domain.mission import Contract
from dispatcher.verifier.scope import shared_files


def contract(*written):
    return Contract("project", {"1": True, "2": False}, "make", dict(map(parse, written)))


@pytest.mark.parametrize(
    "text",
    [
        "no_such_thing",
        "max_spend_micros",
        "max_spend_micros=1.5",
        "max_spend_micros=-1",
        "domains",
        "domains=https://example.com",
        "domains=example.com:443",
        "domains=*",
        "environment=",
        "no_source_deletion=perhaps",
    ],
)
def test_what_makes_no_sense_is_a_flaw_and_allows_nothing(text):
    assert text.partition("=")[0] in contract(text).constraint_error
    assert not contract(text).widens(contract()) and contract().widens(contract(text))


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        ("environment=staging", "no_source_deletion=false"),
        ("domains=a.example", "domains=a.example,b.example"),
        ("domains=api.a.example", "domains=*.a.example"),
        ("domains=", "domains=a.example"),
        ("max_spend_micros=0", "max_spend_micros=1"),
        ("approved_datasets=a", "approved_datasets=a,b"),
        ("No-External-Messaging", "no_external_messaging=False"),
        ("no_source_deletion", "no_source_deletion=false"),
        ("no_production_writes", "no_production_writes=false"),
    ],
)
def test_each_constraint_narrows_one_way_only(narrow, wide):
    assert contract(wide).widens(contract(narrow)) and contract().widens(contract(narrow))
    assert not contract(narrow).widens(contract(wide)) and not contract(narrow).widens(contract(narrow))


@pytest.mark.parametrize(
    ("change", "widens"),
    [
        ({"members": {"1": True}}, True),
        ({"members": {"1": False, "2": False}}, True),
        ({"members": {"1": True, "2": True, "3": False}}, False),
        ({"gate": "true"}, True),
        ({"gate": None}, True),
        ({"max_repairs": 3}, True),
        ({"max_repairs": 0}, False),
    ],
)
def test_excusing_an_item_or_a_gate_is_a_widening(change, widens):
    assert replace(contract(), **change).widens(contract()) == widens


@pytest.mark.parametrize(
    ("repo", "allowed"),
    [
        ("git@Git.Example.com:team/widgets.git", True),
        ("ssh://git@a.example.org:2222/widgets", True),
        ("https://example.org/widgets", False),
        ("https://git.example.com.evil.test/widgets", False),
        ("https://evilexample.org/git.example.com", False),
        ("ext::ssh git.example.com", False),
    ],
)
def test_a_host_is_matched_whole(repo, allowed):
    assert (
        Constraints(domains=("git.example.com", "*.example.org")).allows_host(Project(repo=repo).git_host)
        == allowed
    )


def test_spend_is_rounded_up_but_not_by_the_noise_of_floats():
    assert (micros(0.1 + 0.2), micros(1e-7)) == (300_000, 1)


def test_cycles_are_named_and_the_rest_is_put_in_order():
    assert cycles({"1": ["2"], "2": ["3"], "3": ["1"], "4": ["1"], "5": ["5"]}).keys() == set("1235")
    assert cycles({"1": ["2"], "2": ["3"], "3": ["1"]})["1"].endswith("1 waits for 2 waits for 3 waits for 1")
    assert list(depths({"d": ["b", "c"], "c": ["a"], "b": ["a", "outside"], "a": []})) == list("acbd")


def test_files_are_shared_by_name_folder_or_pattern():
    ours = ["`src/app.py`: the handler", "docs/"]
    assert shared_files(ours, ["./src/app.py"]) and shared_files(ours, ["src/*.py"])
    assert shared_files(ours, ["docs/a.md (new)"]) == {"docs/a.md"}
    assert not shared_files(ours, ["src/other.py: the handler"]) and not shared_files(ours, [])
