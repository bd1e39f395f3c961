"""Signs that a plan does not do what was asked."""

import re

from planrail._json import dumps
from planrail.language.figures import unused_figures
from planrail.language.words import fold
from planrail.plans import REFERENCE, Plan, Step
from planrail.strategies.lines import lookups
from planrail.strategies.lines.aliases import callees
from planrail.strategies.lines.givens import Givens, show_number
from planrail.strategies.lines.relevance import cue_for, field_may_serve, measure_of
from planrail.strategies.lines.signatures import Signature

_PER = re.compile(r"(?: \w+)? (?:an?|per|each)\b")
_EACH_IS = re.compile(r"(?:\b(?:an?|each|every|one) \w+ (?:is|has|holds|takes|needs|uses)|每[^，。]{1,6}) ?$")
_OVERLOOKED = "The request is about {}."
_UNUSED = "The program does not use the {} of the request."


def doubts_about(plan: Plan, givens: Givens) -> list[str]:
    if any(step.ask for step in plan.steps):
        return []  # The user is about to be asked, and can put things right.
    request = givens.brief.task
    steps = [*plan.steps, *(report.step for report in givens.brief.progress if report.state == "done")]
    written = [[step.args, step.expr, step.when, step.for_each] for step in steps]
    stated = {figure.text for figure in givens.figures}
    unused = [figure for figure in unused_figures(request, written) if figure.removesuffix("%") in stated]
    missed = [_OVERLOOKED.format(tool.name) for tool in _missed_lookups(steps, plan, givens)]
    return [*missed, *map(_UNUSED.format, unused)]


def _missed_lookups(steps: list[Step], plan: Plan, givens: Givens) -> list[Signature]:
    """The lookups that a question plainly asks for, if the plan takes its answer from elsewhere."""
    used = [tool for tool in givens.tools if any(step.tool == tool.spec.name for step in steps)]
    numbers = [tool for tool in used if tool.holds != "record"]
    if any(not measure_of(tool) or cue_for(tool, givens.request, givens.tools) for tool in numbers):
        return []
    fields = [path for _, path in REFERENCE.findall(dumps(plan.to_dict())) if path]
    return [tool for tool in lookups.named_lookups(givens) if not (fields and field_may_serve(tool, fields))]


def overlooked(givens: Givens) -> list[Signature]:
    """The lookups that the first try missed."""
    problems = [problem for rejection in givens.brief.rejections for problem in rejection.problems]
    return [tool for tool in givens.tools if _OVERLOOKED.format(tool.name) in problems]


def set_aside(givens: Givens) -> list[Signature]:
    """The lookups that a second try has no reason to turn to: with no cue, and not those of a sound first try."""
    written = re.findall(r"\w+(?=\()", " ".join(rejection.reply for rejection in givens.brief.rejections))
    tried = [callee.tool for name, callee in callees(givens.tools).items() if name in written]
    kept = [] if overlooked(givens) else tried
    if not overlooked(givens) and not (forgotten_counts(givens) and any(tool.holds == "number" for tool in tried)):
        return []
    numbers = [tool for tool in givens.tools if tool.holds == "number" and tool not in kept]
    return [tool for tool in numbers if not cue_for(tool, givens.request, givens.tools)]


def forgotten_counts(givens: Givens) -> list[str]:
    """The counts in the request's last clause that the first try left out.

    Told of one, a small model writes the same program again, so the second try's answer is made to begin with it.
    """
    task = givens.brief.task.rstrip(".?!。？！ ")
    last_clause = max([0, *(mark.end() for mark in re.finditer(r"[.?!,;] |[。？！，；]", task))])
    return [
        show_number(figure.value)
        for rejection in givens.brief.rejections[-1:]
        for figure in givens.figures
        if figure.span[0] >= last_clause and figure.unit not in ("", "%", "折")
        if _UNUSED.format(figure.text) in rejection.problems
    ]


def forgotten_rates(givens: Givens) -> list[str]:
    """The figures such as "3 towels a room" or "a ream is 500 sheets" that the first try left out."""
    task = fold(givens.brief.task)
    return [
        show_number(figure.value)
        for rejection in givens.brief.rejections[-1:]
        for figure in givens.figures
        if _UNUSED.format(figure.text) in rejection.problems
        if _PER.match(task, figure.span[1]) or _EACH_IS.search(task, 0, figure.span[0])
    ]
