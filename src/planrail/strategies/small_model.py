"""How a model that decodes under a grammar is asked for programs: worked examples, and a first look at the data.

Nothing here reads the request. The model gets facts, and its programs run as it wrote them.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from planrail._json import as_text, dumps
from planrail._text import clip
from planrail.errors import Incomplete, ToolError
from planrail.messages import Message, ModelRequest, ToolSpec
from planrail.results import ProgramResult
from planrail.runtime.run import Run
from planrail.sandbox.grammar import program_rules
from planrail.sandbox.stubs import describe_functions, functions_of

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

Variables:
boats is a list of dicts:
| id | name | seats | berth |
| b7 | Heron | 4 | north |
| b9 | Otter | 2 | north |
| b12 | Swift | 6 | east |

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
    "the two-seater is over at east now",
    f"{FENCE}# Find the boat with 2 seats, then record its new berth.\n"
    'boat = next(b for b in boats if b["seats"] == 2)\nmove_boat(boat["id"], "east")\n```',
    'Output:\nDone: move_boat(boat_id="b9", berth="east")',
    "The Otter is now at the east berth.",
]

_MAX_LOOKS = 6
_LOOK_CHARS = 2400
"""What the first look's results share."""
_MAX_PROGRAMS = 6
_MAX_MISTAKES = 2
_MAX_TOKENS = 300
_SERVICE_DOWN = ("unavailable", "timeout", "circuit_open")

_REPLY = r"""
block ::= "```python run\n" program "```"
words ::= [^`] [^\x00]*
plain ::= [^`]+
"""


@dataclass(frozen=True)
class SmallModelPrompt:
    variables: dict[str, Any]
    _opening: list[Message]
    _rules: str

    is_strict = True

    @classmethod
    async def prepare(cls, run: Run, task: str) -> Self:
        offered = run.tools_for(task)
        functions = {name: spec for name, spec in functions_of(run.tools).items() if spec in offered}
        looks = await _look(run.child("look"), functions)
        variables = {_variable(name, [*functions]): value for name, value in looks.items()}
        shown = "\n".join(_describe(name, value, _LOOK_CHARS // len(variables)) for name, value in variables.items())
        system, *history, request = run.prompt(task, ROLE)
        examples = [Message("assistant" if at % 2 else "user", text) for at, text in enumerate(_EXAMPLES)]
        tools = f"Those functions and variables are gone. {describe_functions(run.tools, list(functions.values()))}"
        # The model's state is saved where the unchanging part ends.
        setting = [Message("user", tools, extra={"ends_prefix": True})]
        setting += [Message("user", f"\nVariables:\n{shown}")] if variables else []
        opening = [system, *examples, *setting, Message("assistant", "Ready."), *history, request]
        return cls(variables, opening, _REPLY + program_rules(functions))

    def request(self, turns: list[tuple[Message, ProgramResult]]) -> ModelRequest:
        results = [result for _, result in turns]
        mistakes = sum(result.error not in (None, "refused") for result in results)
        # A small model that goes round a dead service, or goes on after many mistakes, answers another question.
        if results and (results[-1].error in _SERVICE_DOWN or mistakes > _MAX_MISTAKES):
            raise Incomplete(results[-1].output.splitlines()[-1])
        messages = list(self._opening)
        for said, result in turns:
            messages += [said, Message("user", f"Output:\n{result.output or '(none)'}")]
        request = ModelRequest(messages=messages, max_tokens=_MAX_TOKENS)
        if not turns:
            return self._under(request, "block | words")
        if results[-1].error in (None, "refused"):
            return self._under(request, "plain" if len(turns) >= _MAX_PROGRAMS else "block | plain")
        # At temperature 0 it would send the same program again.
        return self._under(replace(request, temperature=0.6, extra={"seed": mistakes}), "block")

    def _under(self, request: ModelRequest, root: str) -> ModelRequest:
        return replace(request, grammar=f"root ::= {root}{self._rules}")


async def _look(run: Run, functions: dict[str, ToolSpec]) -> dict[str, Any]:
    """The results of the reads that need no argument. A small model guesses at data that it has not seen."""
    results: dict[str, Any] = {}

    async def read(name: str, branch: Run) -> None:
        with suppress(ToolError):
            results[name] = await branch.tool(functions[name].name)

    names = [name for name, spec in functions.items() if spec.effect == "read" and not spec.parameters.get("required")]
    await run.parallel({name: partial(read, name) for name in names[:_MAX_LOOKS]})
    return {name: results[name] for name in names if name in results}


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
