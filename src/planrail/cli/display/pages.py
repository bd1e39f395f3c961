"""Stored runs and tools as the terminal shows them."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from planrail._json import as_text
from planrail._phrases import Phrases
from planrail.cli.display.lines import call_line, status_style, usage_line
from planrail.cli.display.questions import source_table
from planrail.cli.display.report import remarks
from planrail.cli.display.screen import one_line, text
from planrail.cli.display.trees import run_trees
from planrail.journal import RunSummary
from planrail.journal.view import RunView
from planrail.tools import Tool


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
        parts += remarks(result, say, resume)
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
