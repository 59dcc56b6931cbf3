"""The tools that add, change and queue items. Each docstring is what the agent is told."""

from typing import Annotated, Any

from pydantic import Field

from dispatcher.dates import optional_date
from dispatcher.domain.feedback import parse_line_comment
from dispatcher.domain.item import Priority, Status, Task
from dispatcher.intake.edit import Changes
from dispatcher.mcp_server.arguments import Id, Text
from dispatcher.mcp_server.replies import bounded, untrusted
from dispatcher.operations import capturing, editing, filing, items, reordering, retrying
from dispatcher.operations.agent_limits import check_touched
from dispatcher.operations.clarifying import ask_to_clarify
from dispatcher.operations.session import Session
from dispatcher.operations.status import is_worker_up
from dispatcher.views.captures import line_json, preview_json
from dispatcher.views.decisions import outcome_json

Gate = Annotated[
    Text | None,
    Field(
        description="A shell command that must pass, beside the project's own gate, which always runs. "
        "The maintainer may have to approve it first, so give one only if it is needed."
    ),
]
Criteria = Annotated[list[Text] | None, Field(description="Acceptance criteria, each one checkable.")]
After = Annotated[
    list[Id] | None, Field(description="Items that must be verified first. It starts from their work.")
]
Labels = Annotated[list[Text] | None, Field(description='Labels. A context is one such as "@night".')]
Pins = Annotated[list[Text] | None, Field(description="Patterns of paths that the work may not change.")]
Due = Annotated[
    Text | None, Field(description='When it is due, such as "friday", "in 2 weeks" or "2027-03-01".')
]
Defer = Annotated[
    Text | None, Field(description="A date, written like `due`. Nothing runs on it before then.")
]


