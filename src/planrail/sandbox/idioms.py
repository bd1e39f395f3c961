"""Rewrites everyday Python that Monty lacks, or would run differently, in terms of the prelude. Or refuses it."""

import ast
from collections import Counter
from copy import copy

from planrail.sandbox.syntax import ProgramError, call_of, expression, lambda_of, name_of, names_in, parameters_in

_OWN_MODULES = ("calendar", "heapq", "io", "operator", "re")
_MONTY_MODULES = "collections copy csv dataclasses datetime decimal functools itertools json math random statistics"
MODULES = sorted([*_OWN_MODULES, *_MONTY_MODULES.split(), "time", "typing"])
"""Those that a program can import."""
_STAND_INS = {
    "collections.OrderedDict": "__dict",
    "itertools.groupby": "__groupby",
    "math.fsum": "__sum",
    "statistics.mean": "__mean",
    "sys.exit": "__exit",
    "time.strptime": "__date_method(__time_module, 'strptime')",
}
DATE_METHODS = ("fromisocalendar", "fromisoformat", "fromordinal", "isocalendar", "strptime", "timetuple", "toordinal")
"""Those that CPython runs for the program."""
_READ_ALL = {"Counter", "deque", "dict", "frozenset", "list", "max", "min", "set", "sorted", "sum", "tuple"}
_READ_ALL |= {"fmean", "fsum", "mean", "median", "nlargest", "nsmallest", "prod", "stdev"}
"""Functions that read an iterator to its end at once. So do the methods below."""
_METHODS_READ_ALL = (_READ_ALL - {"max", "min", "set", "sum"}) | {"fromkeys", "join", "writerows"}
_OWN_FUNCTIONS = ("max", "min", "sorted", "sum")
_TAKE_A_KEY = ("groupby", "max", "min", "nlargest", "nsmallest", "sort", "sorted")
_SPECIAL_METHODS = "call contains enter eq exit getitem hash init iter next post_init repr setitem str"
"""Those that Monty calls. It passes over the others, so an object with `__len__` would always be true."""


