"""A whole night at `concurrency = 1`, against the time that its scripted model takes.

python -m tests.benchmarks.night [--items 20] [--model 20] [--gate 10] [--checks]
"""

import argparse
import re
import time

from dispatcher.demo.model import ScriptStep, serving
from tests.benchmarks.overhead import shop_of


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("items", 20), ("model", 20), ("gate", 10)):
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--checks", action="store_true", help="The model calls run_checks before it claims.")
    options = parser.parse_args()

    def script_for(request):
        """Each item adds a file and a test of it, so its claim is verified and then cross-checked."""
        name = re.search(r"feature-\d+", str(request["messages"]))[0]
        steps = [
            ScriptStep(
                tool="bash", arguments={"command": f"touch {name}; echo 'test -e {name}' > tests/{name}.sh"}
            ),
            *([ScriptStep(tool="run_checks")] if options.checks else []),
            ScriptStep(tool="finish", arguments={"disposition": "done", "summary": "Done."}),
        ]
        time.sleep(options.model / len(steps))
        return steps

    with shop_of(50, "bubblewrap") as app, serving(script_for) as url:
        tests = 'for test in tests/*.sh; do test ! -e "$test" || sh "$test" || exit; done'
        app.project["gate"] = f"sleep {options.gate}; {tests}"
        app.settings["lanes"] = {"scripted": {"engine": "native", "base_url": url, "model": "scripted"}}
        app.env["no_proxy"] = "127.0.0.1"
        for number in range(options.items):
            app.add(f"Add feature-{number}")
        started = time.perf_counter()
        worker = app.start("work", "--drain", "--json")
        output, _ = worker.communicate()
        seconds = time.perf_counter() - started
    assert output.count('"evidence": "tested"') == options.items, output
    limit = options.items * options.model
    print(f"{options.items} items in {seconds:.0f} s, {seconds / limit:.2f}x the model's time ({limit} s)")


if __name__ == "__main__":
    main()
