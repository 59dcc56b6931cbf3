"""The stand-in for GitHub fails a test that departs from the published description."""

import pytest
import requests

from tests.support.fakes.github import REPO, GitHub
from tests.support.fakes.server import TOKEN


def send(server, method, path, body=None):
    return requests.request(
        method, server.url + path, json=body, headers={"Authorization": f"Bearer {TOKEN}"}
    )


@pytest.mark.parametrize(
    ("method", "path", "body", "violation"),
    [
        ("GET", "/issue/1", None, "no such route"),
        ("GET", "/issues/one", None, "path.issue_number is 'one'"),
        ("GET", "/issues?limit=5", None, "query has no limit"),
        ("GET", "/issues?state=any", None, "query.state is 'any'"),
        ("POST", "/issues", {"body": "Words."}, "body lacks title"),
        ("PATCH", "/issues/1", {"reason": "completed"}, "body has no reason"),
        ("DELETE", "/issues/1/labels/bug", {"name": "bug"}, "takes no body"),
    ],
)
def test_a_request_that_github_does_not_describe_fails_the_test(method, path, body, violation):
    with pytest.raises(AssertionError, match=violation), GitHub() as server:
        send(server, method, REPO + path, body)


@pytest.mark.parametrize(
    ("fields", "violation"),
    [({"due_date": None}, "reply has no due_date"), ({"title": None}, "reply.title is None")],
)
def test_a_reply_that_github_does_not_describe_fails_the_test(fields, violation):
    with pytest.raises(AssertionError, match=violation), GitHub() as server:
        send(server, "GET", f"{REPO}/issues/{server.issue(**fields)}")


def test_a_reply_is_completed_and_a_list_comes_in_small_pages():
    with GitHub() as server:
        for _ in range(3):
            server.issue()
        response = send(server, "GET", f"{REPO}/issues?labels=dispatcher&per_page=100")
    assert [issue["closed_at"] for issue in response.json()] == [None, None]
    assert response.links["next"]["url"].startswith(f"{server.url}/repositories/")
