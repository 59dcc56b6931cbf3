"""Hundreds of results in a second, as a night would have left them, and a count of git processes."""

import subprocess
import time
from dataclasses import dataclass, field
from uuid import uuid4

from dispatcher.domain.effect import EffectStatus, Push
from dispatcher.domain.evidence import Claim, Criterion, Receipt, Verdict
from dispatcher.domain.item import Status, Task
from dispatcher.domain.outcome import Done, Failed, FailureMode
from dispatcher.domain.plan import Dependency, RunPlan
from dispatcher.domain.progress import AttemptReport, Conclusion, RunProgress

CHANGELOG = "CHANGELOG.md"


def changelog(lines=700):
    return "".join(f"- Release note {number}\n" for number in range(lines))


def with_line(text, position, line):
    lines = text.splitlines(keepends=True)
    return "".join([*lines[:position], f"{line}\n", *lines[position:]])


def import_commits(repo, commits):
    """Make commits with one process, and return their ids.

    Each is a ref, a message, its parents and its files. A parent is an id, or an earlier commit's index.
    A file is its text, a mode and its text, or None to delete it.
    """

    def data(text):
        return f"data {len(text.encode())}\n{text}\n"

    def quoted(path):
        return '"' + "".join(f"\\{byte:03o}" for byte in path.encode()) + '"'

    script = []
    for mark, (ref, message, parents, files) in enumerate(commits, 1):
        script += (
            f"reset {ref}\ncommit {ref}\nmark :{mark}\n",
            f"committer A <a@b> {int(time.time())} +0000\n",
        )
        script.append(data(message))
        for number, parent in enumerate(parents):
            name = f":{parent + 1}" if isinstance(parent, int) else parent
            script.append(f"{'merge' if number else 'from'} {name}\n")
        script += (f"D {quoted(path)}\n" for path, file in files.items() if file is None)
        for path, file in files.items():
            if file is not None:
                mode, text = ("100644", file) if isinstance(file, str) else file
                script.append(f"M {mode} inline {quoted(path)}\n{data(text)}")
        script.append(f"\nget-mark :{mark}\n")
    command = "git", "-C", repo, "fast-import", "--quiet", "--force"
    done = subprocess.run(command, input="".join(script).encode(), stdout=subprocess.PIPE, check=True)
    return done.stdout.decode().split()


@dataclass
class Work:
    files: dict
    on: Dependency | None = None  # the result that it is stacked on
    green: dict | None = None  # with these files of a last green tree, the run has failed
    run_id: str = field(default_factory=lambda: uuid4().hex)


def add_results(app, works):
    """Record a run on the tip of main for each work, without an engine. Return them as dependencies."""
    tip = app.git("rev-parse", "main")
    with app.context() as context:
        ids = [context.tracker.add(Task(title="Change"), ()) for _ in works]
        commits = []
        for item_id, work in zip(ids, works, strict=True):
            parents = [work.on.commit if work.on else tip]
            message = f"Change\n\nDispatcher-Item: {item_id}\nDispatcher-Run: {work.run_id}\n"
            commits.append((f"refs/heads/dispatch/{item_id}-change", message, parents, work.files))
            if work.green:
                commits.append((f"refs/tags/green-{item_id}", "Checkpoint", parents, work.green))
        made = iter(import_commits(app.repo, commits))
        context.ledger.database.query("PRAGMA synchronous = OFF")
        results = []
        for item_id, work in zip(ids, works, strict=True):
            results.append(Dependency(item_id, work.run_id, next(made)))
            green = next(made) if work.green else results[-1].commit
            _record(app, context.ledger, results[-1], work, tip, green)
            context.tracker.move(item_id, Status.WAITING if work.green else Status.REVIEW)
        return results


def _record(app, ledger, result, work, tip, green):
    criterion = Criterion(None, (app.project["gate"],), 60, (), ())
    base, commit = work.on.commit if work.on else tip, result.commit
    stack = {"foundations": (work.on,), "stacked_on": tip} if work.on else {}
    plan = RunPlan(
        work.run_id, result.item_id, "Change", 1, "quiz", "local", "main", base, criterion, **stack
    )
    progress = RunProgress(checkpoint=commit, last_green=green, base_green=True)
    verdict, code = (Verdict.CHECK_FAILED, 1) if work.green else (Verdict.PASSED, 0)
    receipt = Receipt(criterion.digest, base, commit, "", verdict, "it ran", code, 1, "", "", time.time())
    run = ledger.runs.begin(plan)
    if work.green:
        outcome = Failed(FailureMode.GAVE_UP, "Too hard.")
    else:
        outcome = Done(Claim("done", "Changed."), receipt)
        run = ledger.runs.claim(run, progress, outcome.claim, commit)
    push = Push(commit, f"dispatch/{result.item_id}-change")
    ledger.runs.end(run, Conclusion(AttemptReport(outcome, progress, receipt), commit), None, [push])
    ledger.outbox.mark(*ledger.outbox.of_run(run.id), EffectStatus.SETTLED, push.branch)


def git_processes(app, *arguments):
    """Run a command with --json. Return its output, and how many git processes it and git have started."""
    trace = app.root / f"trace-{uuid4().hex}"
    app.env["GIT_TRACE2"] = str(trace)
    try:
        output = app.json(*arguments)
    finally:
        del app.env["GIT_TRACE2"]
    return output, sum(" version " in line for line in trace.read_text(errors="replace").splitlines())
