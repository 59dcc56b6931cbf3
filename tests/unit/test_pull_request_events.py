import pytest

from dispatcher.config.settings import PullRequests
from dispatcher.service.pull_request_events import is_ignored


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        *((name, True) for name in ("license/cla", "cla/google", "verification/cla-signed", "DCO / DCO")),
        *((name, False) for name in ("clang-tidy", "ci.yml / clang", "ci/classes", "test")),
    ],
)
def test_by_default_only_checks_for_a_signature_are_ignored(check, expected):
    assert is_ignored(check, PullRequests().ignore_checks) == expected


def test_only_a_star_is_special_in_a_pattern():
    assert is_ignored("ci.yml / test [linux] (3.12)", ["test [linux] (*)"])
    assert not is_ignored("test l", ["test [linux]"])
