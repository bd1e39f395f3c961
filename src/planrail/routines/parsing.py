"""Reads a file of routines. A mistake is refused with its line."""

import ast
import symtable
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace

from planrail._text import clip
from planrail.errors import UsageError
from planrail.routines.definition import PLACEHOLDER, Definition, Example
from planrail.routines.parameters import Parameter, parameter_of
from planrail.sandbox.idioms import MODULES

_EXAMPLES_HEADINGS = ("Examples:", "Example:")


class RoutineError(UsageError):
    """A mistake in a routine's source."""

    def __init__(self, file: str, line: int | None, problem: str) -> None:
        place = ", ".join(filter(None, [file, f"line {line}" if line else ""]))
        super().__init__(f"{place}: {problem}." if place else f"{problem}.")


@dataclass(frozen=True)
class TopStatement:
    """A statement at the top of a file: an import, a constant or a function."""

    node: ast.stmt
    lines: range
    """With the comments right above it, counted from 0."""
    defines: tuple[str, ...]
    uses: dict[str, int]
    """The global names that it reads, each with its first line."""

    @property
    def is_import(self) -> bool:
        return isinstance(self.node, ast.Import | ast.ImportFrom)

    @property
    def imports_tools(self) -> bool:
        """Such an import is for the file's editor. The sandbox passes over it, and the agent's tools are meant."""
        return isinstance(self.node, ast.ImportFrom) and self.node.module not in MODULES

    def meaning(self, name: str) -> str:
        """What one of its names stands for, in a form that can be compared."""
        match self.node:
            case ast.Import(aliases):
                return next(each.name if each.asname else name for each in aliases if bound_name(each) == name)
            case ast.ImportFrom(module, aliases):
                return next(f"{module}.{each.name}" for each in aliases if bound_name(each) == name)
        return ast.dump(self.node)

    @property
    def is_routine(self) -> bool:
        return isinstance(self.node, ast.FunctionDef) and not self.node.name.startswith("_")


