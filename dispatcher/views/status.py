"""The service's status as JSON. That is a public contract: add to it, rename nothing."""

from dataclasses import asdict

from dispatcher.service.status import ServiceStatus
from dispatcher.views import runs as run_views
from dispatcher.views.missions import summary_json


def status_json(current: ServiceStatus) -> run_views.Json:
    return {
        "services": current.services,
        "paused": current.is_paused,
        "not_starting": current.not_starting,
        "ready": current.ready,
        "deferred": current.deferred,
        "running": [run_views.record_json(record) for record in current.running],
        "orphaned": [run_views.record_json(record) for record in current.orphaned],
        "undelivered": [run_views.record_json(record) for record in current.undelivered],
        "given_up": [run_views.record_json(record) for record in current.given_up],
        "holds": [
            {"subject": h.subject, "reason": h.reason, "until": run_views.timestamp(h.until)}
            for h in current.holds
        ],
        "stopped_missions": [summary_json(mission) for mission in current.stopped_missions],
        "kept_trees": [str(path) for path in current.kept],
        "hosts": None if current.runners is None else [asdict(runner) for runner in current.runners],
        "unmanned": current.missing_runners,
        "night_usage": asdict(current.spent),
    }
