"""An agent's tools with its routines among them. As a tool, a routine runs as a program of one call."""

from collections.abc import Iterator
from typing import Any

from planrail import _keys
from planrail._decimals import decimals_as_text
from planrail._text import clip
from planrail.errors import Rejected, ToolError
from planrail.events import ProgramEnded, ProgramStarted
from planrail.guards.failed_writes import succeeded
from planrail.messages import ToolSpec
from planrail.routines.definition import Definition
from planrail.routines.library import Library
from planrail.runtime.programs.file_lines import routine_line
from planrail.runtime.run import Run, scope_of
from planrail.runtime.scope import Scope
from planrail.sandbox.stubs import functions_of
from planrail.tools import Tool
from planrail.tools.registry import Registry

_SHOWN_EXAMPLES = 3


def with_routines(tools: Registry, library: Library) -> Registry:
    return Registry([*tools, *_routine_tools(tools, library)]) if library else tools


def _routine_tools(tools: Registry, library: Library) -> Iterator[Tool]:
    functions = functions_of(each.spec for each in tools)
    for routine in library:
        names = (name for each in library.reached_from([routine.name]) for name in each.needs)
        yield _as_tool(routine, [functions[name] for name in names if name in functions])


def _failure(scope: Scope) -> str:
    """Why the scope's one program failed. A routine's own `raise ValueError` is meant for people, and stands alone."""
    key = _keys.child(scope.path, "code", 0)
    started = scope.log.stored(ProgramStarted, key)
    ended = scope.log.stored(ProgramEnded, key)
    assert started and ended and ended.error
    why = ended.error
    at = routine_line(scope, key, ended.line)
    if ended.raised:
        why = ended.raised
    elif at and ended.line:
        code = started.source.split("\n")[ended.line - 1].strip()
        why += f" ({at.file}, line {at.number})" if at.file else f" ({at.routine.name}: {clip(code, 80)})"
    writes = [each for each in scope.view.calls.values() if each.effect != "read" and _keys.is_inside(each.key, key)]
    done = sum(map(succeeded, writes))
    return f"{why} {scope.say('routine_wrote_first', count=done)}" if done else why


def _as_tool(routine: Definition, called: list[ToolSpec]) -> Tool:
    async def call(run: Run, /, **args: Any) -> Any:
        scope = scope_of(run)
        # One level down, a program's answer stays a value, and a no ends this call and not the run.
        inner = scope.nested("routine")
        async with Run(inner).sandbox() as sandbox:
            result = await sandbox.run(f"answer({routine.write_call(args)})\n")
        if result.error == "refused":
            raise Rejected(result.output)
        if result.error:
            code = "routine_failed" if result.error == "mistake" else result.error
            raise ToolError(_failure(inner), code=code)
        if result.answer is None:
            return scope.say("routine_done", sentence=routine.sentence(args))
        return decimals_as_text(result.answer)

    requests = "".join(f"\nFor example: {each.request}" for each in routine.examples[:_SHOWN_EXAMPLES])
    return Tool(
        fn=call,
        name=routine.name,
        description=routine.spec.description + requests,
        parameters=routine.spec.parameters,
        effect="read" if all(spec.effect == "read" for spec in called) else None,
        untrusted=any(spec.untrusted for spec in called),
        nested=True,
        group="routines",
    )
