from hypothesis import given
from hypothesis import strategies as st

from dispatcher.domain.outline import outline


def test_small_folders_are_opened_and_large_ones_are_counted():
    paths = ["README.md", "src/app/main.py", *(f"tests/test_{number}.py" for number in range(1200))]
    assert outline(paths) == ["README.md", "src/app/main.py", "tests/ (1,200 files)"]


def test_a_crowded_top_shows_its_folders_first():
    lines = outline([*(f"{number}.c" for number in range(100)), "zlib/a.c", "zlib/b.c"])
    assert lines[-2:] == ["zlib/ (2 files)", "and 61 more at the top"]


@given(st.sets(st.from_regex(r"([a-h]/){0,4}[a-h]\.py", fullmatch=True), max_size=150))
def test_an_outline_is_short_and_counts_every_file_once(paths):
    lines = outline(sorted(paths))
    counts = [int(line.split("(")[1].split()[0]) if "(" in line else 1 for line in lines]
    assert len(lines) <= 40 and sum(counts) == len(paths)


def test_source_is_opened_before_hidden_files_and_pictures_never_are():
    source = [f"src/app/{number}.py" for number in range(30)]
    others = [*(f".rc{n}" for n in range(20)), *(f"images/{n}.png" for n in range(9)), "examples/a.py"]
    lines = outline([*source, *others, "pyproject.toml"])
    assert {*source, "images/ (9 files)", "examples/ (1 file)", "pyproject.toml"} <= set(lines)


def test_source_is_opened_before_a_larger_folder_of_tests():
    source = [f"lib/{number}.ml" for number in range(20)]
    lines = outline([*source, *(f"test/{number}.ml" for number in range(30))])
    assert lines == [*sorted(source), "test/ (30 files)"]


def test_source_that_is_too_large_to_open_is_named_on_one_line():
    (line,) = outline([f"app/{number}.py" for number in range(10, 70)])
    assert line.startswith("app/ (60 files): 10.py, 11.py") and line.endswith("69.py")


def test_a_project_with_no_code_shows_its_documents():
    assert outline(["guide/start.md", "images/a.png"]) == ["guide/start.md", "images/ (1 file)"]
