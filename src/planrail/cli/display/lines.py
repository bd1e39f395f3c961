"""A call, a step or a run's usage as one line."""

import json
from collections.abc import Mapping
from typing import Any

from rich.text import Text

from planrail._json import as_text
from planrail._phrases import Phrases
from planrail.cli.display.screen import one_line, text
from planrail.journal.view import CallView
from planrail.results import Usage

RUNNING = "▸"

_MARKS = {
    "waiting": ("○", "dim"),
    "pending": ("○", "dim"),
    "running": (RUNNING, "cyan"),
    "doing": (RUNNING, "cyan"),
    "done": ("✓", "green"),
    "failed": ("✗", "red"),
    "skipped": ("-", "dim"),
    "unknown": ("?", "yellow"),
}
BRIEF = 120
"""How many characters of a result or a description fit in a line."""


def marked(state: str, *parts: Text) -> Text:
    mark, style = _MARKS.get(state, _MARKS["waiting"])
    return Text(" ", overflow="fold").join([Text(mark, style), *(part for part in parts if part)])


def signature(tool: str, args: Mapping[str, Any] | None, *, whole: bool = False) -> str:
    """A call as code. What a person approves is shown whole; elsewhere long values are cut."""
    if args is None:
        return f"{tool}(…)"
    values = {name: json.dumps(value, ensure_ascii=False) for name, value in args.items()}
    shown = ", ".join(f"{name}={value if whole else one_line(value, 60)}" for name, value in values.items())
    return f"{tool}({shown})"


def call_line(call: CallView, say: Phrases, *, whole: bool = False) -> Text:
    outcome = Text()
    if call.error:
        outcome = text(one_line(f"{call.error}: {call.message}", 2000 if whole else 200), "red")
    elif call.state == "unknown":
        outcome = text(say("no_result"), "yellow")
    elif call.state == "done":
        reused = f" ({say('reused')})" if call.reused else ""
        outcome = text(f"→ {one_line(as_text(call.value), 400 if whole else BRIEF)}{reused}", "dim")
    return marked(call.state, text(signature(call.tool, call.args, whole=whole)), outcome)


def step_action(step: Mapping[str, Any], say: Phrases, *, whole: bool = False) -> str:
    """What a step does, and under which conditions."""
    parts = []
    if step.get("tool"):
        parts.append(signature(step["tool"], step.get("args"), whole=whole))
    elif step.get("expr"):
        parts.append(f"= {step['expr']}")
    elif step.get("ask"):
        parts.append(f"{say('step_ask')}: {step['ask']}")
    elif step.get("strategy"):
        parts.append(f"[{step['strategy']}]")
    if step.get("description") and (whole or not (step.get("args") or step.get("expr"))):
        parts.append(one_line(step["description"], 10_000 if whole else BRIEF))
    if step.get("for_each") is not None:
        parts.append(say("step_for_each", items=one_line(as_text(step["for_each"]), 1_000_000 if whole else 60)))
    if step.get("when"):
        parts.append(say("step_when", condition=step["when"]))
    if whole and step.get("after"):
        parts.append(say("step_after", steps=", ".join(step["after"])))
    return " · ".join(parts)


def step_line(step: Mapping[str, Any], state: str, detail: str, say: Phrases, *, whole: bool = False) -> Text:
    outcome = Text()
    if detail:
        length, style = (200, "red") if state == "failed" else (BRIEF, "dim")
        outcome = text(f"→ {one_line(detail, length)}", style)
    return marked(state, text(f"{step.get('id', '')}:", "bold"), text(step_action(step, say, whole=whole)), outcome)


def usage_line(run_id: str, status: str, usage: Usage, say: Phrases) -> Text:
    parts = [
        say("model_call" if usage.model_calls == 1 else "model_calls", count=usage.model_calls),
        say("tool_call" if usage.tool_calls == 1 else "tool_calls", count=usage.tool_calls),
    ]
    if usage.input_tokens or usage.output_tokens:
        parts.append(say("tokens", input=f"{usage.input_tokens:,}", output=f"{usage.output_tokens:,}"))
    if usage.cost:
        parts.append(say("cost", cost=f"{usage.cost:.4f}"))
    parts += [say("seconds", seconds=f"{usage.seconds:.1f}"), say("run", run=run_id)]
    return Text.assemble(text(say(f"status_{status}"), status_style(status)), text(" · " + " · ".join(parts), "dim"))


def status_style(status: str) -> str:
    return {"completed": "green", "failed": "red", "running": "cyan", "queued": "cyan"}.get(status, "yellow")
