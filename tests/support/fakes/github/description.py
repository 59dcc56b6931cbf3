"""GitHub's published OpenAPI description, to which every request and every reply is held."""

import json
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from urllib.parse import unquote

import pytest

from tests.support.fakes.github.schemas import Schemas, Violation

PACKAGE = Path(__file__).parents[4] / ".agents" / "github-openapi" / "node_modules" / "@octokit" / "openapi"
# The description leaves these out of many operations. GitHub's guides to the API give them for all.
GENERAL_STATUSES = 301, 304, 307, 401, 403, 404


@cache
def description():
    if not PACKAGE.exists():
        pytest.skip("@octokit/openapi is not installed: `make programs` installs it")
    return Description(json.loads((PACKAGE / "generated" / "api.github.com.json").read_bytes()))


class Description:
    def __init__(self, document):
        self.schemas = Schemas(document["components"])
        # A fixed word wins over a parameter, as in /issues/comments and /issues/{issue_number}.
        self._paths = sorted(document["paths"].items(), key=lambda entry: entry[0].count("{"))

    def operation(self, request):
        depth, method = request.path.count("/"), request.method.lower()
        for template, operations in self._paths:
            if template.count("/") == depth and method in operations:
                pairs = list(zip(template.split("/"), request.path.split("/"), strict=True))
                if all(part == word or (part.startswith("{") and word) for part, word in pairs):
                    given = {part[1:-1]: unquote(word) for part, word in pairs if part.startswith("{")}
                    return Operation(template, given, operations[method], self.schemas)
        raise Violation("GitHub has no such route")


@dataclass
class Operation:
    template: str
    arguments: dict  # of the path
    spec: dict
    schemas: Schemas

    def check_request(self, request):
        parameters = [self.schemas.resolve(parameter) for parameter in self.spec.get("parameters", ())]
        for place, given in (("path", self.arguments), ("query", request.query)):
            known = {p["name"]: p for p in parameters if p["in"] == place}
            schema = {
                "properties": {name: parameter["schema"] for name, parameter in known.items()},
                "required": [name for name, parameter in known.items() if parameter.get("required")],
            }
            typed = {
                name: self._typed(text, schema["properties"].get(name, {})) for name, text in given.items()
            }
            self.schemas.check(typed, schema, place)
        body = self.spec.get("requestBody", {})
        if request.body is not None and not body:
            raise Violation("it takes no body")
        if request.body is not None or body.get("required"):
            self.schemas.check(request.body, body["content"]["application/json"]["schema"], "body")

    def completed(self, status, body):
        """Return a reply's body with every field that GitHub always sends."""
        if str(status) not in self.spec["responses"] and status not in GENERAL_STATUSES:
            raise Violation(f"it never answers {status}")
        content = self.schemas.resolve(self.spec["responses"].get(str(status), {})).get("content", {})
        if "application/json" in content:
            return self.schemas.complete(body, content["application/json"]["schema"], "reply")
        if body and status not in GENERAL_STATUSES:
            raise Violation(f"its {status} has no body")
        return body

    def _typed(self, text, schema):
        kind = self.schemas.resolve(schema).get("type")
        is_literal = kind in ("integer", "boolean") and re.fullmatch(r"0|[1-9]\d*|true|false", text)
        return json.loads(text) if is_literal else text
