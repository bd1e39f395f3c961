"""Prepares a program for the sandbox: calls go to the host with their line, and arithmetic on money is exact."""

import ast
from collections.abc import Collection
from copy import copy, deepcopy
from dataclasses import dataclass

_OWN_MODULES = ("calendar", "heapq", "io", "operator")
_STAND_INS = {"collections.OrderedDict": "__dict", "math.fsum": "__sum", "sys.exit": "__exit"}

MAX_SOURCE_CHARS = 100_000
BUILT_IN = ("answer", "ask", "find_tools", "print")
SHOW = "<show>"
"""The call that hands the host the value of a program's last expression."""
SLEEP = "<sleep>"

_UNWATCHED = ast.Break | ast.Continue | ast.FunctionDef | ast.Global | ast.Nonlocal | ast.Pass | ast.Try
_SIGNS = {ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%", ast.Pow: "**"}


class Idioms(ast.NodeTransformer):
    """Rewrites everyday Python that the interpreter lacks, or would run differently, in terms of prelude.txt.

    It runs after `_Rewriter`, so `a.b` is already `__field(a, "b")`.
    """

    def __init__(self, functions: set[str], tree: ast.Module) -> None:
        self._functions, self._used = functions, _names_in(tree, ast.Load)
        self._own = _names_in(tree, ast.Store) | _parameters_in(tree)
        self._own |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        return [ast.copy_location(self._import(node, alias), node) for alias in node.names]

    visit_ImportFrom = visit_Import

    def _import(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> ast.stmt:
        name = alias.asname or alias.name.partition(".")[0]
        path = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        if path.startswith("__future__.") or (name in self._functions and "." in path):
            return ast.Pass()
        statement = copy(node)
        statement.names = [alias]
        if path in _STAND_INS or (path.partition(".")[0] in _OWN_MODULES and name in self._used):
            return ast.Assign([ast.Name(name, ast.Store())], _expression(_STAND_INS.get(path, f"__{path}")))
        if name in {*self._used, "*"}:
            return statement
        return ast.Try([statement], [ast.ExceptHandler(ast.Name("ImportError"), None, [ast.Pass()])], [], [])

    def visit_Delete(self, node: ast.Delete) -> ast.AST:
        self.generic_visit(node)
        items = [each for each in node.targets if isinstance(each, ast.Subscript)]
        if len(items) < len(node.targets) or any(isinstance(each.slice, ast.Slice) for each in items):
            return node
        pops: list[ast.expr] = [ast.Call(ast.Attribute(each.value, "pop"), [each.slice], []) for each in items]
        return ast.copy_location(ast.Expr(ast.Tuple(pops)), node)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.value, ast.GeneratorExp):  # So that `next` moves on.
            node.value = _call_of("__iter", node.value)
        return node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        match node.exc:
            case ast.Call(ast.Name("SystemExit"), [ast.Constant(int())]):  # The interpreter takes only a text.
                node.exc = ast.Name("SystemExit")
        return self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        self.generic_visit(node)
        for each in node.keywords:
            each.value = self._as_function(each.value) if each.arg == "key" and self._sorts(node) else each.value
        match node.func, node.args:
            case ast.Name("map" | "filter"), [function, _]:
                node.args[0] = self._as_function(function)
            case ast.Name("next" | "any" | "all" as name), [ast.GeneratorExp() as values, *_] if name not in self._own:
                node.args[0] = _until_decided(name, values)
            case ast.Attribute(ast.Name("str"), method), [text, *rest] if "str" not in self._own:
                node.func, node.args = ast.Attribute(text, method), rest
            case ast.Attribute(ast.Name(module), name), _ if f"{module}.{name}" in _STAND_INS:
                node.func = _expression(_STAND_INS[f"{module}.{name}"])
        return node

    @staticmethod
    def _sorts(call: ast.Call) -> bool:
        name = getattr(call.func, "id", None) or getattr(call.func, "attr", None)
        return name in ("groupby", "max", "min", "nlargest", "nsmallest", "sort", "sorted")

    def _as_function(self, node: ast.expr) -> ast.expr:
        """Wrap a method in a lambda, since Monty cannot pass one as a value, as in `key=totals.get`."""
        match node:
            case ast.Call(ast.Name("__field"), [holder, ast.Constant(str() as method)]):
                call = ast.Call(ast.Attribute(holder, method), [ast.Name("__value")], [])
                return _lambda("__value", self.visit(call))
        return node


def _until_decided(function: str, values: ast.GeneratorExp) -> ast.expr:
    """The first item that settles `next`, `any` or `all`, if any does. The calls of later items must not be made."""
    for each in values.generators:
        each.ifs.insert(0, _expression("not __found"))
    if function != "next":
        values.generators[-1].ifs.append(values.elt if function == "any" else ast.UnaryOp(ast.Not(), values.elt))
        values.elt = ast.Constant(function == "any")
    keep = ast.Call(_expression("__found.append"), [values.elt], [])
    return _call_of("__first", _lambda("__found", ast.ListComp(keep, values.generators)))


def _names_in(tree: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def _parameters_in(tree: ast.AST) -> set[str]:
    return {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}


def _call_of(name: str, *args: ast.expr, keywords: Collection[ast.keyword] = ()) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), list(keywords))


