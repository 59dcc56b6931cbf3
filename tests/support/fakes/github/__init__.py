"""A stand-in for the repository acme/quiz on GitHub, held to the published description of its REST API."""

from tests.support.fakes.github.api import REPO
from tests.support.fakes.github.checks import Checks
from tests.support.fakes.github.reviews import Reviews
from tests.support.fakes.github.tokens import ACTIONS, APP, Classic, FineGrained, Installation

__all__ = ["ACTIONS", "APP", "REPO", "Classic", "FineGrained", "GitHub", "Installation"]


class GitHub(Reviews, Checks):
    pass
