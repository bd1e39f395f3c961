"""One program as it runs: serves each of its calls, and ends where the journal says that it ended."""

import ast
import asyncio
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from planrail._decimals import text_with_scales
from planrail._json import as_text
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.events import ProgramEnded, ProgramStarted, ToolFinished
from planrail.results import Finding, ProgramResult
from planrail.routines.linking import Linked
from planrail.runtime.false_results import as_if_raised, has_returned_failure
from planrail.runtime.programs.ask_model import is_answered_in
from planrail.runtime.programs.batch import Batch, SentBack
from planrail.runtime.programs.calls import Bound, Calls, earlier_program, line_scope, only_argument, value_of
from planrail.runtime.programs.file_lines import note_files, routine_line
from planrail.runtime.programs.leaving import as_data
from planrail.runtime.programs.output import MAX_VARIABLES, VARIABLE_CHARS, Output
from planrail.runtime.programs.reads import Reads, is_plain_read
from planrail.runtime.programs.rehearsal import take_answer
from planrail.runtime.programs.resending import Resending
from planrail.runtime.programs.unmade import Unmade
from planrail.runtime.scope import Scope
from planrail.runtime.steering import STEERED
from planrail.runtime.writes.proposal import Caller
from planrail.sandbox.compiler import ASK_MODEL, SHOW, SLEEP, Line, ProgramError
from planrail.sandbox.interpreter import (
    MAX_SLEEP,
    VARIABLES_LOST,
    Halt,
    Interpreter,
    PendingCall,
    Raised,
    SandboxCrashed,
)
from planrail.sandbox.queries import ModelQuery
from planrail.sandbox.unread import is_unread
from planrail.tools import Tool

_NOT_MADE_AGAIN = "An earlier program made this call, so it was not made again."


