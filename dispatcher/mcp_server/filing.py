"""The tools that add, change and queue items. Each docstring is what the agent is told."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any

from pydantic import Field

from dispatcher.context import Context
from dispatcher.decisions.approve import assume_shown
from dispatcher.decisions.decide import DecisionOutcome
from dispatcher.decisions.retry import retry
from dispatcher.decisions.seen import Seen, fingerprint
from dispatcher.domain.feedback import Feedback, parse_line_comment
from dispatcher.domain.item import Comment, Item, Priority, Status, Task
from dispatcher.errors import UsageError
from dispatcher.intake.add import add_item, checked, combine
from dispatcher.intake.capture import capture_all, project_for_capture, read_list
from dispatcher.intake.edit import TEXT_FIELDS, Changes
from dispatcher.mcp_server.replies import bounded, untrusted
from dispatcher.mcp_server.session import Id, Session, Text, never
from dispatcher.operations import agent_limits as limits
from dispatcher.operations.editing import edit_fields, editable_proposal
from dispatcher.policy.clarifying import unapproved_run
from dispatcher.service.status import service_pids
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
Pins = Annotated[list[Text] | None, Field(description="Patterns of paths that the work may not change.")]


class FilingTools:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._is_limited = not session.allow_decisions

    def capture(self, text: Text, project: str | None = None) -> str:
        """Put loose thoughts in the inbox, one for each line. Use `add` for a task that is ready."""
        captured = read_list(text.encode(errors="replace"))
        if not captured.tasks:
            raise UsageError("there is nothing to capture. Write one thought on each line")
        with self._session.context() as context:
            for task in captured.tasks if self._is_limited else ():
                limits.check_new(task)
            project = project_for_capture(
                context.config, captured.tasks[0], self._session.project(context, project)
            )
            return bounded([{"id": each} for each in capture_all(context.tracker, captured.tasks, project)])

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
    ) -> str:
        """Add an item that is ready to run, and return its id.

        An unattended agent gets only this text and the repository, and cannot ask you. So say what to
        do and why, and name the files. Keep an item to one change, and chain larger work with `after`.
        """
        with self._session.context() as context:
            task = Task(
                title=title,
                description=description,
                criteria=tuple(criteria or ()),
                pins=tuple(pins or ()),
                project=self._session.project(context, project),
                lane=lane,
                priority=priority,
            )
            task, gate = combine(Task(title=""), task), gate and gate.strip()
            if self._is_limited:
                limits.check_new(task)
            if not (self._is_limited and gate):
                item_id, _ = add_item(
                    context.config, context.tracker, replace(task, gate=gate or None), after or ()
                )
                return bounded({"id": item_id, "status": Status.READY, "note": _worker_note(context)})
            task = checked(context.config, replace(task, project=context.config.project_for(task) or None))
            item_id = context.tracker.capture(task, after or ())
            return bounded(
                {"id": item_id, "status": Status.INBOX, "note": _propose_gate(context, item_id, gate)}
            )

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
    ) -> str:
        """Change an item, or its proposal. Each field that you give is replaced, and "" clears one.

        Unless the maintainer lets you decide, you may only tighten it: give the criteria, pins and blockers
        that it has along with any new ones, and set a gate, a project or a lane only if it has none.
        """
        given: dict[str, Any] = {"title": title, "description": description, "priority": priority}
        given |= {
            name: tuple(value)
            for name, value in {"criteria": criteria, "pins": pins}.items()
            if value is not None
        }
        fields = {name: value for name, value in given.items() if value is not None}
        optional = {"gate": gate, "project": project, "lane": lane}
        fields |= {name: value.strip() or None for name, value in optional.items() if value is not None}
        with self._session.context() as context:
            present = context.tracker.get(item)
            held = None
            if self._is_limited:
                has_proposal = editable_proposal(context, present) is not None
                # With a proposal, the text goes there, and `check_proposal` sees it.
                own = {k: v for k, v in fields.items() if not (has_proposal and k in TEXT_FIELDS)}
                limits.check_edit(context, present, Changes(own, after))
                if not has_proposal and (given_gate := fields.pop("gate", None)) != present.gate:
                    held = given_gate
            assume_shown(context, present)
            check = limits.check_proposal if self._is_limited else None
            message = edit_fields(context, present, Changes(fields, after), check)
            return untrusted(
                {"id": present.id, "note": _propose_gate(context, present.id, held) if held else message}
            )

    def clarify(self, item: Id, note: Text | None = None) -> str:
        """Queue an inbox item to be turned into a proposal, with a test that fails now. This does not wait.

        `review` shows the proposal once the worker has written it. Only then can it be approved.
        """
        with self._session.context() as context:
            present = context.tracker.get(item)
            if unapproved_run(context.ledger, present):
                self._send_back(context, present, note)
            elif present.status is Status.INBOX and not (
                present.every or context.ledger.runs.latest(present.id)
            ):
                context.config.clarify_lane_for(present)  # raises if it has no project or no lane
                if note:
                    context.tracker.comment(present.id, Comment(note))
                context.ledger.agent_requests.ask_to_clarify(present.id)
            else:
                raise UsageError(
                    f"item {present.id} is {present.status}. Only a captured item can be clarified"
                )
            return bounded({"id": present.id, "queued": True, "note": _worker_note(context)})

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
        with self._session.context() as context:
            present = context.tracker.get(item)
            outcome = self._send_back(context, present, note, lane=lane, fresh=fresh, feedback=feedback)
            return untrusted({**outcome_json(outcome), "note": _worker_note(context)})

    def _send_back(
        self,
        context: Context,
        item: Item,
        note: str | None,
        *,
        lane: str | None = None,
        fresh: bool = False,
        feedback: Sequence[Feedback] = (),
    ) -> DecisionOutcome:
        if self._is_limited:
            limits.check_retry(context, item, lane)
        latest = context.ledger.runs.latest(item.id)
        run_id = latest.plan.run_id if latest else None
        checked_as = Seen(fingerprint=fingerprint(context.ledger, item, run_id, with_text=True))
        assume_shown(context, item)
        return retry(
            context, item.id, never, lane=lane, note=note, fresh=fresh, feedback=feedback, seen=checked_as
        )


def _propose_gate(context: Context, item_id: str, gate: str) -> str:
    context.ledger.agent_requests.propose_gate(item_id, gate)
    return (
        "A gate is a command, so the item waits for the maintainer. Tell them to read it with "
        f"`dispatcher review {item_id}`, and then to run `dispatcher approve {item_id}`."
    )


def _worker_note(context: Context) -> str | None:
    is_up = any(service_pids(context.state_dir))
    return None if is_up else "No worker is up. The queue waits until `dispatcher work` is started."