def _expression(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def _lambda(parameters: str, body: ast.expr) -> ast.expr:
    function = _expression(f"lambda {parameters}: None")
    assert isinstance(function, ast.Lambda)
    function.body = body
    return function


class ProgramError(Exception):
    """A mistake in a program, for its author to fix."""

    def __init__(self, message: str, line: int | None = None, *, code: str = "mistake") -> None:
        """`code` is that of the tool's error, where a call failed."""
        super().__init__(message)
        self.line, self.code = line, code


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
        functions = {*tools, *BUILT_IN}
        rewriter = _Rewriter(functions, tree, sites)
        changed = rewriter.visit(deepcopy(tree))
        rewriter.show_last_value(tree, changed)
        changed = _Watcher().visit(ast.fix_missing_locations(Idioms(functions, tree).visit(changed)))
        code = ast.unparse(changed)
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


class _Rewriter(ast.NodeTransformer):
    """Sends calls to the host, and makes arithmetic exact."""

    def __init__(self, functions: set[str], tree: ast.Module, sites: list[Site]) -> None:
        self._functions, self._sites = functions, sites
        self._assigned = _names_in(tree, ast.Store)

    def _site(self, site: Site) -> ast.Constant:
        self._sites.append(site)
        return ast.Constant(len(self._sites) - 1)

    def show_last_value(self, original: ast.Module, changed: ast.Module) -> None:
        """Show the value of a final expression, as a notebook does."""
        match original.body[-1:], changed.body[-1:]:
            case [ast.Expr(written)], [ast.Expr() as last]:
                last.value = _call_of("__call", self._site(Site(SHOW, written.lineno, (written,))), last.value)

    def visit_Call(self, node: ast.Call) -> ast.AST:
        callee = node.func
        # So `today = today()` does not put the tool out of reach.
        function = callee.id if isinstance(callee, ast.Name) and callee.id in self._functions else None
        written = deepcopy((*node.args, *(each.value for each in node.keywords))) if function else ()
        node.args = [self.visit(each) for each in node.args]
        node.keywords = [self.visit(each) for each in node.keywords]
        if function:
            return _call_of(
                "__call", self._site(Site(function, node.lineno, written)), *node.args, keywords=node.keywords
            )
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
        return _expression(f"lambda *args, **kwargs: __call({site!r}, *args, **kwargs)")

    def visit_FunctionDef(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        if node.name in self._functions:
            raise ProgramError(f"{node.name} exists already. Call it, and do not define it.", node.lineno)
        return self.visit_Lambda(node)

    visit_AsyncFunctionDef = visit_FunctionDef

    def visit_Lambda(self, node: ast.Lambda | ast.FunctionDef | ast.AsyncFunctionDef) -> ast.AST:
        outside, self._functions = self._functions, self._functions - _parameters_in(node.args)
        self.generic_visit(node)
        self._functions = outside
        return node

    def visit_Await(self, node: ast.Await) -> ast.AST:
        raise ProgramError("Tools are plain functions here. Call them without await.", node.lineno)

    def visit_MatchValue(self, node: ast.MatchValue) -> ast.AST:
        return node  # A pattern cannot hold a call.

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self.generic_visit(node)
        return _call_of("__field", node.value, ast.Constant(node.attr)) if isinstance(node.ctx, ast.Load) else node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        match node:
            case ast.Subscript(holder, ast.Constant(str()) as name, ast.Load()):
                return _call_of("__item", holder, name)
        return node

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        sign = _SIGNS.get(type(node.op))
        return _call_of("__exact", node.left, ast.Constant(sign), node.right) if sign else node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        if type(node.op) not in _SIGNS:
            return node
        sign = ast.Constant(_SIGNS[type(node.op)])
        match node.target:
            case ast.Subscript(holder, key) if not isinstance(key, ast.Slice):
                return ast.copy_location(ast.Expr(_call_of("__update_item", holder, key, sign, node.value)), node)
            case ast.Name() | ast.Attribute(ast.Name()):  # These can be evaluated twice.
                value = _call_of("__exact_in_place", deepcopy(node.target), sign, node.value)
                return ast.copy_location(ast.Assign([node.target], value), node)
        return node


class _Watcher(ast.NodeTransformer):
    """Has each statement report its line when it fails, since the interpreter loses that at any `try`.

    A rehearsal passes over a statement that cannot work without a write's result, such as `json.dumps(sent)`.
    """

    def visit(self, node: ast.AST) -> ast.AST:
        if isinstance(node, ast.ClassDef | ast.expr):
            return node
        has_elif = isinstance(node, ast.If) and [type(each) for each in node.orelse] == [ast.If]
        self.generic_visit(node)
        match node:
            case ast.If(orelse=[ast.Try(body)]) if has_elif:  # A long chain would nest too deeply.
                node.orelse = body
        if not isinstance(node, ast.stmt) or isinstance(node, _UNWATCHED):
            return node
        is_simple = isinstance(node, ast.Assign | ast.Expr)
        names = sorted(name for each in getattr(node, "targets", ()) for name in _names_in(each, ast.Store))
        handling = f"if not __passes_over(__error, {node.lineno}, {is_simple}): raise\n"
        handling += " = ".join([*names, "__Pending()"])
        handler = ast.ExceptHandler(ast.Name("Exception"), "__error", ast.parse(handling).body)
        for part in ast.walk(handler):
            ast.copy_location(part, node)
        return ast.copy_location(ast.Try([node], [handler], [], []), node)
