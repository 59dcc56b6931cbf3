import pytest

from dispatcher.verifier import inline_tests

PYTHON = '''def triple(x):
    """Triple it.

    >>> triple(2)
    EXPECTED
    """
    return CODE
'''
RUST = """pub fn triple(x: i32) -> i32 {
    CODE
}

#[cfg(test)]
mod tests {
    #[test]
    fn triples() {
        let _ = ("}", '}', r#"}"#); // }
        assert_eq!(super::triple(2), EXPECTED);
    }
}

fn after() {}
"""
RUST_DOC = """/// ```
/// assert_eq!(calc::triple(2), EXPECTED);
/// ```
#[inline]
pub fn triple(x: i32) -> i32 {
    CODE
}
"""
VITEST = """export const triple = (x) => CODE
if (import.meta.vitest) {
  it("triples", () => { expect(triple(2)).toBe(EXPECTED) })
}
"""
FILES = [("a.py", PYTHON), ("a.rs", RUST), ("a.rs", RUST_DOC), ("a.ts", VITEST)]


def version(text, code, expected):
    return text.replace("CODE", code).replace("EXPECTED", expected)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize(("path", "text"), FILES)
def test_one_versions_code_can_be_given_anothers_tests(path, text, ending):
    text = text.replace("\n", ending)
    mixed = inline_tests.with_tests_of(path, version(text, "x * 3", "5"), version(text, "x + 3", "6"))
    assert mixed == version(text, "x * 3", "6")


@pytest.mark.parametrize(
    ("file", "lines"), list(zip(FILES, [range(2, 7), range(5, 13), range(1, 4), range(2, 5)], strict=True))
)
def test_the_lines_of_tests_are_found(file, lines):
    assert inline_tests.test_lines(*file) == set(lines)


def test_a_test_module_that_one_version_lacks_is_added_or_removed():
    bare = "pub fn triple(x: i32) -> i32 {\n    CODE\n}\n\n\nfn after() {}\n"
    assert inline_tests.with_tests_of("a.rs", RUST, bare) == bare
    assert inline_tests.tests_in(
        "a.rs", inline_tests.with_tests_of("a.rs", bare, RUST)
    ) == inline_tests.tests_in("a.rs", RUST)


@pytest.mark.parametrize(
    "docstring",
    ['""">>> f()\n    1\n    """', '"""Text.\n\n    >>> f()\n    1"""', "'''\n    >>> f()\n    '1'\n    '''"],
)
def test_the_doctest_of_a_new_function_is_taken_out_and_the_file_still_parses(docstring):
    text = inline_tests.with_tests_of("a.py", f"def f():\n    {docstring}\n    return 1\n", "")
    assert ">>>" not in text and compile(text, "a.py", "exec")


def test_prose_beside_a_doctest_is_no_test():
    assert inline_tests.tests_in("a.py", PYTHON) == inline_tests.tests_in(
        "a.py", PYTHON.replace("Triple it", "Thrice")
    )


@pytest.mark.parametrize(
    ("path", "text"), [("a.py", "def ("), ("a.py", "\0"), ("a.txt", PYTHON), ("a.rs", "")]
)
def test_other_files_have_none(path, text):
    assert inline_tests.test_lines(path, text) == set()
