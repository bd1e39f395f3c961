"""How a model that decodes under a grammar is asked for programs: worked examples, and a first look at the data.

Nothing here reads the request. The model gets facts, and its programs run as it wrote them.
"""

import ast
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from planrail._json import as_text, dumps
from planrail._prompts import date_note
from planrail._text import clip
from planrail.errors import Incomplete, ToolError
from planrail.guards.evidence import is_clock
from planrail.guards.loops import SERVICE_DOWN
from planrail.language.dates import dates_in
from planrail.language.numbers import numbers_in
from planrail.language.words import name_parts
from planrail.messages import Message, ModelReply, ModelRequest, ToolSpec
from planrail.results import ProgramResult
from planrail.runtime.run import Run
from planrail.sandbox.blocks import marked_program
from planrail.sandbox.grammar import program_rules
from planrail.sandbox.stubs import describe_functions, functions_of

Turn = tuple[Message, ProgramResult]

ROLE = """\
You carry out the user's request by writing short Python programs that call the given functions. You will see each \
program's output. Get every fact from the functions, never from memory, and let Python do all arithmetic. If a value \
was not given and cannot be looked up, call ask("question"). When the request is done, reply in plain words, in the \
user's language."""

FENCE = "```python run\n"

_EXAMPLES = [
    '''\
Functions:
def get_rate(boat_id: str) -> float:
    """Get a boat's hire rate for an hour."""
def search_guide(query: str) -> str:
    """Search the harbour guide."""
def move_boat(boat_id: str, berth: str) -> str:
    """Move a boat to a berth."""
def notify(phone: str, text: str) -> str:
    """Send a text."""

Variables:
boats is a list of dicts:
| id | name | seats | berth | phone |
| b7 | Heron | 4 | north | 555-0141 |
| b9 | Otter | 2 | north | 555-0172 |
| b12 | Swift | 6 | east | 555-0193 |

3 hours on the Otter with a skipper, how much?''',
    f"{FENCE}# Get the Otter's rate, and search for the skipper's fee.\n"
    'rate = get_rate("b9")\nskipper = search_guide("skipper")\n```',
    "Output:\nrate = 14.5\nskipper = A skipper adds 25 to any trip.",
    f"{FENCE}# 3 hours at that rate, plus the skipper.\ncost = 3 * rate + 25\n```",
    "Output:\ncost = 68.5",
    "3 hours on the Otter with a skipper cost 68.5.",
    "北边的船坐了5个人，还剩几个座位？\n\n请用中文回答。",
    f"{FENCE}# Add up the seats of the north boats, then take away 5.\n"
    'seats = sum(b["seats"] for b in boats if b["berth"] == "north")\nleft = seats - 5\n```',
    "Output:\nseats = 6\nleft = 1",
    "北边的船还剩 1 个座位。",
    "通知 Swift 的船主，码头要维修。\n\n请用中文回答。",
    f'{FENCE}# Send the notice to the Swift\'s phone.\nnotify("555-0193", "码头要维修。")\n```',
    'Output:\nDone: notify(phone="555-0193", text="码头要维修。")',
    "已通知 Swift 的船主。",
    "the two-seater is over at east now",
    f"{FENCE}# Find the boat with 2 seats, then record its new berth.\n"
    'boat = next(b for b in boats if b["seats"] == 2)\nmove_boat(boat["id"], "east")\n```',
    'Output:\nDone: move_boat(boat_id="b9", berth="east")',
    "The Otter is now at the east berth.",
]

_MAX_LOOKS = 6
_MAX_SEARCHES = 3
_LOOK_CHARS = 2400
"""What the first look's results share. Those of its searches share half as much."""
_MAX_PROGRAMS = 6
_MAX_MISTAKES = 2
_SHORT_ANSWER_CHARS = 600

_REPLY = r"""
block ::= "```python run\n" program "```"
words ::= [^`] [^\x00]*
plain ::= [^`]+
"""


