"""What to change about a token that a server has refused."""

import re
from collections.abc import Mapping

_PERMISSION_NAMES = {"statuses": "Commit statuses"}  # where GitHub's settings differ from its API


def advice_on_refusal(status: int, body: str, headers: Mapping[str, str]) -> str:
    """Return a sentence that names the scope or the permission to add, if the answer says which."""
    if status == 401:
        return "Check the token."
    if status not in (403, 404):
        return ""
    if "Resource not accessible by" in body:
        return _github_permissions(
            headers.get("X-Accepted-GitHub-Permissions", ""), "personal access" in body
        )
    scopes = headers.get(
        "X-OAuth-Scopes"
    )  # of a classic token, to which GitHub answers 404 for a lack of one
    if scopes is not None and "repo" not in scopes.replace(",", " ").split():
        return "Give it the scope `repo`. For a public repository, `public_repo` is enough."
    if gitea_scope := re.search(r"required=\[([\w:]+)\]", body):
        return f"Give it the scope `{gitea_scope[1]}`."
    return ""


def _github_permissions(accepted: str, is_personal: bool) -> str:
    """`accepted` is such as "issues=write; pull_requests=write,contents=read", where either part will do."""
    if is_personal and accepted.startswith("checks="):
        return "Only a classic token or an app can, since a fine-grained token has no permission for Checks."
    choices = (
        " and ".join(
            f"`{_PERMISSION_NAMES.get(name, name.replace('_', ' ').capitalize())}: {level}`"
            for name, level in re.findall(r"(\w+)=(\w+)", choice)
        )
        for choice in accepted.split(";")
    )
    permissions = ", or ".join(filter(None, choices))
    return f"Give it the permission {permissions} on this repository." if permissions else ""
