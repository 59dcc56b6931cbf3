"""`accept`, `retry`, `discard` and `restore`."""

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.commands.review import EXIT_REFUSED
from dispatcher.cli.editor import run_editor
from dispatcher.cli.options import ConfigFile, ItemId, ItemIds, Json, Note, context_for, utf8
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.feedback import parse_line_comment
from dispatcher.domain.record import UNSEEN_TESTS
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.system.signals import Signals
from dispatcher.views.decisions import outcome_json, outcome_text

if TYPE_CHECKING:
    from dispatcher.decisions.decide import DecisionOutcome

_EXIT_AWAITS_YOU = 10  # to merge a pull request, or to read a resolution


def accept(
    item_ids: Annotated[
        list[str] | None, typer.Argument(metavar="ITEM", help="The items or missions to accept.")
    ] = None,
    verified: Annotated[
        bool, typer.Option("--verified", help="Accept every verified result that has no warning.")
    ] = False,
    evidence: Annotated[
        Evidence | None,
        typer.Option(
            case_sensitive=False,
            metavar="LEVEL",
            help="With --verified, take only what is proven, or at least tested.",
        ),
    ] = None,
    last_green: Annotated[
        bool, typer.Option("--last-green", help="Take the run's last green commit, and not its branch's tip.")
    ] = False,
    resolve: Annotated[
        bool,
        typer.Option(
            "--resolve", help="Have the engine revise a result that conflicts, or fails once merged."
        ),
    ] = False,
    signoff: Annotated[bool, typer.Option("--signoff", "-s", help="Add your Signed-off-by trailer.")] = False,
    message: Annotated[
        str | None,
        typer.Option("--message", "-m", metavar="TEXT", help="Use this message for the commit that lands."),
    ] = None,
    edit: Annotated[
        bool, typer.Option("--edit", "-e", help="Edit the commit's message in your git's editor.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Merge results into the base, and close their items.

    The results are merged together, and the gate runs once on that tree before the base moves. If it fails,
    the result at fault is found by halving, and the others land. Exits 20 if a result is refused, as for a
    conflict or a failing gate. A refusal changes nothing. A result that --resolve has revised is not merged
    until you accept it again, and the command exits 10.
    """
    from dispatcher.cli.live import watching
    from dispatcher.decisions.resolve import resolve as resolve_one
    from dispatcher.merge_queue.accept import MergeQueue
    from dispatcher.merge_queue.landing_commit import MessageOptions
    from dispatcher.merge_queue.queue_entry import Request
    from dispatcher.policy.dependencies import sort_by_dependencies
    from dispatcher.results.inbox import open_inbox_to_accept
    from dispatcher.results.result import Group

    if verified == bool(item_ids) or (verified and last_green):
        raise UsageError("name the items to accept, or give --verified alone")
    if evidence and not verified:
        raise UsageError(
            "--evidence chooses among the verified results. Give --verified too, and name no item"
        )
    if resolve and last_green:
        raise UsageError("--resolve works on the branch's tip. Leave out --last-green")
    if message is not None and len(item_ids or ()) != 1:
        raise UsageError("--message is for one item. Accept them one at a time, or use --edit")
    stop = Signals().stop
    message_options = MessageOptions(signoff, message and utf8(message), run_editor if edit else None)
    with context_for(config) as context:
        chosen: dict[str, str | None] = dict.fromkeys(
            sort_by_dependencies(context.ledger, map(utf8, item_ids or ()))
        )
        if verified:
            inbox = open_inbox_to_accept(context, stop)
            least = evidence or Evidence.UNPROVEN
            chosen = {r.item.id: r.work for r in inbox.clear_to_accept(resolving=resolve, evidence=least)}
            for result in (r for r in inbox.results if r.group in (Group.VERIFIED, Group.CHANGED)):
                if result.item.id in chosen:
                    if result.has_unseen_tests:
                        tell(f"Item {result.item.id}: {UNSEEN_TESTS}")
                    continue
                if result.warnings:
                    tell(f"Item {result.item.id} is left for you to read: {result.warnings[0]}")
                elif result.evidence and not result.evidence.is_at_least(least):
                    tell(f"Item {result.item.id} is left for you to read. {result.evidence_text}")
                else:
                    tell(f"Item {result.item.id} is left for now. {result.notes[0]}")
            if not chosen:
                also = f" and {evidence}" if evidence else ""
                tell(f"No verified result is free of warnings{also}, so nothing was accepted.")

        requests = [Request(item_id, seen, last_green, in_bulk=verified) for item_id, seen in chosen.items()]
        queue = MergeQueue(context, requests, stop, message_options, on_progress=tell)

        def decide(item_id: str) -> "DecisionOutcome":
            outcome = queue.outcome(item_id)
            if not (resolve and outcome.to_resolve):
                return outcome
            queue.finish()  # the revision starts from a base that has all the others
            with watching() as on_status:
                return resolve_one(context, outcome, stop, on_status)

        decide_each(chosen, decide, as_json)


def retry(
    item_ids: ItemIds,
    lane: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run on this lane, and not on the item's own.")
    ] = None,
    note: Note = None,
    comment: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE:LINE:TEXT", help="Comment on a line of the result. Can be repeated."),
    ] = None,
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Start from the base, and not from the item's branch.")
    ] = False,
    remember: Annotated[
        bool,
        typer.Option("--remember", help="Keep the note, or else each comment, as a lesson for the project."),
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Queue an item again, to go on from its branch.

    Answer an engine's question with --note. An item that has only been clarified is clarified again.
    """
    from dispatcher.decisions.retry import retry as retry_item

    feedback = [parse_line_comment(utf8(text)) for text in comment or ()]
    if feedback and item_ids[1:]:
        raise UsageError("--comment is about a line of one result. Retry the items one at a time")
    with context_for(config) as context:
        retry_one = functools.partial(
            retry_item,
            context,
            stop=Signals().stop,
            lane=lane,
            note=note and utf8(note),
            fresh=fresh,
            feedback=feedback,
            remember=remember,
        )
        _decide_one_or_each(item_ids, retry_one, as_json)


def discard(item_ids: ItemIds, as_json: Json = False, config: ConfigFile = None) -> None:
    """Remove an item's branches, and cancel it.

    `restore` undoes that for 30 days.
    """
    from dispatcher.decisions import decide

    with context_for(config) as context:
        _decide_one_or_each(
            item_ids, functools.partial(decide.discard, context, stop=Signals().stop), as_json
        )


def restore(item_id: ItemId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Bring a discarded result back, with its branches."""
    from dispatcher.decisions import decide

    with context_for(config) as context:
        _print(decide.restore(context, item_id, Signals().stop), as_json)


def _decide_one_or_each(
    item_ids: Sequence[str], decide: Callable[[str], "DecisionOutcome"], as_json: bool
) -> None:
    """With one item, the JSON is an object and not a list, and an error prints none."""
    if item_ids[1:]:
        decide_each(item_ids, decide, as_json)
    else:
        _print(decide(item_ids[0]), as_json)


def decide_each(item_ids: Iterable[str], decide: Callable[[str], "DecisionOutcome"], as_json: bool) -> None:
    """Decide on each item, print the outcomes, and exit with the highest code. A failure stops no other."""
    from dispatcher.decisions.decide import DecisionOutcome

    outcomes = []
    codes = [0]
    for item_id in item_ids:
        try:
            outcome = decide(item_id)
            codes.append(_exit_code(outcome))
        except DispatcherError as error:
            outcome = DecisionOutcome(item_id, f"dispatcher: {error}")
            codes.append(error.exit_code)
        outcomes.append(outcome)
        if not outcome.decision:
            tell(outcome_text(outcome))
        elif not as_json:
            say(outcome_text(outcome))
    if as_json:
        say_json([outcome_json(outcome) for outcome in outcomes])
    raise typer.Exit(max(codes))


def _exit_code(outcome: "DecisionOutcome") -> int:
    if outcome.decision:
        return 0
    return (
        _EXIT_AWAITS_YOU
        if outcome.pull_request or (outcome.revision and outcome.revision.is_done)
        else EXIT_REFUSED
    )


def _print(outcome: "DecisionOutcome", as_json: bool) -> None:
    if as_json:
        say_json(outcome_json(outcome))
    else:
        say(outcome_text(outcome))
