"""The commit that `accept` would move the base to, made as the maintainer's own git would make it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from dispatcher.domain.commit_subject import fitted, is_allowed, subject_of, with_subject
from dispatcher.domain.plan import RunPlan
from dispatcher.domain.text import one_line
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
    pattern = mirror.project.commit_pattern
    subject = _subject(result, pattern, options)

    def message_from(template: str, subject: str, summaries: Sequence[str], **values: object) -> str:
        notes = [note for each in results for note in each.record.plan.notes]
        default = commit_message(
            mirror, template, summaries, notes, plan=plan, subject=subject, is_claimed=claimed, **values
        )
        return _message(mirror, plan, default, options)

    def reword(own: str, fallback: str = subject) -> str:
        """Unfinished work, merges and results from before the pattern was set have to match it too."""
        names_whole_change = own.endswith(plan.title_as_subject) and not is_allowed(pattern, own)
        return fallback if names_whole_change else fitted(pattern, own) or fallback

    if not branch_tip:
        authors = mirror.git("log", "--format=%an <%ae>", work, "--not", tip, *without).splitlines()
        co_authors = sorted(set(authors) - {str(maintainer.author), str(plan.author), str(WORKER)})
        message = message_from("commit_squash", subject, summaries, others=co_authors)
        return maintainer.commit(tree, [tip], message, plan.lane)
    if claimed and not plan.revision and mirror.contains(branch_tip, tip):
        default = Commit.read(mirror, branch_tip).message
        message = _message(mirror, plan, with_subject(default, reword(subject_of(default))), options)
        return maintainer.adopt(
            branch_tip, tip, plan.lane, partial(reword, fallback=subject_of(message)), message
        )
    # A revised branch always gets a merge commit, since no commit of its own describes the whole change.
    merging = one_line(
        f"Merge item {plan.item_id} into {plan.base_branch}"
    )  # commitlint passes over this form
    merging = reword(merging) if pattern else f"{merging}: {subject}"
    message = message_from("commit_merge", merging, summaries if plan.revision else ())
    fallback = subject if is_allowed(pattern, subject) else subject_of(message)
    adopted = maintainer.adopt(branch_tip, tip, plan.lane, partial(reword, fallback=fallback))
    return maintainer.commit(tree, [tip, adopted], message, plan.lane)


def _subject(result: Result, pattern: str | None, options: MessageOptions) -> str:
    """Return the subject of the whole change. If none matches the pattern, the maintainer has to give one."""
    subjects = result.record.subjects
    if subject := fitted(pattern, *subjects):
        return subject
    if options.message is None and not options.edit:
        raise UsageError(
            f'the subject "{subjects[0]}" does not match commit_pattern, so item {result.item.id} was not '
            "accepted. Give `dispatcher accept` a --message whose first line does"
        )
    return subjects[0]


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