class Idioms(ast.NodeTransformer):
    """It runs after the calls are rewritten, so `a.b` is already `__field(a, "b")`."""

    def __init__(self, functions: set[str], tree: ast.Module) -> None:
        self._functions = functions
        self._reads = _reads_in(tree)
        self._own = names_in(tree, ast.Store) | parameters_in(tree)
        self._own |= {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        aliases = [node for node in ast.walk(tree) if isinstance(node, ast.alias)]
        self._timedeltas = {"timedelta", *(each.asname for each in aliases if each.name == "timedelta" and each.asname)}
        _refuse_quoted_decimals(tree)

    def visit_Import(self, node: ast.Import | ast.ImportFrom) -> list[ast.stmt]:
        return [ast.copy_location(self._import(node, alias), node) for alias in node.names]

    visit_ImportFrom = visit_Import

    def _import(self, node: ast.Import | ast.ImportFrom, alias: ast.alias) -> ast.stmt:
        name = alias.asname or alias.name.partition(".")[0]
        path = f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        is_own = path.partition(".")[0] in _OWN_MODULES
        if path.startswith("__future__.") or (name in self._functions and "." in path):
            return ast.Pass()
        if is_own and name == "*":
            raise ProgramError(f"Import by name what you need: {path} does not work in the sandbox.", node.lineno)
        single = copy(node)
        single.names = [alias]
        statement: ast.stmt = single
        if path in _STAND_INS or is_own:
            statement = ast.Assign([ast.Name(name, ast.Store())], expression(_STAND_INS.get(path, f"__{path}")))
        if name in self._reads or name == "*":
            return statement
        missing = expression("(AttributeError, ImportError)")  # It is not used, so it need not exist.
        return ast.Try([statement], [ast.ExceptHandler(missing, "__missing", [ast.Pass()])], [], [])

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        for each in node.body:
            is_special = isinstance(each, ast.FunctionDef) and each.name.startswith("__") and each.name.endswith("__")
            if is_special and (name := getattr(each, "name", "")).strip("_") not in _SPECIAL_METHODS.split():
                raise ProgramError(f"The sandbox never calls {name}. Write a plain method or a key.", each.lineno)
        return self.generic_visit(node)

    def visit_Delete(self, node: ast.Delete) -> ast.AST:
        self.generic_visit(node)
        items = [each for each in node.targets if isinstance(each, ast.Subscript)]
        if len(items) < len(node.targets) or any(isinstance(each.slice, ast.Slice) for each in items):
            return node
        pops: list[ast.expr] = [ast.Call(ast.Attribute(each.value, "pop"), [each.slice], []) for each in items]
        return ast.copy_location(ast.Expr(ast.Tuple(pops)), node)

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        match node.exc:
            case ast.Call(ast.Name("SystemExit"), [ast.Constant(int())]):  # The interpreter takes only a text.
                node.exc = ast.Name("SystemExit", ast.Load())
            case ast.Call(ast.Name("ValueError")):
                node.exc = call_of("__raising", node.exc)
        return self.generic_visit(node)

    def visit_Starred(self, node: ast.Starred) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Load):
            node.value = call_of("__drained", node.value)
        return node

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        self.generic_visit(node)
        match node.targets:
            case [ast.Tuple() | ast.List()] if not isinstance(node.value, ast.Tuple):
                node.value = call_of("__drained", node.value)
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.AST:
        bound = {each.target.id for each in ast.walk(node) if isinstance(each, ast.NamedExpr)}
        inside = _reads_in(node) if bound else Counter()
        if leaked := sorted(name for name in bound if self._reads[name] > inside[name]):
            problem = f"{leaked[0]} is set with := in a generator expression, and used outside it. Write a for loop."
            raise ProgramError(problem, node.lineno)
        self.generic_visit(node)
        return _lazy(node.elt, node.generators)

    def visit_FormattedValue(self, node: ast.FormattedValue) -> ast.AST:
        self.generic_visit(node)
        parts = getattr(node.format_spec, "values", ())
        if node.conversion == -1 and any(isinstance(each, ast.Constant) and each.value for each in parts):
            node.value = call_of("__formattable", node.value)
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        name = name_of(node.func)
        is_method = isinstance(node.func, ast.Attribute)
        reads_all = name in _METHODS_READ_ALL if is_method else name in _READ_ALL and name not in self._own
        match node.args:
            case [ast.GeneratorExp(value, loops)] if reads_all:
                node.args = [ast.copy_location(ast.ListComp(value, loops), node)]
            case [first, *rest] if reads_all and not isinstance(first, ast.Starred) and name not in _OWN_FUNCTIONS:
                node.args = [call_of("__drained", first), *rest]
            case [values] if is_method and name in ("extend", "update") and not isinstance(values, ast.Starred):
                assert isinstance(node.func, ast.Attribute)
                if not node.keywords:
                    return call_of(f"__{name}", self.visit(node.func.value), self.visit(values))
        self.generic_visit(node)
        for each in node.keywords:
            if each.arg == "key" and name in _TAKE_A_KEY:
                each.value = self._as_function(each.value)
        match node.func, node.args:
            case ast.Name("map" | "filter"), [function, _]:
                node.args[0] = self._as_function(function)
            case ast.Attribute(ast.Name("str"), method), [text, *rest] if "str" not in self._own:
                node.func = ast.Attribute(text, method)
                node.args = rest
            case ast.Attribute(ast.Name(module), method), _ if f"{module}.{method}" in _STAND_INS:
                node.func = expression(_STAND_INS[f"{module}.{method}"])
            case ast.Attribute(values, "sort"), [] if node.keywords:
                return call_of("__sort", values, keywords=node.keywords)
            case ast.Attribute(owner, method), _ if method in DATE_METHODS:
                node.func = call_of("__date_method", owner, ast.Constant(method))
            case ast.Attribute(owner, "groups"), _ if node.args or node.keywords:
                return call_of("__groups", owner, *node.args, keywords=node.keywords)
            case ast.Attribute(owner, "start" | "end" | "span"), [group] if _is_plain_call(node):
                by_number = f"__match.{name}(__group_number(__match, __group))"
                return ast.Call(lambda_of("__match, __group", expression(by_number)), [owner, group], [])
            case ast.Name() | ast.Attribute(), _ if name in self._timedeltas:
                return call_of("__span_of", node.func, *node.args, keywords=node.keywords)
        return node

    def _as_function(self, node: ast.expr) -> ast.expr:
        """Wrap a method in a lambda, since Monty cannot pass one as a value, as in `key=totals.get`."""
        match node:
            case ast.Call(ast.Name("__field"), [ast.Name("str") as holder, ast.Constant(str() as method)]):
                return lambda_of("__value", self._method_call(holder, method))
            case ast.Call(ast.Name("__field"), [holder, ast.Constant(str() as method)]):
                function = lambda_of("__value", self._method_call(ast.Name("__holder", ast.Load()), method))
                return ast.Call(lambda_of("__holder", function), [holder], [])
        return node

    def _method_call(self, holder: ast.expr, method: str) -> ast.expr:
        call: ast.expr = self.visit(ast.Call(ast.Attribute(holder, method), [ast.Name("__value", ast.Load())], []))
        return call


def _is_plain_call(node: ast.Call) -> bool:
    return not node.keywords and not any(isinstance(each, ast.Starred) for each in node.args)


def _refuse_quoted_decimals(tree: ast.Module) -> None:
    """Monty's writer takes a Decimal for text."""
    lines = {name_of(node): node.lineno for node in ast.walk(tree) if isinstance(node, ast.Name | ast.Attribute)}
    if "QUOTE_NONNUMERIC" in lines and "Decimal" in lines:
        problem = "The sandbox cannot use QUOTE_NONNUMERIC with Decimal. Use floats, or another way of quoting."
        raise ProgramError(problem, lines["QUOTE_NONNUMERIC"])


def _lazy(value: ast.expr, loops: list[ast.comprehension]) -> ast.expr:
    """A generator expression as an iterator of the prelude's, which computes each item when it is asked for."""
    first, *rest = loops
    one_turn = ast.comprehension(first.target, expression("[__each]"), first.ifs, 0)
    step = lambda_of("__each", ast.ListComp(_lazy(value, rest) if rest else value, [one_turn]))
    generator = call_of("__Generator", first.iter, step)
    return call_of("__Flattened", generator) if rest else generator


def _reads_in(tree: ast.AST) -> Counter[str]:
    return Counter(node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load))
