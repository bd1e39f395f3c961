"""A run as a Mermaid flowchart."""

import re
from itertools import pairwise

from planrail._json import from_data
from planrail._phrases import Phrases
from planrail._text import printable
from planrail.cli.display.screen import one_line
from planrail.cli.display.widgets import signature, step_action
from planrail.errors import UsageError
from planrail.events import enclosing
from planrail.journal.view import RunView
from planrail.plans import Step

_STYLES = {
    "done": "stroke:#2da44e,stroke-width:2px",
    "failed": "stroke:#cf222e,stroke-width:2px",
    "running": "stroke:#0969da,stroke-width:2px",
    "unknown": "stroke:#bf8700,stroke-width:2px",
    "skipped": "stroke-dasharray:4 4",
    "waiting": "stroke:#8c959f",
}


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
