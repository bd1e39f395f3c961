"""How a model that decodes under a grammar is asked for programs: worked examples, and a first look at the data.

Nothing here decides what a request means. The model gets facts, and its programs run as it wrote them.
"""

import ast
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import partial
from typing import Any, Self

from planrail._json import as_text, dumps
from planrail._phrases import phrase
from planrail._prompts import date_note
from planrail._text import HAN, HAN_RANGE, clip, is_chinese
from planrail.errors import Incomplete, ToolError
from planrail.guards.evidence import is_clock
from planrail.guards.loops import SERVICE_DOWN
from planrail.language.dates import dates_in
from planrail.language.numbers import numbers_in
from planrail.language.words import name_parts
from planrail.messages import Message, ModelReply, ModelRequest, ToolSpec
from planrail.results import FIRST_LOOK, Finding, ProgramResult
from planrail.runtime.run import Run
from planrail.sandbox.blocks import marked_program
from planrail.sandbox.grammar import program_rules
from planrail.sandbox.stubs import describe_functions, functions_of
from planrail.strategies.examples import FENCE, output_message, worked_examples

Turn = tuple[Message, ProgramResult]

ROLE = """\
You carry out the user's request by writing short Python programs that call the given functions. You will see each \
program's output. Get every fact from the functions, never from memory, and let Python do all arithmetic. If a value \
was not given and cannot be looked up, call ask("question"). When the request is done, reply in plain words, in the \
user's language."""

_MAX_LOOKS = 6
_MAX_SEARCHES = 3
_LOOK_CHARS = 2400
"""What the first look's results share. Those of its searches share half as much."""
_MAX_PROGRAMS = 6
_MAX_MISTAKES = 2
_SHORT_ANSWER_CHARS = 600
_RETRY_TOKENS = 400

_REPLY = r"""
block ::= "```python run\n" program "```"
words ::= opener [^\x00]*
plain ::= opener [^`]*
"""
_NOTHING_RAN = "No program ran, so nothing was sent or changed."
_QUERY = r"""
query ::= "\"" [^"\\\n]{1,40} "\""
"""


