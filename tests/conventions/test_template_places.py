import pytest

from dispatcher.forges.gitea import GiteaForge
from dispatcher.forges.github import GitHubForge
from dispatcher.forges.templates import pull_request_template
from dispatcher.repository.mirror import Mirror
from tests.support.app import commit

BOTH = {".gitea/pull_request_template.md": "Gitea", ".github/pull_request_template.md": "GitHub"}
FORM = """name: Change
body:
  - {type: markdown, attributes: {value: Thanks}}
  - {type: textarea, attributes: {label: Summary}}
  - {type: checkboxes, attributes: {label: Terms, options: [{label: I agree}]}}
"""


@pytest.mark.parametrize(
    ("kind", "files", "expected"),
    [
        (GitHubForge, BOTH, "GitHub"),
        (GiteaForge, BOTH, "Gitea"),
        (GitHubForge, {"docs/Pull_Request_Template.txt": "\ufeff# A\r\nB\r\n"}, "# A\nB"),
        (GitHubForge, {".github/PULL_REQUEST_TEMPLATE/only.md": "Only"}, "Only"),
        (GitHubForge, {f".github/PULL_REQUEST_TEMPLATE/{name}.md": name for name in "ab"}, ""),
        (GiteaForge, {"PULL_REQUEST_TEMPLATE.md": "---\n\nname: A\nabout: B\n---\n# C"}, "# C"),
        (GiteaForge, {".gitea/pull_request_template.yml": FORM}, "### Summary\n\n### Terms\n\n- [ ] I agree"),
        (GiteaForge, {".gitea/pull_request_template.yml": "body: [3]"}, ""),
    ],
)
def test_each_forge_finds_its_own_template(app, kind, files, expected):
    tip = commit(app.repo, files)
    with app.context() as context:
        mirror = Mirror(context.state_dir, "quiz", context.config.projects["quiz"])
        mirror.fetch(lambda: False)
        assert pull_request_template(mirror, tip, kind.template_places) == expected
