"""The commit that `accept` would move the base to, made as the maintainer's own git would make it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from dispatcher.domain.outcome import Disposition
from dispatcher.domain.record import RunPlan
from dispatcher.errors import UsageError
from dispatcher.messages.render import render
from dispatcher.repository.authorship import WORKER, Commit, Maintainer, rebased
from dispatcher.repository.mirror import Mirror
from dispatcher.review.result import Group, Result


@dataclass(frozen=True)
class MessageOptions:
    """What the maintainer asks of the message of the commit that lands."""

    signoff: bool = False
    message: str | None = None
    edit: Callable[[str, str], str] | None = None  # given the message and their editor's command


def is_claimed(result: Result, work: str) -> bool:
    """Return whether this very commit is the one that the engine said was done."""
    return result.group is Group.VERIFIED and work == result.ending.commit


def landing_commit(
    mirror: Mirror,
    result: Result,
    work: str,
    tip: str,
    tree: str,
    without: Sequence[str],
    options: MessageOptions,
) -> str:
    """`tree` is the merge of `work` and `tip`. The history of `without` stays out."""
    plan, project, claimed = result.record.plan, mirror.project, is_claimed(result, work)
    maintainer = Maintainer(mirror, lane=plan.lane, signoff=options.signoff or project.signoff)
    commits = work if project.merge == "merge" else None
    if commits and without:
        commits = rebased(mirror, work, tip, without)
        if commits and mirror.tree(commits) != tree:  # a merge on the branch had changes of its own
            commits = None
    if not commits:
        summary = result.ending.summary if result.ending.disposition is Disposition.DONE else None
        authors = mirror.git("log", "--format=%an <%ae>", work, "--not", tip, *without).splitlines()
        others = sorted(set(authors) - {str(maintainer.author), str(plan.author), str(WORKER)})
        message = render("commit_squash", plan=plan, summary=summary, is_claimed=claimed, others=others)
        commit = maintainer.commit(tree, [tip], _message(mirror, plan, f"{message}\n", options))
    elif claimed and mirror.contains(commits, tip):
        commit = maintainer.adopt(
            commits, tip, _message(mirror, plan, Commit.read(mirror, commits).message, options)
        )
    else:
        message = _message(
            mirror, plan, render("commit_merge", plan=plan, is_claimed=claimed) + "\n", options
        )
        commit = maintainer.commit(tree, [tip, maintainer.adopt(commits, tip)], message)
    mirror.keep(commit, f"{plan.run_id}/merge")
    return commit


def _message(mirror: Mirror, plan: RunPlan, default: str, message_options: MessageOptions) -> str:
    """Return the message as the maintainer wants it. The trailers stay, since they tie it to its run."""
    if message_options.message is None and not message_options.edit:
        return default
    text, _, trailers = default.rstrip("\n").rpartition("\n\n")
    if message_options.message is not None:
        text = message_options.message
    if message_options.edit:
        advice = (
            "# Lines that start with # are left out, and an empty message cancels. The trailers are added."
        )
        edited = message_options.edit(
            f"{text or trailers}\n\n{advice}\n", mirror.user.git.as_user("var", "GIT_EDITOR")
        )
        text = mirror.git("stripspace", "--strip-comments", stdin=edited)
    if not (text := mirror.git("stripspace", stdin=text)):
        raise UsageError(f"the message is empty, so item {plan.item_id} was not accepted")
    options = (
        f"--trailer={line}"
        for line in trailers.split("\n")
        if line.startswith(("Dispatcher-", "Co-authored-by"))
    )
    return mirror.git("interpret-trailers", "--no-divider", *options, stdin=f"{text}\n") + "\n"
