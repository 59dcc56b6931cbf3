import pytest

from dispatcher.verifier.code_lines import code_lines


@pytest.mark.parametrize(
    ("path", "text", "code"),
    [
        ("a.py", "x = 1  # why\n# more\n", ["x = 1"]),
        ("a.py", "x = '# no comment'\r\n", ["x = '# no comment'"]),
        ("a.py", '#!/bin/python\n"""What.\n\nWhy."""\n', ["#!/bin/python"]),
        ("a.py", 'def f():\n    r"""What."""\n    return 1', ["def f():", "    return 1"]),
        ("a.py", 'run(\n    """DROP\n    TABLE"""\n)\n', ["run(", '    """DROP', '    TABLE"""', ")"]),
        ("a.py", "x = '\udcff'  # \udcfe\n\f\n", ["x = '\udcff'"]),
        ("a.rs", "/// What.\n#[inline]\nfn f() {} /* a\nb */\n", ["#[inline]", "fn f() {}"]),
        ("a.c", "#include <a.h>\n// why\n#define A 1\n", ["#include <a.h>", "#define A 1"]),
        ("a.js", "/**\n * What.\n */\nconst url = 'http://a' // why\n", ["const url = 'http://a'"]),
        ("a.go", "// What.\nvar a = `\n// text`\n", ["var a = `", "// text`"]),
        ("a.sh", "# why\necho ${#a}\n", ["echo ${#a}"]),
        ("a.unknown", "# anything\n\n", ["# anything"]),
        ("a.js", f"// {'x' * 2000}", [f"// {'x' * 2000}"]),
    ],
)
def test_only_comments_and_docstrings_are_taken_out_and_every_line_keeps_its_number(path, text, code):
    lines = code_lines(path, text)
    assert (list(filter(None, lines)), len(lines)) == (code, text.count("\n") + 1)
