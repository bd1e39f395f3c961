"""The routines inside a program. Their code was reviewed, so only the values that they are given need a source."""

import ast
from dataclasses import replace
from typing import Any

from planrail._json import scalars_in
from planrail.errors import ToolError
from planrail.events import RoutineCalled
from planrail.guards.provenance import trace_call
from planrail.questions.kinds import marked
from planrail.results import Source
from planrail.routines.definition import Definition
from planrail.routines.linking import Linked, link, routines_of
from planrail.runtime.programs.leaving import as_data
from planrail.runtime.programs.pinning import pin
from planrail.runtime.scope import Scope
from planrail.sandbox.compiler import ProgramError, Site
from planrail.sandbox.interpreter import PendingCall, plain
from planrail.sandbox.stubs import bind
from planrail.tools import Tool


def doubtful_values(scope: Scope, routine: Definition, args: dict[str, Any]) -> list[Source]:
    """Those that would need a person in a write, which is where they may end up."""
    if scope.setup.guards.provenance == "off" and not scope.evidence.has_untrusted:
        return []
    return marked(trace_call(scope.evidence, replace(routine.spec, effect="write"), args))


class Routines:
    """Links a sandbox's programs with their routines, and checks the arguments at each call of one."""

    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._library = scope.setup.routines
        self._sound: set[str] = set()
        """The routines whose latest call had a source for each value."""
        self._literals: set[str] = set()
        self.doubted: set[Any] = set()
        """The values without a source that a routine was given. Passing through it gives them none."""

    def __contains__(self, function: str) -> bool:
        return function in self._library

    async def link(self, source: str) -> Linked:
        """Raises `ProgramError` if the program is not Python."""
        used = routines_of(source, self._library)
        await pin(self._scope, used)
        nodes = (node for routine in used for statement in routine.code for node in ast.walk(statement))
        self._literals |= {node.value for node in nodes if isinstance(node, ast.Constant) and type(node.value) is str}
        return link(source, used)

    def enter(self, call: PendingCall) -> tuple[RoutineCalled, dict[str, Any]]:
        """The call's event, and its arguments as the routine gets them. Raises `ProgramError` if they do not fit."""
        routine = self._library[call.site.function]
        tool = self._scope.setup.tools.get(routine.name)
        assert tool is not None
        try:
            args = tool.validate(as_data(self._scope, bind(routine.spec, call.args, call.kwargs)))
            typed = routine.arguments(args)
        except (ToolError, ValueError) as error:
            raise ProgramError(str(error), code="invalid_arguments") from error
        doubts = [] if self.vouches_for(call.site) else doubtful_values(self._scope, routine, args)
        self.doubted |= {source.value for source in doubts}
        if doubts:
            self._sound.discard(routine.name)
        else:
            self._sound.add(routine.name)
        return RoutineCalled(name=routine.name, args=args, sentence=routine.sentence(args)), typed

    def vouches_for(self, site: Site) -> bool:
        """Whether reviewed code makes this call, from values that all have a source."""
        return site.routine in self._sound

    def holds(self, text: str) -> bool:
        """Whether this text is written in a routine."""
        return text in self._literals

    def own_values(self, tool: Tool, call: PendingCall) -> list[Any]:
        """The arguments of such a call that the routine holds or has worked out, and that no evidence has yet."""
        evidence = self._scope.evidence
        args = plain(bind(tool.spec, call.args, call.kwargs))
        new = [each.value for each in trace_call(evidence, tool.spec, args) if each.origin in ("untraced", "assumed")]
        # A text may have been made of an outsider's, such as an account without its spaces.
        return [
            value
            for value in scalars_in(new)
            if not (isinstance(value, str) and evidence.has_untrusted and not self.holds(value))
        ]
