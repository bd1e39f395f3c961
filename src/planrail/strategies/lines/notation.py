"""`LineNotation`: asks for a plan as lines, and reads it."""

from dataclasses import replace

from planrail.errors import PlanError
from planrail.messages import Message, ModelRequest, Thinking
from planrail.plans import Plan
from planrail.strategies.lines import arithmetic, intent, lookups
from planrail.strategies.lines.correction import Correction, correction_for, refused_argument
from planrail.strategies.lines.doubts import doubts_about
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.grammar import PlanGrammar
from planrail.strategies.lines.guesses import ask_instead, question_guesses
from planrail.strategies.lines.mending import mend, with_chinese_names
from planrail.strategies.lines.prompt import plan_messages, problem_messages
from planrail.strategies.lines.reader import read_lines
from planrail.strategies.lines.signatures import signatures
from planrail.strategies.lines.wording import answer_for
from planrail.strategies.lines.worked import read_worked
from planrail.strategies.notation import Answer, Brief, Decision

MAX_TOKENS = 256


class LineNotation:
    """For example:

    rent = get_rent("studio")
    answer(6 * rent)
    """

    def request(self, brief: Brief) -> ModelRequest:
        givens = _givens(brief)
        if correction := _correction(givens):
            return correction.request()
        if arithmetic.is_word_problem(givens):
            messages, no_thinking = problem_messages(givens), Thinking(enabled=False)
            return ModelRequest(messages=messages, thinking=no_thinking, max_tokens=MAX_TOKENS, purpose="plan")
        grammar = str(PlanGrammar(givens))
        return ModelRequest(messages=plan_messages(givens), grammar=grammar, max_tokens=MAX_TOKENS, purpose="plan")

    def read(self, reply: Message, brief: Brief) -> Decision:
        givens = _givens(brief)
        if correction := _correction(givens):
            return correction.apply(reply.content, _remainder(brief), givens)
        if arithmetic.is_word_problem(givens):
            return read_worked(reply.content, [figure.value for figure in givens.figures])
        done = [report.step for report in brief.progress if report.state == "done"]
        offered = lookups.usable_tools(givens)
        decision = read_lines(reply.content, offered, done=done, chinese=givens.chinese)
        if (
            isinstance(decision, Answer)
            and decision.text.strip(" .。?？") == brief.task.strip(" .。?？")
            and not intent.is_small_talk(givens)
        ):
            raise PlanError("That only repeats the request.")
        if not isinstance(decision, Plan):
            # Having given up, a small model tends to make an answer up. The runtime's account says what happened.
            return Answer("") if any(report.code for report in brief.progress) else decision
        decision = with_chinese_names(decision, givens)
        if brief.progress and (asking := _ask_if_stuck(decision, givens)):
            return asking
        plan = question_guesses(mend(decision, givens), givens)
        if plan.output is None:
            return plan
        return replace(plan, output=answer_for([*done, *plan.steps], plan.output, givens.tools, givens.chinese))

    def doubts(self, plan: Plan, brief: Brief) -> list[str]:
        # A second repair seldom helps a small model, and each costs a whole prompt.
        givens = _givens(brief)
        is_settled = brief.rejections or _correction(givens) or arithmetic.is_word_problem(givens)
        return [] if is_settled else doubts_about(plan, givens)


def _givens(brief: Brief) -> Givens:
    seen = {r.step.tool: r.value.keys() for r in brief.progress if r.step.tool and isinstance(r.value, dict)}
    return Givens(brief, signatures(brief.tools, seen))


def _correction(givens: Givens) -> Correction | None:
    return None if givens.brief.rejections else correction_for(givens)


def _ask_if_stuck(new: Plan, givens: Givens) -> Plan | None:
    """A write that waits on a refused value gets it from the user, unless the new plan looks it up another way."""
    refused, remainder = refused_argument(givens), _remainder(givens.brief)
    writes = {tool.spec.name for tool in givens.tools if tool.writes}
    if refused is None or not any(step.tool in writes for step in remainder.steps):
        return None
    report, tool, parameter = refused
    wrong = (report.step.args or {})[parameter.key]
    tried = [(r.step.tool, r.step.args) for r in givens.brief.progress]
    fresh = [step for step in new.steps if (step.tool, step.args) not in tried]
    if any(step.ask or (step.tool not in writes and wrong in (step.args or {}).values()) for step in fresh):
        return None
    return ask_instead(remainder, report.step, tool, parameter, givens.chinese)


def _remainder(brief: Brief) -> Plan:
    steps = tuple(report.step for report in brief.progress if report.state != "done")
    return Plan(steps, output=brief.previous.output if brief.previous else None)
