"""The jobs of GitLab CI. What a file includes from elsewhere is not read."""

from collections.abc import Iterator

from dispatcher.scaffold.ci.contract import Job, Script
from dispatcher.scaffold.project_files import ProjectFiles, Table

_FILE = "/.gitlab-ci.yml"
_MOST_NESTING = 3


def jobs(files: ProjectFiles) -> Iterator[Job]:
    pipeline = files.yaml(_FILE)
    defaults = {"before_script": pipeline.get("before_script"), **pipeline.table("default")}
    for name in pipeline:
        job = Table(defaults | _inherited(pipeline, pipeline.table(name), _MOST_NESTING))
        if name.startswith(".") or "script" not in job:
            continue
        if job.text("allow_failure") == "true" or job.text("when") == "manual" or "tags" in job.texts("only"):
            yield Job(_FILE, name, why_left_out="CI passes without it.")
            continue
        variables = Table(pipeline.table("variables") | job.table("variables"))
        env = tuple((key, value) for key in variables if (value := variables.text(key)) and "$" not in value)
        # They share one shell, so a `cd` holds for the lines after it.
        text = "\n".join([*job.texts("before_script"), *job.texts("script")])
        yield Job(_FILE, name, (Script(text, env=env),))


def _inherited(pipeline: Table, job: Table, depth: int) -> Table:
    parents = (
        [*map(pipeline.table, job.texts("extends")), job.table("<<"), *job.tables("<<")] if depth else []
    )
    merged = Table()
    for parent in filter(None, parents):
        merged.update(_inherited(pipeline, parent, depth - 1))
    return Table(merged | job)
