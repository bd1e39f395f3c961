"""How a run ends with an answer: it is typed, checked and corrected at most once."""

from collections.abc import Awaitable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from planrail import _keys
from planrail._json import as_text, jsonable
from planrail._prompts import ANSWER, RULES, in_language_of
from planrail._secrets import error_message
from planrail.conversation import describe_call
from planrail.errors import Incomplete, ModelError, Rejected, Stopped, ToolError, Waiting
from planrail.events import StoredOutput
from planrail.messages import Message, ModelRequest, ToolSpec
from planrail.plans import holds_plan
from planrail.results import Finding, Source, Status
from planrail.runtime.answer_checks import AnswerChecks
from planrail.runtime.endings import calls_under, partial_report
from planrail.runtime.outputs import OutputType
from planrail.runtime.prompts import opening
from planrail.runtime.scope import Scope
from planrail.runtime.shortlist import tools_for
from planrail.runtime.steering import STEERED
from planrail.runtime.tool_messages import run_calls
from planrail.runtime.turns import take_turn
from planrail.sandbox.blocks import any_program, marked_program

CORRECT = (
    "A check of your answer found:\n{problems}\n"
    "Give the whole answer again, and no program. If you worked a figure out, keep it and show the calculation "
    "with its operands. If you were asked to propose it, keep the answer as it is. Otherwise look it up or leave it "
    "out. Report as done only what was done."
)


@dataclass(frozen=True)
class Outcome:
    """What a strategy came to, after the checks on its answer."""

    output: Any
    findings: list[Finding] = field(default_factory=list)
    sources: list[Source] = field(default_factory=list)
    shortfall: str | None = None
    status_if_short: Status = "partial"
    """How the run ends if there is a `shortfall`."""
    partial_answer: str = ""
    steers: int = 0
    """How many steers the run had when this was settled."""
    typed: StoredOutput | None = None


async def conclude(scope: Scope, work: Awaitable[Any], output: OutputType | None, *, by_model: bool) -> Outcome:
    """Await the strategy, then type, check and perhaps correct its answer.

    `by_model` says that the answer is a model's words, even where the strategy filled in a template. Such an
    answer does not stand while a steer is unread.
    """
    while True:
        outcome = await _settle(scope, work, output, by_model=by_model)
        known = len(scope.steers)
        if scope.depth or not by_model:
            return replace(outcome, steers=known)
        # Recorded, because a resume finds the steer read.
        is_due = known > scope.steers.read and scope.budget.model_calls_left > 0 and not scope.control.offline
        if not await scope.record("planrail:steered", partial(bool, is_due), if_any=True):
            return replace(outcome, steers=known)
        work = _follow_up(scope.child("steered"), as_text(jsonable(outcome.output)))


async def _follow_up(scope: Scope, draft: str) -> str:
    """The conversation in which a model hears a steer that came after the strategy's last model call."""
    messages = [*_answering(scope, role=RULES), Message("assistant", draft or "…")]
    return await _converse(scope, messages, tools_for(scope.setup, scope.budget.limits.offered_tools, scope.setup.task))


