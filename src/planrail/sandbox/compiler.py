"""Prepares a program for the sandbox: calls go to the host with their line, and arithmetic on money is exact."""

import ast
from collections.abc import Collection
from copy import deepcopy
from dataclasses import dataclass

MAX_SOURCE_CHARS = 100_000
BUILT_IN = ("answer", "ask", "find_tools", "print")
SHOW = "<show>"
"""The call that hands the host the value of a program's last expression."""

_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"}


class ProgramError(Exception):
    """A mistake in a program, for its author to mend."""

    def __init__(self, message: str, line: int | None = None) -> None:
        super().__init__(message)
        self.line = line


@dataclass(frozen=True)
class Site:
    """A place where a program calls a tool or one of `BUILT_IN`."""

    function: str
    line: int
    arguments: tuple[ast.expr, ...]


@dataclass(frozen=True)
class Compiled:
    tree: ast.Module
    """As the model wrote it."""
    code: str
    lines: dict[int, int]
    """From a line of `code` to the line that the model wrote."""


def parse(source: str) -> ast.Module:
    if len(source) > MAX_SOURCE_CHARS:
        raise ProgramError(f"The program is over {MAX_SOURCE_CHARS:,} characters. Write a shorter one.")
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise ProgramError(f"SyntaxError: {error.msg}", error.lineno) from error
    except (ValueError, RecursionError, MemoryError) as error:
        raise ProgramError("The program is nested too deeply, or is not text. Write a simpler one.") from error


def compile_program(source: str, tools: Collection[str], sites: list[Site]) -> Compiled:
    """Adds the program's calls to `sites`, by whose index the code names them."""
    tree = parse(source)
    try:
        rewriter = _Rewriter({*tools, *BUILT_IN}, _assigned(tree), sites)
        changed = rewriter.visit(deepcopy(tree))
        rewriter.show_last_value(tree, changed)
        code = ast.unparse(ast.fix_missing_locations(changed))
        pairs = zip(_statements(ast.parse(code)), _statements(changed), strict=True)
    except (ValueError, RecursionError, SyntaxError) as error:
        raise ProgramError("The program is nested too deeply. Write a simpler one.") from error
    return Compiled(tree, code, {new.lineno: old.lineno for new, old in pairs})


def compile_variable(name: str, sites: list[Site]) -> Compiled:
    """A program that shows one variable, even if a tool has its name."""
    sites.append(Site(SHOW, 1, (ast.Name(name),)))
    return Compiled(ast.Module([], []), f"__call({len(sites) - 1}, {name})", {})


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _assigned(tree: ast.AST) -> set[str]:
    nodes = list(ast.walk(tree))
    stored = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    return stored | {node.arg for node in nodes if isinstance(node, ast.arg)}


def _call(name: str, *args: ast.expr, keywords: Collection[ast.keyword] = ()) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), list(keywords))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, functions: set[str], assigned: set[str], sites: list[Site]) -> None:
        self._functions, self._assigned, self._sites = functions, assigned, sites

    def _site(self, site: Site) -> ast.Constant:
        self._sites.append(site)
        return ast.Constant(len(self._sites) - 1)

    def show_last_value(self, original: ast.Module, changed: ast.Module) -> None:
        """As a notebook does."""
        match original.body[-1:], changed.body[-1:]:
            case [ast.Expr(written)], [ast.Expr() as last]:
                last.value = _call("__call", self._site(Site(SHOW, written.lineno, (written,))), last.value)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        written = deepcopy((*node.args, *(each.value for each in node.keywords)))
        callee = node.func
        node.args = [self.visit(each) for each in node.args]
        node.keywords = [self.visit(each) for each in node.keywords]
        # So `today = today()` does not put the tool out of reach.
        if isinstance(callee, ast.Name) and callee.id in self._functions:
            site = self._site(Site(callee.id, node.lineno, written))
            return _call("__call", site, *node.args, keywords=node.keywords)
        if isinstance(callee, ast.Attribute):
            callee.value = self.visit(callee.value)
        else:
            node.func = self.visit(callee)
        return node

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id.startswith("__") and not node.id.endswith("__"):
            raise ProgramError(f"Names that start with two underscores are reserved: {node.id}", node.lineno)
        if node.id not in self._functions or node.id in self._assigned:
            return node
        site = self._site(Site(node.id, node.lineno, ())).value
        return ast.parse(f"lambda *args, **kwargs: __call({site!r}, *args, **kwargs)", mode="eval").body

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:
        if node.name in self._functions:
            raise ProgramError(f"{node.name} exists already. Call it, and do not define it.", node.lineno)
        return self.generic_visit(node)

    def visit_Await(self, node: ast.Await) -> ast.AST:
        raise ProgramError("Tools are plain functions here. Call them without await.", node.lineno)

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node  # A pattern cannot hold a call.

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        if getattr(node.value, "id", "") == "str":  # The interpreter has no unbound methods, as in `key=str.lower`.
            return ast.parse(f"lambda text: text.{node.attr}()", mode="eval").body
        self.generic_visit(node)
        return _call("__field", node.value, ast.Constant(node.attr)) if isinstance(node.ctx, ast.Load) else node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        sign = _SIGNS.get(type(node.op))
        return _call("__exact", node.left, ast.Constant(sign), node.right) if sign else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        # The target is evaluated twice below, so one that holds a call keeps Python's own arithmetic.
        is_plain = not any(isinstance(part, ast.Call | ast.NamedExpr) for part in ast.walk(node.target))
        self.generic_visit(node)
        if not is_plain or (sign := _SIGNS.get(type(node.op))) is None:
            return node
        value = _call("__exact_in_place", deepcopy(node.target), ast.Constant(sign), node.value)
        return ast.copy_location(ast.Assign([node.target], value), node)
