"""The benchmark: each figure is a ratio within one run. docs/reference/performance.md has the methods."""

import argparse

from tests.benchmarks import containment, inbox, morning, overhead, real_projects

PARTS = [*real_projects.PROJECTS, "morning", "inbox", "containment", "item", "iteration", "memory", "list"]

parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
parser.add_argument("parts", nargs="*", default=PARTS, help=f"Any of: {', '.join(PARTS)}.")
parser.add_argument("--files", type=int, action="append", help="The size for item and iteration.")
parser.add_argument(
    "--from", dest="sources", metavar="NAME=PATH", action="append", default=[], help="A clone of a project."
)
options = parser.parse_args()
if unknown := set(options.parts).difference(PARTS):
    parser.error(f"there is no part {unknown.pop()}")

sources = dict(source.split("=", 1) for source in options.sources)
for name, project in real_projects.PROJECTS.items():
    if name in options.parts:
        real_projects.measure(name, sources.get(name, project.url))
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
