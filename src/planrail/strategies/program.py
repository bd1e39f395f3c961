"""Programs as plans: the model writes Python that calls the tools, sees what it printed, and goes on."""

import ast
import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from planrail._prompts import RULES
from planrail.messages import Message, ModelReply, ModelRequest
from planrail.results import ProgramResult
from planrail.runtime.run import Run
from planrail.sandbox.stubs import describe_functions
from planrail.strategies.small_model import SmallModelPrompt

PYTHON = """\
- The tools are plain functions in it, with no await. Results are JSON values, and a failed call raises RuntimeError.
- answer(value) ends the task and gives the user that value, best a sentence in their language. ask(text) returns the \
user's reply to a question. What you print comes back to you, and variables last into your next program.
- Do it all in one program where you can. Print first only if you must read a result to know what to do next.
- Filter, count and calculate in code, and pass results on as variables. Print only what you need to see.
- The user approves a program's writes together, so do not ask them to confirm.
- There are no files and no network. You can import collections, csv, datetime, decimal, functools, itertools, json, \
math, random, re and statistics."""

PROGRAM = """\
Carry out the user's request by replying with a Python program, in a block that opens with {fence}.
{python}
A reply with no such block is your final answer. To show the user code without running it, pass it to answer as text.
{rules}

{functions}"""

_CUT_OFF = "That reply was cut off or empty. Write a shorter program, or give your final answer."
_BLOCK = re.compile(
    r"^[ \t]*(?P<fence>`{3,})[ \t]*(?:python3?|py)?(?P<mark>[ \t]+run)?[ \t]*\r?\n"
    r"(?P<source>.*?)^[ \t]*(?P=fence)[ \t\r]*$"
    r"|^[ \t]*(?P<other>`{3,})[^`\n]+\n.*?^[ \t]*(?P=other)[ \t\r]*$",
    re.DOTALL | re.MULTILINE | re.IGNORECASE,
)


async def program(run: Run, task: str) -> Any:
    """For work on lists and records: the model's Python filters, counts and sums what a plan cannot."""
    run = run.child("program")
    prompt = await SmallModelPrompt.prepare(run, task) if run.takes_grammar else ProgramPrompt(run, task)
    return await write_programs(run, prompt, any_program)


class ProgramPrompt:
    """How a model is asked for programs."""

    is_strict = False

    def __init__(self, run: Run, task: str, *, marked: bool = False) -> None:
        self.variables: dict[str, Any] = {}
        fence, functions = (
            "```python run" if marked else "```python",
            describe_functions(run.tools, run.tools_for(task)),
        )
        self._opening = run.prompt(task, PROGRAM.format(fence=fence, python=PYTHON, rules=RULES, functions=functions))

    def request(self, turns: list[tuple[Message, ProgramResult]]) -> ModelRequest:
        messages = list(self._opening)
        for said, result in turns:
            messages += [said, Message("user", f"Output:\n{result.output or '(nothing was printed)'}")]
        return ModelRequest(messages=messages)


async def write_programs(
    run: Run, prompt: ProgramPrompt | SmallModelPrompt, find: Callable[[str], str | None], first: str | None = None
) -> Any:
    """The loop. `find` takes the program out of a reply, and `first` is a reply that the model has already given."""
    turns: list[tuple[Message, ProgramResult]] = []
    reply = None if first is None else ModelReply(Message("assistant", first))
    async with run.sandbox(variables=prompt.variables, strict=prompt.is_strict) as sandbox:
        while True:
            reply = reply or await run.request(prompt.request(turns), planning=True, hide=lambda text: bool(find(text)))
            text = reply.message.content.strip()
            if source := find(text):
                result = await sandbox.run(source)
                if result.answered:
                    return result.answer
            elif text and not reply.unfinished and not (reply.truncated and "```" in text):
                return text
            else:
                result = ProgramResult(_CUT_OFF, error="mistake")
            turns.append((Message("assistant", text or "…", extra=reply.message.extra), result))
            reply = None


def any_program(text: str) -> str | None:
    """The Python of a reply's fenced blocks."""
    return "".join(_dedented(block) for block in _BLOCK.finditer(text) if block["source"]) or None


def marked_program(text: str) -> str | None:
    """A program where code may as well be an answer: one fenced as `python run`, or a bare one that calls `answer`."""
    blocks = [block for block in _BLOCK.finditer(text) if block["source"]]
    if marked := [block for block in blocks if block["mark"]]:
        return "".join(map(_dedented, marked))
    is_bare = len(blocks) == 1 and blocks[0][0].strip() == text.strip()
    return _dedented(blocks[0]) if is_bare and _calls_answer(_dedented(blocks[0])) else None


def _dedented(block: re.Match[str]) -> str:
    indent = block[0].partition("`")[0]
    return "".join(line.removeprefix(indent) for line in block["source"].splitlines(keepends=True))


def _calls_answer(source: str) -> bool:
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        nodes = list(ast.walk(ast.parse(source)))
        is_own = any(isinstance(node, ast.FunctionDef) and node.name == "answer" for node in nodes)
        return not is_own and any(isinstance(n, ast.Call) and getattr(n.func, "id", "") == "answer" for n in nodes)
    return False
