"""What follows every strategy: the answer gets its type, is checked, and has one chance at correction."""

from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from planrail._json import as_text, jsonable
from planrail._prompts import ANSWER, in_language_of
from planrail._secrets import error_message
from planrail.conversation import describe_call
from planrail.errors import Incomplete, ModelError, Rejected
from planrail.guards.answers import check_answer
from planrail.guards.claims import Attempt
from planrail.guards.evidence.intake import reports_failure
from planrail.messages import Message, ModelRequest
from planrail.plans import holds_plan
from planrail.results import Finding, Source
from planrail.runtime.driver import Outcome
from planrail.runtime.outputs import OutputType
from planrail.runtime.plans.steps import SERVICE_DOWN
from planrail.runtime.prompts import opening
from planrail.runtime.scope import Scope, settled
from planrail.runtime.signals import Stopped, Waiting
from planrail.runtime.turns import run_calls, take_turn

CORRECT = (
    "Your answer has problems:\n{problems}\n"
    "Give the whole answer again, corrected. State only what the user or a tool gave, and claim only what was done."
)


async def conclude(scope: Scope, work: Awaitable[Any], output: OutputType | None, *, by_model: bool) -> Outcome:
    """`by_model` says that the strategy's answers are a model's words, even where it fills in a template."""
    try:
        draft = await work
    except Incomplete as failure:
        if failure.output is None or (scope.depth and isinstance(failure, Rejected)):
            raise
        if output is not None:
            return Outcome(None, shortfall=failure.output)
        return Outcome(failure.output, *await _check(scope, failure.output), shortfall=error_message(failure))

    if scope.depth == 0:  # `asyncio.gather(return_exceptions=True)` swallows even these.
        if scope.state.budget.refusal:
            raise scope.state.budget.refusal
        if scope.state.open_questions:
            raise Waiting

    request, said = scope.state.last_exchange or (None, Message("assistant"))
    spoken = isinstance(draft, str) and bool(draft) and said.content.strip() == draft.strip()
    answer = await _typed(scope, draft, output)
    findings, sources = await _check(scope, answer)
    can_ask = scope.state.budget.model_calls_left > 0 and not scope.state.offline
    may_correct = can_ask and scope.setup.guards.answers == "correct"
    # Recorded, because a resume knows what the correction found, and would drop the rest of it.
    due = [finding.message for finding in findings] if may_correct and (by_model or spoken) else []
    if problems := await scope.record("planrail:problems", lambda: due, if_any=True):
        with _keeping_the_draft():
            corrected = await _correct(
                scope.child("correct"), as_text(draft), problems, (request, said) if spoken else None
            )
            is_plan = holds_plan(corrected, [each.name for each in scope.setup.tools])
            answer = answer if is_plan else await _typed(scope, corrected, output)
            findings, sources = await _check(scope, answer)
    return Outcome(answer, [*findings, *_outages(scope)], sources)


def _outages(scope: Scope) -> list[Finding]:
    """The run says that a service was down even if the model does not. A failed write is checked as a claim."""
    last = {call.tool: call for call in scope.state.knowledge.results.values() if call.key.startswith(scope.path)}
    return [
        Finding("tool_unavailable", scope.state.say("tool_down", tool=call.tool, why=call.message), call.tool)
        for call in last.values()
        if call.error in SERVICE_DOWN and call.effect != "write"
    ]


@contextmanager
def _keeping_the_draft() -> Iterator[None]:
    """If the correction fails or meets a limit, the draft with its findings is better than no answer."""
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


async def _check(scope: Scope, answer: Any) -> tuple[list[Finding], list[Source]]:
    guards, knowledge = scope.setup.guards, scope.state.knowledge
    findings: list[Finding] = []
    sources: list[Source] = []
    if guards.answers != "off" and answer is not None:
        specs = [tool.spec for tool in scope.setup.tools]
        attempts = _attempts(scope, {spec.name for spec in specs if spec.effect == "write"})
        done = {attempt.tool for attempt in attempts if attempt.succeeded}
        writes = [(spec, spec.name in done) for spec in specs if spec.effect == "write"]
        text = as_text(jsonable(answer))
        sources, findings = check_answer(knowledge.evidence, text, writes=writes, tools=specs, attempts=attempts)
        # What a program computed or claims is its author's business.
        findings = [
            finding
            for finding in findings
            if (
                finding.value in knowledge.model_words
                if finding.kind == "unsupported_figure"
                else knowledge.model_words
            )
        ]
    for check in guards.after_answer:
        if objection := await settled(check(answer)):
            findings.append(Finding("failed_check", str(objection)))
    return findings, sources


def _attempts(scope: Scope, writes: set[str]) -> list[Attempt]:
    return [
        Attempt(call.tool, call.args, call.state == "done" and not reports_failure(call.value), call.error == "refused")
        for call in scope.state.view.calls.values()
        if call.tool in writes
    ]


async def _correct(
    scope: Scope, draft: str, problems: list[str], exchange: tuple[ModelRequest | None, Message] | None
) -> str:
    request, said = exchange or (None, Message("assistant", draft))
    # A reply under a grammar cannot be continued in plain words.
    if request is None or request.grammar:
        request = ModelRequest(messages=_answering(scope))
    demand = CORRECT.format(problems="\n".join(f"- {problem}" for problem in problems))
    messages = [*request.messages, said, Message("user", demand + in_language_of(scope.setup.task))]
    while (said := await take_turn(scope, messages, request.tools)).calls:
        messages += [said, *await run_calls(scope, said.calls)]
    return said.content.strip()


def _answering(scope: Scope, ending: str = "") -> list[Message]:
    """A new conversation, with every call of the run and its result."""
    results = {
        f"{number}. {describe_call(call.tool, call.args)}": f"failed: {call.message}" if call.error else call.value
        for number, call in enumerate(scope.state.knowledge.results.values(), 1)
    }
    return opening(scope, scope.setup.task, ANSWER, results, ending)
