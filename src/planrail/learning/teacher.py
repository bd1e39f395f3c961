"""Asks the planning model for a routine, and sends back what the checks find, a bounded number of times."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from difflib import unified_diff
from os import PathLike
from pathlib import Path

from planrail._json import as_text
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.errors import ModelError
from planrail.learning.drafts import draft_routine, with_example
from planrail.learning.recording import Recording
from planrail.learning.review import DraftReview, review
from planrail.messages import ChatModel, Message, ModelRequest
from planrail.routines.definition import Definition
from planrail.routines.library import Library
from planrail.routines.parameters import TYPES
from planrail.routines.saving import save_routine, source_to_save
from planrail.sandbox.blocks import any_program
from planrail.sandbox.stubs import describe_functions
from planrail.tools.registry import Registry

MAX_VERSIONS = 4

_NEAREST_ROUTINES = 3
_OTHER_TOOLS = 30
_MAX_SHOWN_CALLS = 40
_RESULT_CHARS = 1200

TEACH = f'''\
You turn a finished run of an agent into a routine: a Python function that does every request of the same kind. \
From then on a small model reads each request, picks a routine by its first line and examples, and copies values from \
the request into its parameters. Reply with one ```python block that holds the routine, such as:

```python
def archive_paid_invoices(customer: str, days: int) -> str:
    """Archive the invoices that {{customer}} paid more than {{days}} days ago.

    Examples:
        Acme has settled up, so clear away what they paid over 30 days ago
        >>> archive_paid_invoices(customer="Acme", days=30)
        把 Borealis 45 天前付清的发票归档
        >>> archive_paid_invoices(customer="Borealis", days=45)
    """
    last_day = str(date.today() - timedelta(days=days))
    paid = [each for each in list_invoices(customer) if each["paid_on"] and each["paid_on"] < last_day]
    for each in paid:
        archive(each["id"])
    return f"Archived {{len(paid)}} invoices."
```

The function
- Its name says exactly what it does, in at most six words, with what sets it apart from similar requests.
- Make a parameter of each value that another request of this kind would give differently, and of nothing else. \
Parameters may be {TYPES}. Use a Literal wherever the choices are known, also where the request takes \
one side of a pair, such as over and under.
- The small model copies well, and calculates and interprets badly. So a parameter takes a value as people state it, \
and the code converts it: a name and not an id, an amount with its unit, a day of the week as that day. Keep the \
parameters few, in the order in which requests give them.
- The tools are plain functions in it, and a failed call raises RuntimeError. Helpers' names start with _. There are \
no files and no yield, and date, datetime, timedelta and Literal need no import. date.today() and \
datetime.now() are those of the request.
- It must hold no id, address or date of this run. Look them up, or work them out.
- It will meet other data. Get every page of a search that gives only one. To find nothing to do is an answer, \
so return that. If a name fits several records, raise ValueError before any write, and never guess.
- It returns a sentence that says what it did or found.

The docstring
- The first line says all that it does, as an order, with {{parameter}} for each parameter. People approve that line.
- The first example is this run's request, word for word, with its call. Add five more with other values, which you \
make up: formal and casual, long and terse, in words unlike each other's, and two or three of them in Chinese. Each \
request takes one line, and each call has plain values that its request gives.

The check
- This request's call is replayed on this run's recorded results, and must make exactly this run's writes. A \
call that the run did not make has no result, so for this request call the tools with the arguments that the run used.
- If an existing routine is for this kind of request, reply with that one under its name. Keep its examples, add \
this request and a new Chinese wording after them, and change its code only where this run shows a need.'''

REPAIR = "That routine did not pass the check:\n{problems}\nReply with the whole corrected routine."
_NO_BLOCK = "The reply holds no whole ```python block."


@dataclass(frozen=True)
class Routine:
    """A routine that has passed the check. Read its `source` before you `save` it."""

    name: str
    source: str = field(repr=False)
    writes: int = 0
    """How many writes the run made, and the check made again."""
    unreached: tuple[int, ...] = ()
    """The first line of each branch that the check never ran, and so says nothing about."""
    replaces: str | None = field(default=None, repr=False)
    """The source of the agent's routine of this name, if it has one."""
    _on_save: Callable[[], None] = field(default=lambda: None, repr=False, compare=False)

    def save(self, path: str | PathLike[str]) -> Path:
        """Put it in a `.py` file or a folder, in place of any routine of its name there. Returns the file.

        The agent that learned it then reads its own routines again.
        """
        return save_routine(self.name, self.source, path, self.replaces, self._on_save)

    @property
    def _changes(self) -> list[str]:
        """The lines of a diff against the routine that it replaces."""
        if self.replaces is None:
            return []
        return list(unified_diff(self.replaces.splitlines(), self.source.splitlines(), lineterm="", n=1))[2:]

    def _fitted_to(self, path: str | PathLike[str]) -> "Routine":
        """It as it would stand there. That may rename a helper, or put an import before its first line."""
        source = source_to_save(self.name, self.source, path)
        added = source.count("\n") - self.source.count("\n")
        return replace(self, source=source, unreached=tuple(line + added for line in self.unreached))


