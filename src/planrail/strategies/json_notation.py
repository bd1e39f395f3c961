"""Plans as JSON in the text of a reply."""

import re
from collections.abc import Sequence

from planrail._json import as_text, dumps, json_values
from planrail._text import clip
from planrail.guards.answers import unused_figures
from planrail.guards.provenance import trace_call, trace_expression
from planrail.messages import Message, ModelRequest, ToolSpec
from planrail.plans import Plan, Step, holds_plan
from planrail.runtime.views import describe_call, fit_lines
from planrail.strategies import prompts
from planrail.strategies.notation import Answer, Brief, Decision, Explore, Split, StepReport

_STATE_CHARS = 12_000


class JsonNotation:
    def request(self, brief: Brief) -> ModelRequest:
        role = {"auto": prompts.AUTO, "plan": prompts.PLAN, "solve": prompts.SOLVE}[brief.mode]
        nested = f"Strategies: {', '.join(brief.strategies)}." if brief.strategies and brief.mode != "solve" else ""
        tools = f"Tools:\n{describe_tools(brief.tools)}" if brief.mode == "plan" else ""
        system = "\n\n".join(filter(None, [role, nested, tools, brief.instructions]))
        request = Message("user", _task(brief), images=brief.images, documents=brief.documents)
        messages = [Message("system", system), *brief.history, request]
        for rejection in brief.rejections:
            repair = prompts.REPAIR.format(problems="\n".join(f"- {problem}" for problem in rejection.problems))
            messages += [Message("assistant", rejection.reply or "…"), Message("user", repair)]
        if brief.mode == "auto":  # A first call costs nothing extra: it is how the model chooses ReAct.
            return ModelRequest(messages=messages, tools=brief.tools, purpose="act")
        return ModelRequest(messages=messages, purpose="plan")

    def read(self, reply: Message, brief: Brief) -> Decision:
        text = reply.content.strip()
        if brief.mode == "auto" and not holds_plan(text):
            if subtasks := _split_in(text):
                return subtasks
            return Answer(text) if text else Explore("")
        return Answer(text) if brief.progress and not holds_plan(text) else Plan.parse(text)

    def doubts(self, plan: Plan, brief: Brief) -> list[str]:
        if brief.rejections:  # A capable model that keeps to its plan has its reasons, and the guards still hold.
            return []
        specs = {spec.name: spec for spec in brief.tools}
        doubts = [
            f"Step '{step.id}' uses {dumps(value)}, which neither the user nor a result gave. "
            "Get it with an earlier step, leave it out, or ask the user."
            for step in plan.steps
            for value in ([] if brief.mode == "solve" else _guesses(step, specs, brief))
        ]
        used = [[step.args, step.expr, step.when, step.for_each, step.description, step.ask] for step in plan.steps]
        # A step that the model works out later sees the whole request, and so may use any figure.
        if plan.output is not None and not brief.progress and not any(step.is_open for step in plan.steps):
            unused = unused_figures(brief.task, used)
            doubts += [f"No step uses {figure} from the request. Check that it is not needed." for figure in unused]
        return doubts


class ProseOnly:
    """Streams an answer, but not the JSON of a plan: from the first sign of JSON, text waits for the reply's end."""

    def __init__(self) -> None:
        self._held = ""
        self._whole = ""

    def feed(self, text: str) -> str:
        self._whole += text
        sign = None if self._held else re.search(r"[{`]|^\s*\[", text)
        cut = 0 if self._held else sign.start() if sign else len(text)
        self._held += text[cut:]
        return text[:cut]

    def close(self) -> str:
        return "" if holds_plan(self._whole) or _split_in(self._whole) else self._held


def describe_tools(specs: Sequence[ToolSpec]) -> str:
    lines = [
        f"- {spec.name}{' (a write)' if spec.effect == 'write' else ''}: {spec.description} "
        f"Arguments: {dumps(spec.parameters)}" + (f" Returns: {clip(dumps(spec.returns), 600)}" if spec.returns else "")
        for spec in specs
    ]
    return "\n".join(lines) or "(none)"


def describe_progress(reports: Sequence[StepReport], limit: int) -> str:
    def line(report: StepReport) -> str:
        step = report.step
        action = describe_call(step.tool, step.args or {}) if step.tool else step.expr or step.ask or ""
        outcome = f"result: {clip(as_text(report.value), limit)}" if report.state == "done" else ""
        parts = [action, step.description, report.error, outcome]
        return f"- {step.id} [{report.state}] {'; '.join(filter(None, parts))}"

    return fit_lines([line(report) for report in reports], limit)


def _task(brief: Brief) -> str:
    parts = [brief.context, f"Plan only this part: {brief.task}"] if brief.context else [brief.task]
    if brief.mentions_dates:
        parts.append(f"(Now: {brief.now:%Y-%m-%d %H:%M, %A})")
    if brief.progress:
        state = describe_progress(brief.progress, _STATE_CHARS)
        parts.append(prompts.REPLAN.format(state=state, calls_left=brief.calls_left))
    return "\n\n".join(parts) + prompts.in_language_of(brief.task)


def _split_in(text: str) -> Split | None:
    for value in json_values(text) if "subtasks" in text else ():
        if isinstance(value, dict) and isinstance(value.get("subtasks"), list):
            return Split(str(value.get("reason") or ""), value["subtasks"])
    return None


def _guesses(step: Step, specs: dict[str, ToolSpec], brief: Brief) -> list[object]:
    if not brief.traces_values:
        return []
    if step.tool in specs and step.args:
        sources = trace_call(brief.evidence, specs[step.tool], step.args)
    else:
        sources = trace_expression(brief.evidence, step.expr) if step.expr else []
    return [source.value for source in sources if source.origin == "untraced"]
