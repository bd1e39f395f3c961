"""`Sandbox`: runs programs whose tool calls are the run's own effects, and puts their writes to the user at once."""

import ast
import asyncio
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import Any, Self

from planrail import _keys
from planrail._json import as_text, digest, dumps, jsonable
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.errors import Rejected, Stopped
from planrail.events import ProgramEnded, ProgramStarted
from planrail.questions.kinds import BatchApproval, ShownCall
from planrail.results import Finding, ProgramResult
from planrail.routines.linking import Linked
from planrail.runtime.context_window import chars_for
from planrail.runtime.programs.calls import Calls
from planrail.runtime.programs.rehearsal import Answers, Rehearsed, rehearse, take_answer
from planrail.runtime.prompts import now_of
from planrail.runtime.scope import Scope
from planrail.runtime.writes.approval import approve
from planrail.sandbox.compiler import SHOW, SLEEP, ProgramError
from planrail.sandbox.interpreter import MAX_SLEEP, Call, Halt, Interpreter, plain
from planrail.tools import Tool

_MAX_PRINTED_CHARS = 100_000
_PRINTED_TOKENS = 4_000
_VARIABLE_CHARS = 600
_MAX_VARIABLES = 8
_MAX_LISTED_WRITES = 20
_SAMPLE_CHARS = 300


class Sandbox:
    """Variables last from one program to the next. A resume runs the programs again on the journal's results."""

    def __init__(self, scope: Scope, variables: Mapping[str, Any], *, strict: bool) -> None:
        self._scope = scope
        self._calls = Calls(scope, variables, strict=strict)
        self._variables = jsonable(dict(variables))
        self._must_review = scope.state.started.review_plan and scope.depth == 0
        self._has_mistake = False

    async def __aenter__(self) -> Self:
        scope = self._scope
        # Recorded, because the run's clock moves on when a question is answered on a later day.
        now = await scope.record("planrail:clock", lambda: now_of(scope).isoformat())
        seed = digest([scope.state.started.now, scope.path])  # A fork keeps both, and so its random numbers.
        self._interpreter = Interpreter(self._calls.functions, datetime.fromisoformat(now), seed, self._variables)
        return self

    async def __aexit__(self, kind: object, *error: object) -> None:
        await self._interpreter.close()
        state = self._scope.state
        for tool, phrase in self._calls.unmade.items() if kind is None else ():
            await state.report(self._scope.path, Finding("failed_write", state.say(phrase, tool=tool), tool))
        if kind is None and self._calls.strict and (self._has_mistake or self._left_a_read_failed()):
            await state.report(self._scope.path, Finding("failed_program", state.say("program_failed")))

    def _left_a_read_failed(self) -> bool:
        calls = self._scope.state.view.calls.values()
        programs = (
            call for call in calls if self._scope.path in map(_keys.parent, _keys.scopes_named(call.key, "code"))
        )
        last = {call.tool: call for call in programs}
        return any(call.error and call.effect == "read" for call in last.values())

    async def run(self, source: str) -> ProgramResult:
        """Run one program. Its mistakes are not raised, but are in the result."""
        scope = self._scope.child("code")
        program = _Program(scope, source, self._interpreter, self._calls)
        await program.run(review=self._must_review)
        self._must_review = self._must_review and program.error is not None
        result = program.result()
        self._has_mistake = self._has_mistake or result.error == "mistake"
        ended = ProgramEnded(key=scope.path, printed=program.printed)
        if error := program.error:
            ended.error, ended.line = str(error), error.line
        await scope.state.append_once(ended)
        self._scope.turn.add(self._calls.close_program(result.output, failed=error is not None))
        return result


