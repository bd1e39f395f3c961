"""A question, with the source of each value that it is about."""

from collections.abc import Iterable, Mapping
from typing import Any

from rich.console import RenderableType
from rich.padding import Padding
from rich.table import Table

from planrail._json import as_text, from_data
from planrail._phrases import Phrases
from planrail.cli.display.lines import BRIEF
from planrail.cli.display.screen import one_line, text
from planrail.cli.display.trees import proposed_plan
from planrail.results import Question, Source

_ORIGIN_STYLES = {
    "user": "green",
    "instructions": "green",
    "tool": "green",
    "default": "dim",
    "derived": "cyan",
    "code": "green",
    "free": "dim",
    "assumed": "bold yellow",
    "untraced": "bold red",
}


def source_table(sources: Iterable[Source], say: Phrases, args: Mapping[str, Any] | None = None) -> RenderableType:
    """Each value beside where it came from. With `args`, also the arguments that have no source."""
    table = Table.grid(padding=(0, 2))
    for column in range(3):
        table.add_column(overflow="fold", no_wrap=column == 0)
    traced = set()
    for source in sources:
        style = _ORIGIN_STYLES[source.origin]
        tool = source.key.rpartition("tool:")[2].partition("#")[0] if source.origin == "tool" else ""
        where = say(f"origin_{source.origin}") + (f" ({tool})" if tool and not source.quote.startswith(tool) else "")
        quote = text(source.quote and f": {one_line(source.quote, BRIEF)}", "dim")
        table.add_row(text(source.parameter, "bold"), text(as_text(source.value)), text(f"← {where}", style) + quote)
        traced.add(source.parameter.partition("[")[0].partition(".")[0])
    for name, value in (args or {}).items():
        if name not in traced:
            table.add_row(text(name, "bold"), text(as_text(value)), "")
    return Padding(table, (0, 0, 0, 4), expand=False)


def question_parts(question: Question, say: Phrases) -> list[RenderableType]:
    """A question with everything that is needed to answer it."""
    data = question.data
    parts: list[RenderableType] = []
    if question.kind == "plan" and "plan" in data:
        parts.append(proposed_plan(data["plan"], data.get("diff") or {}, say))
        for call in data.get("calls", ()):
            parts.append(text(f"  {call['tool']}", "bold"))
            parts.append(source_table([from_data(Source, each) for each in call["sources"]], say, call["args"]))
    parts.append(text(f"? {question.text}", "bold yellow"))
    if question.kind != "plan" and data.get("args"):
        sources = [from_data(Source, source) for source in data.get("sources", ())]
        parts.append(source_table(sources, say, data["args"]))
    if data.get("repeat"):
        parts.append(text(say("repeat_warning"), "bold red"))
    return parts
