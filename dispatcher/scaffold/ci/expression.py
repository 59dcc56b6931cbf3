"""GitHub's `${{ }}` expressions, as far as their values can be known outside a run."""

import ast
import re
from collections.abc import Callable, Mapping

_EMBEDDED = re.compile(r"\$\{\{(.*?)\}\}", re.DOTALL)
_TOKEN = re.compile(r"'(?:[^']|'')*'|\d[\d.]*|[A-Za-z_][\w.*-]*\(?|&&|\|\||[=!]=|\S")
_OPERATORS = {"&&": "and", "||": "or", "!": "~"}
_LONGEST = 2_000
# A name in one of these that is not set is empty. What another context holds is known only to a run.
_COMPLETE_CONTEXTS = "matrix.", "env.", "inputs."


def _truth(value: bool) -> str:
    return "true" if value else "false"


def _format(text: str, *values: str) -> str:
    return re.sub(r"\{(\d)\}", lambda place: values[int(place[1])], text)


_FUNCTIONS: dict[str, Callable[..., str]] = {
    "contains": lambda text, part: _truth(part.lower() in text.lower()),
    "startswith": lambda text, part: _truth(text.lower().startswith(part.lower())),
    "endswith": lambda text, part: _truth(text.lower().endswith(part.lower())),
    "format": _format,
    "fromjson": lambda text: text,
    "always": lambda: "true",
    "success": lambda: "true",
    "failure": lambda: "false",
    "cancelled": lambda: "false",
}

Context = Mapping[str, str | None]  # by dotted names in lower case. None is a value that cannot be known


class Unknown(Exception):
    """Only a run of CI has the value. The argument is the expression."""


def substituted(text: str, context: Context) -> str:
    """Return the text with each expression's value in its place. Raises `Unknown`."""
    return _EMBEDDED.sub(lambda match: _value(match[1].strip(), context), text)


def may_hold(condition: str, context: Context) -> bool:
    """Return False only if an `if` is known to be false."""
    try:
        return not condition or _is_true(_value(_EMBEDDED.sub(r"\1", condition).strip(), context))
    except Unknown:
        return True


def _value(expression: str, context: Context) -> str:
    """The grammar is Python's but for its words, so Python parses it. Nothing is executed."""
    try:
        source = " ".join(map(_in_python, _TOKEN.findall(expression[:_LONGEST])))
        return _evaluate(ast.parse(source, mode="eval").body, context)
    except (SyntaxError, ValueError, LookupError, TypeError, RecursionError, MemoryError):
        raise Unknown(expression) from None


def _in_python(token: str) -> str:
    if token[0] == "'":
        return repr(token[1:-1].replace("''", "'"))
    if token[0].isdigit() or token in ("true", "false", "null"):
        return repr(token.replace("null", ""))
    if token[0].isalpha():
        return token.lower() if token.endswith("(") else f"lookup({token.lower()!r})"
    return _OPERATORS.get(token, token)


def _evaluate(node: ast.expr, context: Context) -> str:
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Call(ast.Name("lookup"), [ast.Constant(str(name))]):
            if (value := context.get(name, "" if name.startswith(_COMPLETE_CONTEXTS) else None)) is not None:
                return value
        case ast.Call(ast.Name(function), arguments):
            return _FUNCTIONS[function](*(_evaluate(each, context) for each in arguments))
        case ast.UnaryOp(ast.Invert(), operand):
            return _truth(not _is_true(_evaluate(operand, context)))
        case ast.Compare(left, [ast.Eq() | ast.NotEq() as operator], [right]):
            is_equal = _evaluate(left, context).lower() == _evaluate(right, context).lower()
            return _truth(is_equal == isinstance(operator, ast.Eq))
        case ast.BoolOp(operator, [*first, last]):
            values = (_evaluate(each, context) for each in first)
            deciding = next((each for each in values if _is_true(each) == isinstance(operator, ast.Or)), None)
            return _evaluate(last, context) if deciding is None else deciding
    raise LookupError


def _is_true(value: str) -> bool:
    return value not in ("", "false", "0")
