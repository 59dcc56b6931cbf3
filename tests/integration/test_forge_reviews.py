"""Which of a pull request's reviews count, read from a stand-in that serves them as GitHub does."""

from contextlib import closing

import pytest

from dispatcher.forges.contract import ForgeAccess, PullRequest, PullRequestState
from dispatcher.forges.github import GitHubForge
from dispatcher.trackers.contract import BadAnswer
from tests.support.fakes.server import TOKEN, StandIn, route

PULL = PullRequest("https://forge.example/owner/quiz/pull/1", PullRequestState.OPEN, "abc", author="robot")
CHANGES, COMMENTED, APPROVED = "CHANGES_REQUESTED", "COMMENTED", "APPROVED"


class Listings(StandIn):
    def __init__(self):
        super().__init__()
        self.reviews = []

    @route("GET", "/repos/owner/quiz/(.*)")
    def listing(self, _, path):
        if path.startswith("collaborators/"):
            return {"permission": "write" if path.split("/")[1].lower() in ("ann", "robot") else "read"}
        return self.reviews if path == "pulls/1/reviews" else []

    @route("GET", "/user")
    def user(self, _):
        return {"login": "robot"}


@pytest.fixture
def read(monkeypatch):
    monkeypatch.setenv("FORGE_TOKEN", TOKEN)
    with (
        Listings() as server,
        closing(GitHubForge(ForgeAccess(server.url, "owner/quiz", "FORGE_TOKEN", "token_env"))) as forge,
    ):

        def read(records):
            server.reviews = [{"id": number, **record} for number, record in enumerate(records)]
            return forge.reviews(PULL)

        yield read


def by(login, state, **fields):
    sent = {} if state == "PENDING" else {"submitted_at": "2027-01-01T00:00:00Z"}
    return {"user": login and {"login": login}, "state": state, "body": "Words.", **sent, **fields}


CASES = {
    "a writer asks": ([by("Ann", CHANGES)], {0: True}),
    "the owner asks": ([by("owner", CHANGES)], {0: True}),
    "a writer only comments": ([by("ann", COMMENTED)], {0: False}),
    "the author only comments": ([by("robot", COMMENTED)], {0: False}),
    "nothing is said": ([by("ann", CHANGES, body="")], {}),
    "an approval": ([by("ann", APPROVED)], {}),
    "an approval with the command": ([by("ann", APPROVED, body="/revise the name")], {0: False}),
    "not sent yet": ([by("ann", "PENDING")], {}),
    "approved since": ([by("ann", CHANGES), by("ann", APPROVED)], {}),
    "approved before": ([by("ann", APPROVED), by("ann", CHANGES)], {1: True}),
    "approved by another": ([by("ann", CHANGES), by("owner", APPROVED)], {0: True}),
    "dismissed": ([by("ann", CHANGES, dismissed=True)], {}),
    "dismissed by a repeat": ([by("ann", CHANGES, dismissed=True), by("ann", CHANGES)], {0: True, 1: True}),
}


@pytest.mark.parametrize(("records", "asks"), CASES.values(), ids=CASES)
def test_a_review_counts_if_a_writer_made_it_and_has_not_withdrawn_it(read, records, asks):
    found = {review.id: review.asks_for_changes for review in read(records)}
    assert found == {f"review-{number}": does_ask for number, does_ask in asks.items()}


def test_of_a_review_without_write_access_only_its_author_is_read(read):
    reviews = read([by("reader", CHANGES), by("stranger", CHANGES), by(None, CHANGES)])
    assert [(each.ignored_author, each.feedback, each.asks_for_changes) for each in reviews] == [
        ("reader", (), False),
        ("stranger", (), False),
    ]


def test_a_record_that_lacks_a_field_is_the_forges_fault(read):
    with pytest.raises(BadAnswer, match="cannot be read"):
        read([{"user": {"login": "ann"}}])
