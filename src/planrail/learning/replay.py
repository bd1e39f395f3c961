"""Runs a routine on a run's recorded results, with no tool, and compares its writes with the run's."""

import ast
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from planrail._decimals import scaled_in
from planrail._json import dumps, jsonable
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.errors import ToolError
from planrail.journal.ledger import fingerprint
from planrail.learning.recording import Recording
from planrail.results import CallView
from planrail.routines.definition import Definition
from planrail.routines.library import Library
from planrail.routines.linking import link
from planrail.runtime.writes.proposal import essential_args
from planrail.sandbox.compiler import ASK_MODEL, ProgramError
from planrail.sandbox.interpreter import Halt, Interpreter, PendingCall, plain, plain_with_scales
from planrail.sandbox.queries import ModelQuery
from planrail.sandbox.stubs import bind, functions_of
from planrail.tools import Tool
from planrail.tools.registry import Registry

_MAX_LISTED_CALLS = 12
_REACHED = "_reached"


@dataclass
class Replay:
    problems: list[str] = field(default_factory=list)
    unreached: list[int] = field(default_factory=list)
    """The first line of each branch that never ran, in the routine's source."""


async def replay(
    routine: Definition, args: Mapping[str, Any], recording: Recording, tools: Registry, library: Library
) -> Replay:
    """`library` holds the routine, and any that it calls."""
    linked = link(f"{routine.write_call(args)}\nanswer({_REACHED})", library.reached_from([routine.name]))
    span = linked.spans[routine.name]
    player = _Player(recording, tools, library)
    branches = _mark_branches(linked.tree, span, player.functions)
    interpreter = Interpreter([*player.functions, *linked.spans], recording.now, "", {_REACHED: []})
    try:
        await interpreter.run(interpreter.compile(linked.tree), player.handle)
    except ProgramError as error:
        player.stop(f"it fails: {error}", error.line)
    finally:
        await interpreter.close()
    if player.problem:
        line = player.line or 0
        place = f"In line {span.index(line) + 1}, " if line in span else "When it is replayed, "
        return Replay([place + player.problem])
    if missing := player.unmade_writes():
        return Replay([f"It does not make these writes of the run: {_listed(missing)}"])
    reached = set(player.returned[-1]) if player.returned else set()
    unreached = [
        each for number, each in enumerate(branches) if number not in reached and each.parent in reached | {-1}
    ]
    return Replay(unreached=sorted({span.index(each.line) + 1 for each in unreached}))


class _Player:
    """Serves a routine's calls from the recording."""

    def __init__(self, recording: Recording, tools: Registry, library: Library) -> None:
        by_name = {each.name: each for each in tools}
        self.functions = {name: by_name[spec.name] for name, spec in functions_of(t.spec for t in tools).items()}
        self.returned: list[Any] = []
        self.problem = ""
        self.line: int | None = None
        self._recording = recording
        self._library = library
        self._answers = [answer for _, answer in recording.answers]
        self._unused: defaultdict[str, list[CallView]] = defaultdict(list)
        """The recorded calls by what identifies each, latest first."""
        for call in reversed(recording.calls):
            if call.tool in by_name:
                self._unused[_identity(by_name[call.tool], call.args)].append(call)
        self._made: set[str] = set()

    def stop(self, problem: str, line: int | None) -> Halt:
        if not self.problem:
            self.problem = problem
            self.line = line
        return Halt()

    def unmade_writes(self) -> list[CallView]:
        return [call for call in self._recording.writes if call.key not in self._made]

    async def handle(self, call: PendingCall) -> Any:
        function = call.site.function
        if function in self._library:
            routine = self._library[function]
            try:
                return routine.arguments(plain(bind(routine.spec, call.args, call.kwargs)))
            except ValueError as error:
                raise self.stop(str(error), call.site.line) from None
        if function in self.functions:
            return self._result(self.functions[function], call)
        if function == "answer":
            self.returned.append(plain(call.args[0]))
            return None
        if function == ASK_MODEL:
            return self._model_answers(ModelQuery.from_call(call), call.site.line)
        if function == "ask":
            if not self._answers:
                raise self.stop("it asks the user a question that the run did not ask.", call.site.line)
            return self._answers.pop(0)
        return None

    def _model_answers(self, query: ModelQuery, line: int) -> list[Any]:
        """What the run was told of each item. The routine may word the question anew, if just one answer then fits."""
        records = self._recording.model_answers
        same_question = [each for each in records if each["topic"] == query.topic]
        answers = []
        for name, item in zip(query.names, query.items, strict=True):
            given = [each["answers"][name] for each in same_question or records if name in each["answers"]]
            fitting = [each for each in given if query.choices is None or each in query.choices]
            if not fitting or any(each != fitting[0] for each in fitting):
                problem = f"it calls ask_model about {clip(dumps(item), 200)}, and the run has no answer to that."
                raise self.stop(f"{problem} Keep the run's question, items and choices.", line)
            answers.append(fitting[0])
        return answers

    def _result(self, tool: Tool, call: PendingCall) -> Any:
        args = plain_with_scales(bind(tool.spec, call.args, call.kwargs))
        try:
            recorded = self._unused[_identity(tool, tool.validate(args))]
            if not recorded and scaled_in(args):  # The run may have given a float where the routine gives a decimal.
                recorded = self._unused[_identity(tool, tool.validate(jsonable(args)))]
        except ToolError as error:
            raise self.stop(error.message, call.site.line) from None
        if not recorded:
            raise self.stop(self._unrecorded(tool, args), call.site.line)
        # A read may be made more often than the run made it. Its last result then stands.
        found = recorded[0] if tool.effect == "read" and len(recorded) == 1 else recorded.pop()
        self._made.add(found.key)
        if found.error:
            raise ProgramError(f"{tool.name} failed: {found.message}", code=found.error)
        return found.value

    def _unrecorded(self, tool: Tool, args: dict[str, Any]) -> str:
        call = describe_call(tool.name, args, 1000)
        if tool.effect != "read":
            left = _listed(self.unmade_writes()) or "none"
            return f"it makes the write {call}, which the run did not make. The run's writes still to make: {left}"
        made = _listed([each for each in self._recording.calls if each.tool == tool.name]) or "none"
        return f"it reads {call}, for which there is no recorded result. The run's calls of that tool: {made}"


