"""A first routine for a run, made with no model: its programs, with the values of its request as parameters."""

import ast
import keyword
import textwrap
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from planrail._json import as_text
from planrail.language.dates import ISO, dates_in
from planrail.language.numbers import figures_in
from planrail.language.words import find_whole, fold, words
from planrail.learning.recording import Recording
from planrail.routines.definition import PLACEHOLDER, Definition
from planrail.routines.parameters import as_python
from planrail.routines.saving import free_name

_NAME_WORDS = 6
_MAX_REQUEST_CHARS = 1000


@dataclass(frozen=True)
class _Value:
    """A value of the request that the program used."""

    name: str
    annotation: str
    value: Any
    span: tuple[int, int]


def draft_routine(recording: Recording, taken: Collection[str] = ()) -> str | None:
    """The source, or `None` if no program did the run's work. Its name is not among `taken`."""
    writers = {call.tool for call in recording.writes} | {name for name, _ in recording.routines}
    statements = _needed(list(_statements(recording, writers)), writers)
    if not statements or len(recording.task) > _MAX_REQUEST_CHARS:
        return None
    task = " ".join(recording.task.split())
    lifter = _Lifter(task, recording, statements)
    body = [lifter.visit(each) for each in statements]
    body = [_Wording(list(lifter.values.values())).visit(each) for each in body]
    values = sorted(lifter.values.values(), key=lambda each: each.span)
    summary = _with_placeholders(task, values)
    name = _name_for(summary, recording, {*taken, *lifter.names})
    call = f"{name}({', '.join(f'{each.name}={as_python(each.value)}' for each in values)})"
    docstring = _escaped(f"{summary}\n\nExamples:\n    {task}\n    >>> {call}\n")
    function = ast.parse(f"def {name}({', '.join(f'{each.name}: {each.annotation}' for each in values)}): pass")
    assert isinstance(function.body[0], ast.FunctionDef)
    function.body[0].body = body
    heading, code = ast.unparse(ast.fix_missing_locations(function)).split("\n", 1)
    quoted = textwrap.indent(f'"""{docstring}"""', "    ")
    return f"{heading}\n{quoted}\n{code}\n"


