"""A stand-in for Agent GTD, old or new, written from its documentation, its source and recordings."""

import json
import time
import uuid
from datetime import UTC, datetime

from tests.support.fakes.server import Answer, StandIn, route

OLD_STATUSES = {
    "inbox",
    "next_action",
    "waiting_for",
    "scheduled",
    "someday_maybe",
    "active",
    "done",
    "cancelled",
}
ENGINES = {"kiro", "claude-code", "claude-code-sonnet"}
CLEARED_BY_NULL = "build_engine", "due_date"
NEW_FIELDS = {
    "locked_by_rollout_id": None,
    "build_engine": None,
    "commit_type": "",
    "required_labels": [],
    "acceptance_criteria": [],
    "scope_out": [],
    "files_to_modify": [],
}


def now():
    return datetime.now(UTC).isoformat().replace("+00:00", "Z")


def record(**fields):
    return {"id": str(uuid.uuid4()), "created_at": now(), "updated_at": now(), **fields}


class AgentGtd(StandIn):
    def __init__(self, *, old):
        super().__init__()
        self.old = old
        self.projects, self.items, self.blockers, self.comments, self.files = {}, {}, {}, {}, {}

    def project(self, name, **fields):
        project = record(
            name=name, status="active", **({} if self.old else {"git_origin": "", "gate_command": None})
        )
        self.projects[project["id"]] = project | fields
        return project["id"]

    def item(self, **fields):
        item = record(
            project_id=next(iter(self.projects)),
            title="Fix the answer",
            description="",
            status="next_action" if self.old else "ready",
            priority="normal",
            due_date=None,  # any text
            completed_at=None,
            sort_order=0.0,
            assigned_to="",
            labels=["dispatcher"],
            version=1,
            **({} if self.old else NEW_FIELDS),
        )
        self.items[item["id"]] = item | {key: value for key, value in fields.items() if key in item}
        return item["id"]

    def edit(self, item_id, **fields):
        if "status" in fields:
            fields["completed_at"] = now() if fields["status"] == "done" else None
        self.items[item_id] |= {**fields, "updated_at": now(), "version": self.items[item_id]["version"] + 1}

    def _find(self, item_id):
        if item_id not in self.items:
            raise Answer(404, {"detail": "Item not found"})
        return self.items[item_id]

    def _check(self, status):
        if status and status not in OLD_STATUSES | (set() if self.old else {"new", "ready", "review"}):
            raise Answer(422, {"detail": [{"type": "enum", "loc": ["status"], "input": status}]})

    def _shown(self, item, blockers=()):
        return item if self.old else {**item, "blockers": [self.items[blocker] for blocker in blockers]}

    def _new_only(self, item_id):
        if self.old:
            raise Answer(404, {"detail": "Not Found"})
        self._find(item_id)

    @route("GET", "/api/projects")
    def list_projects(self, request):
        return list(self.projects.values())

    @route("GET", "/api/items")
    def list_items(self, request):
        """No paging, by `sort_order` and then newest first, no filter on labels, and never any blockers."""
        self._check(status := request.query.get("status"))
        newest_first = list(self.items.values())[::-1]
        return [
            self._shown(item)
            for item in sorted(newest_first, key=lambda item: item["sort_order"])
            if status in (None, item["status"])
        ]

    @route("POST", "/api/items")
    def create_item(self, request):
        self._check(request.body["status"])
        return Answer(201, self.items[self.item(**request.body)])

    @route("GET", "/api/items/([^/]+)")
    def get_item(self, request, item_id):
        return self._shown(self._find(item_id), self.blockers.get(item_id, ()))

    @route("PATCH", "/api/items/([^/]+)")
    def update_item(self, request, item_id):
        item, body = self._find(item_id), request.body
        self._check(body.get("status"))
        if not self.old and body.get("build_engine") not in {None, *ENGINES}:
            raise Answer(422, {"detail": [{"type": "enum", "loc": ["body", "build_engine"]}]})
        if body.get("version", item["version"]) != item["version"]:
            raise Answer(409, {"detail": f"Version conflict on Item {item_id}"})
        still = [
            b for b in self.blockers.get(item_id, ()) if self.items[b]["status"] not in ("done", "cancelled")
        ]
        if body.get("status") == "active" and still:
            raise Answer(422, {"detail": "Cannot set status to active: blocked", "blockers": still})
        time.sleep(0.02)  # it reads and then writes, so two callers with one version both succeed
        given = {key: value for key, value in body.items() if value is not None or key in CLEARED_BY_NULL}
        self.edit(item_id, **{key: value for key, value in given.items() if key in item})
        return self._shown(item)

    @route("POST", "/api/items/([^/]+)/blockers")
    def add_blocker(self, request, item_id):
        self._new_only(item_id)
        blocker = self._find(request.body["blocker_item_id"])
        is_cycle = blocker["id"] == item_id or item_id in self.blockers.get(blocker["id"], ())
        if is_cycle or blocker["project_id"] != self.items[item_id]["project_id"]:
            raise Answer(400, {"detail": "A cycle, or another project"})
        self.blockers[item_id] = list(dict.fromkeys([*self.blockers.get(item_id, ()), blocker["id"]]))
        return Answer(201, {})

    @route("DELETE", "/api/items/([^/]+)/blockers/([^/]+)")
    def remove_blocker(self, request, item_id, blocker_id):
        self._new_only(item_id)
        self.blockers[item_id] = [other for other in self.blockers.get(item_id, ()) if other != blocker_id]
        return Answer(204, b"")

    @route("GET", "/api/items/([^/]+)/comments")
    def list_comments(self, request, item_id):
        self._new_only(item_id)
        return self.comments.get(item_id, [])

    @route("POST", "/api/items/([^/]+)/comments")
    def create_comment(self, request, item_id):
        self._new_only(item_id)
        return self.create_note(request, item_id)

    @route("GET", "/api/projects/([^/]+)/notes")
    def list_notes(self, request, project_id):
        return self.comments.get(project_id, [])[::-1]

    @route("POST", "/api/projects/([^/]+)/notes")
    def create_note(self, request, owner):
        if "\\u0000" in json.dumps(request.body):
            raise Answer(500, b"Internal Server Error")
        self.comments.setdefault(owner, []).append(note := record(**request.body))
        return Answer(201, note)

    @route("PATCH", "/api/(notes|comments)/([^/]+)")
    def update_text(self, request, kind, text_id):
        assert (kind == "notes") == self.old
        text = next(text for texts in self.comments.values() for text in texts if text["id"] == text_id)
        text.update(request.body)
        return text

    @route("GET", "/api/items/([^/]+)/attachments")
    def list_attachments(self, request, item_id):
        self._new_only(item_id)
        return [{"id": str(number), "filename": name} for number, name in enumerate(self.files)]

    @route("GET", "/api/attachments/([^/]+)")
    def get_attachment(self, request, number):
        return list(self.files.values())[int(number)]
