"""What a command prints when it is done: a result, a stored run in each of its forms, a list of runs or tools."""

import json
import re
import shlex
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from planrail import _keys
from planrail._json import as_text, dumps, from_data, to_data
from planrail._phrases import Phrases
from planrail._secrets import without_credentials
from planrail._text import printable
from planrail.cli.display.screen import draw, is_styled, markdown, one_line, open_console, print_json, text
from planrail.cli.display.widgets import (
    Listings,
    call_line,
    changes_line,
    program_listing,
    program_outcome,
    question_parts,
    run_trees,
    signature,
    source_table,
    status_style,
    step_action,
    usage_line,
)
from planrail.cli.exits import note
from planrail.cli.options import AgentOptions
from planrail.cli.settings import journal_location
from planrail.errors import UsageError
from planrail.events import ModelFailed, ModelReplied, enclosing
from planrail.journal import RunSummary
from planrail.journal.changes import are_listed_in
from planrail.journal.requests import RequestReader
from planrail.journal.undoing import UNDO_ID_PREFIX
from planrail.journal.view import RunView
from planrail.messages import Message, ModelRequest
from planrail.plans import Step
from planrail.questions.kinds import split_text
from planrail.questions.rendering import sample_answers
from planrail.results import Question, Result
from planrail.tools import Tool

_ENGLISH = Phrases()

_STYLES = {
    "done": "stroke:#2da44e,stroke-width:2px",
    "failed": "stroke:#cf222e,stroke-width:2px",
    "running": "stroke:#0969da,stroke-width:2px",
    "unknown": "stroke:#bf8700,stroke-width:2px",
    "skipped": "stroke-dasharray:4 4",
    "waiting": "stroke:#8c959f",
}


def report(
    result: Result,
    as_json: bool = False,
    *,
    say: Phrases = _ENGLISH,
    resume: str | None = None,
    quiet: bool = False,
    listings: Listings | None = None,
    only_reads: bool = False,
) -> None:
    """Print a result. `resume` is the command that goes on with the run, and `only_reads` is said of its agent."""
    if as_json:
        print_json(to_data(result))
    elif result.output not in (None, "", result.error):  # The error is printed below.
        print_answer(result.output)
    sys.stdout.flush()
    # Even a quiet command says what was changed, wherever a model's answer could claim something else.
    is_in_doubt = bool(result.usage.model_calls) and not only_reads
    parts = _changes(result, say) if is_in_doubt or not quiet else []
    parts += remarks(result, say, resume, listings or {})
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


def _changes(result: Result, say: Phrases) -> list[RenderableType]:
    """A run that waits has no answer yet, so it need not say that it has changed nothing."""
    if are_listed_in(result.output, result.changes):
        return []
    return [changes_line(result.changes, say)] if result.changes or result.status != "waiting" else []


def remarks(result: Result, say: Phrases, resume: str | None, listings: Listings) -> list[RenderableType]:
    """The findings, the error, and each open question with the command that answers it."""
    parts: list[RenderableType] = [
        text(say("warning", message=finding.message), "yellow") for finding in result.findings
    ]
    if result.error and result.status != "cancelled":
        parts.append(text(say("error", message=result.error), "red"))
    for question in result.questions:
        parts += question_parts(question, say, listings)
        if resume:
            parts += [text(say("to_answer")), *(text(f"  {line}", "cyan") for line in _answering(resume, question))]
    if resume and not result.questions and result.status in ("cancelled", "failed") and not _is_closed(result):
        parts.append(text(say("to_resume", command=resume), "dim"))
    return parts


def _is_closed(result: Result) -> bool:
    """Whether the run was rolled back or undone, and so cannot go on. An undo itself can be tried again."""
    is_about_an_undo = any(finding.kind in ("undone", "not_undone", "left_alone") for finding in result.findings)
    return is_about_an_undo and not result.id.startswith(UNDO_ID_PREFIX)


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
    samples = sample_answers(question)
    return [f"{resume} --answer {shlex.quote(f'{question.id}={answer}')}" for answer in samples]