async def teach(model: ChatModel, recording: Recording, tools: Registry, library: Library) -> Routine:
    # A small model cannot write a routine. One that the runtime makes of its own program, or of its call, needs none.
    if model.takes_grammar and (draft := _draft(recording, tools, library)):
        found = await review(draft, recording, tools, library)
        if found.routine and not found.problems:
            return _learned(found.routine, found.unreached, recording, library)
    messages = [Message("system", TEACH), Message("user", _describe(recording, tools, library))]
    for _ in range(MAX_VERSIONS):
        reply = await model.complete(ModelRequest(messages=messages, purpose="learn"))
        source = None if reply.truncated else any_program(reply.message.content)
        found = await review(source, recording, tools, library) if source else DraftReview([_NO_BLOCK])
        if found.routine and not found.problems:
            return _learned(found.routine, found.unreached, recording, library)
        repair = REPAIR.format(problems="\n".join(f"- {each}" for each in found.problems))
        said = Message("assistant", reply.message.content or "…", extra=reply.message.extra)
        messages = [*messages, said, Message("user", repair)]
    raise ModelError(
        f"None of {model.name}'s {MAX_VERSIONS} versions of the routine passed the check, and nothing was learned. "
        f"Of the last one: {clip(' '.join(found.problems), 1000)} Try a stronger planning model, or write it yourself."
    )


def _draft(recording: Recording, tools: Registry, library: Library) -> str | None:
    match recording.routines:
        case [(name, args)] if name in library and not recording.programs:
            return with_example(library[name], recording.task, args)
    return draft_routine(recording, taken={*(each.name for each in tools), *(each.name for each in library)})


def _learned(routine: Definition, unreached: list[int], recording: Recording, library: Library) -> Routine:
    replaces = library[routine.name].source if routine.name in library else None
    return Routine(routine.name, routine.source, len(recording.writes), tuple(unreached), replaces)


def _describe(recording: Recording, tools: Registry, library: Library) -> str:
    used = {call.tool for call in recording.calls}
    related = set(tools) if len(tools) <= _OTHER_TOOLS else set(tools.shortlist(recording.task, _OTHER_TOOLS))
    offered = [each.spec for each in tools if each.name in used or each in related]
    nearest = [library[name] for name, _ in recording.routines if name in library]
    nearest += library.nearest(recording.task, _NEAREST_ROUTINES)
    sections = {
        "The agent's instructions": recording.instructions,
        "The nearest existing routines": "\n\n".join(dict.fromkeys(each.source for each in nearest)),
        "Earlier in the conversation": "\n".join(
            f"{each.role}: {clip(each.content, _RESULT_CHARS)}" for each in recording.history[-6:] if each.content
        ),
        f"The request, on {recording.now:%A, %Y-%m-%d}": recording.task,
        "The run's programs": "\n".join(
            f"```python\n{each.source.strip()}\n```" + ("" if each.failed_at is None else "\nThat one was stopped.")
            for each in recording.programs
        ),
        "The routines that it called": "\n".join(describe_call(name, args, 1000) for name, args in recording.routines),
        "Its questions": "\n".join(f"{text} -> {as_text(answer)}" for text, answer in recording.answers),
        "Its calls and their results": _calls(recording),
        "Its answer": clip(as_text(recording.output), _RESULT_CHARS),
    }
    described = [f"{title}:\n{text}" for title, text in sections.items() if text]
    return "\n\n".join([describe_functions([each.spec for each in tools], offered), *described])


def _calls(recording: Recording) -> str:
    lines = [
        f"{'' if call.effect == 'read' else 'WRITE '}{describe_call(call.tool, call.args, _RESULT_CHARS)} -> "
        + (f"failed: {call.message}" if call.error else clip(as_text(call.value), _RESULT_CHARS))
        for call in recording.calls
    ]
    if (more := len(lines) - _MAX_SHOWN_CALLS) > 0:
        lines[_MAX_SHOWN_CALLS - 5 : -5] = [f"({more} more calls)"]
    return "\n".join(lines) or "(none)"