@dataclass(frozen=True)
class SmallModelPrompt:
    variables: dict[str, Any]
    _functions: dict[str, ToolSpec]
    _opening: list[Message]

    is_strict = True
    find = staticmethod(marked_program)

    @classmethod
    async def prepare(cls, run: Run, task: str) -> Self:
        offered = run.tools_for(task)
        functions = {name: spec for name, spec in functions_of(run.tools).items() if spec in offered}
        looks = await _look(run.child("look"), functions)
        # The request's note gives what a clock read. Shown a clock too, the model works on it whatever is asked.
        clocks = [name for name in looks if is_clock(name) and not functions[name].parameters.get("properties")]
        functions = {name: spec for name, spec in functions.items() if name not in clocks}
        variables = {_variable(name, [*functions]): value for name, value in looks.items() if not is_clock(name)}
        shown = "\n".join(_describe(name, value, _LOOK_CHARS // len(variables)) for name, value in variables.items())

        system, *history, request = run.prompt(task, ROLE)
        examples = [Message("assistant" if at % 2 else "user", text) for at, text in enumerate(_EXAMPLES)]
        tools = f"Those functions and variables are gone. {describe_functions(run.tools, list(functions.values()))}"
        # The model's state is saved where the unchanging part ends.
        setting = [Message("user", tools, extra={"ends_prefix": True})]
        setting += [Message("user", f"\nVariables:\n{shown}")] if variables else []
        opening = [system, *examples, *setting, Message("assistant", "Ready."), *history]
        request = _with_dates_first(run, task, request)

        found = await _search(run.child("search"), functions, [*opening, request])
        notes = [_describe(name, value, _LOOK_CHARS // 2 // len(found)) for name, value in found.items()]
        request = replace(request, content="\n\n".join([*notes, request.content]))
        return cls(variables | found, functions, [*opening, request])

    async def reply(self, run: Run, turns: list[Turn]) -> ModelReply:
        """A short answer with a figure that the model has not seen is held back, and a program must work that out."""
        request = self.request(turns)
        reply = await run.request(request, planning=True, hide=_is_code)
        text = reply.message.content
        if "```" in text or len(text) > _SHORT_ANSWER_CHARS or len(turns) >= _MAX_PROGRAMS - 1:
            return reply
        said = [each.content for each in request.messages if each.role != "assistant" and each.content not in _EXAMPLES]
        if set(numbers_in(text)) <= {0, 1, *(number for each in said for number in numbers_in(each))}:
            return reply
        reads = {name: spec for name, spec in self._functions.items() if spec.effect != "write"}
        return await run.request(replace(request, grammar=_grammar("block", reads)), planning=True, hide=_is_code)

    def request(self, turns: list[Turn]) -> ModelRequest:
        results = [result for _, result in turns]
        mistakes = sum(result.error not in (None, "refused") for result in results)
        # A small model that goes round a dead service, or goes on after many mistakes, answers another question.
        if results and (results[-1].error in SERVICE_DOWN or mistakes > _MAX_MISTAKES):
            raise Incomplete(results[-1].output.splitlines()[-1])
        messages = list(self._opening)
        for said, result in turns:
            messages += [_before_mistake(said, result), Message("user", f"Output:\n{result.output or '(none)'}")]
        root = "block | words" if not turns else "plain" if len(turns) >= _MAX_PROGRAMS else "block | plain"
        if not results or results[-1].error in (None, "refused"):
            return ModelRequest(messages=messages, grammar=_grammar(root, self._functions))
        request = ModelRequest(messages=messages, grammar=_grammar("block", self._functions))
        # At temperature 0 it would copy the failed program, where it still sees that whole.
        return replace(request, temperature=0.6, extra={"seed": mistakes}) if messages[-2] is turns[-1][0] else request


def _grammar(root: str, functions: dict[str, ToolSpec]) -> str:
    return f"root ::= {root}{_REPLY}{program_rules(functions)}"


def _is_code(text: str) -> bool:
    return bool(marked_program(text))


def _before_mistake(said: Message, result: ProgramResult) -> Message:
    """A program up to the line that Python failed on. A small model copies a line that it sees, error or not."""
    if result.error == "mistake" and result.line and (source := marked_program(said.content)):
        with suppress(SyntaxError):
            if worked := [each for each in ast.parse(source).body if (each.end_lineno or 0) < result.line]:
                lines = source.splitlines(keepends=True)[: worked[-1].end_lineno]
                return Message("assistant", f"{FENCE}{''.join(lines)}```")
    return said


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


async def _search(run: Run, functions: dict[str, ToolSpec], messages: list[Message]) -> dict[str, Any]:
    """What each search finds for words that the model picks. Left to itself it seldom searches, and answers anyway."""
    searches = dict([(name, spec) for name, spec in functions.items() if _is_search(spec)][:_MAX_SEARCHES])
    if not searches:
        return {}
    calls = " ".join(f'{dumps(name + "(")} query ")\\n"' for name in searches)
    grammar = f'root ::= {dumps(FENCE)} {calls}\nquery ::= "\\"" [^"\\\\\\n]{{1,40}} "\\""'
    reply = await run.request(ModelRequest(messages=messages, grammar=grammar), planning=True, hide=lambda _: True)
    queries = zip(searches.items(), reply.message.content.split('"')[1::2], strict=False)
    results = await _read(run, {name: (spec, {spec.parameters["required"][0]: q}) for (name, spec), q in queries})
    return {f"{name}_result": value for name, value in results.items() if value}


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