def run_table(runs: Sequence[RunSummary], width: int) -> Table:
    """One line a run. The task gives way on a narrow screen, so that an id can always be copied."""
    columns = {
        "RUN": [text(run.id, "bold") for run in runs],
        "STATUS": [text(run.status, status_style(run.status)) for run in runs],
        "STARTED": [text(local_time(run.created), "dim") for run in runs],
    }
    if any(run.user for run in runs):
        columns["USER"] = [text(one_line(run.user or "", 40), "dim") for run in runs]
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
    if view.speakers:
        facts.insert(1, " → ".join(each.agent or say("first_agent") for each in view.speakers))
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
    if view.steers:
        parts += _heading(say("title_steers"))
        parts += [text(f"{local_time(steer.time)}  ", "dim") + text(steer.text) for steer in view.steers]
    if answered := [question for question in view.asked.values() if question.id in view.answers]:
        parts += _heading(say("title_questions"))
        for question in answered:
            words, _ = split_text(question)
            reply = say("withdrawn") if question.id in view.withdrawn else _reply(view.answers[question.id], say)
            parts.append(text(f"{one_line(words, 200)} → {reply}"))
    result = view.result
    if result and result.output not in (None, ""):
        parts += [*_heading(say("title_answer")), text(as_text(result.output))]
    if view.sources:
        parts.append(source_table(view.sources, say))
    parts.append(Text())
    parts += _changes(replace(result, changes=view.changes), say) if result else [changes_line(view.changes, say)]
    if result:
        parts += remarks(result, say, resume, {each.source: "" for each in view.programs.values()})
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
        unknown = "may write" if tool.nested else "effect not declared"
        effect = text(f"  {tool.effect or unknown}", "green" if tool.effect == "read" else "yellow")
        group = text(f" · {tool.group}" if tool.group else "", "dim")
        parts.append(Text.assemble(text(tool.name, "bold"), text(f"({', '.join(names)})"), effect, group))
        details = [text(one_line(tool.spec.description, 300))] if tool.spec.description else []
        details += [text(f"! {weakness}", "yellow") for weakness in weaknesses.get(tool.name, ())]
        parts += [Padding(detail, (0, 0, 0, 4), expand=False) for detail in details]
    return parts


def save_plan(content: str, path: str, *, replace: bool = False, option: str = "--plan") -> None:
    try:
        with Path(path).expanduser().open("w" if replace else "x", encoding="utf-8") as file:
            file.write(content)
    except FileExistsError as error:
        raise UsageError(f"{path} exists. Choose another name, or use `planrail export --force`.") from error
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. Choose another place.") from error
    note(f"Saved. Run it with: planrail run {option} {shlex.quote(path)}, and the same --tools")


def model_calls(reader: RequestReader, task: str) -> Iterator[Text]:
    """Nothing is cut, but what a call repeats from the one before it in its scope is printed only there."""
    say = Phrases.for_task(task)
    previous: dict[str, tuple[int, ModelRequest]] = {}
    for number, call in enumerate(reader.calls, 1):
        yield text(say("title_model_call", number=number), "bold") + text(f" · {_facts(call, say)}", "dim")
        if request := reader.read(call):
            scope = _keys.parent(call.key)
            yield from _request(request, *previous.get(scope, (0, ModelRequest(messages=()))), say)
            previous[scope] = number, request
        else:
            yield text(say("request_not_kept"), "yellow")
        for failed in call.retries:
            yield text(f"{say('tried_again', error=failed.error)}\n{failed.text}".strip(), "yellow")
        if isinstance(call, ModelFailed):
            yield text(say("error", message=call.error) if call.error else say("stopped_in_call"), "red")
        else:
            yield from _message(call.reply.message, "reply")
        yield Text()


def _facts(call: ModelReplied | ModelFailed, say: Phrases) -> str:
    facts = [call.purpose, call.key, call.model if isinstance(call, ModelFailed) else call.reply.model]
    if isinstance(call, ModelReplied) and (reply := call.reply).input_tokens is not None:
        facts.append(say("tokens", input=f"{reply.input_tokens:,}", output=f"{reply.output_tokens or 0:,}"))
        facts.append(say("tokens_cached", count=f"{reply.cached_tokens:,}") if reply.cached_tokens else "")
    return " · ".join(filter(None, [*facts, say("seconds", seconds=f"{call.seconds:.1f}")]))


