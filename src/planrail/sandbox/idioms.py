"""Puts everyday Python that the interpreter lacks, or would run differently, in terms of prelude.txt."""

import ast
from collections.abc import Collection
from copy import copy

_OWN_MODULES = ("calendar", "heapq", "io", "operator")
_STAND_INS = {"collections.OrderedDict": "__dict", "math.fsum": "__sum", "sys.exit": "__exit"}


class Idioms(ast.NodeTransformer):
    """It runs after the compiler has sent calls to the host, so `a.b` is already `__field(a, "b")`."""

    def __init__(self, functions: set[str], tree: ast.Module) -> None:
        self._functions, self._used = functions, names_in(tree, ast.Load)
        self._own = names_in(tree, ast.Store) | parameters_in(tree)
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
            return ast.Assign([ast.Name(name, ast.Store())], expression(_STAND_INS.get(path, f"__{path}")))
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
            node.value = call_of("__iter", node.value)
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
                node.func = expression(_STAND_INS[f"{module}.{name}"])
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
        each.ifs.insert(0, expression("not __found"))
    if function != "next":
        values.generators[-1].ifs.append(values.elt if function == "any" else ast.UnaryOp(ast.Not(), values.elt))
        values.elt = ast.Constant(function == "any")
    keep = ast.Call(expression("__found.append"), [values.elt], [])
    return call_of("__first", _lambda("__found", ast.ListComp(keep, values.generators)))


def names_in(tree: ast.AST, context: type[ast.expr_context]) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, context)}


def parameters_in(tree: ast.AST) -> set[str]:
    return {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}


def call_of(name: str, *args: ast.expr, keywords: Collection[ast.keyword] = ()) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), list(args), list(keywords))


def expression(code: str) -> ast.expr:
    return ast.parse(code, mode="eval").body


def _lambda(parameters: str, body: ast.expr) -> ast.expr:
    function = expression(f"lambda {parameters}: None")
    assert isinstance(function, ast.Lambda)
    function.body = body
    return function
