"""A project's files, as `init` reads them, with no repository around them."""

from textwrap import dedent

from dispatcher.scaffold.project_files import ProjectFiles


def project_files(folder, files, workdir=""):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(dedent(text), newline="")
    return ProjectFiles(folder, frozenset(files), workdir)