class RoutineFile:
    """The parts of a file, and the routines that they make."""

    def __init__(self, text: str, file: str = "") -> None:
        self.file = file
        self.lines = text.split("\n")
        self.tree = _parse(text, file)
        self.parts = [self._part(node) for node in self.tree.body if not _is_for_readers(node)]
        self.owners: dict[str, TopStatement] = {}
        """The part that defines each name."""
        for part in self.parts:
            for name in part.defines:
                first = self.owners.setdefault(name, part)
                if first is not part and not (part.is_import and first.meaning(name) == part.meaning(name)):
                    problem = f"{name} is defined already, in line {first.node.lineno}. Rename one of them"
                    raise RoutineError(file, part.node.lineno, problem)

    def definitions(self) -> list[Definition]:
        return [self.definition(part) for part in self.parts if part.is_routine]

    def text_of(self, part: TopStatement) -> str:
        return "\n".join(self.lines[part.lines.start : part.lines.stop])

    def support(self, routine: TopStatement) -> list[TopStatement]:
        """The imports, constants and helpers that a routine uses, in the file's order."""
        found = {id(routine): routine}
        unread = [routine]
        while unread:
            for name in unread.pop().uses:
                part = self.owners.get(name)
                if part and not part.is_routine and id(part) not in found:
                    found[id(part)] = part
                    unread.append(part)
        return sorted((part for part in found.values() if part is not routine), key=lambda part: part.lines.start)

    def _part(self, node: ast.stmt) -> TopStatement:
        start = node.lineno - 1
        if node.col_offset:
            raise RoutineError(self.file, node.lineno, "two statements share this line. Give each its own")
        while start and self.lines[start - 1].startswith("#"):
            start -= 1
        return TopStatement(
            node, range(start, node.end_lineno or node.lineno), self._defined_by(node), _globals_in(node)
        )

    def _defined_by(self, node: ast.stmt) -> tuple[str, ...]:
        match node:
            case ast.FunctionDef(decorator_list=[]):
                return (node.name,)
            case ast.FunctionDef():
                problem = "a routine takes no decorator. Tools belong in a file of their own, which --tools names"
            case ast.AsyncFunctionDef():
                problem = "a routine is a plain function, and calls tools with no await. Drop `async`"
            case ast.ImportFrom(names=[ast.alias("*")]):
                problem = "`import *` hides which names are meant. List them"
            case ast.Import() | ast.ImportFrom():
                return tuple(map(bound_name, node.names))
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                return (name,)
            case _:
                problem = "only imports, constants and functions may stand here. Move this into a function"
        raise RoutineError(self.file, node.lineno, problem)

    def definition(self, routine: TopStatement) -> Definition:
        node = routine.node
        assert isinstance(node, ast.FunctionDef)
        parts = [*self.support(routine), routine]
        defined = {name for part in parts if not part.imports_tools for name in part.defines}
        file_lines = [at + 1 for part in parts if part.is_import for at in part.lines]
        for part in (part for part in parts if not part.is_import):
            file_lines += [*([0, 0] if file_lines else []), *(at + 1 for at in part.lines)]  # 0 is a blank line.
        summary, details, examples = self._docstring(node)
        definition = Definition(
            name=node.name,
            source="".join(f"{self.lines[line - 1] if line else ''}\n" for line in file_lines),
            file_lines=tuple(file_lines),
            summary=summary,
            details=details,
            parameters=tuple(self._parameters(node)),
            file=self.file,
            line=node.lineno,
            code=tuple(part.node for part in parts),
            needs={name: line for part in parts for name, line in part.uses.items() if name not in defined},
        )
        names = [each.name for each in definition.parameters]
        if unknown := [name for name in PLACEHOLDER.findall(summary) if name not in names]:
            problem = f"the first line has {{{unknown[0]}}}, which is no parameter of {definition.signature}"
            raise RoutineError(self.file, node.body[0].lineno, problem)
        return replace(definition, examples=tuple(self._examples(definition, examples)))

    def _parameters(self, node: ast.FunctionDef) -> Iterator[Parameter]:
        given = node.args
        if given.vararg or given.kwarg or given.posonlyargs:
            raise RoutineError(self.file, node.lineno, "a routine takes each value by name. Drop `*`, `**` and `/`")
        defaults = [*[None] * (len(given.args) - len(given.defaults)), *given.defaults, *given.kw_defaults]
        for argument, default in zip([*given.args, *given.kwonlyargs], defaults, strict=True):
            match argument.annotation:
                case ast.Name(alias) if (part := self.owners.get(alias)) and isinstance(part.node, ast.Assign):
                    argument = ast.copy_location(ast.arg(argument.arg, part.node.value), argument)
            try:
                yield parameter_of(argument, default)
            except (ValueError, SyntaxError) as error:
                raise RoutineError(self.file, argument.lineno, str(error)) from None

    def _docstring(self, node: ast.FunctionDef) -> tuple[str, str, list[tuple[int, str]]]:
        """The first line, the text after it, and the numbered lines of the examples."""
        written = (ast.get_docstring(node, clean=False) or "").split("\n")
        lines = [(number, line.strip()) for number, line in enumerate(written, node.body[0].lineno) if line.strip()]
        heading = next((at for at, (_, line) in enumerate(lines) if line in _EXAMPLES_HEADINGS), len(lines))
        if not heading:
            problem = (
                f"{node.name} needs a docstring whose first line says what it does. "
                "If it is only a helper, start its name with _"
            )
            raise RoutineError(self.file, node.lineno, problem)
        for number, line in lines[:heading]:
            if line.startswith(">>>"):
                raise RoutineError(self.file, number, "examples stand under a line that reads `Examples:`. Add it")
        return lines[0][1], " ".join(line for _, line in lines[1:heading]), lines[heading + 1 :]

    def _examples(self, definition: Definition, lines: list[tuple[int, str]]) -> Iterator[Example]:
        request: list[str] = []
        at = 0
        while at < len(lines):
            number, line = lines[at]
            at += 1
            if not line.startswith(">>>"):
                request.append(line)
                continue
            call = line.removeprefix(">>>").strip()
            while at < len(lines) and call.count("(") > call.count(")") and lines[at][1].startswith("..."):
                call += lines[at][1].removeprefix("...")
                at += 1
            if not request:
                raise RoutineError(self.file, number, "this call has no request. Write one in the line above it")
            yield Example(" ".join(request), self._example_call(definition, call, number))
            request = []
        if request:
            problem = f"this request has no call. Add a line `>>> {definition.name}(...)` after it"
            raise RoutineError(self.file, lines[-1][0], problem)

    def _example_call(self, definition: Definition, text: str, line: int) -> dict[str, object]:
        try:
            match ast.parse(text, mode="eval").body:
                case ast.Call(ast.Name(definition.name)) as call:
                    return definition.read_call(call)
        except (SyntaxError, RecursionError):
            pass
        except ValueError as error:
            raise RoutineError(self.file, line, f"in this example, {error}") from None
        raise RoutineError(self.file, line, f"an example is one call of {definition.name}, not {clip(text, 80)}")


def bound_name(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]


def _parse(text: str, file: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(text, file, "exec", dont_inherit=True)  # Finds what the parser alone lets pass, and runs nothing.
            return ast.parse(text)
    except SyntaxError as error:
        raise RoutineError(file, error.lineno, f"this is not valid Python: {error.msg}") from None
    except (ValueError, RecursionError, MemoryError):
        raise RoutineError(file, None, "the code is nested too deeply, or is not text. Simplify it") from None


def _is_for_readers(node: ast.stmt) -> bool:
    """A docstring, or what only a type checker reads, such as an import of the tools."""
    match node:
        case ast.Expr(ast.Constant(str())) | ast.ImportFrom("__future__"):
            return True
        case ast.If(ast.Name("TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING"), orelse=[]):
            return True
    return False


def _globals_in(node: ast.stmt) -> dict[str, int]:
    names: set[str] = set()
    tables = [symtable.symtable(ast.unparse(node), "", "exec")]
    while tables:
        table = tables.pop()
        names |= {each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced()}
        tables += table.get_children()
    uses = [each for each in ast.walk(node) if isinstance(each, ast.Name) and each.id in names]
    return {each.id: each.lineno for each in sorted(uses, key=lambda each: -each.lineno)}
