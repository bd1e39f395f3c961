"""Signs that a plan does not do what was asked."""

import re

from planrail.guards.language.figures import unused_figures
from planrail.strategies.lines.givens import Givens, show_number
from planrail.types.plans import Plan

_UNUSED = "The program does not use the {} of the request."


def doubts_about(plan: Plan, givens: Givens) -> list[str]:
    if any(step.ask for step in plan.steps):
        return []  # The user is about to be asked, and can put things right.
    request = givens.brief.task
    steps = [*plan.steps, *(report.step for report in givens.brief.progress if report.state == "done")]
    written = [[step.args, step.expr, step.when, step.for_each] for step in steps]
    return [_UNUSED.format(figure) for figure in unused_figures(request, written)]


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
