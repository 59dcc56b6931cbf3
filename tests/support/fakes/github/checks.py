"""Commit statuses and check runs."""

from tests.support.fakes.github.api import REPO, Api
from tests.support.fakes.server import route


class Checks(Api):
    def __init__(self):
        super().__init__()
        self.statuses, self.check_runs, self.annotations = {}, {}, {}

    @route("GET", rf"{REPO}/commits/(\w+)/status")
    def combined_status(self, request, commit):
        return {"statuses": list(self.statuses.get(commit, {}).values())}

    @route("GET", rf"{REPO}/commits/(\w+)/check-runs")
    def list_check_runs(self, request, commit):
        return {"check_runs": self.check_runs.get(commit, [])}

    @route("GET", rf"{REPO}/check-runs/(\d+)/annotations")
    def list_annotations(self, request, run_id):
        return self._paged(request, self.annotations[int(run_id)])
