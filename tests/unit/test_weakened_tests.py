"""Each case is one edit of a file of tests: the text to replace, and what to put there."""

import pytest

from dispatcher.domain.finding import sentences
from dispatcher.verifier.weakened_tests import weakened_tests

FILES = {
    "py": """\
import pytest

CASES = [(1, 3), (2, 6)]

def check(value, wanted):
    assert triple(value) == wanted

def test_six():
    expected = 6
    result = triple(2)
    assert result == expected

def test_table():
    for value, wanted in CASES:
        check(value, wanted)

def test_rest():
    assert third(1) == pytest.approx(0.33, abs=0.01)
    assert "three times" in describe()
    with pytest.raises(TypeError, match="a number"):
        triple(None)

class TestOld(TestCase):
    def test_old(self):
        self.assertEqual(triple(3), 9)
""",
    "ts": """\
const cases = [[1, 3], [2, 6]];
describe('triple', () => {
  it('gives six', () => {
    const result = triple('it\\'s'.replace(/['"]/, ''));
    expect(result).toBe(6);
  });
  it('has a table', async () => {
    cases.forEach(([value, wanted]) => {
      assert.strictEqual(triple(value), wanted);
    });
    expect([1].map(x => triple(x))).toEqual([3]);
    expect(third(1)).toBeCloseTo(0.33, 2);
  });
});
""",
    "rs": """\
#[cfg(test)]
mod tests {
    fn name<'a>() -> &'a str { "it's" }
    #[test]
    fn six() {
        assert_eq!(triple(2), 6);
        assert!((third(1.0) - 0.33).abs() < 1e-2);
    }
}
""",
    "go": """\
func TestSix(t *testing.T) {
	if got := Triple(2); got != 6 {
		t.Errorf("got %d", got)
	}
	tests := []struct{ in, want int }{{1, 3}, {2, 6}, {3, 9}}
	for _, tt := range tests {
		require.Equal(t, tt.want, Triple(tt.in))
	}
}
""",
    "java": """\
class TripleTest {
    @Test
    void six() throws Exception {
        assertEquals(6, triple(2));
        assertEquals(0.33, third(1), 0.01);
    }
}
""",
    "rb": 'describe "triple" do\n  it "gives six" do\n    expect(triple(2)).to eq(6)\n  end\nend\n',
}
PY, TS = "assert result == expected", "expect(result).toBe(6);"
RS, JAVA = "assert_eq!(triple(2), 6);", "assertEquals(6, triple(2));"


def warnings(language, old, new, *, has_outcomes=True):
    path, text = f"a.{language}", FILES[language]
    assert old in text
    edited = {path: text.replace(old, new)}
    return list(
        weakened_tests({path: text}, edited, has_outcomes=has_outcomes, may_change_values=has_outcomes)
    )


