"""How a model that decodes under a grammar is asked for programs.

Nothing here decides what a request means. The model gets facts, and its programs run as it wrote them.
"""

import ast
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any, Self

from planrail._json import dumps
from planrail._phrases import phrase
from planrail._prompts import date_note
from planrail._text import HAN, HAN_RANGE, clip, is_chinese
from planrail.errors import Incomplete
from planrail.guards.loops import SERVICE_DOWN
from planrail.language.dates import days_in_words
from planrail.language.numbers import numbers_in
from planrail.messages import Message, ModelReply, ModelRequest, ToolSpec
from planrail.models.markup import find_calls
from planrail.results import Finding, ProgramResult
from planrail.runtime.first_looks import stored_variables
from planrail.runtime.run import Run
from planrail.sandbox.blocks import marked_program
from planrail.sandbox.grammar import program_rules
from planrail.sandbox.stubs import describe_functions, functions_of
from planrail.strategies.examples import FENCE, READY, functions_message, output_message, worked_examples

_RanProgram = tuple[Message, ProgramResult]

ROLE = """\
You carry out the user's request by writing short Python programs that call the given functions. You will see each \
program's output. Get every fact from the functions, never from memory, and let Python do all arithmetic. Look at \
records before you change them. If a value was not given and cannot be looked up, call ask("question"). When the \
request is done, reply in plain words, in the user's language."""

_MAX_PROGRAMS = 6
_MAX_MISTAKES = 2
_SHORT_ANSWER_CHARS = 600
_RETRY_TOKENS = 400
_VARIABLE_CHARS = 1200

_REPLY = r"""
block ::= "```python run\n" program "```"
words ::= opener [^\x00]*
plain ::= opener [^`]*
"""
_NOTHING_RAN = "No program ran, so nothing was sent or changed."


@dataclass(frozen=True)
class SmallModelPrompt:
    variables: dict[str, Any]
    """Only a stored run can have any."""
    _task: str
    _functions: dict[str, ToolSpec]
    _examples: list[Message]
    """With the system message before them."""
    _opening: list[Message]
    _held_back: set[Decimal] = field(default_factory=set)

    is_strict = True
    find = staticmethod(marked_program)

    @classmethod
    def prepare(cls, run: Run, task: str, offered: list[ToolSpec]) -> Self:
        functions = {name: spec for name, spec in functions_of(run.tools).items() if spec in offered}
        system, *history, request = run.prompt(task, ROLE)
        examples = [system, *worked_examples()]
        opening = [functions_message(describe_functions(run.tools, list(functions.values())))]
        variables = stored_variables(run, list(functions))
        for name, value in variables.items():
            opening.append(Message("user", f"{name} = {clip(dumps(value), _VARIABLE_CHARS)}"))
        opening += [READY, *history, _with_dates_first(run, task, request)]
        return cls(variables, task, functions, examples, opening)

    async def reply(self, run: Run, turns: list[_RanProgram]) -> ModelReply:
        return await self.checked(run, turns, await run.request(self.request(turns), planning=True, hide=_is_code))

    async def checked(self, run: Run, turns: list[_RanProgram], reply: ModelReply) -> ModelReply:
        """A short answer with a figure that no program gave is held back, and the model must work it out in code."""
        request = self.request(turns)
        text = reply.message.content
        if not _is_code(text) and find_calls(text, self._functions):  # It fell back on the calls it was trained in.
            return await self._demand_program(run, request, self._functions)
        if "```" in text or len(text) > _SHORT_ANSWER_CHARS:
            return reply
        asked = {0, 1, *numbers_in(self._task)}
        figures = set(numbers_in(text)) - asked
        if self._held_back and figures and figures.isdisjoint(self._held_back):
            await run.report(Finding("disagreement", phrase("two_answers", is_chinese(run.task))))
        seen = [request.messages[0], *request.messages[len(self._examples) :]]
        unseen = figures.difference(*(numbers_in(each.content) for each in seen))
        if not unseen or self._held_back or len(turns) >= _MAX_PROGRAMS:
            return reply if turns else await self._second_chance(run, request, reply)
        self._held_back.update(figures)
        # The model did not choose this program, so it may only read.
        reads = {name: spec for name, spec in self._functions.items() if spec.effect != "write"}
        return await self._demand_program(run, request, reads)

    async def _demand_program(self, run: Run, request: ModelRequest, functions: dict[str, ToolSpec]) -> ModelReply:
        request = replace(request, grammar=self._grammar("block", functions))
        return await run.request(request, planning=True, hide=_is_code)

    async def _second_chance(self, run: Run, request: ModelRequest, reply: ModelReply) -> ModelReply:
        """The model may say that it has done what it was told to. If it only talks again, its first words stand."""
        if not self.variables and not any(spec.effect == "write" for spec in self._functions.values()):
            return reply
        notice = output_message(_NOTHING_RAN, self._task)
        request = replace(request, messages=[*request.messages, reply.message, notice])
        again = await run.request(
            replace(request, grammar=self._grammar("block | opener", self._functions)),
            planning=True,
            hide=lambda _: True,
        )
        return again if _is_code(again.message.content) else reply

    def request(self, turns: list[_RanProgram]) -> ModelRequest:
        results = [result for _, result in turns]
        mistakes = sum(result.error not in (None, "refused") for result in results)
        # A small model that goes round a dead service, or goes on after many mistakes, answers another question.
        if results and (results[-1].error in SERVICE_DOWN or mistakes > _MAX_MISTAKES):
            raise Incomplete(results[-1].output.splitlines()[-1])
        messages = [*self._examples, *self._opening]
        for said, result in turns:
            messages += [*_what_worked(said, result), output_message(result.output, self._task)]
        if results and results[-1].error not in (None, "refused"):
            grammar = self._grammar("block", self._functions)
            # At temperature 0 it would write the same program again.
            return ModelRequest(
                messages=messages, grammar=grammar, max_tokens=_RETRY_TOKENS, temperature=0.6, extra={"seed": mistakes}
            )
        if not turns:
            root = "block | words"
        elif len(turns) >= _MAX_PROGRAMS:
            root = "plain"
        else:
            root = "block | plain"
        return ModelRequest(messages=messages, grammar=self._grammar(root, self._functions))

    def _grammar(self, root: str, functions: dict[str, ToolSpec]) -> str:
        # The examples are partly in Chinese, and the model would at times follow them.
        opener = "[^`]" if HAN.search(self._examples[0].content + self._task) else f"[^`{HAN_RANGE}]"
        return f"root ::= {root}{_REPLY}opener ::= {opener}{program_rules(functions)}"


def _is_code(text: str) -> bool:
    return bool(marked_program(text))


def _what_worked(said: Message, result: ProgramResult) -> list[Message]:
    """A program up to the line that Python failed on. A small model copies a line that it sees, error or not."""
    if result.error != "mistake" or not result.line or not (source := marked_program(said.content)):
        return [said]
    with suppress(SyntaxError):
        if worked := [each for each in ast.parse(source).body if (each.end_lineno or 0) < result.line]:
            lines = source.splitlines(keepends=True)[: worked[-1].end_lineno]
            return [Message("assistant", f"{FENCE}{''.join(lines)}```")]
    return []


def _with_dates_first(run: Run, task: str, request: Message) -> Message:
    """The model attends most to what comes last, and is poor at working out a date."""
    note = date_note(run.now)
    days = days_in_words(task, run.now)
    rest = request.content.replace(f"\n\n{note}", "", 1)
    return replace(request, content=f"{' '.join([note, *days])}\n\n{rest}")
