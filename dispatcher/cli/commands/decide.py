"""`accept`, `retry`, `discard` and `restore`."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.commands.review import EXIT_REFUSED
from dispatcher.cli.editor import run_editor
from dispatcher.cli.options import (
    ConfigFile,
    ItemId,
    ItemIds,
    Json,
    Note,
    argument,
    flag,
    option,
    session_for,
)
from dispatcher.cli.terminal import say, say_json, tell
from dispatcher.domain.evidence import Evidence
from dispatcher.domain.feedback import parse_line_comment
from dispatcher.errors import DispatcherError, UsageError
from dispatcher.system.signals import Signals
from dispatcher.views.decisions import outcome_json, outcome_text

if TYPE_CHECKING:
    from dispatcher.decisions.decide import DecisionOutcome

_EXIT_AWAITS_YOU = 10  # to merge a pull request, or to read a resolution


def accept(
    item_ids: Annotated[list[str] | None, argument("ITEM", "The items or missions to accept.")] = None,
    verified: Annotated[
        bool, flag("--verified", "Accept every verified result that has no warning.")
    ] = False,
    evidence: Annotated[
        Evidence | None,
        typer.Option(
            case_sensitive=False,
            metavar="LEVEL",
            help="With --verified, take only this evidence or stronger: proven, preserved or tested.",
        ),
    ] = None,
    last_green: Annotated[
        bool, flag("--last-green", "Take the run's last green commit, and not its branch's tip.")
    ] = False,
    candidate: Annotated[
        str | None, option("LANE", "Take this candidate's work, and not the chosen one's.")
    ] = None,
    resolve: Annotated[
        bool, flag("--resolve", "Have the engine revise a result that conflicts, or fails once merged.")
    ] = False,
    signoff: Annotated[bool, flag("--signoff", "Add your Signed-off-by trailer.", "-s")] = False,
    message: Annotated[
        str | None, option("TEXT", "Use this message for the commit that lands.", "--message", "-m")
    ] = None,
    edit: Annotated[bool, flag("--edit", "Edit the commit's message in your git's editor.", "-e")] = False,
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
    from dispatcher.merge_queue.landing_commit import MessageOptions
    from dispatcher.merge_queue.queue_entry import Request
    from dispatcher.operations import accepting
    from dispatcher.views.decisions import choice_lines

    if verified == bool(item_ids) or (verified and last_green):
        raise UsageError("name the items to accept, or give --verified alone")
    if evidence and not verified:
        raise UsageError(
            "--evidence chooses among the verified results. Give --verified too, and name no item"
        )
    if resolve and last_green:
        raise UsageError("--resolve works on the branch's tip. Leave out --last-green")
    if candidate is not None and len(item_ids or ()) != 1:
        raise UsageError("--candidate is for one item. Name it, and accept any others separately")
    if candidate is not None and resolve:
        raise UsageError("--resolve goes on from the chosen candidate. Leave out --candidate")
    if message is not None and len(item_ids or ()) != 1:
        raise UsageError("--message is for one item. Accept them one at a time, or use --edit")
    message_options = MessageOptions(signoff, message, run_editor if edit else None)
    with session_for(config, Signals().stop) as session:
        requests = [Request(each, last_green=last_green, candidate=candidate) for each in item_ids or ()]
        if verified:
            choice = accepting.choose_verified(session, evidence or Evidence.UNPROVEN, resolving=resolve)
            requests = choice.requests
            for line in choice_lines(choice, evidence):
                tell(line)
        outcomes = accepting.accept(
            session, requests, message_options, on_progress=tell, resolve_with=watching if resolve else None
        )
        print_outcomes((outcome for _, outcome in outcomes), as_json)


def retry(
    item_ids: ItemIds,
    lane: Annotated[str | None, option("NAME", "Run on this lane, and not on the item's own.")] = None,
    note: Note = None,
    comment: Annotated[
        list[str] | None, option("FILE:LINE:TEXT", "Comment on a line of the result. Can be repeated.")
    ] = None,
    fresh: Annotated[bool, flag("--fresh", "Start from the base, and not from the item's branch.")] = False,
    remember: Annotated[
        bool, flag("--remember", "Keep the note, or else each comment, as a lesson for the project.")
    ] = False,
    as_json: Json = False,
    config: ConfigFile = None,
) -> None:
    """Queue an item again, to go on from its branch.

    Answer an engine's question with --note. An item that has only been clarified is clarified again.
    """
    from dispatcher.operations import retrying

    feedback = [parse_line_comment(text) for text in comment or ()]
    if feedback and item_ids[1:]:
        raise UsageError("--comment is about a line of one result. Retry the items one at a time")
    with session_for(config, Signals().stop) as session:
        retry_one = functools.partial(
            retrying.retry,
            session,
            lane=lane,
            note=note,
            fresh=fresh,
            feedback=feedback,
            remember=remember,
        )
        _decide_one_or_each(item_ids, retry_one, as_json)


def discard(item_ids: ItemIds, as_json: Json = False, config: ConfigFile = None) -> None:
    """Remove an item's branches, and cancel it.

    `restore` undoes that for 30 days.
    """
    from dispatcher.operations import deciding

    with session_for(config, Signals().stop) as session:
        _decide_one_or_each(item_ids, functools.partial(deciding.discard, session), as_json)


def restore(item_id: ItemId, as_json: Json = False, config: ConfigFile = None) -> None:
    """Bring a discarded result back, with its branches."""
    from dispatcher.operations import deciding

    with session_for(config, Signals().stop) as session:
        _print(deciding.restore(session, item_id), as_json)


def _decide_one_or_each(
    item_ids: Sequence[str], decide: Callable[[str], "DecisionOutcome"], as_json: bool
) -> None:
    """With one item, the JSON is an object and not a list, and an error prints none."""
    if item_ids[1:]:
        print_outcomes(decide_each(item_ids, decide), as_json)
    else:
        _print(decide(item_ids[0]), as_json)


def decide_each(
    item_ids: Iterable[str], decide: Callable[[str], "DecisionOutcome"]
) -> Iterator["DecisionOutcome"]:
    """Yield the outcome for each item. An error on one stops no other."""
    from dispatcher.decisions.decide import DecisionOutcome

    for item_id in item_ids:
        try:
            yield decide(item_id)
        except DispatcherError as error:
            yield DecisionOutcome.of_error(item_id, error)


def print_outcomes(outcomes: Iterable["DecisionOutcome"], as_json: bool) -> None:
    """Print each outcome as it comes, and exit with the highest code."""
    printed = []
    for outcome in outcomes:
        printed.append(outcome)
        if not outcome.decision:
            tell(outcome_text(outcome))
        elif not as_json:
            say(outcome_text(outcome))
    if as_json:
        say_json([outcome_json(outcome) for outcome in printed])
    raise typer.Exit(max(map(_exit_code, printed), default=0))


def _exit_code(outcome: "DecisionOutcome") -> int:
    if outcome.error:
        return outcome.error.exit_code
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