class FilingTools:
    def __init__(self, session: Session) -> None:
        self._session = session

    def capture(
        self,
        text: Text,
        project: str | None = None,
        dry_run: Annotated[bool, Field(description="Only show what would be made.")] = False,
        again: Annotated[bool, Field(description="Also capture what an item has already.")] = False,
    ) -> str:
        """Put loose thoughts in the inbox, one for each line. Use `add` for a task that is ready.

        A line may have @context, +project, due:friday, defer:DATE and a leading "someday:". The text may be
        a whole list, such as Markdown, todo.txt, org or CSV. What is done or was captured before is skipped.
        """
        data = text.encode(errors="replace")
        captured = capturing.capture(self._session, data, project, dry_run=dry_run, again=again)
        new = [preview_json(line) if dry_run else {"id": line.item_id} for line in captured.new]
        return bounded([*new, *map(line_json, captured.skipped)])

    def add(
        self,
        title: Text,
        description: Text = "",
        criteria: Criteria = None,
        after: After = None,
        gate: Gate = None,
        pins: Pins = None,
        project: str | None = None,
        lane: str | None = None,
        priority: Priority = Priority.NORMAL,
        labels: Labels = None,
        due: Due = None,
        defer: Defer = None,
    ) -> str:
        """Add an item that is ready to run, and return its id.

        An unattended agent gets only this text and the repository, and cannot ask you. So say what to
        do and why, and name the files. Keep an item to one change, and chain larger work with `after`.
        """
        task = Task(
            title=title.strip(),
            description=description.strip(),
            criteria=tuple(criteria or ()),
            gate=(gate or "").strip() or None,
            pins=tuple(pins or ()),
            project=project,
            lane=lane,
            priority=priority,
            labels=tuple(labels or ()),
            due=optional_date(due, "due"),
            defer=optional_date(defer, "defer"),
        )
        added = filing.add(self._session, task, after or ())
        note = self._worker_note() if added.status is Status.READY else _approval_note(added.id)
        return bounded({"id": added.id, "status": added.status, "note": note})

    def edit(
        self,
        item: Id,
        title: Text | None = None,
        description: Text | None = None,
        criteria: Criteria = None,
        after: After = None,
        gate: Gate = None,
        pins: Pins = None,
        project: str | None = None,
        lane: str | None = None,
        priority: Priority | None = None,
        labels: Labels = None,
        due: Due = None,
        defer: Defer = None,
    ) -> str:
        """Change an item, or its proposal. Each field that you give is replaced, and "" clears one.

        Unless the maintainer lets you decide, you may only tighten it: give the criteria, pins, labels and
        blockers that it has along with any new ones, and set a gate, a project or a lane only if it has none.
        """
        given: dict[str, Any] = {"title": title, "description": description, "priority": priority}
        given |= {
            name: tuple(value)
            for name, value in {"criteria": criteria, "pins": pins, "labels": labels}.items()
            if value is not None
        }
        fields = {name: value for name, value in given.items() if value is not None}
        optional = {"gate": gate, "project": project, "lane": lane}
        fields |= {name: value.strip() or None for name, value in optional.items() if value is not None}
        dates = {"due": due, "defer": defer}
        fields |= {name: optional_date(text, name) for name, text in dates.items() if text is not None}
        check_touched(self._session, item)
        edited = editing.edit_fields(self._session, item, Changes(fields, after))
        note = _approval_note(edited.item.id) if edited.awaits_approval else edited.message
        return untrusted({"id": edited.item.id, "note": note})

    def move(
        self,
        item: Id,
        status: Status,
        note: Annotated[Text | None, Field(description="Why, or what the item waits for.")] = None,
    ) -> str:
        """Set an item's status. A run of it stops, and its work is kept.

        Unless the maintainer lets you decide, you may only put an item off: to `someday`, or to `waiting`
        if it is ready.
        """
        check_touched(self._session, item)
        before = items.move(self._session, item, status, note)
        return untrusted({"id": before.id, "was": before.status, "status": status})

    def reorder(
        self,
        items: Annotated[list[Id], Field(description="The items to move, in their new order.")],
        before: Id | None = None,
        after: Id | None = None,
        last: bool = False,
    ) -> str:
        """Put queued items first, or `before` or `after` another, or `last`. Return the ids of the queue.

        The worker takes items in this order. With no items, it only shows the order.
        """
        queue = reordering.reorder(self._session, items, before=before, after=after, last=last)
        return bounded({"queue": [item.id for item in queue], "note": self._worker_note()})

    def clarify(self, item: Id, note: Text | None = None) -> str:
        """Queue an inbox item to be turned into a proposal, with a test that fails now. This does not wait.

        `review` shows the proposal once the worker has written it. Only then can it be approved.
        """
        check_touched(self._session, item)
        item_id = ask_to_clarify(self._session, item, note)
        return bounded({"id": item_id, "queued": True, "note": self._worker_note()})

    def retry(
        self,
        item: Id,
        note: Annotated[
            Text | None, Field(description="What to change, or the answer to its question.")
        ] = None,
        comments: Annotated[
            list[Text] | None, Field(description="Comments on lines, each as FILE:LINE:TEXT.")
        ] = None,
        lane: str | None = None,
        fresh: Annotated[bool, Field(description="Start from the base, and not from its branch.")] = False,
    ) -> str:
        """Send a result back to the queue, to go on from its branch. This does not wait for the run."""
        feedback = list(map(parse_line_comment, comments or ()))
        check_touched(self._session, item)
        outcome = retrying.retry(self._session, item, note=note, feedback=feedback, lane=lane, fresh=fresh)
        return untrusted({**outcome_json(outcome), "note": self._worker_note()})

    def _worker_note(self) -> str | None:
        is_up = is_worker_up(self._session)
        return None if is_up else "No worker is up. The queue waits until `dispatcher work` is started."


def _approval_note(item_id: str) -> str:
    return (
        "A gate is a command, so the item waits for the maintainer. Tell them to read it with "
        f"`dispatcher review {item_id}`, and then to run `dispatcher approve {item_id}`."
    )