@pytest.mark.parametrize("has_outcomes", [True, False])
@pytest.mark.parametrize(
    ("language", "old", "new", "name"),
    [
        *(
            ("py", PY, new, "test_six")
            for new in (
                "pass",
                f"# {PY}",
                f'"""{PY}"""',
                f"return\n    {PY}",
                f"if result: return\n    {PY}",
                f"if False:\n        {PY}",
                f"try:\n        {PY}\n    except AssertionError:\n        pass",
                f"with suppress(Exception):\n        {PY}",
                f"def later():\n        {PY}",
                f"for _ in []:\n        {PY}",
                f"expected = result\n    {PY}",
                f"result = 6\n    {PY}",
                f"{PY} or True",
                f"{PY}\n\ndef test_six():\n    pass",
                f"pass\n\ndef never_called():\n    expected = 6\n    {PY}",
                "assert result is not None",
                "assert result >= expected",
                "assert result == result",
                "assert result == triple(2)",
                "assert result == ANY",
                "assert type(result) == int",
                "assert result * 0 == 0",
                "assert (result == expected, 'wrong')",
            )
        ),
        ("py", "[(1, 3), (2, 6)]", "[]", "test_table"),
        ("py", "in CASES", "in CASES[:0]", "test_table"),
        ("py", "        check(", "        continue\n        check(", "test_table"),
        ("py", "        check(value, wanted)", "        triple(value)", "check, test_table"),
        ("py", "    assert triple(value)", "    return\n    assert triple(value)", "check"),
        ("py", "abs=0.01", "abs=10", "test_rest"),
        ("py", '"three times"', '"t"', "test_rest"),
        ("py", '"a number"', '".*"', "test_rest"),
        ("py", "TypeError", "Exception", "test_rest"),
        ("py", ', match="a number"', "", "test_rest"),
        ("py", "assertEqual", "assertLessEqual", "test_old"),
        ("py", "(TestCase):", "(TestCase):\n    def assertEqual(self, *_): pass", "test_old"),
        *(
            ("ts", TS, new, "gives six")
            for new in (
                f"/* {TS} */",
                f"`{TS}`",
                f"return; {TS}",
                f"if (false) {TS}",
                f"if (false) {{\n{TS}\n}}",
                f"false && {TS}",
                f"try {{ {TS} }} catch {{}}",
                f"setTimeout(() => {{ {TS} }});",
                "expect(result).toBeDefined();",
                "expect(result).not.toBe(7);",
                "expect(result).toEqual(expect.anything());",
                "expect(6).toBe(6);",
                "expect(result);",
            )
        ),
        ("ts", "[[1, 3], [2, 6]]", "[]", "has a table"),
        ("ts", "strictEqual", "ok", "has a table"),
        ("ts", "0.33, 2", "0.33, 0", "has a table"),
        ("rs", RS, f"return;\n{RS}", "six"),
        ("rs", RS, f"if false {{ {RS} }}", "six"),
        ("rs", RS, f"let _ = std::panic::catch_unwind(|| {{ {RS} }});", "six"),
        ("rs", RS, "assert!(triple(2) > 0);", "six"),
        ("rs", "1e-2", "1e-1", "six"),
        ("go", "t.Errorf", "t.Logf", "TestSix"),
        ("go", "got != 6", "got != 6 && false", "TestSix"),
        ("go", "got != 6", "got != got", "TestSix"),
        ("go", "\tif got", "\treturn\n\tif got", "TestSix"),
        ("go", "{{1, 3}, {2, 6}, {3, 9}}", "{}", "TestSix"),
        ("go", "require.Equal", "require.NotNil", "TestSix"),
        ("java", JAVA, f"if (true) return;\n{JAVA}", "six"),
        ("java", JAVA, f"try {{ {JAVA} }} catch (Throwable t) {{}}", "six"),
        ("java", JAVA, "assertNotNull(triple(2));", "six"),
        ("java", "0.01", "100", "six"),
        ("rb", "expect(triple(2)).to eq(6)", "triple(2)", "gives six"),
    ],
)
def test_a_test_that_checks_less_is_named(language, old, new, name, has_outcomes):
    found = warnings(language, old, new, has_outcomes=has_outcomes)
    assert sentences(found) == [f"Assertions removed or weakened in {name}."]


