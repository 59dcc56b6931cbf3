import pytest

from dispatcher.domain.patterns import matcher
from dispatcher.domain.workdir import folders_down_to, is_in, pattern_in, relative_to
from engines.guard.dangers import dangers


@pytest.mark.parametrize(
    ("workdir", "path", "name", "is_inside"),
    [
        ("", "api/a.py", "api/a.py", True),
        ("api", "api/api/a.py", "api/a.py", True),
        ("api", "api-old/a.py", "../api-old/a.py", False),
        ("apps/api", "a.py", "../../a.py", False),
    ],
)
def test_a_path_is_named_from_the_folder(workdir, path, name, is_inside):
    assert (relative_to(workdir, path), is_in(workdir, path)) == (name, is_inside)


@pytest.mark.parametrize(
    ("folder", "pattern", "matched", "unmatched"),
    [
        ("", "/uv.lock", "uv.lock", "api/uv.lock"),
        ("api", "/uv.lock", "api/uv.lock", "uv.lock"),
        ("api", "/../README.md", "README.md", "api/README.md"),
        ("apps/[id]", "/*.lock", "apps/[id]/uv.lock", "apps/i/uv.lock"),
        ("api", "*.egg-info", "api/src/a.egg-info", "api/src/a"),
    ],
)
def test_a_folders_pattern_matches_its_files_by_their_names_from_the_top(folder, pattern, matched, unmatched):
    matches = matcher([pattern_in(folder, pattern)], "patterns")
    assert matches(matched) and not matches(unmatched)


def test_settings_are_read_from_the_top_down():
    assert (folders_down_to(""), folders_down_to("apps/api")) == ([""], ["", "apps", "apps/api"])


@pytest.mark.parametrize(("script", "found"), [("rm -r ../web", []), ("rm -r ../../git", ["files"])])
def test_the_guard_reads_paths_from_the_folder_and_protects_only_what_is_outside_the_tree(script, found):
    assert list(dangers(script, "/state/tree", "/tmp/run", "/state/tree/api")) == found