class Program:
    def __init__(
        self, scope: Scope, interpreter: Interpreter, calls: Calls, resending: Resending, unmade: Unmade
    ) -> None:
        self._scope = scope
        self._interpreter = interpreter
        self._calls = calls
        self._resending = resending
        self._unmade = unmade
        self._batch = Batch(scope, interpreter, calls, resending, unmade)
        self._reads = Reads(scope, interpreter, calls, self._is_unpaid)
        self._output = Output()
        self._error: ProgramError | None = None
        self._answer: list[Any] = []
        self._has_failed_write = False
        self._unread: dict[tuple[str, str, int], bool] = {}
        self._slept = 0.0
        self._sentence = ""
        """That of the routine which the program's own code called last."""
        ended = scope.log.stored(ProgramEnded, scope.path)
        self._ended = None if ended and scope.log.retries.is_provisional(ended) else ended
        """How it ended in an earlier attempt, unless a call of it has since been tried again."""

    async def run(self, source: str, *, review: bool) -> ProgramResult:
        await self._execute(source, review=review)
        if self._ended:
            await self._end_as(self._ended)
        error = self._error
        line = self._own_line(error) if error else None
        if error or self._has_failed_write:  # A failure that was caught may also have skipped writes.
            self._batch.cut_off()
        self._resending.end_program(failed=error is not None, line=line)
        await self._calls.computed.store(self._scope)
        ended = ProgramEnded(key=self._scope.path, printed=self._output.printed)
        if error:
            raised = error.words if isinstance(error, Raised) else None
            ended = replace(ended, error=str(error), line=line, raised=raised)
            if earlier := earlier_program(self._scope, error.line):
                ended = replace(ended, arose_in=earlier, arose_at=error.line)
            if (at := routine_line(self._scope, self._scope.path, line)) and at.file:
                ended = replace(ended, file=at.file, file_line=at.number)
        await self._scope.log.append_once(ended)
        output = self._output.for_model(error, line, self._scope.excerpts.result_tokens)
        if error:
            return ProgramResult(output, error.code, line=line)
        return ProgramResult(output, answered=True, answer=self._answer[0]) if self._answer else ProgramResult(output)

    async def _execute(self, source: str, *, review: bool) -> None:
        statements: list[ast.stmt] = []
        try:
            linked = await self._start(source)
            compiled = self._interpreter.compile(linked.tree, linked.spans, self._scope.path)
            statements = linked.own.body
            self._calls.computed.add_program(linked.own)
            self._resending.start_program(source, linked.own, linked.tree)
            if review:
                await self._batch.ask_approval([])
            await self._interpreter.run(compiled, self._handle)
            if not (self._output.printed or self._error or self._answer):
                await self._show_variables(statements)
        except SentBack as sent:
            self._fail(sent)
        except ProgramError as raised:
            self._error = self._error or (None if self._answer else raised)
        error = self._error
        line = self._own_line(error) if error else None
        if self._calls.strict and error and error.code == "mistake" and line and not self._output.printed:
            # A small model does better to go on from what worked than to fix what did not.
            self._error = None
            with suppress(ProgramError):
                await self._show_variables([each for each in statements if (each.end_lineno or 0) < line])
            self._error = error

    def _own_line(self, error: ProgramError) -> int | None:
        return error.called_from if earlier_program(self._scope, error.line) else error.line

    async def _start(self, source: str) -> Linked:
        """Link the program with its routines, and store it as it is then read. That happens even if it is no Python."""
        started = ProgramStarted(key=self._scope.path, source=source)
        try:
            linked = await self._calls.routines.link(source)
            self._batch.source = started.source = linked.text
            started.routines = {name: span.start for name, span in linked.spans.items()}
            note_files(self._scope, started)
        finally:
            await self._scope.log.append_once(started)
        return linked

    # A program that has ended before

    def _halt_replay_unless(self, is_stored: bool) -> None:
        """The replay of an ended program makes no new effect, since the model and the user have acted on that end."""
        if self._ended and not is_stored:
            raise Halt

    async def _end_as(self, ended: ProgramEnded) -> None:
        """A replay may end otherwise: on a faster machine, in another version, or if the sandbox had died."""
        now = str(self._error) if self._error else None
        if now == ended.error:
            return
        if (ended.error or "").endswith(VARIABLES_LOST):
            await self._interpreter.close()
        elif (now or "").endswith(VARIABLES_LOST):
            raise SandboxCrashed("A program that once finished ran out of time or memory. Resume the run to try again.")
        self._error = None if ended.error is None else ProgramError(ended.error, ended.line)
        if self._error and ended.arose_in and ended.arose_at:
            self._error.line = Line.of(ended.arose_in, ended.arose_at)
            self._error.called_from = ended.line
        self._output.replace_printed(ended.printed)

    # Its calls

    async def _handle(self, call: PendingCall) -> Any:
        try:
            return await self._serve(call)
        except SentBack as sent:
            self._fail(sent)
            raise Halt from None

    def _fail(self, sent: SentBack) -> None:
        self._error = ProgramError(str(sent), sent.line, code=sent.code)

    async def _serve(self, call: PendingCall) -> Any:
        function = call.site.function
        if function in self._calls.routines:
            return await self._enter_routine(call)
        if function in self._calls.functions:
            return await self._call_tool(call)
        handlers = {
            "print": self._print,
            SHOW: self._show,
            "answer": self._give_answer,
            "find_tools": self._find_tools,
            "ask": self._ask,
            ASK_MODEL: self._ask_model,
            SLEEP: self._sleep,
        }
        return await handlers[function](call)

    async def _print(self, call: PendingCall) -> Any:
        await self._check_numbers(call, reported=False)
        layout = {"sep": " ", "end": "\n"} | {name: text for name, text in call.kwargs.items() if isinstance(text, str)}
        self._output.print(
            layout["sep"].join(text_with_scales(as_data(self._scope, each)) for each in call.args) + layout["end"]
        )

    async def _show(self, call: PendingCall) -> Any:
        if call.args != (None,):
            await self._print(call)

    async def _give_answer(self, call: PendingCall) -> Any:
        answer = only_argument(self._scope, call)
        await self._check_numbers(call, reported=True)
        line = None if earlier_program(self._scope, call.site.line) else call.site.line
        self._calls.computed.note_answer(call, answer, line)
        is_text = self._scope.depth == 0 and self._scope.setup.output_schema is None
        self._answer.append(text_with_scales(answer) if is_text else answer)
        raise Halt

    async def _find_tools(self, call: PendingCall) -> Any:
        self._output.print(self._calls.find(as_text(only_argument(self._scope, call))))

    async def _ask(self, call: PendingCall) -> Any:
        scope = line_scope(self._scope, call.site.line)
        text = as_text(only_argument(self._scope, call))
        self._reads.forget()
        if known := take_answer(self._batch.handover.answers, text):
            return known[0]
        self._halt_replay_unless(bool(scope.log.questions_under(scope.path)))
        return await self._calls.ask(scope, text)

    async def _ask_model(self, call: PendingCall) -> Any:
        scope = line_scope(self._scope, call.site.line)
        query = ModelQuery.from_call(call)
        self._halt_replay_unless(is_answered_in(scope.log, scope.path))
        return await self._calls.ask_model(scope, query)

    async def _sleep(self, call: PendingCall) -> Any:
        """Sleep, once in the life of the run. A program that sleeps may be polling, so cached reads are dropped."""
        seconds = call.args[0]
        self._slept += seconds
        if self._slept > MAX_SLEEP:
            raise SentBack(f"A program can sleep for {MAX_SLEEP} seconds in all.", None, "mistake")
        if not self._ended:
            await self._scope.record("planrail:sleep", lambda: asyncio.sleep(seconds))
        self._reads.forget()
        self._scope.call_memory.forget_results()

    async def _enter_routine(self, call: PendingCall) -> dict[str, Any]:
        scope = line_scope(self._scope, call.site.line)
        called, values = await self._calls.enter_routine(scope, call)
        await scope.emit(called)
        if not call.site.routine:
            self._sentence = called.sentence
        return values

    async def _call_tool(self, call: PendingCall) -> Any:
        bound = self._calls.bind_in(self._scope, call)
        if finished := self._reads.take(bound):
            await self._check_numbers(call, bound.tool, reported=False)
        else:
            scope = line_scope(self._scope, bound.line)
            # A call that the journal holds keeps its own result, or is settled.
            if not bound.has_begun_in(scope) and (old := self._resending.reuse_repeatable(bound)):
                return await self._give_again(scope.path, call, bound, old)
            finished = await self._make(scope, call, bound)
        self._batch.real_calls += 1
        self._resending.note(bound, finished)
        if has_returned_failure(self._scope.started, finished) and self._is_unread(call):
            finished = as_if_raised(finished)
        self._has_failed_write |= bool(finished.error) and bound.tool.effect != "read"
        try:
            value = value_of(self._scope, finished)
        except ProgramError as error:
            if error.code in ("refused", STEERED):  # A program must not catch these, and go on to the next write.
                raise SentBack(str(error), bound.line, "refused") from None
            raise
        self._output.note_call(call.site.function, finished)
        return value

    def _is_unread(self, call: PendingCall) -> bool:
        """Whether the code would go on blindly from this call."""
        site = call.site
        program = earlier_program(self._scope, site.line) or self._scope.path
        if (place := (program, site.function, site.line)) not in self._unread:
            started = self._scope.log.stored(ProgramStarted, program)
            self._unread[place] = started is not None and is_unread(started.source, site.function, site.line)
        return self._unread[place]

    async def _give_again(self, key: str, call: PendingCall, bound: Bound, old: ToolFinished) -> Any:
        """Answer a `repeatable` call of a failed program with its old result. No call is stored for it."""
        await self._check_numbers(call, bound.tool, reported=False)
        await self._report_if_maybe_new(key, bound)
        self._output.note_call(call.site.function, replace(old, reused=old.key, message=_NOT_MADE_AGAIN))
        return value_of(self._scope, old)

    async def _make(self, scope: Scope, call: PendingCall, bound: Bound) -> ToolFinished:
        """Make a call for real, or serve it from the journal."""
        asks = await bound.asks_approval(scope.rules)
        is_finished = bound.is_finished_in(scope)
        if asks and not self._batch.has_rehearsed(bound):
            await self._approve_from_here(call, is_finished=is_finished)
        await self._check_numbers(call, bound.tool, reported=bound.tool.effect == "write")
        self._halt_replay_unless(is_finished)

        # Before `reach_call`, which uses up what a rehearsal paid for.
        may_overlap = is_plain_read(bound.tool) and self._is_unpaid(bound)
        consent = self._batch.reach_call(scope, bound)
        if not is_plain_read(bound.tool):
            self._reads.forget()  # It may change what the reads that were made ahead have found.
        if may_overlap and (finished := await self._read_with_the_next(scope, call, bound)):
            return finished

        # A rehearsal has already told the model of the guesses in a write, so any that are left go to the user.
        caller = replace(self._caller_of(bound), author="plan" if asks else "model")
        if bound.tool.effect == "read":
            return await self._reads.make_alone(scope, bound, caller, consent)
        finished = await self._calls.make(scope, bound, caller, consent)
        if bound.tool.effect == "write" and not finished.error:
            await self._note_write(bound, finished, caller)
        return finished

    async def _approve_from_here(self, call: PendingCall, *, is_finished: bool) -> None:
        """No rehearsal foresaw this write. Rehearse the rest of the program, so that the user is asked only once."""
        if self._ended and not self._batch.is_next_rehearsal_stored():
            self._halt_replay_unless(is_finished)  # A replay must not ask what the program did not ask at the time.
            return
        sentences = [self._sentence] if call.site.routine else []
        await self._batch.rehearse_and_ask(call, sentences, is_finished=is_finished)

    async def _read_with_the_next(self, scope: Scope, call: PendingCall, read: Bound) -> ToolFinished | None:
        """Make a read at once with those that follow and do not depend on it. `None` leaves it to be made alone."""
        await self._reads.start_with(scope, call, read, self._caller_of)
        return self._reads.take(read)

    def _is_unpaid(self, read: Bound) -> bool:
        """A read whose model calls a rehearsal has paid for is made in its turn, when it is handed those replies."""
        return not self._batch.handover.paid.get(read.digest)

    def _caller_of(self, call: Bound) -> Caller:
        return Caller("model", self._calls.guesses, self._resending.repeats(call), self._resending.if_undeclared(call))

    async def _note_write(self, write: Bound, finished: ToolFinished, caller: Caller) -> None:
        if not finished.reused:
            self._unmade.made(finished.tool, finished.proposed or finished.args)
        elif caller.repeats == "never":
            await self._report_if_maybe_new(finished.key, write)

    async def _report_if_maybe_new(self, key: str, write: Bound) -> None:
        """A write got its old result. In a program that starts differently, it may have been meant as a new one."""
        if not self._resending.is_same_start:
            text = self._scope.say("repeat_not_run", call=describe_call(write.tool.name, write.valid_args))
            await self._scope.log.report(key, Finding("repeat_not_run", text, write.tool.name))

    async def _check_numbers(self, call: PendingCall, tool: Tool | None = None, *, reported: bool) -> None:
        """Keep what the call's arguments have computed, and act on the numbers in that which nobody gave."""
        scope = self._scope
        guesses = self._calls.computed.note(call, tool)
        if problem := await self._calls.objection_to(scope, guesses):
            raise SentBack(problem, call.site.line, "objection")
        if (reported or self._calls.strict) and scope.setup.guards.provenance != "off":
            for guess in guesses:
                text = scope.say("program_assumption", value=as_text(guess))
                await scope.log.report(scope.path, Finding("assumption", text, value=guess))

    async def _show_variables(self, statements: list[ast.stmt]) -> None:
        """A program that printed nothing shows the start of each variable that it set, as a notebook would."""
        targets = [each.targets[0] for each in statements if isinstance(each, ast.Assign)]
        names = list(dict.fromkeys(each.id for each in targets if isinstance(each, ast.Name)))
        for name in names[-MAX_VARIABLES:]:
            await self._interpreter.run(self._interpreter.compile_variable(name), partial(self._show_variable, name))
            if self._error:
                self._error.line = None
                self._output.replace_printed("")
                return

    async def _show_variable(self, name: str, call: PendingCall) -> None:
        try:
            await self._check_numbers(call, reported=False)
        except SentBack as sent:
            self._fail(sent)
            raise Halt from None
        self._output.print(f"{name} = {clip(text_with_scales(as_data(self._scope, call.args[0])), VARIABLE_CHARS)}\n")