def with_example(routine: Definition, request: str, args: Mapping[str, Any]) -> str:
    """The routine's source, with one more example."""
    request = " ".join(request.split())
    if any(each.request == request for each in routine.examples):
        return routine.source
    function = ast.parse(routine.source).body[-1]
    assert isinstance(function, ast.FunctionDef)
    docstring = function.body[0]
    lines = routine.source.split("\n")
    last = (docstring.end_lineno or docstring.lineno) - 1
    written = lines[last].rstrip()
    before = written[:-3].rstrip()
    quotes = written[-3:]
    example = _escaped(f"    {request}\n    >>> {routine.write_call(args)}\n")
    added = textwrap.indent(
        ("" if routine.examples else "\nExamples:\n") + example + quotes, " " * docstring.col_offset
    )
    lines[last] = f"{before}\n{added}" if before else added
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"""', '\\"\\"\\"')


def _statements(recording: Recording, writers: Collection[str]) -> Iterator[ast.stmt]:
    """What ran of each program. One that was declined ran up to its first write."""
    for program in recording.programs:
        try:
            body = ast.parse(program.source).body
        except SyntaxError:
            continue
        for statement in body:
            if program.failed_at and (statement.end_lineno or 0) >= program.failed_at:
                break
            if program.failed_at == 0 and _names(statement, ast.Load) & set(writers):
                break
            yield statement


def _needed(statements: list[ast.stmt], writers: Collection[str]) -> list[ast.stmt]:
    """The statements that lead to a write or to the answer, with that answer returned."""
    statements = [_Answers().visit(each) for each in statements]
    if not writers and statements and not any(isinstance(each, ast.Return) for each in ast.walk(statements[-1])):
        statements += _returning(statements[-1])
    kept: list[ast.stmt] = []
    wanted = set(writers)
    for statement in reversed(statements):
        read = _names(statement, ast.Load)
        is_lookup = isinstance(statement, ast.Assign) and all(isinstance(each, ast.Name) for each in statement.targets)
        is_print = isinstance(statement, ast.Expr) and "print" in read
        is_idle = (is_lookup or is_print) and not (read & set(writers) or _names(statement, ast.Store) & wanted)
        if not is_idle:
            kept.append(statement)
            wanted |= read
    return kept[::-1]


def _returning(last: ast.stmt) -> list[ast.stmt]:
    """What a program that has no answer showed the model in the end."""
    match last:
        case ast.Assign([ast.Name(name)]):
            return [ast.Return(ast.Name(name, ast.Load()))]
        case ast.Expr(ast.Call(ast.Name("print"), [shown])) | ast.Expr(shown):
            return [ast.Return(shown)]
    return []


def _names(node: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {each.id for each in ast.walk(node) if isinstance(each, ast.Name) and isinstance(each.ctx, context)}


class _Answers(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        return node

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        match node.value:
            case ast.Call(ast.Name("answer"), [value]):
                return ast.Return(value)
        return node


class _Lifter(ast.NodeTransformer):
    """Replaces each literal that the request gives with a parameter."""

    def __init__(self, task: str, recording: Recording, statements: Sequence[ast.stmt]) -> None:
        self.values: dict[tuple[int, int], _Value] = {}
        """By where each stands in the request."""
        self.names = {name for each in statements for kind in (ast.Load, ast.Store) for name in _names(each, kind)}
        self._task = task
        self._now: datetime = recording.now
        passed = (each for call in recording.calls for each in call.args.items())
        self._parameters = {value: name for name, value in passed if isinstance(value, str | int | float)}
        self._field = ""
        """That with which the literal at hand is compared."""

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.value = self.visit(node.value)
        return node

    def visit_Dict(self, node: ast.Dict) -> ast.AST:
        node.values = [self.visit(each) for each in node.values]
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if isinstance(node.func, ast.Attribute) and node.func.attr == "get":
            node.func = self.visit(node.func)
            return node
        return self.generic_visit(node)

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        node.values = [each if isinstance(each, ast.Constant) else self.visit(each) for each in node.values]
        return node

    def visit_Compare(self, node: ast.Compare) -> ast.AST:
        fields = [each.slice for each in ast.walk(node) if isinstance(each, ast.Subscript)]
        self._field = next((str(each.value) for each in fields if isinstance(each, ast.Constant)), "")
        self.generic_visit(node)
        self._field = ""
        return node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        value = node.value
        if isinstance(value, str) and ISO.fullmatch(value):
            return self._day(value) or node
        if isinstance(value, str) and len(value) > 1 and any(map(str.isalnum, value)):
            start = _start_of(fold(value), fold(self._task))
            return node if start < 0 else self._parameter(value, "str", (start, start + len(value)))
        if type(value) in (int, float) and (value not in (0, 1) or value in self._parameters):
            spans = [each.span for each in figures_in(self._task) if float(each.value) == value and not each.embedded]
            return self._parameter(value, type(value).__name__, spans[0]) if spans else node
        return node

    def _day(self, moment: str) -> ast.expr | None:
        day = moment[:10]
        rest = moment[10:]
        mentions = [each for each in dates_in(self._task, self._now) if each.has_date and day in map(str, each.days)]
        if mentions:
            code = self._parameter(day, "date", mentions[0].span).id
        elif day == f"{self._now:%Y-%m-%d}":
            code = "date.today()"
        else:
            return None
        return ast.parse(f'f"{{{code}}}{rest}"' if rest else f"str({code})", mode="eval").body

    def _parameter(self, value: Any, annotation: str, span: tuple[int, int]) -> ast.Name:
        if span not in self.values:
            wanted = "day" if annotation == "date" else self._parameters.get(value) or self._field
            wanted = wanted if wanted.isidentifier() and not keyword.iskeyword(wanted) else "value"
            self.values[span] = _Value(free_name(wanted, self.names), annotation, value, span)
            self.names.add(self.values[span].name)
        return ast.Name(self.values[span].name, ast.Load())


class _Wording(ast.NodeTransformer):
    """Puts the parameters into the sentences that hold their values, such as the answer."""

    def __init__(self, values: Sequence[_Value]) -> None:
        self._values = values

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        node.value = self.visit(node.value)
        return node

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        return node

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        return ast.JoinedStr([part for each in node.values for part in self._parts(each)])

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        parts = self._parts(node)
        return ast.JoinedStr(parts) if len(parts) > 1 else node

    def _parts(self, node: ast.expr) -> list[ast.expr]:
        if not (isinstance(node, ast.Constant) and isinstance(text := node.value, str)):
            return [node]
        for each in self._values:
            written = as_text(each.value)
            start = find_whole(written, text, joiners=".:-")
            if start >= 0 and written != text:
                before = self._parts(ast.Constant(text[:start]))
                after = self._parts(ast.Constant(text[start + len(written) :]))
                return [*before, ast.FormattedValue(ast.Name(each.name, ast.Load()), -1), *after]
        return [node]


def _start_of(value: str, text: str) -> int:
    """Where a value starts a word of the text, as "rose" does in "roses"."""
    start = text.find(value)
    while start > 0 and text[start - 1].isascii() and text[start - 1].isalnum():
        start = text.find(value, start + 1)
    return start


def _with_placeholders(task: str, values: Sequence[_Value]) -> str:
    parts = []
    position = 0
    plain = task.replace("{", "(").replace("}", ")")
    for each in values:
        if each.span[0] >= position:
            parts += [plain[position : each.span[0]], f"{{{each.name}}}"]
            position = each.span[1]
    return "".join(parts) + plain[position:]


def _name_for(summary: str, recording: Recording, taken: Collection[str]) -> str:
    said = [each for each in words(PLACEHOLDER.sub(" ", summary)) if each.isascii() and each.isalpha() and each != "s"]
    if len(said) < 2:
        said = ["run", *words((recording.writes or recording.calls)[-1].tool if recording.calls else "program")]
    return free_name("_".join(said[:_NAME_WORDS]), taken)
