"""Commit statuses, check runs, and the runs, jobs and logs of GitHub Actions."""

from tests.support.fakes.github.api import REPO, Api
from tests.support.fakes.server import Answer, StandIn, route

SIGNATURE = "dummy-signature-0123"


class LogStorage(StandIn):
    """The other host, to which a request for a log is redirected."""

    def __init__(self):
        super().__init__()
        self.logs = {}

    def _apply(self, request):
        log = self.logs.get(request.path)
        if log is None or request.query.get("sig") != SIGNATURE:
            return Answer(
                403, f"<Error>The signature {request.query.get('sig')} has expired</Error>".encode()
            )
        return Answer(200, log)


class Checks(Api):
    def __init__(self):
        super().__init__()
        self.statuses, self.check_runs, self.annotations = {}, {}, {}
        self.workflow_runs, self.jobs, self._workflows = {}, {}, {}
        self.storage = LogStorage()

    def __enter__(self):
        self.storage.__enter__()
        return super().__enter__()

    def __exit__(self, *error):
        self.storage.__exit__()
        super().__exit__(*error)

    def add_check_run(self, commit, name, conclusion, app="Buildkite", suite=1, notes=(), **output):
        """Each of `notes` is the level and the message of an annotation."""
        number = next(self._ids)
        self.annotations[number] = [
            {"path": "notes.txt", "start_line": 1, "annotation_level": level, "message": message}
            for level, message in notes
        ]
        record = {"id": number, "name": name, **_state(conclusion), "app": {"name": app}}
        record |= {"check_suite": {"id": suite}, "output": output | {"annotations_count": len(notes)}}
        self.check_runs.setdefault(commit, []).append(record)
        return number

    def run_workflow(self, commit, jobs, conclusion="failure", file="ci.yml", event="pull_request"):
        """`jobs` maps a name to a conclusion, or to the arguments of `_add_job`. None is a run under way."""
        number = next(self._ids)
        self.workflow_runs[number] = run = {
            "id": number,
            "workflow_id": self._workflows.setdefault(file, number),
            "path": f".github/workflows/{file}",
            "event": event,
            "head_sha": commit,
            "check_suite_id": next(self._ids),
            "html_url": f"https://github.example/acme/quiz/actions/runs/{number}",
        }
        self.attempt(run, jobs, conclusion)
        return run

    def attempt(self, run, jobs, conclusion):
        """Run a workflow's jobs, for the first time or again."""
        run |= _state(conclusion) | {"run_attempt": run.get("run_attempt", 0) + 1}
        run["run_started_at"] = f"{next(self._ids)}-01-01T00:00:00Z"
        for name, job in jobs.items():
            self._add_job(run, name, **job if isinstance(job, dict) else {"conclusion": job})

    def _add_job(self, run, name, conclusion="failure", steps=(), log=None, notes=()):
        """Each job is also a check run, with the same id."""
        suite = run["check_suite_id"]
        number = self.add_check_run(run["head_sha"], name, conclusion, "GitHub Actions", suite, notes)
        self.jobs[number] = {
            "id": number,
            "name": name,
            "run_id": run["id"],
            "run_attempt": run["run_attempt"],
            "html_url": f"{run['html_url']}/job/{number}",
            "steps": list(steps),
            **_state(conclusion),
        }
        self.storage.logs[f"/{number}"] = log

    @route("GET", rf"{REPO}/commits/(\w+)/status")
    def combined_status(self, request, commit):
        return self._paged(request, list(self.statuses.get(commit, {}).values()), within="statuses")

    @route("GET", rf"{REPO}/commits/(\w+)/check-runs")
    def list_check_runs(self, request, commit):
        return self._paged(request, self.check_runs.get(commit, [])[::-1], within="check_runs")

    @route("GET", rf"{REPO}/check-runs/(\d+)/annotations")
    def list_annotations(self, request, run_id):
        return self._paged(request, self.annotations[int(run_id)])

    @route("GET", f"{REPO}/actions/runs")
    def list_workflow_runs(self, request):
        commit = request.query.get("head_sha")
        runs = [run for run in self.workflow_runs.values() if commit in (None, run["head_sha"])]
        return self._paged(request, runs[::-1], within="workflow_runs")

    @route("GET", rf"{REPO}/actions/runs/(\d+)/jobs")
    def list_jobs(self, request, run_id):
        latest = int(run_id), self.workflow_runs[int(run_id)]["run_attempt"]
        jobs = [job for job in self.jobs.values() if (job["run_id"], job["run_attempt"]) == latest]
        return self._paged(request, jobs, within="jobs")

    @route("GET", rf"{REPO}/actions/jobs/(\d+)")
    def get_job(self, request, job_id):
        return self.jobs[int(job_id)]

    @route("GET", rf"{REPO}/actions/jobs/(\d+)/logs")
    def download_log(self, request, job_id):
        return Answer(302, Location=f"{self.storage.url}/{job_id}?sig={SIGNATURE}")


def _state(conclusion):
    return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}