def _identity(tool: Tool, args: dict[str, Any]) -> str:
    return fingerprint(tool.name, essential_args(tool, args))


def _listed(calls: list[CallView]) -> str:
    shown = [describe_call(call.tool, call.args, 1000) for call in calls[:_MAX_LISTED_CALLS]]
    more = len(calls) - len(shown)
    return "; ".join([*shown, *([f"and {more} more"] if more else [])])


@dataclass(frozen=True)
class _Branch:
    line: int
    parent: int
    """The number of the branch that holds it, or -1."""


def _mark_branches(tree: ast.Module, span: range, tools: Collection[str]) -> list[_Branch]:
    """Make each branch within these lines note its number when it runs."""
    branches: list[_Branch] = []
    callers = {*tools, *(each.name for each in ast.walk(tree) if isinstance(each, ast.FunctionDef))}

    def mark(first: ast.expr | ast.stmt, parent: int) -> ast.expr:
        branches.append(_Branch(first.lineno, parent))
        number = len(branches) - 1
        note = ast.parse(f"{number} not in {_REACHED} and {_REACHED}.append({number})", mode="eval").body
        for each in ast.walk(note):
            ast.copy_location(each, first)
        return note

    def visit(node: ast.AST, parent: int) -> None:
        marked: set[int] = set()
        for block in _blocks_of(node) if getattr(node, "lineno", span.start) in span else ():
            note = mark(block[0], parent)
            own = len(branches) - 1
            for statement in block:
                visit(statement, own)
            block.insert(0, ast.copy_location(ast.Expr(note), block[0]))
            marked.update(map(id, block))
        for child in ast.iter_child_nodes(node):
            if id(child) not in marked:
                visit(child, parent)
        match node if getattr(node, "lineno", 0) in span else None:
            case ast.IfExp() as choice:
                choice.body = marked_value(choice.body, parent)
                choice.orelse = marked_value(choice.orelse, parent)
            case ast.BoolOp() as chain:
                chain.values[1:] = [marked_if_it_calls(each, parent) for each in chain.values[1:]]
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() as loop:
                loop.elt = marked_if_it_calls(loop.elt, parent)
            case ast.DictComp() as pairs:
                pairs.value = marked_if_it_calls(pairs.value, parent)

    def marked_value(value: ast.expr, parent: int) -> ast.expr:
        return ast.copy_location(ast.BoolOp(ast.Or(), [mark(value, parent), value]), value)

    def marked_if_it_calls(value: ast.expr, parent: int) -> ast.expr:
        """Every condition and loop has parts that may not run, so only those that reach a tool are worth a mention."""
        names = {each.id for each in ast.walk(value) if isinstance(each, ast.Name)}
        return marked_value(value, parent) if not names.isdisjoint(callers) else value

    visit(tree, -1)
    return branches


def _blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    match node:
        case ast.If() | ast.For() | ast.While():
            yield from filter(None, [node.body, node.orelse])
        case ast.ExceptHandler() | ast.FunctionDef():
            yield node.body
