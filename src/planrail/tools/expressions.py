"""Exact arithmetic and conditions. Python's parser reads the shape; nothing is ever compiled or run."""

import ast
import math
import operator
import re
import unicodedata
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from types import MappingProxyType
from typing import Any, NamedTuple

from planrail._text import clip
from planrail.errors import ToolError
from planrail.tools.arithmetic import bounded, is_numeric, number, plain, power, round_half_up

MAX_CHARS = 10_000
MAX_NESTING = 50

_TOKEN = re.compile(
    r"""\s*(?:
      (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)(?P<percent>%(?!\s*[\w(.])|%(?=\s+(?:and|or|if|else)\b))?
    | (?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    | (?P<name>[^\W\d²³]+[^\W²³]*)
    | (?P<sign>\*\*|//|[<>=!]=|&&|\|\||\S)
    )""",
    re.X | re.S,
)
_SIGNS = {"^": "**", "×": "*", "÷": "/", "−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "²": "** _2", "³": "** _3"}
_SIGNS |= {"&&": "and", "||": "or"}
_SIGNS |= {sign: sign for sign in ("+", "-", "*", "/", "//", "%", "**", "<", ">", "<=", ">=", "==", "!=", *"()[],")}
_KEYWORDS = ("and", "or", "not", "in", "if", "else")
_CONSTANTS = {"true": True, "false": False, "null": None, "none": None}

_ARITHMETIC: dict[type, Callable[[Fraction, Fraction], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: power,
}
_ORDERINGS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}


def _numbers(values: tuple[Any, ...]) -> list[Fraction]:
    """The arguments of `sum(1, 2)` and of `sum([1, 2])` alike."""
    return [number(item) for value in values for item in (value if isinstance(value, list) else [value])]


def _some_numbers(values: tuple[Any, ...]) -> list[Fraction]:
    if numbers := _numbers(values):
        return numbers
    raise ValueError("the list is empty")


def _sum(numbers: list[Fraction]) -> Fraction:
    total = Fraction(0)
    for item in numbers:
        total = bounded(total + item)
    return total


_FUNCTIONS: dict[str, Any] = {
    "abs": lambda value: abs(number(value)),
    "avg": lambda *values: _sum(numbers := _some_numbers(values)) / len(numbers),
    "ceil": lambda value: Fraction(math.ceil(number(value))),
    "floor": lambda value: Fraction(math.floor(number(value))),
    "len": lambda value: Fraction(len(value)),
    "max": lambda *values: max(_some_numbers(values)),
    "min": lambda *values: min(_some_numbers(values)),
    "round": lambda value, places=0: round_half_up(number(value), number(places)),
    "sqrt": lambda value: power(number(value), Fraction(1, 2)),
    "sum": lambda *values: _sum(_numbers(values)),
}


def evaluate(text: str, names: Mapping[str, Any] = MappingProxyType({})) -> Any:
    """The value of an expression, with numbers as `Fraction`. `names` holds JSON values or fractions."""
    with _explained(text):
        tree, atoms = _parse(text)
        return _Evaluation(atoms, names).value(tree)


def check_syntax(text: str) -> None:
    """Raise the `ToolError` that `evaluate` would for a malformed expression, without evaluating it."""
    with _explained(text):
        _parse(text)


@contextmanager
def _explained(text: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, SyntaxError, ZeroDivisionError, RecursionError, MemoryError) as error:
        reasons = {
            SyntaxError: "it is not a complete expression. Check the brackets, and write every operator",
            ZeroDivisionError: "it divides by zero",
            RecursionError: "it has too many operators in a row. Split it, or use sum([...])",
            MemoryError: "it is nested too deeply",
        }
        reason = reasons.get(type(error), str(error))
        raise ToolError(f"Cannot evaluate {clip(text, 100)!r}: {reason}.", code="invalid_arguments") from None


class _Atom(NamedTuple):
    """A literal or a name. Python's parser sees only a placeholder, so it cannot round 0.1 or refuse 007."""

    kind: str
    value: Any


def _parse(text: str) -> tuple[ast.expr, dict[str, _Atom]]:
    if len(text) > MAX_CHARS:
        raise ValueError(f"it is longer than {MAX_CHARS:,} characters")
    atoms = {"_2": _Atom("literal", Fraction(2)), "_3": _Atom("literal", Fraction(3))}
    source, depth = [], 0
    for token in _TOKEN.finditer(text.strip().removesuffix("=").rstrip()):
        if token["sign"]:
            source.append(_sign(token["sign"]))
            depth += (source[-1] in ("(", "[")) - (source[-1] in (")", "]"))
            if depth > MAX_NESTING:
                raise ValueError(f"it is nested more than {MAX_NESTING} levels deep")
        elif token["name"] and token["name"].lower() in _KEYWORDS:
            source.append(token["name"].lower())
        else:
            source.append(f"_a{len(atoms)}")
            atoms[source[-1]] = _atom(token)
    tree = ast.parse(" ".join(source), mode="eval").body
    for node in ast.walk(tree):
        _check_node(node, atoms)
    return tree, atoms


def _sign(sign: str) -> str:
    if known := _SIGNS.get(sign) or _SIGNS.get(unicodedata.normalize("NFKC", sign)):
        return known
    raise ValueError("compare with ==, not =" if sign == "=" else f"{sign!r} is not allowed. Leave out units and signs")


def _atom(token: re.Match[str]) -> _Atom:
    if token["percent"]:
        return _Atom("percent", number(token["number"]) / 100)
    if token["number"]:
        return _Atom("literal", number(token["number"]))
    if token["string"]:
        return _Atom("literal", re.sub(r"""\\(["'\\])""", r"\1", token["string"][1:-1]))
    if token["name"].lower() in _CONSTANTS:
        return _Atom("literal", _CONSTANTS[token["name"].lower()])
    return _Atom("name", token["name"])


def _check_node(node: ast.AST, atoms: Mapping[str, _Atom]) -> None:
    if isinstance(node, ast.Tuple):
        raise ValueError("a comma or () is out of place. Write numbers without separators, and lists in [ ]")
    if isinstance(node, ast.Starred | ast.keyword):
        raise SyntaxError
    if isinstance(node, ast.Call):
        if not isinstance(node.func, ast.Name) or atoms[node.func.id].kind != "name":
            raise SyntaxError
        if (name := atoms[node.func.id].value).lower() not in _FUNCTIONS:
            raise ValueError(f"there is no function '{clip(name, 40)}'. Use {', '.join(_FUNCTIONS)}")


class _Evaluation:
    def __init__(self, atoms: Mapping[str, _Atom], names: Mapping[str, Any]) -> None:
        self._atoms = atoms
        self._names = names

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=placeholder):
                return self._atom(self._atoms[placeholder])
            case ast.BinOp():
                return self._arithmetic(node)
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return not self.value(operand)
            case ast.UnaryOp(op=sign, operand=operand):
                return number(self.value(operand)) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BoolOp(op=joint, values=operands):
                for operand in operands:
                    if bool(result := self.value(operand)) == isinstance(joint, ast.Or):
                        break
                return result
            case ast.Compare(left=left, ops=tests, comparators=rights):
                values = [self.value(side) for side in (left, *rights)]
                return all(map(_compare, tests, values, values[1:]))
            case ast.IfExp(test=test, body=body, orelse=otherwise):
                return self.value(body if self.value(test) else otherwise)
            case ast.List(elts=items):
                return [self.value(item) for item in items]
            case ast.Subscript(value=holder, slice=key):
                return _item(self.value(holder), self.value(key))
            case ast.Call(func=ast.Name(id=placeholder), args=arguments):
                return _call(self._atoms[placeholder].value.lower(), [self.value(item) for item in arguments])
        raise SyntaxError

    def _atom(self, atom: _Atom) -> Any:
        if atom.kind != "name":
            return atom.value
        if atom.value in self._names:
            return _exact(self._names[atom.value])
        if atom.value in ("pi", "π"):
            return number(math.pi)
        raise ValueError(f"'{clip(atom.value, 40)}' has no value. Put a number in its place")

    def _arithmetic(self, node: ast.expr) -> Fraction:
        # A long sum leans left; walking down it in a loop spares the stack.
        chain = []
        while isinstance(node, ast.BinOp):
            chain.append(node)
            node = node.left
        result = number(self.value(node))
        for link in reversed(chain):
            adds = isinstance(link.op, ast.Add | ast.Sub)
            if adds and self._is_percent(link.right) and abs(result) > 1 and not self._is_percent(node):
                raise ValueError("adding a percentage to an amount is ambiguous. Write it as 200 * (1 + 10%)")
            result = bounded(Fraction(_ARITHMETIC[type(link.op)](result, number(self.value(link.right)))))
        return result

    def _is_percent(self, node: ast.expr) -> bool:
        return isinstance(node, ast.Name) and self._atoms[node.id].kind == "percent"


