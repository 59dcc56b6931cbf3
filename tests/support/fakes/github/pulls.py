"""Pull requests."""

from tests.support.app import git
from tests.support.fakes.github.api import REPO
from tests.support.fakes.github.issues import Issues
from tests.support.fakes.server import Answer, route


class Pulls(Issues):
    def __init__(self):
        super().__init__()
        self.pulls = []
        self.has_drafts = True
        self.git_dir = None  # where the branches of its pull requests are

    def _shown_pull(self, pull):
        """A closed pull request keeps the commit that it had. Deleting its branch closes it."""
        if pull["state"] == "open" and self.git_dir:
            sha = git(self.git_dir, "for-each-ref", "--format=%(objectname)", f"refs/heads/{pull['head']}")
            pull.update({"sha": sha} if sha else {"state": "closed"})
        head = {"ref": pull["head"], "sha": pull.get("sha", ""), "repo": {"full_name": self.name}}
        shown = {key: value for key, value in pull.items() if key != "sha"}
        shown["html_url"] = f"{self.url}/{self.name}/pull/{pull['number']}"
        return shown | {"head": head, "base": {"ref": pull["base"]}}

    def pull(self, number):
        return next(pull for pull in self.pulls if pull["number"] == int(number))

    @route("GET", f"{REPO}/pulls")
    def list_pulls(self, request):
        state, head = request.query["state"], request.query["head"]
        owner = self.name.partition("/")[0]
        found = [pull for pull in self.pulls if (pull["state"], f"{owner}:{pull['head']}") == (state, head)]
        return self._paged(request, found, self._shown_pull)

    @route("POST", f"{REPO}/pulls")
    def create_pull(self, request):
        """Unlike the real one it accepts a second for the same branch, so that a test would see it."""
        if request.body["draft"] and not self.has_drafts:
            raise Answer(422, {"message": "Draft pull requests are not supported in this repository."})
        number = int(self.issue("robot", labels=[], pull_request={}))
        address = f"{self.url}/acme/quiz/pull/{number}"
        self.pulls.append(
            self._written("robot", **request.body, number=number, state="open", html_url=address)
        )
        return Answer(201, self._shown_pull(self.pulls[-1]))

    @route("GET", rf"{REPO}/pulls/(\d+)")
    def get_pull(self, request, number):
        return self._conditional(request, self._shown_pull(self.pull(number)))

    @route("PATCH", rf"{REPO}/pulls/(\d+)")
    def update_pull(self, request, number):
        self._shown_pull(self.pull(number))
        self.pull(number).update(request.body)
        return self._shown_pull(self.pull(number))