async def _settle(scope: Scope, work: Awaitable[Any], output: OutputType | None, *, by_model: bool) -> Outcome:
    try:
        draft = await work
    except ToolError as error:
        if error.code != STEERED:
            raise
        raise Rejected(scope.say("steer_stopped")) from error
    except Incomplete as failure:
        if failure.output is None or (scope.depth and isinstance(failure, Rejected)):
            raise
        if output is not None:
            return Outcome(None, shortfall=failure.output)
        checks = _checks(scope)
        verdict = await checks.check(failure.output, None)
        findings = [*verdict.findings, *checks.failures()]
        return Outcome(
            failure.output, findings, verdict.sources, shortfall=error_message(failure), partial_answer=failure.answer
        )

    if scope.depth == 0:  # `asyncio.gather(return_exceptions=True)` swallows even these.
        if scope.budget.refusal:
            raise scope.budget.refusal
        if scope.asking.open:
            raise Waiting

    if scope.started.atomic and (reason := _checks(scope).unseen_failure()):
        report = partial_report(scope.say, calls_under(scope.view, scope.path), reason, "")
        return Outcome(None if output else report, [*_checks(scope).failures()], shortfall=reason)

    request, said = scope.state.last_exchange or (None, Message("assistant"))
    spoken = isinstance(draft, str) and bool(draft) and said.content.strip() == draft.strip()
    answer = await _typed(scope, draft, output)
    checks = _checks(scope)
    verdict = await checks.check(answer, output)
    can_ask = scope.budget.model_calls_left > 0 and not scope.control.offline
    # A small model's correction often only hides the fault, so its draft stands with the findings.
    may_correct = can_ask and scope.setup.guards.answers == "correct" and not (request and request.grammar)
    # Recorded, because a resume knows what the correction found, and would drop the rest of it.
    due = verdict.problems if may_correct and (by_model or spoken) else []
    if problems := await scope.record("planrail:problems", lambda: due, if_any=True):
        with _suppress_failed_correction():
            corrected = await _correct(
                scope.child("correct"), as_text(draft), problems, (request, said) if spoken else None
            )
            is_plan = holds_plan(corrected, [each.name for each in scope.setup.tools])
            # Code may be what the user asked for, but then the draft had some too.
            is_program = marked_program(corrected) or (any_program(corrected) and not any_program(as_text(draft)))
            answer = answer if is_plan or is_program else await _typed(scope, corrected, output)
            verdict = await checks.check(answer, output)
    typed = output.stored_form(answer) if output and scope.depth == 0 else None
    return Outcome(answer, [*verdict.findings, *checks.outages(), *checks.failures()], verdict.sources, typed=typed)


def _checks(scope: Scope) -> AnswerChecks:
    setup = scope.setup
    # After a handoff, the answer also stands for what the earlier speakers did.
    path = _keys.parent(setup.speaker.key) if setup.speaker else scope.path
    return AnswerChecks(
        setup.guards, setup.tools, scope.knowledge, scope.log, scope.view, scope.ledger, scope.say, path
    )


@contextmanager
def _suppress_failed_correction() -> Iterator[None]:
    """Suppress a failure or a limit during the correction. The draft with its findings is better than no answer."""
    try:
        yield
    except (ModelError, Incomplete):
        pass
    except Stopped as stop:
        if stop.cancelled:
            raise


async def _typed(scope: Scope, draft: Any, output: OutputType | None) -> Any:
    if output is None:
        return draft
    with suppress(ValueError):
        return output.read(draft)
    formatting = scope.child("format")
    messages = _answering(formatting, f"The answer so far: {as_text(jsonable(draft))}")
    return await output.ask_model(formatting, messages)


async def _correct(
    scope: Scope, draft: str, problems: list[str], exchange: tuple[ModelRequest | None, Message] | None
) -> str:
    request, said = exchange or (None, Message("assistant", draft))
    if request is None:
        request = ModelRequest(messages=_answering(scope))
    demand = CORRECT.format(problems="\n".join(f"- {problem}" for problem in problems))
    messages = [*request.messages, said, Message("user", demand + in_language_of(scope.setup.task))]
    return await _converse(scope, messages, request.tools)


async def _converse(scope: Scope, messages: list[Message], tools: Sequence[ToolSpec]) -> str:
    while (said := await take_turn(scope, messages, tools)).calls:
        messages += [said, *await run_calls(scope, said.calls)]
    return said.content.strip()


def _answering(scope: Scope, ending: str = "", *, role: str = ANSWER) -> list[Message]:
    """A new conversation, with every call of the run and its result."""
    results = {
        f"{number}. {describe_call(call.tool, call.args)}": f"failed: {call.message}" if call.error else call.value
        for number, call in enumerate(scope.knowledge.results.values(), 1)
    }
    return opening(scope, scope.setup.task, role, results, ending)