class _Program:
    """One program as it runs: serves each of its calls, and gets approval at the first write."""

    def __init__(self, scope: Scope, source: str, interpreter: Interpreter, calls: Calls) -> None:
        self._scope, self._source, self._interpreter, self._calls = scope, source, interpreter, calls
        self.printed = ""
        self.error: ProgramError | None = None
        self._answer: list[Any] = []
        self._written: list[str] = []
        self._samples: dict[str, Any] = {}
        """The latest result of each tool that it read from."""
        self._slept = 0.0
        self._rehearsals = 0
        self._rehearsed: Counter[str] = Counter()
        """The writes that a rehearsal has seen and the program has not made yet."""
        self._approved: Counter[str] = Counter()
        self._writers: dict[str, str] = {}
        """The tool of each approved write."""
        self._answers: Answers = []
        self._sentence = ""
        """That of the routine which the program's own code called last."""

    async def run(self, *, review: bool) -> None:
        statements: list[ast.stmt] = []
        try:
            linked = await self._start()
            program = self._interpreter.compile(linked.tree, linked.spans)
            statements = linked.own.body
            self._calls.computed.add_program(linked.own)
            if review:
                await self._get_approval([])
            await self._interpreter.run(program, self._handle)
            if not (self.printed or self.error or self._answer):
                await self._show_variables(statements)
        except ProgramError as raised:
            self.error = self.error or (None if self._answer else raised)
        except Halt:
            pass
        if self._calls.strict and (error := self.error) and error.code == "mistake" and error.line and not self.printed:
            # A small model does better to go on from what worked than to fix what did not.
            self.error = None
            with suppress(ProgramError, Halt):
                await self._show_variables([each for each in statements if (each.end_lineno or 0) < error.line])
            self.error = error
        if self.error and self.error.code != "refused":
            self._calls.unmade |= {self._writers[name]: "program_unmade" for name in self._approved}
        await self._calls.computed.store(self._scope)

    async def _start(self) -> Linked:
        """Link the program with its routines, and store it as it is then read. That happens even if it is no Python."""
        started = ProgramStarted(key=self._scope.path, source=self._source)
        try:
            linked = await self._calls.routines.link(self._source)
            self._source = started.source = linked.text
            started.routines = {name: span.start for name, span in linked.spans.items()}
        finally:
            await self._scope.state.append_once(started)
        return linked

    def result(self) -> ProgramResult:
        lines = [self._shown(self.printed.rstrip("\n"))]
        lines += self._written[:_MAX_LISTED_WRITES]
        if (more := len(self._written) - _MAX_LISTED_WRITES) > 0:
            lines.append(f"Done: {more} more writes")
        if self.error and self.error.code == "mistake":  # Often it guessed a field's name.
            samples = [each for each in self._samples.items() if f"= {as_text(each[1])}\n" not in self.printed]
            samples = samples[-_MAX_VARIABLES:]
            lines += [f"{name} returned {clip(dumps(value), _SAMPLE_CHARS)}" for name, value in samples]
        if self.error:
            lines.append(f"Error in line {self.error.line}: {self.error}" if self.error.line else str(self.error))
        output = "\n".join(filter(None, lines))
        if self.error:
            return ProgramResult(output, self.error.code, line=self.error.line)
        return ProgramResult(output, answered=True, answer=self._answer[0]) if self._answer else ProgramResult(output)

    def _shown(self, printed: str) -> str:
        """Both ends of a long output. The model gets at the rest through the program's variables."""
        room = chars_for(printed, min(_PRINTED_TOKENS, self._scope.excerpts.result_tokens))
        if len(printed) <= max(room, _VARIABLE_CHARS):
            return printed
        note = f"[{len(printed) - room} characters are left out. Work on the variables, and print less.]"
        return f"{printed[: room * 2 // 3]}\n{note}\n{printed[-(room // 3) :]}"

    async def _handle(self, call: Call) -> Any:
        function, line = call.site.function, call.site.line
        if function in ("print", SHOW):
            if len(self.printed) < _MAX_PRINTED_CHARS and (function == "print" or call.args != (None,)):
                await self._note(call, reported=False)
                layout = {"sep": " ", "end": "\n"} | {k: v for k, v in call.kwargs.items() if isinstance(v, str)}
                text = layout["sep"].join(as_text(plain(each)) for each in call.args) + layout["end"]
                self.printed = clip(self.printed + text, _MAX_PRINTED_CHARS)
            return None
        if function == "answer":
            answer = Calls.only_argument(call)
            await self._note(call, reported=True)
            is_text = self._scope.depth == 0 and self._scope.setup.output_schema is None
            self._answer.append(as_text(answer) if is_text else answer)
            raise Halt
        if function == "find_tools":
            self.printed += self._calls.find(as_text(Calls.only_argument(call)))
            return None
        if function == SLEEP:
            return await self._sleep(call.args[0])
        scope = self._scope.child(f"line:{line}")
        if function == "ask":
            text = as_text(Calls.only_argument(call))
            known = take_answer(self._answers, text)
            return known[0] if known else await self._calls.ask(scope, text)
        if function in self._calls.routines:
            return await self._enter_routine(scope, call)
        return await self._call_tool(scope, call)

    async def _enter_routine(self, scope: Scope, call: Call) -> dict[str, Any]:
        called, values = await self._calls.enter_routine(scope, call)
        await scope.emit(called)
        if not call.site.routine:
            self._sentence = called.sentence
        return values

    async def _sleep(self, seconds: float) -> None:
        """Sleep, once in the life of the run. A program that sleeps may be polling, so cached reads are dropped."""
        self._slept += seconds
        if self._slept > MAX_SLEEP:
            self._halt(f"A program can sleep for {MAX_SLEEP} seconds in all.", None)
        await self._scope.record("planrail:sleep", lambda: asyncio.sleep(seconds))
        self._scope.state.knowledge.calls.forget_results()

    async def _call_tool(self, scope: Scope, call: Call) -> Any:
        tool, args = self._calls.bind(call)
        name = self._calls.identify(tool, args)
        asks = await Calls.asks_approval(scope, tool, args)
        if asks and not self._rehearsed[name]:
            await self._review(call)
        shown = self._calls.settled[name]["name"] if name in self._calls.settled else name
        approved = self._approved[shown] > 0
        _use_one(self._rehearsed, name)
        _use_one(self._approved, shown)
        await self._note(call, tool, reported=tool.effect == "write")
        try:
            finished = await self._calls.make(scope, tool, args, rehearsed=asks, approved=approved)
        except ProgramError as error:
            if error.code == "refused":  # A program must not catch a person's no, and go on to the next write.
                self._halt(str(error), call.site.line, code="refused")
            raise
        if tool.effect != "write":
            self._samples[call.site.function] = finished.value
            if finished.reused and tool.effect is None:
                self._written.append(f"{describe_call(finished.tool, finished.args)}: {finished.message}")
        else:
            self._calls.unmade.pop(tool.name, None)
            self._written.append(f"Done: {describe_call(finished.tool, finished.args)} {finished.message}".strip())
        return finished.value

    async def _note(self, call: Call, tool: Tool | None = None, *, reported: bool) -> None:
        guesses = self._calls.computed.note(call, tool)
        if problem := await self._calls.objection_to(self._scope, guesses):
            self._halt(problem, call.site.line, code="objection")
        for guess in guesses if (reported or self._calls.strict) and self._calls.checks_values else ():
            text = self._scope.state.say("program_assumption", value=as_text(guess))
            await self._scope.state.report(self._scope.path, Finding("assumption", text, value=guess))

    def _halt(self, problem: str, line: int | None, *, code: str = "mistake") -> None:
        self.error = ProgramError(problem, line, code=code)
        raise Halt

    async def _review(self, call: Call) -> None:
        """Rehearse the rest of the program from this write, and ask once for all that it would write."""
        scope = self._scope.child("rehearsal")
        # Recorded, because a resume knows more than this moment did and might judge the values otherwise.
        work = partial(rehearse, scope, self._interpreter, self._calls, call, self._answers)
        found: Rehearsed = await scope.record("planrail:rehearsal", partial(work, is_first=not self._rehearsals))
        self._rehearsals += 1
        self._answers = [(text, answer) for text, answer in found["answers"]]
        self._calls.settled |= found.get("settled", {})
        if found["problem"]:
            self._calls.told.update(found["guesses"])
            self._calls.unmade |= dict.fromkeys(found["tools"], "program_unmade")
            self._halt(found["problem"], found["line"], code=found.get("code", "objection"))
        self._rehearsed |= Counter(found["seen"])
        wanted: Counter[str] = Counter()
        new = []
        for each in found["calls"]:
            wanted[name := digest([each["tool"], each["args"]])] += 1
            self._writers[name] = each["tool"]
            new += [each] if wanted[name] > self._approved[name] else []
        sentences = [*([self._sentence] if call.site.routine else []), *found.get("sentences", ())]
        if new and await self._get_approval(new, sentences):
            self._approved |= wanted

    async def _get_approval(self, calls: list[dict[str, Any]], sentences: Sequence[str] = ()) -> bool:
        """Whether the approval stands. A fork inherits none, so its writes ask for themselves."""
        scope, state = self._scope, self._scope.state
        text = state.say(
            "program" if not calls else "program_write" if len(calls) == 1 else "program_writes", count=len(calls)
        )
        more = ["…"] if len(sentences) > _MAX_LISTED_WRITES else []
        text = "\n".join([*sentences[:_MAX_LISTED_WRITES], *more, text])
        subject = BatchApproval([ShownCall.from_data(each) for each in calls], self._source)
        verdict = await approve(scope, partial(scope.key, "review"), text, subject)
        if not verdict.is_rejection:
            return verdict.consent.approved
        if verdict.reason:
            self._calls.unmade |= {each["tool"]: "program_declined" for each in calls}
            shown = [describe_call(each["tool"], each["args"]) for each in calls[:_MAX_LISTED_WRITES]]
            problem = f"The user declined {', '.join(shown) or 'the program'}, so none of that ran."
            self._halt(f'{problem} They said: "{verdict.reason}"', None, code="refused")
        is_the_users_own = all(_keys.name_of(each) == "routine" for each in scope.nesting)
        if is_the_users_own and not any(write.may_have_happened for write in state.ledger.of_run(state.started.run_id)):
            raise Stopped(state.say("program_rejected"), cancelled=True)
        raise Rejected(state.say("program_rejected"))

    async def _show_variables(self, statements: list[ast.stmt]) -> None:
        """A program that printed nothing shows the start of each variable that it set, as a notebook would."""
        targets = [each.targets[0] for each in statements if isinstance(each, ast.Assign)]
        names = list(dict.fromkeys(each.id for each in targets if isinstance(each, ast.Name)))
        for name in names[-_MAX_VARIABLES:]:

            async def show(call: Call, name: str = name) -> None:
                await self._note(call, reported=False)
                self.printed += f"{name} = {clip(as_text(plain(call.args[0])), _VARIABLE_CHARS)}\n"

            await self._interpreter.run(self._interpreter.compile_variable(name), show)
            if self.error:
                self.error.line, self.printed = None, ""
                return


def _use_one(counts: Counter[str], name: str) -> None:
    """`Counter`'s own subtraction goes through every entry."""
    counts[name] -= 1
    if counts[name] <= 0:
        del counts[name]
