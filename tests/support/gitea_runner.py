"""A runner of Gitea Actions that runs nothing. It speaks the runners' protocol to the real server."""

from datetime import UTC, datetime

import requests

from tests.support.app import eventually


class ScriptedRunner:
    def __init__(self, gitea, repository):
        self._url = f"{gitea.url}/api/actions/runner.v1.RunnerService"
        self._headers = {}
        token = gitea.call("maintainer", "POST", f"/repos/{repository}/actions/runners/registration-token")
        runner = self._call("Register", name="scripted", token=token["token"], labels=["host"])["runner"]
        self._headers = {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}

    def finish_next_job(self, result, log=""):
        """`result` is "success", "failure" or "cancelled"."""
        task = eventually(lambda: self._call("FetchTask").get("task"))["id"]
        now = datetime.now(UTC).isoformat()
        rows = [{"time": now, "content": line} for line in log.split("\n")]
        self._call("UpdateLog", taskId=task, rows=rows, noMore=True)
        self._call("UpdateTask", state={"id": task, "result": f"RESULT_{result.upper()}", "stoppedAt": now})

    def _call(self, method, **message):
        with requests.Session() as session:
            session.trust_env = False
            response = session.post(f"{self._url}/{method}", json=message, headers=self._headers)
        assert response.ok, response.text
        return response.json()
