"""Pull requests, from the repository's own branches and from forks."""

from dataclasses import dataclass, field
from pathlib import Path

from tests.support.app import git
from tests.support.fakes.github.api import REPO
from tests.support.fakes.github.issues import Issues
from tests.support.fakes.github.tokens import Installation
from tests.support.fakes.server import Answer, route


@dataclass
class Fork:
    name: str
    git_dir: Path
    former_names: set = field(default_factory=set)

    def rename(self, name):
        self.former_names.add(self.name)
        self.name = name


class Pulls(Issues):
    def __init__(self):
        super().__init__()
        self.pulls = []
        self.has_drafts = True
        self.git_dir = None  # where its own branches are
        self.forks = []

    def _shown_pull(self, pull):
        """A closed pull request keeps the commit that it had. Deleting its branch closes it."""
        source = pull.get("fork") or self
        if pull["state"] == "open" and source.git_dir:
            sha = _tip(source, pull["head"])
            pull.update({"sha": sha} if sha else {"state": "closed"})
        head = {"ref": pull["head"], "sha": pull.get("sha", ""), "repo": {"full_name": source.name}}
        shown = {key: value for key, value in pull.items() if key not in ("sha", "fork")}
        shown["html_url"] = f"{self.url}/{self.name}/pull/{pull['number']}"
        return shown | {"head": head, "base": {"ref": pull["base"]}}

    def _listed_pull(self, pull):
        return {key: value for key, value in self._shown_pull(pull).items() if key != "maintainer_can_modify"}

    def pull(self, number):
        return next(pull for pull in self.pulls if pull["number"] == int(number))

    def add_pull(self, user, fork=None, **fields):
        number = int(self.issue(user, labels=[], pull_request={}))
        fields["html_url"] = f"{self.url}/{self.name}/pull/{number}"
        self.pulls.append(self._written(user, **fields, fork=fork, number=number, state="open"))
        return self.pulls[-1]

    def _apply(self, request):
        """Only a classic token can write to a public repository that its account is no member of."""
        is_write = request.method != "GET" and request.path != "/graphql"
        if is_write and isinstance(self.token, Installation) and self.roles.get(self.account) == "none":
            return Answer(403, {"message": f"Resource not accessible by {self.token.holder}"})
        return super()._apply(request)

    @route("GET", rf"(?!{REPO}$)/repos/([^/]+/[^/]+)")
    def get_fork(self, request, name):
        """GitHub redirects a former name by way of the fork's id. Here it is straight to the new name."""
        for fork in self.forks:
            if name == fork.name:
                return {"full_name": name, "fork": True}
            if name in fork.former_names:
                url = f"{self.url}/repos/{fork.name}"
                raise Answer(301, {"message": "Moved Permanently", "url": url}, Location=url)
        raise Answer(404, {"message": "Not Found"})

    @route("GET", f"{REPO}/pulls")
    def list_pulls(self, request):
        def label(pull):
            return f"{_owner(pull.get('fork') or self)}:{pull['head']}"

        wanted = request.query["state"], request.query["head"]
        found = [pull for pull in self.pulls if (pull["state"], label(pull)) == wanted]
        return self._paged(request, found, self._listed_pull)

    @route("POST", f"{REPO}/pulls")
    def create_pull(self, request):
        """Unlike the real one it accepts a second for the same branch, so that a test would see it."""
        fields = dict(request.body)
        if fields["draft"] and not self.has_drafts:
            raise Answer(422, {"message": "Draft pull requests are not supported in this repository."})
        owner, _, fields["head"] = fields["head"].rpartition(":")
        name = fields.pop("head_repo", None)
        sources = (each for each in (self, *self.forks) if _owner(each) == (owner or _owner(self)))
        source = next((each for each in sources if name in (None, each.name)), None)
        if not source or (source.git_dir and not _tip(source, fields["head"])):
            raise _invalid(field="head", code="invalid")
        if self.git_dir and not _tip(self, fields["base"]):
            raise _invalid(field="base", code="invalid")
        if source is not self and fields.setdefault("maintainer_can_modify", True) and owner != self.account:
            message = "fork_collab Fork collab can't be granted by someone without permission"
            raise _invalid(field="fork_collab", code="custom", message=message)
        pull = self.add_pull("robot", None if source is self else source, **fields)
        return Answer(201, self._shown_pull(pull))

    @route("GET", rf"{REPO}/pulls/(\d+)")
    def get_pull(self, request, number):
        return self._conditional(request, self._shown_pull(self.pull(number)))

    @route("PATCH", rf"{REPO}/pulls/(\d+)")
    def update_pull(self, request, number):
        pull = self.pull(number)
        if not (self.can_push or pull["user"]["login"] == self.account):
            raise Answer(404, {"message": "Not Found"})
        self._shown_pull(pull)
        pull.update(request.body)
        return self._shown_pull(pull)


def _owner(repository):
    return repository.name.partition("/")[0]


def _tip(repository, branch):
    return git(repository.git_dir, "for-each-ref", "--format=%(objectname)", f"refs/heads/{branch}")


def _invalid(**error):
    return Answer(422, {"message": "Validation Failed", "errors": [{"resource": "PullRequest", **error}]})
