"""Reads and parses what a person gives the command: typed lines, a task, a plan's inputs, a duration, an answer."""

import asyncio
import json
import os
import re
import shlex
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from planrail._json import as_text, json_problem
from planrail._phrases import Phrases
from planrail._text import MAX_FILE_BYTES, clip, decode, printable, read_text
from planrail.errors import PlanError, UsageError
from planrail.plans import Plan, as_written, fill_in, referenced
from planrail.questions.answers import parse_answer
from planrail.questions.kinds import PlanApproval, subject_of
from planrail.results import YES_OR_NO, Question

if TYPE_CHECKING:
    from prompt_toolkit import PromptSession

    from planrail.journal import RunView


_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}

EDIT = ("e", "edit", "编辑")


def at_terminal() -> bool:
    """Whether a person can both see a question and answer it."""
    return bool(sys.stdin) and sys.stdin.isatty() and sys.stderr.isatty()


class Keyboard:
    """Lines of input. `read` gives `None` at their end, and raises `KeyboardInterrupt` for Ctrl-C."""

    def __init__(self) -> None:
        self.is_terminal = at_terminal()
        self._put_back: list[str] = []
        self._piped: Future[bytes] | None = None

    async def read(self, prompt: str, session: "PromptSession[str] | None" = None) -> str | None:
        if self._put_back:
            return self._put_back.pop()
        if not self.is_terminal:
            return await self._read_pipe()
        try:
            return await (session or prompt_session()).prompt_async(printable(prompt), handle_sigint=False)
        except EOFError:
            return None

    def put_back(self, line: str) -> None:
        self._put_back.append(line)

    async def _read_pipe(self) -> str | None:
        """A read that is cancelled, as when its question is withdrawn, leaves its line to the next."""
        self._piped = self._piped or _next_piped_line()
        data = await asyncio.wrap_future(self._piped)
        self._piped = None
        return decode_input(data).removesuffix("\n") if data else None


def prompt_session(**options: Any) -> "PromptSession[str]":
    from prompt_toolkit import PromptSession
    from prompt_toolkit.output import create_output

    return PromptSession(output=create_output(sys.stderr), **options)


def _next_piped_line() -> Future[bytes]:
    line: Future[bytes] = Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        # Unbuffered, because a thread that holds stdin's buffer at exit aborts the interpreter.
        try:
            with open(0, "rb", buffering=0, closefd=False) as stdin:
                line.set_result(stdin.readline())
        except OSError:
            line.set_result(b"")

    threading.Thread(target=read, daemon=True).start()
    return line


def decode_input(data: bytes) -> str:
    try:
        return decode(data)
    except UsageError as error:
        raise UsageError(f"Cannot read the standard input: {error}") from error


async def edit(content: str, name: str) -> str:
    """Let the person change a text in `$VISUAL` or `$EDITOR`."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if os.name == "nt" else "vi")
    with tempfile.TemporaryDirectory(prefix="planrail-") as folder:
        path = Path(folder, name)
        path.write_text(content, encoding="utf-8")
        try:
            command = shlex.split(editor, posix=os.name != "nt")
            process = await asyncio.create_subprocess_exec(*command, path, stdout=sys.__stderr__)
        except (OSError, ValueError) as error:
            raise UsageError(f"Cannot start the editor '{editor}'. Set EDITOR to one that is installed.") from error
        if status := await process.wait():
            raise UsageError(f"The editor ended with status {status}, so nothing was changed.")
        return read_text(path)


def task_and_plan(words: list[str], plan: str | None, settings: list[str]) -> tuple[str, Plan | None]:
    """What to do, from a command's TASK, `--plan` and `--set`."""
    if settings and not plan:
        raise UsageError("--set gives a value to an input of a saved plan. Add --plan FILE.")
    saved = plan_with_inputs(plan, settings) if plan else None
    task = _read_task(words) or (task_of(saved) if saved else "")
    if not task:
        raise UsageError('There is no task. Add one in quotes, such as "What time is it?", or add --plan FILE.')
    return task, saved


@contextmanager
def naming_lines(plan: str | None) -> Iterator[None]:
    """Add the saved plan's file name and line to a `PlanError`, such as one for an unknown tool."""
    try:
        yield
    except PlanError as error:
        if not plan:
            raise
        from planrail.export.reading import PlanFile

        raise PlanFile.read(plan).locate(error) from error


def _read_task(words: list[str]) -> str:
    from planrail.cli.inputs import decode_input

    if words != ["-"]:
        return " ".join(words).strip()
    data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise UsageError(f"The task is larger than {MAX_FILE_BYTES:,} bytes. Let a tool read the data instead.")
    return decode_input(data).strip()


def read_context(flag: str | None) -> Any:
    """The value of `--context`: JSON, or `@` and a file of it."""
    if flag is None:
        return None
    if flag.startswith("@"):
        return _read_json(read_text(flag[1:]), flag[1:])
    return _read_json(flag, """--context, which takes JSON such as '{"user": "ana"}',""")


