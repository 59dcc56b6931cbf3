"""Reading git's statistics and patches."""

import pytest

from dispatcher.domain.diff import FileStat, Line, LineReader, parse_patch, parse_stats

EDIT = """\
diff --git a/a.sql b/a.sql
index 1111111..2222222 100644
--- a/a.sql
+++ b/a.sql
@@ -3,2 +3,3 @@ heading
 kept
--- a comment
+++ counter
+@@ -1 +1 @@
@@ -20 +21 @@
-old
\\ No newline at end of file
+new
"""
IMAGE = """\
diff --git a/logo.png b/logo.png
new file mode 100644
Binary files /dev/null and b/logo.png differ
"""
FILE_TO_LINK = """\
diff --git a/link b/link
deleted file mode 100644
@@ -1 +0,0 @@
-text
diff --git a/link b/link
new file mode 120000
@@ -0,0 +1 @@
+target
"""


def test_statistics_keep_odd_names_renames_and_binary_files():
    numstat = "1\t2\ttab\tand\nnewline\0-\t-\tlogo.png\0" + "3\t0\t\0old\0new\0"
    assert list(parse_stats(numstat)) == [
        FileStat("tab\tand\nnewline", 1, 2),
        FileStat("logo.png", 0, 0),
        FileStat("new", 3, 0, renamed_from="old"),
    ]


def test_each_line_has_its_numbers_and_content_is_never_taken_for_a_header():
    (diff,) = parse_patch(EDIT, [FileStat("a.sql", 3, 2)])
    assert diff.lines == [
        Line("hunk", "@@ -3,2 +3,3 @@ heading"),
        Line("context", "kept", 3, 3),
        Line("removed", "-- a comment", 4, None),
        Line("added", "++ counter", None, 4),
        Line("added", "@@ -1 +1 @@", None, 5),
        Line("hunk", "@@ -20 +21 @@"),
        Line("removed", "old", 20, None),
        Line("fact", "\\ No newline at end of file"),
        Line("added", "new", None, 21),
    ]


def test_a_patch_has_one_diff_for_each_file_even_one_that_became_a_link():
    stats = [FileStat(path, 0, 0) for path in ("a.sql", "link", "logo.png")]
    edit, link, image = parse_patch(EDIT + FILE_TO_LINK + IMAGE, stats)
    assert (link.text("removed"), link.text("added")) == (["text"], ["target"])
    assert (edit.is_binary, link.is_binary, image.is_binary) == (False, False, True)


@pytest.mark.parametrize("start", [0, 6])
def test_skipping_lines_leaves_the_numbers_that_reading_them_would(start):
    lines = (EDIT + FILE_TO_LINK + IMAGE).splitlines()
    for end in range(start, len(lines)):
        reading, skipping = LineReader(), LineReader()
        for line in lines[:start]:
            skipping.read(line)
        for line in lines[:end]:
            reading.read(line)
        skipping.skip("".join(f"{line}\n" for line in lines[start:end]).encode())
        assert skipping == reading, lines[end]
