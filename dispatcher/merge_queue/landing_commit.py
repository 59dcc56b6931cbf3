"""The commit that `accept` would move the base to, made as the maintainer's own git would make it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from dispatcher.domain.record import RunPlan
from dispatcher.errors import UsageError
from dispatcher.messages.commit_messages import commit_message
from dispatcher.repository.authorship import Commit, Maintainer, rebased
from dispatcher.repository.git import WORKER
from dispatcher.repository.mirror import Mirror
from dispatcher.results.result import Group, Result


@dataclass(frozen=True)
class MessageOptions:
    """What the maintainer asks of the message of the commit that lands."""

    signoff: bool = False
    message: str | None = None
    edit: Callable[[str, str], str] | None = None  # given the message and their editor's command

    def editing_once(self) -> "MessageOptions":
        """Return options for one item, whose editor opens only the first time that its commit is made."""
        if not (edit := self.edit):
            return self
        edited: list[str] = []

        def edit_once(message: str, editor: str) -> str:
            if not edited:
                edited.append(edit(message, editor))
            return edited[0]

        return replace(self, edit=edit_once)


def is_claimed(result: Result, work: str) -> bool:
    """Return whether this very commit is the one that the engine said was done."""
    return result.group is Group.VERIFIED and work == result.ending.commit


def landing_commit(
    mirror: Mirror,
    maintainer: Maintainer,
    results: Sequence[Result],
    work: str,
    tip: str,
    tree: str,
    without: Sequence[str],
    options: MessageOptions,
) -> str:
    """Make the commit that the base will move to: a squash, a fast-forward or a merge.

    `tree` is the merge of `work` and `tip`. The commits in `without` are kept out of the history.
    `work` is the last result's, and has the work of any others.
    """
    result = results[-1]
    plan = result.record.plan
    claimed = is_claimed(result, work)
    summaries = [summary for each in results for summary in each.record.summaries]
    branch_tip = work if mirror.project.merge == "merge" else None
    if branch_tip and without:
        branch_tip = rebased(mirror, work, tip, without)
        if branch_tip and mirror.tree(branch_tip) != tree:  # a merge on the branch had changes of its own
            branch_tip = None
    if not branch_tip:
        authors = mirror.git("log", "--format=%an <%ae>", work, "--not", tip, *without).splitlines()
        co_authors = sorted(set(authors) - {str(maintainer.author), str(plan.author), str(WORKER)})
        message = commit_message(
            mirror, "commit_squash", plan=plan, summaries=summaries, is_claimed=claimed, others=co_authors
        )
        commit = maintainer.commit(tree, [tip], _message(mirror, plan, message, options), plan.lane)
    elif claimed and not plan.revision and mirror.contains(branch_tip, tip):
        message = _message(mirror, plan, Commit.read(mirror, branch_tip).message, options)
        commit = maintainer.adopt(branch_tip, tip, plan.lane, message)
    else:
        # A revised branch always gets a merge commit, since no commit of its own describes the whole change.
        described = summaries if plan.revision else ()
        default = commit_message(mirror, "commit_merge", plan=plan, summaries=described, is_claimed=claimed)
        message = _message(mirror, plan, default, options)
        commit = maintainer.commit(
            tree, [tip, maintainer.adopt(branch_tip, tip, plan.lane)], message, plan.lane
        )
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
    trailer_flags = (
        f"--trailer={line}"
        for line in trailers.split("\n")
        if line.startswith(("Dispatcher-", "Co-authored-by"))
    )
    return mirror.git("interpret-trailers", "--no-divider", *trailer_flags, stdin=f"{text}\n") + "\n"