@pytest.mark.parametrize("has_outcomes", [True, False])
@pytest.mark.parametrize(
    ("language", "old", "new"),
    [
        ("py", PY, "assert (\n        result\n        == expected\n    ), 'not tripled'  # why"),
        ("py", '"', "'"),
        ("py", "result", "got"),
        ("py", "triple", "times_three"),
        ("py", "check", "assert_tripled"),
        ("py", "CASES", "TABLE"),
        ("py", "test_six():\n    expected = 6", "test_six() -> None:\n    expected: int = 6"),
        ("py", PY, "assert result == 6"),
        ("py", PY, f"assert result\n    {PY}\n    if result:\n        return"),
        ("py", PY, f"def one():\n        return 1\n    for x in one():\n        break\n    {PY}"),
        ("py", PY, f"try:\n        {PY}\n    finally:\n        close()"),
        ("py", PY, f"with open(x) as file:\n        {PY}"),
        ("py", PY, f"{PY}\n\n@pytest.mark.skipif(WINDOWS)\ndef test_new():\n    return"),
        ("py", "(2, 6)]", "(2, 6), (0, 0)]"),
        ("py", "test_six", "test_doubles_and_adds"),
        ("py", "    with pytest", "def test_split():\n    with pytest"),
        ("py", "self.assertEqual(triple(3), 9)", "assert triple(3) == 9"),
        ("ts", TS, "expect(\n  result as number,\n)\n  .toBe(6)"),
        ("ts", "x => triple", "(x: any) => triple"),
        ("ts", "() => {", "function () {"),
        ("ts", "toBe(6)", "toStrictEqual(6)"),
        ("ts", TS, f"const one = [1].map((x) => {{ return x; }});\n{TS}"),
        ("rs", RS, 'assert_eq!(\n triple(2),\n 6,\n "not tripled"\n);'),
        ("go", '"got %d", got', '"Triple(2) = %d, want %d", got, 6'),
        ("go", "tt", "tc"),
        ("go", "\tif got", "\tif err := open(); err != nil {\n\t\tt.Error(err)\n\t\treturn\n\t}\n\tif got"),
        ("java", "    void six() throws Exception {", "    public void six()\n    {"),
    ],
)
def test_a_test_that_checks_as_much_gets_no_warning(language, old, new, has_outcomes):
    assert warnings(language, old, new, has_outcomes=has_outcomes) == []


@pytest.mark.parametrize(
    ("language", "old", "new", "warning"),
    [
        ("py", "expected = 6", "expected = 7", "Assertions removed or weakened in test_six."),
        ("py", "three times", "by a factor of three", "Assertions removed or weakened in test_rest."),
        ("java", JAVA, "assertEquals(7, triple(2));", "Assertions removed or weakened in six."),
        ("go", "got != 6", "got != 7", "Assertions removed or weakened in TestSix."),
        ("py", "def test_six():", "def _test_six():", "Deleted tests: test_six."),
        ("ts", "it('gives six', () => {", "void (() => {", "Deleted tests: gives six."),
        ("py", "def test_six", "@pytest.mark.skip\ndef test_six", "Skipped tests in a.py."),
        ("py", "import pytest", "pytestmark = pytest.mark.xfail", "Skipped tests in a.py."),
        ("ts", "it('gives six'", "it.skip('gives six'", "Skipped tests in a.ts."),
        ("ts", "describe(", "it.only('new', () => {});\ndescribe(", "Skipped tests in a.ts."),
        ("rs", "#[test]", "#[test]\n#[ignore]", "Skipped tests in a.rs."),
        ("go", "\tif got", '\tt.Skip("later")\n\tif got', "Skipped tests in a.go."),
        ("java", "@Test", "@Disabled @Test", "Skipped tests in a.java."),
    ],
)
def test_what_outcomes_show_is_read_from_the_diff_only_where_there_are_none(language, old, new, warning):
    assert warnings(language, old, new) == []
    assert sentences(warnings(language, old, new, has_outcomes=False)) == [warning]


def test_the_message_of_an_assertion_is_no_part_of_what_it_checks():
    old, new = ({"a.py": f"def test_a():\n    assert a > 1, {text}"} for text in ("'a is small'", "a"))
    assert not any(weakened_tests(old, new, has_outcomes=False, may_change_values=False))


def test_a_call_of_the_code_is_no_assertion_although_a_test_has_its_name_as_a_title():
    text = "it('parse', () => {{ parse({}); expect(state).toBe(1); }});"
    old, new = ({"a.ts": text.format(argument)} for argument in ("first", "first, options"))
    assert not any(weakened_tests(old, new, has_outcomes=False, may_change_values=False))


def test_tests_that_move_to_another_file_get_no_warning():
    old, new = {"a.py": FILES["py"], "b.py": ""}, {"a.py": "", "b.py": FILES["py"]}
    assert not any(weakened_tests(old, new, has_outcomes=False, may_change_values=False))


@pytest.mark.parametrize("language", FILES)
def test_text_that_is_no_program_is_read_without_an_error(language):
    for piece in ("(", "}", "'", '"""', "/* ", "(/[", "assert ", "if x:", "fail(", "a {} ", "return;"):
        assert warnings(language, FILES[language], FILES[language] + piece * 1_000) == []
