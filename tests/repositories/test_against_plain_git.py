"""On generated repositories, a run agrees with `git add -A`, and `accept` with `git merge`."""

import os
import random
import shlex
import subprocess
import time

from tests.support.app import git

PATHS = [
    *("a.txt", "b.txt", "run.bat", "tool.sh", "log.md", "data.bin", "note.up", "x.log", "ü ñ.txt", "-dash"),
    *("src/a.txt", "src/main.c", "src/lib/impl.sh", "src/deep/log.md", "doc/[x].txt", "doc/run.bat", "link"),
]
ATTRIBUTES = [
    *("* text=auto", "*.txt text", "*.bat text eol=crlf", "*.sh eol=lf", "*.bin binary", "*.c ident"),
    *("log.md merge=union", "*.up filter=rot", "a.txt merge=mine", "b.txt -merge", "*.txt -text"),
]
IGNORES = ["*.log", "lib/", "/doc", "!x.log", "*.bin", "src/*", "!src/a.txt", "link"]
SETTINGS = {
    "filter.rot.clean": "tr a-z n-za-m",
    "filter.rot.smudge": "tr a-z n-za-m",
    "filter.rot.required": "true",
    "merge.mine.driver": "true",
}


def content(rng):
    """For printf. Its length is random too, since plain git can miss a quick edit that keeps the size."""
    ends = rng.choice([[r"\n"], [r"\n"], [r"\r\n"], [r"\n", r"\r\n"], [r"\000\n"]])
    lines = [f"line {number}" for number in range(8)] + ["$Id$", "w" * rng.randrange(2000)]
    return shlex.quote("".join(line + rng.choice(ends) for line in lines))


def edit(rng, paths):
    name = rng.choice(paths)
    path, other = shlex.quote(f"./{name}"), shlex.quote(f"./{rng.choice(PATHS)}")
    clear = f'mkdir -p "$(dirname {path})"; rm -rf {path}'
    is_plain = f"test -f {path} -a ! -L {path}"
    edits = {
        f"{clear}; printf {content(rng)} > {path}": 3,
        f"{is_plain} && echo more {rng.random()} >> {path}": 5,
        f"{is_plain} && sed -i '{rng.randint(1, 8)}s/line/edited {rng.random()}/' {path}": 5,
        f"{is_plain} && chmod {rng.choice('+-')}x {path} && echo >> {path}": 1,
        f"{is_plain} && chmod +x {path}": 1,
        f"rm -rf {path}": 1,
        f"{clear}; ln -s {rng.choice(['a.txt', '../src', 'nowhere'])} {path}": 1,
        f"{clear}; mkdir {path}; echo inner > {path}/inner": 1,
        f"test -e {other} || mv {path} {other}": 2,
        f"echo {shlex.quote(rng.choice(IGNORES))} >> {rng.choice(['.', 'src'])}/.gitignore": 1,
    }
    return rng.choices(list(edits), list(edits.values()))[0]


def edits(rng, paths):
    return "\n".join(edit(rng, paths) for _ in range(rng.randint(2, 7))) + "\ntrue"


def sh(folder, script):
    subprocess.run(["sh", "-c", script], cwd=folder, capture_output=True, check=True)


def commit_all(folder, *options):
    git(folder, "add", "--all", *options)
    git(folder, "commit", "--quiet", "--allow-empty", "--message", "Edit")


def clone(app, name, settings):
    """One that has stood for a while, so that git does not read its untouched files again."""
    options = [f"--config={key}={value}" for key, value in settings.items()]
    git(app.root, "clone", "--quiet", *options, "origin.git", name)
    os.utime(app.root / name / ".git" / "index", (time.time() + 60,) * 2)
    return app.root / name


def generate(app, rng, settings):
    """Attributes and ignore rules come at any point of the history, so some files predate them."""
    for key, value in settings.items():
        app.git("config", key, value)
    steps = [
        f'mkdir -p "$(dirname ./{shlex.quote(p)})"; printf {content(rng)} > ./{shlex.quote(p)}' for p in PATHS
    ]
    steps = rng.sample(steps, 13) + [edit(rng, PATHS) for _ in range(4)]
    for rule in rng.sample(ATTRIBUTES, 6):
        folder = rng.choice([".", ".", ".", "src"])
        steps.append(f"mkdir -p {folder}; echo {shlex.quote(rule)} >> {folder}/.gitattributes")
    steps += [f"echo {shlex.quote(rule)} >> .gitignore" for rule in rng.sample(IGNORES, 2)]
    rng.shuffle(steps)
    for start in range(0, len(steps), 7):
        sh(app.repo, "\n".join([*steps[start : start + 7], "true"]))
        os.utime(app.repo / ".git" / "index", (time.time() + 60,) * 2)
        commit_all(app.repo, *(["--force"] if rng.random() < 0.5 else []))
    git(app.root, "clone", "--quiet", "--bare", "repo", "origin.git")


def test_the_delivered_tree_and_the_accepted_tree_are_those_of_plain_git(app, seed):
    rng = random.Random(seed)
    settings = {**SETTINGS, "core.autocrlf": rng.choice(["false", "false", "input", "true"])}
    generate(app, rng, settings)
    shared = rng.sample(PATHS, 6) + ["log.md", "a.txt"] * 2
    work, origin = f"{edits(rng, shared)}\n{edits(rng, PATHS)}\necho new > new", app.root / "origin.git"
    app.project.update(repo="origin.git", checkout="repo", gate="true")
    app.agent(f"test -e new || {{ {work}\n}}; finish done ok")

    record = app.run()

    plain = clone(app, "plain", settings)
    sh(plain, work)
    git(plain, "add", "--all")
    assert git(origin, "ls-tree", "-r", record["branch"]) == git(
        plain, "ls-tree", "-r", git(plain, "write-tree")
    )

    colleague = clone(app, "colleague", settings)
    sh(colleague, edits(rng, shared))
    commit_all(colleague)
    git(colleague, "push", "--quiet")
    merging = clone(app, "merging", settings)
    merge = subprocess.run(
        ["git", "merge", "--no-edit", f"origin/{record['branch']}"], cwd=merging, capture_output=True
    )
    assert merge.returncode == 0 or b"CONFLICT" in merge.stdout, merge.stderr

    app.cli("accept", "1", exits=20 if merge.returncode else 0)

    assert git(origin, "ls-tree", "-r", "main") == git(merging, "ls-tree", "-r", "HEAD")
