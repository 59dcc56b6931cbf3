"""What a project's CI asks of a change. Each kind of CI file is one file of this package."""

from dispatcher.scaffold.ci import github, gitlab
from dispatcher.scaffold.ci.contract import Job
from dispatcher.scaffold.project_files import ProjectFiles


def jobs_of(files: ProjectFiles) -> list[Job]:
    """Return the jobs that a change starts, those of the main workflow first."""
    return [*github.jobs(files), *gitlab.jobs(files)]