@dataclass(frozen=True)
class SmallModelPrompt:
    variables: dict[str, Any]
    _task: str
    _functions: dict[str, ToolSpec]
    _examples: list[Message]
    """With the system message before them."""
    _opening: list[Message]
    _has_searched: bool
    _held_back: set[Decimal] = field(default_factory=set)

    is_strict = True
    find = staticmethod(marked_program)

    @classmethod
    async def prepare(cls, run: Run, task: str) -> Self:
        offered = run.tools_for(task)
        functions = {name: spec for name, spec in functions_of(run.tools).items() if spec in offered}
        looks = await _look(run.child(FIRST_LOOK), functions)
        # The request's note gives what a clock read. Shown a clock too, the model works on it whatever is asked.
        clocks = [name for name in looks if is_clock(name) and not functions[name].parameters.get("properties")]
        functions = {name: spec for name, spec in functions.items() if name not in clocks}
        variables = {_variable(name, [*functions]): value for name, value in looks.items() if not is_clock(name)}
        shown = "\n".join(_describe(name, value, _LOOK_CHARS // len(variables)) for name, value in variables.items())

        system, *history, request = run.prompt(task, ROLE)
        examples = [system, *worked_examples()]
        tools = f"Those functions and variables are gone. {describe_functions(run.tools, list(functions.values()))}"
        # The model's state is saved where the unchanging part ends.
        opening = [Message("user", tools, extra={"ends_prefix": True})]
        opening += [Message("user", f"\nVariables:\n{shown}")] if variables else []
        opening += [Message("assistant", "Ready."), *history, _with_dates_first(run, task, request)]

        found, searched = await _search(run.child(FIRST_LOOK), functions, [*examples, *opening])
        if found:
            shown = "\n".join(_describe(name, value, _LOOK_CHARS // 2 // len(found)) for name, value in found.items())
            opening += [searched, output_message(shown, task)]
        return cls(variables | found, task, functions, examples, opening, bool(found))

    async def reply(self, run: Run, turns: list[Turn]) -> ModelReply:
        return await self.checked(run, turns, await run.request(self.request(turns), planning=True, hide=_is_code))

    async def checked(self, run: Run, turns: list[Turn], reply: ModelReply) -> ModelReply:
        """A short answer with a figure that no program gave is held back, and the model must work it out in code."""
        request, text = self.request(turns), reply.message.content
        if "```" in text or len(text) > _SHORT_ANSWER_CHARS:
            return reply
        asked = {0, 1, *numbers_in(self._task)}
        figures = set(numbers_in(text)) - asked
        if self._held_back and figures and figures.isdisjoint(self._held_back):
            await run.report(Finding("disagreement", phrase("two_answers", is_chinese(run.task))))
        if not turns and self.variables:
            seen = [request.messages[0]]  # It misreads a table that it only looks at.
        else:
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
        if self._has_searched:  # It takes what a search found for the end of the work.
            return await self._demand_program(run, request, self._functions)
        if not any(spec.effect == "write" for spec in self._functions.values()):
            return reply
        notice = output_message(_NOTHING_RAN, self._task)
        request = replace(request, messages=[*request.messages, reply.message, notice])
        again = await run.request(
            replace(request, grammar=self._grammar("block | opener", self._functions)),
            planning=True,
            hide=lambda _: True,
        )
        return again if _is_code(again.message.content) else reply

    def request(self, turns: list[Turn]) -> ModelRequest:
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
        root = "block | words" if not turns else "plain" if len(turns) >= _MAX_PROGRAMS else "block | plain"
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
    days = [
        f'"{moment.text}" is {moment.when:%Y-%m-%d}' + (f" {moment.when:%H:%M}." if moment.has_time else ".")
        for moment in dates_in(task[:5000], run.now)
        if moment.has_date and moment.stated != "fully"
    ]
    rest = request.content.replace(f"\n\n{note}", "", 1)
    return replace(request, content=f"{' '.join([note, *days])}\n\n{rest}")


async def _look(run: Run, functions: dict[str, ToolSpec]) -> dict[str, Any]:
    """The results of the reads that need no argument. A small model guesses at data that it has not seen."""
    names = [name for name, spec in functions.items() if spec.effect == "read" and not spec.parameters.get("required")]
    return await _read(run, {name: (functions[name], {}) for name in names[:_MAX_LOOKS]})


async def _search(run: Run, functions: dict[str, ToolSpec], messages: list[Message]) -> tuple[dict[str, Any], Message]:
    """What each search finds for words that the model picks, and those searches as a program.

    Left to itself the model seldom searches, and answers anyway.
    """
    searches = dict([(name, spec) for name, spec in functions.items() if _is_search(spec)][:_MAX_SEARCHES])
    queries: dict[str, str] = {}
    if searches:
        calls = " ".join(f'{dumps(name + "(")} query ")\\n"' for name in searches)
        request = ModelRequest(messages=messages, grammar=f"root ::= {dumps(FENCE)} {calls}{_QUERY}")
        reply = await run.request(request, planning=True, hide=lambda _: True)
        queries = dict(zip(searches, reply.message.content.split('"')[1::2], strict=False))
    arguments = {name: {searches[name].parameters["required"][0]: query} for name, query in queries.items()}
    results = await _read(run, {name: (searches[name], args) for name, args in arguments.items()})
    found = {name: f"found_{_variable(name, [*searches])}" for name, value in results.items() if value}
    source = "".join(f"{variable} = {name}({dumps(queries[name])})\n" for name, variable in found.items())
    program = Message("assistant", f"{FENCE}# Search first.\n{source}```")
    return {variable: results[name] for name, variable in found.items()}, program


def _is_search(spec: ToolSpec) -> bool:
    """One that reaches outsiders is left to the program, so that not every request is sent to them."""
    required = [spec.parameters["properties"].get(name) for name in spec.parameters.get("required") or ()]
    takes_words = len(required) == 1 and isinstance(required[0], dict) and required[0].get("type") == "string"
    return takes_words and spec.effect == "read" and not spec.untrusted and "search" in name_parts(spec.name)


async def _read(run: Run, calls: dict[str, tuple[ToolSpec, dict[str, Any]]]) -> dict[str, Any]:
    """The results of those calls that succeed."""
    results: dict[str, Any] = {}

    async def read(name: str, branch: Run) -> None:
        spec, args = calls[name]
        with suppress(ToolError):
            results[name] = await branch.tool(spec.name, args)

    await run.parallel({name: partial(read, name) for name in calls})
    return {name: results[name] for name in calls if name in results}


def _variable(function: str, functions: list[str]) -> str:
    """`list_orders` gives `orders`, if no other function could."""
    short = function.partition("_")[2]
    is_free = short.isidentifier() and sum(short in (name, name.partition("_")[2]) for name in functions) == 1
    return short if is_free else f"{function}_result"


def _describe(name: str, value: Any, room: int) -> str:
    """Rows are shown as a table. In JSON a small model takes the next row's id for this one's."""
    rows = value if isinstance(value, list) else []
    if not rows or not all(isinstance(row, dict) and row.keys() == rows[0].keys() for row in rows):
        return f"{name} = {clip(dumps(value) if isinstance(value, str) else as_text(value), room)}"
    lines = [f"{name} is a list of dicts:", _row(rows[0])]
    for at, row in enumerate(rows):
        if at and sum(map(len, lines)) > room:
            return "\n".join([*lines, f"({len(rows) - at} more rows)"])
        lines.append(_row(row.values()))
    return "\n".join(lines)


def _row(cells: Any) -> str:
    shown = (repr(cell) if cell is None or isinstance(cell, bool) else as_text(cell) for cell in cells)
    return "| " + " | ".join(clip(" ".join(text.split()), 120) for text in shown) + " |"
