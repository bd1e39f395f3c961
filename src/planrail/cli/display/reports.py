"""What a command prints when it is done: a result, a stored run, a list of runs or of tools."""

import json
import shlex
import sys
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from planrail._json import as_text, to_data
from planrail._phrases import Phrases
from planrail._text import printable
from planrail.cli.display.screen import draw, is_styled, markdown, one_line, open_console, print_json, text
from planrail.cli.display.widgets import (
    call_line,
    program_listing,
    program_outcome,
    question_parts,
    run_trees,
    source_table,
    status_style,
    usage_line,
)
from planrail.cli.exits import note
from planrail.cli.options import AgentOptions
from planrail.cli.settings import journal_location, without_credentials
from planrail.errors import UsageError
from planrail.journal import RunSummary
from planrail.journal.view import RunView
from planrail.results import Question, Result
from planrail.tools import Tool

_ENGLISH = Phrases()
_SAMPLE_ANSWERS = {"outcome": ("done", "retry", "skip"), "value": ("VALUE",)}


def report(
    result: Result,
    as_json: bool = False,
    *,
    say: Phrases = _ENGLISH,
    resume: str | None = None,
    quiet: bool = False,
    shown_program: str = "",
) -> None:
    """Print a result. `resume` is the command that goes on with the run."""
    if as_json:
        print_json(to_data(result))
    elif result.output not in (None, ""):
        print_answer(result.output)
    sys.stdout.flush()
    parts = remarks(result, say, resume, [shown_program])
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


def remarks(
    result: Result, say: Phrases, resume: str | None, shown_programs: Sequence[str] = ()
) -> list[RenderableType]:
    """The findings, the error, and each open question with the command that answers it."""
    parts: list[RenderableType] = [
        text(say("warning", message=finding.message), "yellow") for finding in result.findings
    ]
    if result.error and result.status != "cancelled":
        parts.append(text(say("error", message=result.error), "red"))
    for question in result.questions:
        parts += question_parts(question, say, program_is_shown=question.data.get("program") in shown_programs)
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
    samples = _SAMPLE_ANSWERS.get("review" if "review" in question.data else question.kind, ("yes", "no"))
    return [f"{resume} --answer {shlex.quote(f'{question.id}={answer}')}" for answer in samples]


def run_table(runs: Sequence[RunSummary], width: int) -> Table:
    """One line a run. The task gives way on a narrow screen, so that an id can always be copied."""
    columns = {
        "RUN": [text(run.id, "bold") for run in runs],
        "STATUS": [text(run.status, status_style(run.status)) for run in runs],
        "STARTED": [text(local_time(run.created), "dim") for run in runs],
    }
    if any(run.session for run in runs):
        columns["SESSION"] = [text(one_line(run.session or "", 40), "dim") for run in runs]
    used = sum(max(len(name), *(cell.cell_len for cell in cells)) + 2 for name, cells in columns.items())
    columns["TASK"] = [text(one_line(run.task, 200)) for run in runs]
    for task in columns["TASK"]:
        task.truncate(max(width - used, 8), overflow="ellipsis")
    table = Table(*columns, box=None, pad_edge=False, header_style="dim")
    for row in zip(*columns.values(), strict=True):
        table.add_row(*row)
    return table


def local_time(moment: float) -> str:
    return datetime.fromtimestamp(moment).strftime("%Y-%m-%d %H:%M")


def run_page(view: RunView, resume: str | None) -> list[RenderableType]:
    started = view.started
    say = Phrases.for_task(started.task)
    strategies = [started.strategy, *(choice.strategy for choice in view.strategies[:1])]
    facts = [local_time(started.time), view.model, " → ".join(strategies)]
    if started.session:
        facts.append(say("session", session=started.session))
    if view.forked:
        facts.append(say("forked_from", run=view.forked.source))
    parts: list[RenderableType] = [text(started.task, "bold"), text(" · ".join(filter(None, facts)), "dim")]
    for tree in run_trees(view, say):
        parts += [Text(), tree]
    for program in view.programs.values():
        parts += [Text(), program_listing(program.source, say)]
        parts += program_outcome(program.ended, say) if program.ended else []
    if view.calls:
        parts += _heading(say("title_calls"))
    for number, call in enumerate(view.calls.values(), 1):
        parts.append(text(f"{number}. ", "dim") + call_line(call, say, whole=True))
        if call.sources:
            parts.append(source_table(call.sources, say))
    if answered := [question for question in view.asked.values() if question.id in view.answers]:
        parts += _heading(say("title_questions"))
        for question in answered:
            parts.append(text(f"{one_line(question.text, 200)} → {_reply(view.answers[question.id], say)}"))
    result = view.result
    if result and result.output not in (None, ""):
        parts += [*_heading(say("title_answer")), text(as_text(result.output))]
    if view.sources:
        parts.append(source_table(view.sources, say))
    parts.append(Text())
    if result:
        parts += remarks(result, say, resume, [each.source for each in view.programs.values()])
    elif resume and view.status == "interrupted":
        parts.append(text(say("to_resume", command=resume), "dim"))
    return [*parts, usage_line(view.id, view.status, view.usage, say)]


def _heading(title: str) -> list[RenderableType]:
    return [Text(), text(title, "bold")]


def _reply(answer: object, say: Phrases) -> str:
    return say("yes" if answer else "no") if isinstance(answer, bool) else one_line(as_text(answer), 200)


def tool_list(tools: Sequence[Tool], weaknesses: Mapping[str, Sequence[str]]) -> list[RenderableType]:
    """Each tool with its parameters, its effect and the start of its description."""
    parts: list[RenderableType] = []
    for tool in sorted(tools, key=lambda tool: tool.group or ""):
        schema = tool.spec.parameters
        names = [name if name in schema.get("required", ()) else f"{name}?" for name in schema.get("properties", ())]
        effect = text(f"  {tool.effect or 'effect not declared'}", "green" if tool.effect == "read" else "yellow")
        group = text(f" · {tool.group}" if tool.group else "", "dim")
        parts.append(Text.assemble(text(tool.name, "bold"), text(f"({', '.join(names)})"), effect, group))
        details = [text(one_line(tool.spec.description, 300))] if tool.spec.description else []
        details += [text(f"! {weakness}", "yellow") for weakness in weaknesses.get(tool.name, ())]
        parts += [Padding(detail, (0, 0, 0, 4), expand=False) for detail in details]
    return parts


def save_plan(content: str, path: str, *, replace: bool = False) -> None:
    try:
        with Path(path).expanduser().open("w" if replace else "x", encoding="utf-8") as file:
            file.write(content)
    except FileExistsError as error:
        raise UsageError(f"{path} exists. Choose another name, or use `planrail export --force`.") from error
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    note(f"Saved. Run it with: planrail run --plan {shlex.quote(path)}, and the same --tools")