def _exact(value: Any) -> Any:
    return number(value) if is_numeric(value) and not isinstance(value, str) else value


def _call(name: str, arguments: list[Any]) -> Any:
    try:
        return _FUNCTIONS[name](*arguments)
    except TypeError:
        raise ValueError(f"{name} cannot take these arguments") from None


def _item(holder: Any, key: Any) -> Any:
    try:
        return _exact(holder[plain(key)])
    except (LookupError, TypeError):
        raise ValueError(f"there is no item {plain(key)!r}") from None


def _equal(left: Any, right: Any) -> bool:
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_equal, left, right))
    # Two strings stay strings: the codes "007" and "7" differ.
    if is_numeric(left) and is_numeric(right) and not (isinstance(left, str) and isinstance(right, str)):
        return number(left) == number(right)
    return bool(left == right)


def _contains(holder: Any, item: Any) -> bool:
    if isinstance(holder, str):
        return str(plain(item)) in holder
    if isinstance(holder, list | dict):
        return any(_equal(item, member) for member in holder)
    raise ValueError("'in' needs a list, an object or a string on its right")


def _compare(test: ast.cmpop, left: Any, right: Any) -> bool:
    if isinstance(test, ast.Eq | ast.NotEq):
        return _equal(left, right) == isinstance(test, ast.Eq)
    if isinstance(test, ast.In | ast.NotIn):
        return _contains(right, left) == isinstance(test, ast.In)
    if isinstance(left, str) and isinstance(right, str) and not (is_numeric(left) and is_numeric(right)):
        return bool(_ORDERINGS[type(test)](left, right))
    return bool(_ORDERINGS[type(test)](number(left), number(right)))
