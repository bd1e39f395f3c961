"""What `auto` tells a capable model. All that differs from one request to the next comes after the task."""

from planrail._prompts import RULES
from planrail.messages import ModelRequest
from planrail.runtime.run import Offer, Run
from planrail.sandbox.stubs import describe_returns, stubs_by_tool
from planrail.strategies.planning import PLAN_FORMAT, nestable
from planrail.strategies.program import PYTHON

AUTO = f"""\
Carry out the user's request in as few replies as you can. Each reply, at any point, is one of these:
1. Your answer, in whatever form the user asks for, once you need no tool.
2. Tool calls, for a result that you must read yourself before you can go on. Make independent calls in the same reply.
3. Only a Python program, in a block that opens with ```python run. Such a block is executed, so code that the user \
wants to see goes in a plain ```python block. Write a program whenever code can finish the job: to search, filter, \
count or sum results, to pass one call's result to the next, and to make several writes.
{PYTHON}
4. Only {{"reason": "...", "subtasks": [{{"id": "a", "task": "...", "after": []}}]}}, if the request has several large \
parts that each need much reading or writing of your own. Each is done in a conversation of its own, at once unless \
"after" lists others whose results it needs, and you then get their results.
{RULES}"""

ROUTINES = """\
Some tools are routines: reviewed code that does a whole kind of request, with its own lookups and writes. If one \
does exactly what is asked, prefer it to the other tools, in a program such as answer(routine(...)). If the request \
differs from what it does, even by one condition, do not use it."""
_ROUTINE_NAMES = "Routines: {names}."
_RETURNS = "What the tools return:\n{returns}"
_MORE = "More functions, which a program can call:\n{stubs}"
_REVIEW = f"""\
The user wants to review what you will do before it runs. If the request needs a tool, reply only with a plan in the \
JSON below, or with a program if results must be searched, filtered, counted or summed.
{PLAN_FORMAT}"""
_TOO_DEEP = "Do not split it into subtasks."


def first_request(run: Run, task: str) -> ModelRequest:
    offer = run.offer(task)
    returns = describe_returns(run.tools, offer.tools)
    role = _paragraphs(
        AUTO,
        ROUTINES if offer.routines else "",
        _routines_among([spec.name for spec in offer.tools], offer),
        _RETURNS.format(returns=returns) if returns else "",
    )
    ending = _paragraphs(
        _more_functions(run, offer),
        _paragraphs(_REVIEW, nestable(run)) if run.wants_review else "",
        _TOO_DEEP if run.depth >= run.limits.depth else "",
    )
    return ModelRequest(messages=run.prompt(task, role, ending=ending), tools=offer.tools)


def _more_functions(run: Run, offer: Offer) -> str:
    """The signatures of the tools that suit this task, and that neither the tool list nor an earlier turn shows."""
    if not offer.more:
        return ""
    stubs = stubs_by_tool(run.tools, offer.more)
    shown = "".join(each.content for each in run.history if each.role == "user")
    new = {name: text for name, text in stubs.items() if text not in shown}
    return _paragraphs(_MORE.format(stubs="\n".join(new.values())), _routines_among(list(new), offer)) if new else ""


def _routines_among(tools: list[str], offer: Offer) -> str:
    names = ", ".join(name for name in tools if name in offer.routines)
    return _ROUTINE_NAMES.format(names=names) if names else ""


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
