"""The end of a run: the answer on stdout, and on stderr what else there is to know or to do."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from rich.console import RenderableType

from planrail._json import as_text, to_data
from planrail._phrases import Phrases
from planrail._text import printable
from planrail.cli.display.lines import usage_line
from planrail.cli.display.questions import question_parts
from planrail.cli.display.screen import draw, is_styled, markdown, open_console, print_json, text
from planrail.cli.options import AgentOptions
from planrail.cli.settings import journal_location, without_credentials
from planrail.results import Question, Result

_ENGLISH = Phrases()
_SAMPLE_ANSWERS = {"plan": ("yes", "no"), "approve": ("yes", "no"), "outcome": ("done", "retry"), "value": ("VALUE",)}


def report(
    result: Result,
    as_json: bool = False,
    *,
    say: Phrases = _ENGLISH,
    resume: str | None = None,
    quiet: bool = False,
) -> None:
    """Print a result. `resume` is the command that goes on with the run."""
    if as_json:
        print_json(to_data(result))
    elif result.output not in (None, ""):
        print_answer(result.output)
    sys.stdout.flush()
    parts = remarks(result, say, resume)
    if not quiet or result.status != "completed":
        parts.append(usage_line(result.id, result.status, result.usage, say))
    draw(open_console(sys.stderr), *parts)


def print_answer(output: Any) -> None:
    if isinstance(output, dict | list):
        print(printable(json.dumps(output, ensure_ascii=False, indent=2)))
    elif is_styled(sys.stdout):
        open_console(sys.stdout).print(markdown(as_text(output)))
    else:
        print(printable(as_text(output)))


def remarks(result: Result, say: Phrases, resume: str | None) -> list[RenderableType]:
    """The findings, the error, and each open question with the command that answers it."""
    parts: list[RenderableType] = [
        text(say("warning", message=finding.message), "yellow") for finding in result.findings
    ]
    if result.error and result.status != "cancelled":
        parts.append(text(say("error", message=result.error), "red"))
    for question in result.questions:
        parts += question_parts(question, say)
        if resume:
            parts += [text(say("to_answer")), *(text(f"  {line}", "cyan") for line in _answering(resume, question))]
    if resume and not result.questions and result.status in ("cancelled", "failed"):
        parts.append(text(say("to_resume", command=resume), "dim"))
    return parts


def resume_command(run_id: str, flags: AgentOptions, kept: Sequence[str] = ("journal", "agent")) -> str | None:
    """The command that resumes a run, with those of the flags that the run does not remember."""
    if journal_location(flags.journal) == ":memory:":
        return None
    return command_line(["resume", run_id], {name: value for name, value in flags.given().items() if name in kept})


def command_line(words: Sequence[str], flags: Mapping[str, Any]) -> str:
    """A command to copy, with no credentials in it."""
    line = ["planrail", *words]
    for name, given in flags.items():
        for value in given if isinstance(given, list) else [given]:
            shown = without_credentials(value) if name in ("journal", "base_url") else str(value)
            line += ["--" + name.replace("_", "-"), shown]
    return shlex.join(line)


def _answering(resume: str, question: Question) -> list[str]:
    return [f"{resume} --answer {shlex.quote(f'{question.id}={answer}')}" for answer in _SAMPLE_ANSWERS[question.kind]]
