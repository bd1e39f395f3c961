"""Joins a program with the routines that it calls, so that they are rehearsed and approved as one."""

import ast
from dataclasses import dataclass

from planrail.routines.definition import Definition
from planrail.routines.library import Library
from planrail.sandbox.compiler import parse

PRESET = ("date", "datetime", "timedelta")
"""What a routine has without importing it."""


@dataclass(frozen=True)
class Linked:
    text: str
    """The program, and after it the source of each routine. It is what people read, and what lines count in."""
    tree: ast.Module
    """What runs. `name(...)` asks the host to check a routine's arguments, and the routine is given the result."""
    own: ast.Module
    """The part of `tree` that is the program's own."""
    spans: dict[str, range]
    """The lines of each routine."""


def routines_of(source: str, library: Library) -> list[Definition]:
    """Those that a program uses, with those that they use. Raises `ProgramError` if it is not Python."""
    nodes = list(ast.walk(parse(source))) if library else []
    used = [each.id for each in nodes if isinstance(each, ast.Name) and isinstance(each.ctx, ast.Load)]
    return library.reached_from(used)


def link(source: str, routines: list[Definition]) -> Linked:
    """Raises `ProgramError` if the program is not Python."""
    names = {each.name for each in routines}
    program = _CallRewriter(names).visit(parse(source)) if names else parse(source)
    text = source
    spans: dict[str, range] = {}
    definitions: list[ast.stmt] = []
    for routine in routines:
        text = text.rstrip("\n") + "\n\n\n"
        offset = text.count("\n")
        text += routine.source
        spans[routine.name] = range(offset + 1, text.count("\n") + 1)
        definitions += _enclosed(routine, ast.increment_lineno(ast.parse(routine.source), offset), names)
    return Linked(text, ast.Module([*definitions, *program.body], []), program, spans)


def _body_of(name: str) -> str:
    return f"_routine_{name}"


def _enclosed(routine: Definition, tree: ast.Module, names: set[str]) -> list[ast.stmt]:
    """The routine inside a function, so that its helpers and the program's variables cannot replace each other."""
    statements = _CallRewriter(names).visit(tree).body
    statements[-1].name = "_routine"
    presets = [name for name in PRESET if name in routine.needs]
    imports = f"from datetime import {', '.join(presets)}" if presets else "pass"
    body = _body_of(routine.name)
    frame = ast.parse(f"def {body}():\n    {imports}\n    return _routine\n{body} = {body}()").body
    for node in (each for statement in frame for each in ast.walk(statement)):
        ast.copy_location(node, statements[-1])
    assert isinstance(frame[0], ast.FunctionDef)
    frame[0].body[1:1] = statements
    return frame


class _CallRewriter(ast.NodeTransformer):
    def __init__(self, names: set[str]) -> None:
        self._names = names

    def visit_Call(self, node: ast.Call) -> ast.AST:
        if not (isinstance(node.func, ast.Name) and node.func.id in self._names):
            return self.generic_visit(node)
        node.args = [self.visit(each) for each in node.args]
        node.keywords = [self.visit(each) for each in node.keywords]
        call = ast.Call(ast.Name(_body_of(node.func.id), ast.Load()), [], [ast.keyword(None, node)])
        return ast.fix_missing_locations(ast.copy_location(call, node))

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self._names or not isinstance(node.ctx, ast.Load):
            return node
        code = f"lambda *args, **kwargs: {_body_of(node.id)}(**{node.id}(*args, **kwargs))"
        function = ast.parse(code, mode="eval").body
        for each in ast.walk(function):
            ast.copy_location(each, node)
        return function
