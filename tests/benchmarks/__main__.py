"""The benchmark: each figure is a ratio within one run. docs/measurements.md has the methods."""

import argparse
from pathlib import Path

from dispatcher.errors import UsageError
from tests.benchmarks import containment, inbox, morning, overhead, real_projects

PARTS = ["morning", "inbox", "containment", "item", "iteration", "memory", "list"]

parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", help=f"Any of: {', '.join(PARTS)}.")
parser.add_argument("--files", type=int, action="append", help="The size for item and iteration.")
parser.add_argument("--project", type=Path, help="Time an item in this checkout, by its dispatcher.toml.")
parser.add_argument("--edit", default=real_projects.ADD_A_FILE, help="The shell script that does that item.")
options = parser.parse_args()
if unknown := set(options.parts).difference(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

if options.project:
    checkout = options.project.resolve()
    try:
        settings = real_projects.settings_of(checkout)
    except UsageError as error:
        parser.error(str(error))
    real_projects.measure(checkout, settings, options.edit)
elif not options.parts:
    options.parts = PARTS
if "morning" in options.parts:
    morning.main([])
if "inbox" in options.parts:
    inbox.main([])
if "containment" in options.parts:
    containment.main()
for files in options.files or (50, 5_000, 50_000):
    if "item" in options.parts:
        overhead.per_item(files, "bubblewrap")
        overhead.per_item(files, "off")
    if "iteration" in options.parts:
        overhead.per_iteration(files)
if "memory" in options.parts:
    overhead.memory()
    overhead.memory_with_a_large_file()
    overhead.memory_with_a_model()
if "list" in options.parts:
    overhead.listing()
