"""Decides whether a commit counts, sharing nothing with the engine that made it."""

from dispatcher.verifier.criterion import freeze_criterion
from dispatcher.verifier.verify import verify

__all__ = ["freeze_criterion", "verify"]
