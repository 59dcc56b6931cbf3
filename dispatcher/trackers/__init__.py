"""Task trackers behind one contract, found through the `dispatcher.trackers` entry point group."""

from typing import Any

from dispatcher.config import Config
from dispatcher.config.validation import load_plugin, validated
from dispatcher.errors import UsageError
from dispatcher.trackers.contract import Tracker


def open_tracker(config: Config, worker: str) -> Tracker[Any]:
    """Return the configured tracker. `worker` is the name that it assigns taken items to."""
    kind: type[Tracker[Any]] = load_plugin("dispatcher.trackers", config.tracker_kind, "tracker.kind")
    try:
        settings = validated(kind.Settings, config.tracker_options, "tracker", ["kind"])
    except UsageError as error:
        raise UsageError(f"{config.path}: {error}") from None
    return kind(settings, config, worker)
