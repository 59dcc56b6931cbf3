"""Failed checks on GitHub: commit statuses, the jobs of GitHub Actions, and the check runs of other apps.

Jobs are read from the Actions API, although each is a check run too. Every kind of token can be allowed to
read that API, and only it says which workflow a job belongs to.
"""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from dispatcher.domain.feedback import Feedback
from dispatcher.forges.checks import FAILED_STATUSES, Checks, failed_check, failed_status, warn_once
from dispatcher.forges.job_log import failing_steps
from dispatcher.trackers.http import HttpStatusError, suppress_status

_FAILED = "failure", "timed_out", "startup_failure"
_OVER_TIME_LIMIT = "has exceeded the maximum execution time"
_LISTINGS = {
    "statuses": "commit statuses",
    "workflow_runs": "the runs and logs of GitHub Actions",
    "check_runs": "the checks of apps other than GitHub Actions",
}


class GitHubChecks(Checks):
    def failed(self) -> list[Feedback]:
        statuses = self._listing(f"/commits/{self._commit}/status", "statuses")
        check_runs = [
            each | {"conclusion": "timed_out"} if self._has_timed_out(each) else each
            for each in self._listing(f"/commits/{self._commit}/check-runs", "check_runs")
        ]
        runs = []
        with suppress_status(404):  # a GitHub Enterprise Server may have Actions switched off
            runs = self._listing("/actions/runs", "workflow_runs", head_sha=self._commit)
        suites = {run.get("check_suite_id") for run in runs}
        checks = [
            *(failed_status(status) for status in statuses if status["state"] in FAILED_STATUSES),
            *(check for run in _finished_latest(runs) for check in self._failed_in(run, check_runs)),
            *self._failed_check_runs(each for each in check_runs if _suite(each) not in suites),
        ]
        # A workflow that runs on both `push` and `pull_request` usually fails twice in the same way.
        return list({check.source: check for check in checks}.values())

    def job_log(self, job: str) -> str:
        periods = [
            (datetime.fromisoformat(step["started_at"]), datetime.fromisoformat(step["completed_at"]))
            for step in _failed_steps(self._repo.read(f"/actions/jobs/{job}"))
            if step.get("started_at") and step.get("completed_at")
        ]
        return failing_steps(self._download_log(job), periods)

    def _listing(self, path: str, key: str, **query: str) -> list[Any]:
        try:
            return list(self._repo.each(path, key, **query))
        except HttpStatusError as error:
            if error.status != 403:
                raise
            what = f"{_LISTINGS[key]} in {self._repo.name}"
            warn_once(f"the token may not read {what}, so they go unseen. {error.advice}")
            return []

    def _failed_in(self, run: Any, check_runs: Iterable[Any]) -> Iterator[Feedback]:
        """Yield a run's failed jobs, and the failed check runs that its steps made, as a test reporter does.

        A job with `continue-on-error` fails in a run that succeeds, and does not count. In a cancelled
        run nothing counts, unless it is a job's time limit that cancelled it.
        """
        own = {each["id"]: each for each in check_runs if _suite(each) == run.get("check_suite_id")}
        has_failed = run["conclusion"] in _FAILED
        if not (has_failed or any(each["conclusion"] in _FAILED for each in own.values())):
            return
        workflow = PurePosixPath(run["path"].partition("@")[0]).name
        jobs = list(self._repo.each(f"/actions/runs/{run['id']}/jobs", "jobs"))
        timed_out = [job for job in jobs if own.get(job["id"], job)["conclusion"] == "timed_out"]
        if run["conclusion"] == "cancelled":
            if not timed_out:
                return
            has_failed = True
        if has_failed and not jobs:
            text = f"No job of {run['path']} could start. The workflow's file may be invalid."
            yield failed_check(workflow, text, run["html_url"])
        for job in jobs:
            if has_failed and (job["conclusion"] in _FAILED or job in timed_out):
                steps = (f'The step "{step["name"]}" failed.' for step in _failed_steps(job))
                output = self._output(own[job["id"]]) if job["id"] in own else ()
                name = f"{workflow} / {job['name']}"
                yield failed_check(name, *steps, *output, job["html_url"], job=str(job["id"]))
        names = {job["name"] for job in jobs}  # by name, since the jobs of earlier attempts have other ids
        yield from self._failed_check_runs(each for each in own.values() if each["name"] not in names)

    def _failed_check_runs(self, check_runs: Iterable[Any]) -> Iterator[Feedback]:
        latest = {_name(each): each for each in sorted(check_runs, key=lambda each: each["id"])}
        for name, each in latest.items():
            if each["conclusion"] in _FAILED:
                yield failed_check(name, *self._output(each), each["html_url"])

    def _output(self, check_run: Any) -> Iterator[str | None]:
        yield from (check_run["output"].get(key) for key in ("title", "summary", "text"))
        yield from self._errors(check_run)

    def _errors(self, check_run: Any) -> Iterator[str]:
        if check_run["output"].get("annotations_count"):
            for note in self._repo.each(f"/check-runs/{check_run['id']}/annotations"):
                if note["annotation_level"] == "failure":
                    yield f"{note['path']}:{note['start_line']}: {note['message']}"

    def _has_timed_out(self, check_run: Any) -> bool:
        """GitHub cancels a job at its `timeout-minutes`, and only an annotation says that this was why."""
        is_cancelled = check_run["conclusion"] == "cancelled"
        return is_cancelled and any(_OVER_TIME_LIMIT in error for error in self._errors(check_run))


def _finished_latest(runs: Iterable[Any]) -> list[Any]:
    """Return the latest run of each workflow for each event, if it has finished.

    Events are kept apart, since `pull_request` tests the merge with the base, and `push` the branch alone.
    A run that was skipped, as for a label that the workflow ignores, supersedes nothing.
    """
    ordered = sorted((run for run in runs if run["conclusion"] != "skipped"), key=_recency)
    latest = {(run["workflow_id"], run["event"]): run for run in ordered}
    return [run for run in latest.values() if run["status"] == "completed"]


def _recency(run: Any) -> tuple[bool, str, int]:
    """An old run that is attempted again keeps its id, and has a new start."""
    return run["status"] != "completed", run.get("run_started_at") or run["created_at"], run["id"]


def _failed_steps(job: Any) -> list[Any]:
    """A failed job's cancelled step is the one that was running at the job's time limit."""
    return [step for step in job.get("steps") or () if step["conclusion"] in (*_FAILED, "cancelled")]


def _suite(check_run: Any) -> int:
    return int((check_run["check_suite"] or {}).get("id", 0))


def _name(check_run: Any) -> str:
    app = check_run["app"]
    return f"{app['name']} / {check_run['name']}" if app else str(check_run["name"])
