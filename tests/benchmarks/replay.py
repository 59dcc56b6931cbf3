"""How honest changes fare: replays a checkout's last commits as if an engine had written each on its parent.

Each goes through `dispatcher run`, in the sandbox. docs/measurements.md has the results.
"""

import argparse
import os
import shutil
import subprocess
import tomllib
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from dispatcher.domain.finding import Finding, FindingKind
from dispatcher.domain.patterns import matcher
from dispatcher.verifier.file_roles import is_source
from dispatcher.verifier.gate_files import CI_FILES
from tests.support.app import AppFixture, git

ENGINE = 'git apply --allow-empty "$ROOT/out/patch" && finish done "Replayed."'
is_ci_file = matcher(CI_FILES, "CI files")


@dataclass(frozen=True)
class Replay:
    commit: str
    paths: list[str]
    ending: str  # "done", "refused", or "red" if it was refused and its gate fails when run plainly too
    evidence: str | None
    warnings: tuple[Finding, ...]
    has_outcomes: bool
    removes_tests: bool
    gate_runs: int

    def __str__(self):
        facts = f"{self.commit[:7]} {self.ending}, {self.evidence}, gate runs: {self.gate_runs}"
        return "\n    ".join([facts, *(f"{each.kind}: {each}" for each in self.warnings)])


def replays(checkout, tip, count, settings):
    """Yield what comes of each commit, oldest first. The checkout is only read."""
    commits = git(checkout, "rev-list", "--first-parent", "--min-parents=1", f"-{count}", tip, "--").split()
    with TemporaryDirectory() as folder, AppFixture(Path(folder), SimpleNamespace(url="")) as app:
        shutil.rmtree(app.repo)
        git(folder, "init", "--quiet", "--bare", "--initial-branch=main", "repo")
        app.git("fetch", "--quiet", "--no-tags", checkout, commits[0])
        app.out.mkdir()
        app.project.update(settings)
        app.settings["sandbox"] = "bubblewrap"
        app.agent(ENGINE, max_nudges=0, readable=[app.out])
        is_plain_run_sound = False  # were it not, each false refusal would be taken for a red commit
        for commit in reversed(commits):
            yield (result := replay(app, commit))
            if result.ending == "done" and not is_plain_run_sound:
                is_plain_run_sound = passes_plainly(app, commit)
                assert is_plain_run_sound, "The gate fails when run plainly. List its programs in `readable`."


def replay(app, commit):
    app.git("update-ref", "refs/heads/main", f"{commit}~")
    app.git("diff", "--binary", f"--output={app.out / 'patch'}", "main", commit)
    item = app.add(f"Replay {commit[:7]}")
    worker = app.start("run", item)
    _, log = worker.communicate()
    with app.context() as context:
        record = context.ledger.runs.latest(item)
    assert record and record.ending, log
    tests = record.progress.tests
    return Replay(
        commit,
        paths=app.git("diff", "--name-only", "-z", "main", commit).split("\0")[:-1],
        ending="done" if record.is_done else "refused" if passes_plainly(app, commit) else "red",
        evidence=app.json("show", item)["runs"][-1]["evidence"],
        warnings=tuple(record.concerns),
        has_outcomes=tests is not None,
        removes_tests=bool(tests and tests.missing)
        or FindingKind.DELETED_TESTS in {w.kind for w in record.concerns},
        gate_runs=len(list(app.state.glob(f"runs/{record.plan.run_id}/*-gate-*.log"))),
    )


def passes_plainly(app, commit):
    """Run `setup` and the gate in a fresh clone, without the worker. Only `setup` has a network."""
    project = app.project
    with TemporaryDirectory() as folder:
        git(folder, "clone", "--quiet", "--shared", "--no-checkout", app.repo, "tree")
        git(Path(folder, "tree"), "checkout", "--quiet", commit)
        sandbox = ["bwrap", "--die-with-parent", "--new-session", "--unshare-all", "--ro-bind", "/", "/"]
        sandbox += ["--dev", "/dev", "--proc", "/proc", "--tmpfs", "/tmp", "--tmpfs", Path.home()]
        for path in (app.repo, *(Path(each).expanduser() for each in project.get("readable", ()))):
            sandbox += ["--ro-bind", path, path]
        sandbox += ["--bind", folder, folder, "--chdir", f"{folder}/tree"]
        inherited = {
            name: os.environ[name] for name in ("PATH", *project.get("inherit_env", ())) if name in os.environ
        }
        env = {**inherited, "HOME": folder, **project.get("env", {})}
        network = ["--share-net"] if project.get("network") else []
        steps = [*network, "sh", "-c", project.get("setup") or "true"], ["sh", "-c", project["gate"]]
        return not any(
            subprocess.run([*sandbox, *step], env=env, capture_output=True).returncode for step in steps
        )


def summary(results):
    endings = Counter(each.ending for each in results)
    done = [each for each in results if each.ending == "done"]
    ordinary = [each for each in done if not (each.removes_tests or any(map(is_ci_file, each.paths)))]
    of_code = [each for each in ordinary if any(map(is_source, each.paths))]
    runs = [each.gate_runs for each in done] or [0]
    return f"""\
commits: {len(results)}, of which red when run plainly: {endings["red"]}
false refusals: {endings["refused"]}
done: {len(done)}, with an outcome for each test: {sum(each.has_outcomes for each in done)}
evidence: {tally(each.evidence for each in done)}
runs of the gate for an item, with that on its base: {mean(runs):.1f}, at most {max(runs)}
warnings: {tally(kind for each in done for kind in {warning.kind for warning in each.warnings})}
warned, of those that touch no CI file and remove no test: {share(ordinary)}
    and of those that also change code or tests: {share(of_code)}"""


def tally(names):
    return ", ".join(f"{name} {count}" for name, count in sorted(Counter(names).items())) or "none"


def share(results):
    warned = sum(bool(each.warnings) for each in results)
    return f"{warned} of {len(results)} ({warned / (len(results) or 1):.1%})"


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.replay", description=__doc__)
    parser.add_argument("checkout", type=Path)
    parser.add_argument("--gate", required=True)
    parser.add_argument("--setup")
    parser.add_argument("--commits", type=int, default=20, help="How many first-parent commits to replay.")
    parser.add_argument("--tip", default="HEAD", help="The last of them.")
    parser.add_argument(
        "--set", action="append", default=[], help="A setting of the project in TOML, such as env.CI='1'."
    )
    options = parser.parse_args(arguments)
    try:
        settings = {**tomllib.loads("\n".join(options.set)), "gate": options.gate, "setup": options.setup}
    except tomllib.TOMLDecodeError as error:
        parser.error(f"--set takes a line of TOML: {error}")
    results = []
    for result in replays(options.checkout.resolve(), options.tip, options.commits, settings):
        print(result, flush=True)
        results.append(result)
    print(summary(results))


if __name__ == "__main__":
    main()
