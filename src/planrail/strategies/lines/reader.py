"""Lines to a `Plan`. Python's parser reads their shape; nothing is ever compiled or run."""

import ast
import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from planrail._json import as_text
from planrail._text import clip
from planrail.errors import PlanError
from planrail.language.words import name_parts
from planrail.plans import ITEM, REFERENCE, Plan, Step, reference_to
from planrail.strategies.lines.aliases import callees, topic
from planrail.strategies.lines.signatures import MATH, Parameter, Signature, field_for
from planrail.strategies.lines.wording import question_for
from planrail.strategies.notation import Answer, Explore

MAX_CHARS = 20_000
NO_VALUE = "has no value. Give it one before you use it."

_NOT_PYTHON = re.compile(r'\bf"(?P<template>(?:[^"\\\n{]|\\.|\{[^{}\n]*\})*)"|"(?:[^"\\\n]|\\.)*"|\^')
_JOIN = "__join"
_JSON_WORDS = {"true": True, "false": False, "null": None}
_OPERATORS = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.FloorDiv | ast.Mod | ast.Pow


def read_lines(
    text: str, tools: Sequence[Signature], *, done: Sequence[Step] = (), chinese: bool = False
) -> Plan | Answer | Explore:
    """A line that repeats a step in `done` refers to it. `output` lists what `answer` got; `explain` gives none."""
    if len(text) > MAX_CHARS:
        raise PlanError(f"The program is longer than {MAX_CHARS:,} characters. Write a shorter one.")
    source = _NOT_PYTHON.sub(_as_python, text.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            statements = ast.parse(source).body
        match statements:
            case [ast.Expr(ast.Call(ast.Name("say" | "explore" as verb), [ast.Constant(str(words))]))]:
                return Answer(words) if verb == "say" else Explore(words)
        return _Reader(tools, done, chinese).read(statements)
    except PlanError:
        raise
    except (SyntaxError, ValueError) as error:
        raise PlanError(f"The program cannot be read: {error}.") from None
    except (RecursionError, MemoryError):
        raise PlanError("The program is nested too deeply. Use one line for each step.") from None


def _as_python(match: re.Match[str]) -> str:
    """Python gives ^ the wrong precedence for a power, and before 3.12 it takes no quotes inside an f-string."""
    if match["template"] is None:
        return "**" if match[0] == "^" else match[0]
    pieces = re.split(r"\{([^{}]*)\}", match["template"])
    arguments = ", ".join(f"({piece})" if n % 2 else f'"{piece}"' for n, piece in enumerate(pieces))
    return f"{_JOIN}({arguments})"


def inert(text: str) -> str:
    """Text that cannot be taken for a reference."""
    return re.sub(r"\{(?=\{)", "{ ", text)


class _Reader:
    def __init__(self, tools: Sequence[Signature], done: Sequence[Step], chinese: bool) -> None:
        self._tools = tools
        self._callees = callees(tools)
        self._chinese = chinese
        self._steps = list(done)
        self._done = len(done)
        self._values: dict[str, Any] = dict(_JSON_WORDS)
        self._unused: set[str] = set()
        self._last_write: str | None = None
        self._when: str | None = None

    def read(self, statements: list[ast.stmt]) -> Plan | Answer:
        names = [node for statement in statements for node in ast.walk(statement) if isinstance(node, ast.Name)]
        used = {name.id for name in names if isinstance(name.ctx, ast.Load)}
        output: list[Any] | None = []
        for statement in statements:
            self._unused = self._values.keys() - used - _JSON_WORDS.keys()
            match statement:
                case ast.Expr(ast.Call(ast.Name("answer" | "print"), values, [])):
                    output = [self._value(value, None) for value in values]
                    break
                case ast.Expr(ast.BinOp() as total):
                    output = [self._value(total, None)]
                    break
                case ast.Expr(ast.Call(ast.Name("explain"), values)):
                    for value in values:
                        self._value(value, None)
                    output = None
                    break
            self._statement(statement)
        if not self._steps and output and all(isinstance(value, str) for value in output):
            return Answer(" ".join(output))
        if output and all(type(value) in (int, float) for value in output):
            raise PlanError("Give answer() a result, not a bare number.")
        if not self._steps:
            raise PlanError("The program does nothing. Call a function or compute something.")
        return Plan(tuple(self._steps[self._done :]), output=output)

    def _statement(self, statement: ast.stmt) -> None:
        match statement:
            case ast.Assign([ast.Name(name)], ast.Constant(int() | float()) as number):
                self._values[name] = self._add(Step(name, expr=self._formula(number)))
            case ast.Assign([ast.Name(name)], value):
                self._values[name] = self._value(value, name)
            case ast.Expr(ast.Call() as call):
                self._value(call, None)
            case ast.If(test, body, []) if self._when is None:
                self._when = self._formula(test)
                for inner in body:
                    self._statement(inner)
                self._when = None
            case _:
                raise _not_allowed(statement)

    def _add(self, step: Step) -> str:
        for earlier in self._steps[: self._done]:
            if not step.tool and (earlier.expr, earlier.ask) == (step.expr, step.ask):
                return reference_to(earlier.id)
        stem = re.sub(r"\W", "_", step.id)
        taken = {ITEM, *(earlier.id for earlier in self._steps)}
        step_id = next(name for n in range(1, len(taken) + 2) if (name := f"{stem}{n}" if n > 1 else stem) not in taken)
        self._steps.append(replace(step, id=step_id, when=self._when))
        return reference_to(step_id)

    def _value(self, node: ast.expr, name: str | None) -> Any:
        """An argument as JSON with references. Whatever must be worked out first becomes a step with this name."""
        match node:
            case ast.Constant(str(text)):
                return inert(text)
            case ast.Constant(None | bool() | int() | float() as value):
                return value
            case ast.Name(variable):
                if variable not in self._values and len(self._unused) == 1:
                    self._values[variable] = self._values[
                        self._unused.pop()
                    ]  # It was given one name and used by another.
                if variable not in self._values:
                    raise PlanError(f"{variable} {NO_VALUE}")
                return self._values[variable]
            case ast.Attribute(holder, field) | ast.Subscript(holder, ast.Constant(str(field))):
                return self._part(holder, f".{field}", name)
            case ast.Subscript(holder, ast.Constant(int()) | ast.UnaryOp(ast.USub(), ast.Constant(int())) as index):
                return self._part(holder, f"[{ast.unparse(index)}]", name)
            case ast.Call(ast.Name(function), pieces) if function == _JOIN:
                return "".join(as_text(self._value(piece, None)) for piece in pieces)
            case ast.List(items) | ast.Tuple(items):
                return [self._value(item, name) for item in items]
            case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
                return {str(getattr(k, "value", "")): self._value(v, name) for k, v in zip(keys, values, strict=True)}
            case ast.ListComp(ast.Call() as call, [ast.comprehension(ast.Name(variable), source, [])]):
                return self._loop(call, variable, self._value(source, name), name)
            case ast.Call(ast.Name("ask"), [ast.Constant(str(question))]) if question.strip():
                return self._add(Step(name or "question", ask=inert(question)))
            case ast.Call(ast.Name(function)) if function not in MATH:
                return self._call(node, name)
        return self._add(Step(name or "result", expr=self._formula(node)))

    def _part(self, holder: ast.expr, accessor: str, name: str | None) -> str:
        whole = self._value(holder, name)
        match = REFERENCE.fullmatch(whole) if isinstance(whole, str) else None
        if not match or not REFERENCE.fullmatch(reference := reference_to(match[1], match[2] + accessor)):
            raise PlanError(f"{_show(holder)} has no {clip(accessor, 40)}.")
        return reference

    def _loop(self, call: ast.Call, variable: str, items: Any, name: str | None) -> str:
        outside = self._values
        self._values = {**outside, variable: reference_to(ITEM)}
        before = len(self._steps)
        reference = self._call(call, name, for_each=items)
        self._values = outside
        if any(ITEM in step.uses for step in self._steps[before:]):
            raise PlanError(f"Pass {variable} or its fields straight to the function, with no arithmetic.")
        return reference

    def _call(self, call: ast.Call, name: str | None, for_each: Any = None) -> str:
        callee = self._callees.get(call.func.id) if isinstance(call.func, ast.Name) else None
        if callee is None:
            names = ", ".join([*(tool.name for tool in self._tools), *MATH])
            raise PlanError(f"There is no function {_show(call.func)}. Use {names}.")
        step_id = self._step_for(callee.tool, call, None if callee.field else name, for_each)
        return reference_to(step_id, f".{callee.field}" if callee.field else "")

    def _step_for(self, tool: Signature, call: ast.Call, name: str | None, for_each: Any) -> str:
        parameters = {parameter.name: parameter for parameter in tool.parameters}
        given = dict(zip(parameters, call.args, strict=False)) | {str(k.arg): k.value for k in call.keywords}
        if len(given) != len(call.args) + len(call.keywords) or not set(given) <= set(parameters):
            raise PlanError(f"{tool.name} takes {', '.join(parameters) or 'nothing'}.")
        args = {
            parameter.key: self._argument(tool, parameter, given.get(parameter.name))
            for parameter in tool.parameters
            if parameter.required or parameter.name in given
        }
        step = Step(
            name or (tool.name if tool.writes else "_".join(topic(tool)) or tool.name),
            tool.spec.name,
            args,
            for_each=for_each,
        )
        for earlier in self._steps:
            repeats = (earlier.tool, earlier.args, earlier.for_each) == (step.tool, args, for_each)
            if repeats and (tool.writes or not (self._has_written() or earlier.when)):
                return earlier.id
        # Lines read as a sequence: a write waits for every line above it, and every line for the write above it.
        certain = [earlier.id for earlier in self._steps[self._done :] if earlier.when is None]
        above = certain if tool.writes else filter(None, [self._last_write])
        self._add(replace(step, after=tuple(step_id for step_id in above if step_id not in step.uses)))
        if tool.spec.effect != "read" and self._when is None:
            self._last_write = self._steps[-1].id
        return self._steps[-1].id

    def _has_written(self) -> bool:
        return any(tool.writes and tool.spec.name == step.tool for step in self._steps for tool in self._tools)

    def _argument(self, tool: Signature, parameter: Parameter, node: ast.expr | None) -> Any:
        is_blank = isinstance(node, ast.Call) and ast.unparse(node) == "ask()"
        # A variable with no value is one that the model could not find, unless a lookup may still give it.
        is_unset = isinstance(node, ast.Name) and node.id not in self._values
        is_findable = any(parameter.kind in name_parts(f"{t.name} {t.summary}") for t in self._tools if not t.writes)
        if node is None or is_blank or (tool.writes and is_unset and not is_findable):
            return self._add(Step(parameter.name, ask=question_for(tool, parameter, self._chinese)))
        if is_unset:
            self._unused = set()  # A spare result is as likely to be the wrong thing to pass.
        value = self._value(node, parameter.name)
        for step in self._steps:
            source = next((each for each in self._tools if each.spec.name == step.tool), None)
            field = field_for(parameter.key, source) if source and value == reference_to(step.id) else None
            if field and parameter.kind != "object":
                return reference_to(step.id, f".{field}")  # A whole record was passed where one of its fields is meant.
        return value

    def _formula(self, node: ast.expr) -> str:
        return ast.unparse(self._arithmetic(node))

    def _arithmetic(self, node: ast.expr) -> ast.expr:
        """The same expression, with references in place of names and calls."""
        walk = self._arithmetic
        match node:
            case ast.BinOp(left, op, right) if isinstance(op, _OPERATORS):
                return ast.BinOp(walk(left), op, walk(right))
            case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Not() as sign, operand):
                return ast.UnaryOp(sign, walk(operand))
            case ast.BoolOp(joint, operands):
                return ast.BoolOp(joint, [walk(operand) for operand in operands])
            case ast.Compare(left, tests, rights) if not any(isinstance(t, ast.Is | ast.IsNot) for t in tests):
                return ast.Compare(walk(left), tests, [walk(right) for right in rights])
            case ast.IfExp(test, body, otherwise):
                return ast.IfExp(walk(test), walk(body), walk(otherwise))
            case ast.List(items):
                return ast.List([walk(item) for item in items])
            case ast.Call(ast.Name("answer"), [value], []):
                return walk(value)
            case ast.Call(ast.Name(function), arguments, []) if function in MATH:
                return ast.Call(ast.Name(function), [walk(argument) for argument in arguments], [])
            case ast.Call(ast.Name(function)) if function not in MATH:
                pass
            case ast.Constant(None | str() | int() | float()) | ast.Name() | ast.Attribute():
                pass
            case ast.Subscript(_, ast.Constant(int() | str()) | ast.UnaryOp(ast.USub(), ast.Constant(int()))):
                pass
            case _:
                raise _not_allowed(node)
        return _operand(self._value(node, None))


def _operand(value: Any) -> ast.expr:
    if isinstance(value, list):
        return ast.List([_operand(item) for item in value])
    if isinstance(value, dict):
        raise PlanError("An object cannot be computed with. Use one of its fields.")
    return ast.Name(value) if isinstance(value, str) and REFERENCE.fullmatch(value) else ast.Constant(value)


def _show(node: ast.AST) -> str:
    return clip(ast.unparse(node), 80)


def _not_allowed(node: ast.AST) -> PlanError:
    return PlanError(f"`{_show(node)}` is not allowed. Use only calls, arithmetic and assignments.")
