"""A stand-in for the repository acme/quiz on GitHub, written from the REST API's documentation."""

from tests.support.fakes.github.api import APP, REPO
from tests.support.fakes.github.checks import Checks
from tests.support.fakes.github.reviews import Reviews

__all__ = ["APP", "REPO", "GitHub"]


class GitHub(Reviews, Checks):
    pass
