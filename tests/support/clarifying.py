"""A project whose gate is green before any work, and shell scripts that clarify an item or do its work."""

from dispatcher.domain.item import Task
from tests.support.app import FIX

TEST = "tests/answer.sh"
CHECK = 'grep -qx 42 answer.txt || { echo "expected 42, got $(cat answer.txt)"; exit 1; }'
ALL_TESTS = 'for test in tests/*.sh; do test ! -e "$test" || sh "$test" || exit; done'
SOLVE = f"{FIX}; finish done Fixed."


def write(path, text):
    return f"mkdir -p \"$(dirname {path})\"; cat > {path} <<'END_OF_FILE'\n{text}\nEND_OF_FILE\n"


def task_file(gate=f"sh {TEST}", title="Make the answer 42"):
    block = f"## Gate\n```gate\n{gate}\n```" if gate else ""
    return f"# {title}\n\nIt is one short.\n\n## Acceptance criteria\n- It says 42\n\n{block}"


def draft(text=None, test=CHECK):
    """A script that writes a proposal and its test."""
    return (write(TEST, test) if test else "") + write('"$DISPATCHER_PROPOSAL"', text or task_file())


def propose(text=None, test=CHECK):
    return f"{draft(text, test)}finish done Proposed."


def draft_setup(gate="grep -qx 41 answer.txt"):
    """A script that writes the proposal of `find-setup`."""
    return write('"$DISPATCHER_PROPOSAL"', f'gate = "{gate}"')


def agents(app, clarify=None, work=SOLVE, **settings):
    """Give the lane one script for clarify runs and one for work. `brief` gives what it was last told."""
    app.project["gate"] = ALL_TESTS
    app.out.mkdir(exist_ok=True)
    app.agent(
        f'cat "$DISPATCHER_BRIEF" > "$ROOT/out/brief"\n'
        f'if [ -n "$DISPATCHER_PROPOSAL" ]; then\n{clarify or propose()}\nelse\n{work}\nfi',
        **settings,
    )


def brief(app):
    return (app.out / "brief").read_text()


def capture(app, title="answer is off", **fields):
    with app.context() as context:
        return context.tracker.capture(Task(title=title, **fields), ())


def clarified(app, clarify=None, work=SOLVE, exits=0, **settings):
    """Capture item 1 and clarify it. Returns the run's record."""
    agents(app, clarify, work, **settings)
    (record,) = app.json("clarify", capture(app), exits=exits)
    return record


def approved(app, work=SOLVE, **settings):
    clarified(app, work=work, **settings)
    app.cli("approve", "1")


def editor(app, script):
    """Make $EDITOR a shell script, which has the file as $1."""
    (app.root / "editor").write_text(script)
    app.env |= {"VISUAL": "", "EDITOR": f"sh {app.root / 'editor'}"}