def _request(request: ModelRequest, number: int, before: ModelRequest, say: Phrases) -> Iterator[Text]:
    if request.tools and request.tools == before.tools:
        yield text(say("same_tools", number=number), "dim")
    else:
        for spec in request.tools:
            yield text(f"[tool] {spec.name}", "cyan") + text(f" {spec.description} {dumps(spec.parameters)}")
    settings = to_data(replace(request, messages=(), tools=(), purpose="act"), defaults=False)
    yield from (
        text(f"[{name}] ", "cyan") + text(dumps(value)) for name, value in settings.items() if name != "messages"
    )
    same = len(list(takewhile(bool, map(Message.__eq__, request.messages, before.messages))))
    if same:
        yield text(say("same_messages", count=same, number=number), "dim")
    for message in request.messages[same:]:
        yield from _message(message, f"result {message.call_id}" if message.role == "tool" else message.role)


def _message(message: Message, label: str) -> Iterator[Text]:
    yield text(f"[{label}]", "cyan")
    if message.reasoning:
        yield text(f"(reasoning) {message.reasoning}", "dim")
    if message.content:
        yield text(message.content)
    yield from (text(image.url, "dim") for image in message.images)
    yield from (text(f"{document.name} {document.url}", "dim") for document in message.documents)
    for call in message.calls:
        yield text(f"{signature(call.name, call.args, whole=True)} {call.problem or ''}") + text(call.id, "dim")


def flowchart(view: RunView) -> str:
    """Steps and subtasks, or for a run with neither, its calls in order. A dotted arrow carries no data."""
    chart = _Chart()
    for scope, subtask in view.subtasks.items():
        chart.node(scope, subtask.task, subtask.state)
        chart.edge(subtask.parent or "", scope)
    say = Phrases.for_task(view.started.task)
    scopes = {scope: scope for scope in view.subtasks}
    for plan in view.plans.values():
        around = scopes.get(enclosing(plan.id, scopes), "")
        for name, step in plan.steps.items():
            chart.node(f"{plan.id} {name}", f"{name}: {step_action(step.step, say)}", step.state)
            scopes[step.scope or f"{plan.id} {name}"] = f"{plan.id} {name}"
        for name, step in plan.steps.items():
            written = from_data(Step, {"id": name, **step.step})
            needs = [need for need in written.needs if need in plan.steps]
            for need in needs:
                chart.edge(f"{plan.id} {need}", f"{plan.id} {name}", dotted=need not in written.uses)
            if not needs:
                chart.edge(around, f"{plan.id} {name}", dotted=True)
    if not chart.names:
        for key, call in view.calls.items():
            chart.node(key, signature(call.tool, call.args), call.state)
        for before, after in pairwise(view.calls):
            chart.edge(before, after, dotted=True)
    if not chart.names:
        raise UsageError(f"Run {view.id} has no plan and made no call, so there is nothing to draw.")
    return chart.source()


class _Chart:
    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.lines: list[str] = []
        self.states: set[str] = set()

    def node(self, key: str, label: str, state: str) -> None:
        name = self.names[key] = f"n{len(self.names) + 1}"
        escaped = re.sub(r'["#%&<>`\\$]', lambda found: f"#{ord(found[0])};", printable(one_line(label, 100)))
        self.lines.append(f'{name}["{escaped}"]:::{state}')
        self.states.add(state)

    def edge(self, start: str, end: str, *, dotted: bool = False) -> None:
        if start in self.names:
            self.lines.append(f"{self.names[start]} {'-.->' if dotted else '-->'} {self.names[end]}")

    def source(self) -> str:
        styles = [f"classDef {state} {style}" for state, style in _STYLES.items() if state in self.states]
        return "\n    ".join(["flowchart TD", *self.lines, *styles])