def read_history(path: str | None) -> Any:
    """The messages in a file: a list, an object with `messages` as `--json` prints it, or one message a line."""
    if path is None:
        return None
    text = read_text(path)
    if not text.strip():
        raise UsageError(f"{path} is empty. Give a JSON list of messages, or leave --history out.")
    lines = [(number, line) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
    if len(lines) > 1 and lines[0][1].lstrip().startswith("{") and lines[0][1].rstrip(" ,").endswith("}"):
        return [_read_json(line, f"Line {number} of {path}") for number, line in lines]
    data = _read_json(text, path)
    return data.get("messages", [data]) if isinstance(data, dict) else data


def _read_json(text: str, source: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}" if "\n" in text else f"column {error.colno}"
        raise UsageError(f"{source} is not JSON at {where}: {json_problem(error)}. Correct it there.") from None
    except (ValueError, RecursionError):
        raise UsageError(f"{source} is nested too deeply, or holds a number that is too long. Simplify it.") from None


def read_duration(text: str) -> timedelta:
    """A length of time such as `30d`."""
    if not (found := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) *([smhdw])", text.strip())):
        raise UsageError(
            f"'{text}' is not a length of time. Write a number and s, m (minutes), h, d or w, such as 30d."
        )
    return timedelta(**{_UNITS[found[2]]: float(found[1])})


def plan_with_inputs(path: str, settings: Sequence[str]) -> Plan:
    """The plan in a file, with `--set name=value` applied and no input left open."""
    from planrail.export import load_plan

    plan = load_plan(path)
    values = {}
    for setting in settings:
        name, equals, text = setting.partition("=")
        if not equals:
            raise UsageError(f"--set {setting} has no value. Write --set {setting}=VALUE.")
        values[name.strip()] = _like(plan.inputs.get(name.strip()), text, name)
    plan = plan.with_inputs(values)
    if missing := [name for name, value in plan.inputs.items() if value is None]:
        raise PlanError(f"{path} needs more input. Add {' '.join(f'--set {name}=VALUE' for name in missing)}")
    return plan


def task_of(plan: Plan) -> str:
    """A saved plan's goal as a request, naming every input's value."""
    goal = fill_in(plan.goal, plan.inputs) or "Run the plan."
    others = [
        f"{name}: {clip(as_written(value), 200)}"
        for name, value in plan.inputs.items()
        if name not in referenced(plan.goal)
    ]
    return f"{goal} ({', '.join(others)})" if others else goal


def read_value(text: str) -> Any:
    """JSON where the text is JSON, and otherwise the text itself."""
    from planrail.export.yaml_dialect import read_scalar

    if text.lstrip().startswith(("[", "{", '"')):
        try:
            return json.loads(text)
        except (ValueError, RecursionError):
            return text
    return read_scalar(text) if text else text


def _like(example: Any, text: str, name: str) -> Any:
    """A value of the type that the file gives this input, so that a phone number stays text."""
    from planrail.export.yaml_dialect import with_spelling

    if isinstance(example, str):
        return text
    if isinstance(example, bool) and text.lower() in YES_OR_NO:
        return YES_OR_NO[text.lower()]
    value = read_value(text.strip())
    if example is not None and _kind(value) != _kind(example):
        raise UsageError(f"--set {name}={text} must be {_kind(example)}, like {as_text(example)}.")
    return with_spelling(value, text.strip())


def _kind(value: Any) -> str:
    kinds = {bool: "true or false", int: "a number", float: "a number", list: "a JSON list", dict: "a JSON object"}
    return next((name for kind, name in kinds.items() if isinstance(value, kind)), "text")


def read_answer(question: Question, text: str, say: Phrases) -> str:
    """A typed reply, once it is known to answer the question. Raises `UsageError` if it does not."""
    if not text.strip():
        raise UsageError(f"The answer to question {question.id} is empty. Give one.")
    parse_answer(question, text.strip(), say)
    return text.strip()


def answers_from_flags(view: "RunView", answers: Sequence[str]) -> dict[str, Any]:
    """Read each `--answer [ID=]VALUE`. The id may be left out when one question is open."""
    questions = view.questions
    if answers and not questions:
        # An answer is never kept for later: after a crash, "done" could settle a write that its sender never saw.
        raise UsageError(
            "The run has no open question, and an answer cannot be given in advance. Resume it without --answer. "
            "If it then asks, as it may after a crash, it prints the question and the command that answers it."
        )
    read: dict[str, Any] = {}
    for text in answers:
        question = next((question for question in questions if text.startswith(question.id + "=")), None)
        if question:
            text = text.removeprefix(question.id + "=")
        elif len(questions) == 1:
            question = questions[0]
        else:
            raise UsageError(f"Write --answer ID=VALUE with one of the open ids: {', '.join(q.id for q in questions)}.")
        if question.id in read:
            raise UsageError(f"Question {question.id} is answered twice. Give one --answer for it.")
        read[question.id] = _flag_answer(question, text, Phrases.for_task(view.started.task))
    return read


def _flag_answer(question: Question, text: str, say: Phrases) -> Any:
    if not isinstance(subject_of(question), PlanApproval):
        return read_answer(question, text, say)
    if text.startswith("@"):
        return plan_with_inputs(text[1:], ()).to_dict()
    try:
        return read_answer(question, text, say)
    except UsageError as error:
        raise UsageError(say("plan_in_a_file", problem=error)) from None
