"""The three tools that an MCP client sees of an agent, and its questions as elicitation forms."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from itertools import count
from time import monotonic
from typing import Any

import anyio
from mcp import types
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.shared.exceptions import MCPError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from planrail._json import as_text, to_data
from planrail._secrets import error_trace
from planrail.agent import Agent
from planrail.errors import JournalError, PlanrailError, UsageError
from planrail.journal import RunView
from planrail.journal.changes import counted
from planrail.questions.answers import ALWAYS, parse_answer
from planrail.questions.kinds import Approval, Guess, UnknownOutcome, subject_of
from planrail.questions.rendering import how_to_answer, in_full, offers_always
from planrail.results import Question, Reject, Result
from planrail.serving.runner import Runner
from planrail.serving.served_agent import ServedAgent, progress_line, what_changed
from planrail.tools import tool

PULSE_SECONDS = 10
"""Clients give up on a silent call, often after a minute."""

CallContext = ServerRequestContext[Any]
_Continuation = tuple[str, dict[str, Any]]
"""A run to go on with, and new answers for it."""

_log = logging.getLogger("planrail")


class _Caller:
    """The three tools, as one user has them."""

    def __init__(self, served: ServedAgent, user: str | None) -> None:
        self._served = served
        self.user = user

    async def view(self, run_id: str) -> RunView:
        return await self._served.view(run_id, user=self.user)

    async def run_task(self, task: str, session: str | None = None) -> _Continuation:
        """Give the agent a task and get its answer. If the status is "waiting", put its questions to the user.

        Args:
            task: The whole task, with every fact that it needs.
            session: The session of an earlier result, to continue that conversation.
        """
        return await self._served.submit(task, session, user=self.user), {}

    async def answer_question(
        self, run_id: str, answer: str | bool | int | float | dict[str, Any], question_id: str | None = None
    ) -> _Continuation:
        """Pass on the user's answer to a question of a waiting run, which then goes on. Never make an answer up.

        Args:
            run_id: The id of the run that waits.
            answer: For an approval: yes, no, "no: REASON", an object of changed arguments, or "always" if the user
                approves this tool for the whole session. Otherwise what the question asks for.
            question_id: The id of the question that the user answered. Always give it.
        """
        view = await self.view(run_id)
        if question_id is None and len(view.questions) == 1:
            _refuse_if_resent(view, answer)
            question_id = view.questions[0].id
        if view.status == "cancelled" or not (view.questions or question_id in view.answers):
            raise UsageError(f"The run has no open question: it is {view.status}. Use resume_task to go on with it.")
        if question_id is None or question_id not in view.asked:
            raise UsageError(f"Give question_id as one of: {', '.join(each.id for each in view.questions)}.")
        return run_id, {question_id: answer}

    async def resume_task(self, run_id: str) -> _Continuation:
        """Go on with a run that failed or was cut off, or get a completed run's answer. Nothing is done twice.

        Args:
            run_id: The id of the run.
        """
        return (await self.view(run_id)).id, {}


class McpHandler:
    def __init__(
        self, agent: Agent, launch: Mapping[str, Any] | None, user_of: Callable[[CallContext], str | None]
    ) -> None:
        self._served = served = ServedAgent(agent, "mcp", launch)
        self._runner = Runner(agent)
        self._user_of = user_of
        nobody = _Caller(served, None)  # For the tools' schemas. Each call is made on its own caller.
        run_task = tool(nobody.run_task)
        run_task = tool(run_task, description=f"{served.description}\n\n{run_task.spec.description}")
        self._tools = {each.name: each for each in (run_task, tool(nobody.answer_question), tool(nobody.resume_task))}

    def server(self) -> Server[Any]:
        served = self._served
        return Server(
            served.name,
            version=served.version,
            instructions=served.description,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
        )

    async def _list_tools(self, context: CallContext, params: object) -> types.ListToolsResult:
        specs = [each.spec for each in self._tools.values()]
        return types.ListToolsResult(
            tools=[
                types.Tool(name=spec.name, description=spec.description, input_schema=spec.parameters) for spec in specs
            ]
        )

    async def _call_tool(
        self, context: CallContext, params: types.CallToolRequestParams
    ) -> types.CallToolResult | types.InputRequiredResult:
        if (called := self._tools.get(params.name)) is None:
            raise MCPError(types.INVALID_PARAMS, f"There is no such tool. Use one of: {', '.join(self._tools)}.")
        caller = _Caller(self._served, self._user_of(context))
        run_id = ""
        try:
            if params.request_state:  # The same call again, with its forms filled in.
                view = await caller.view(params.request_state)
                answers = answers_in(params.input_responses or {}, view.questions)
                run_id = view.id
                if not answers and view.result:
                    return await self._report(caller, view.result)
            else:
                run_id, answers = await getattr(caller, called.name)(**called.validate(params.arguments or {}))
            return await self._go_on(context, caller, run_id, answers)
        except JournalError as error:
            problem = f"{error}{await self._what_stands(caller, run_id)}"
        except PlanrailError as error:
            problem = str(error)
        except Exception as error:
            _log.error("The MCP call %s failed\n%s", params.name, error_trace(error))
            problem = (
                f"The server failed with {type(error).__name__}. See its log.{await self._what_stands(caller, run_id)}"
            )
        return types.CallToolResult(content=[types.TextContent(text=problem)], is_error=True)

    async def _what_stands(self, caller: _Caller, run_id: str) -> str:
        """For a run that broke off, so that its caller does not start the task again and repeat a write."""
        if not run_id:
            return ""
        advice = f"Use resume_task with run_id {run_id} to go on, rather than starting again."
        try:
            return f"\n{what_changed(await caller.view(run_id))} {advice}"
        except JournalError:
            return f"\nThe run may have changed something. {advice}"

    async def _go_on(
        self, context: CallContext, caller: _Caller, run_id: str, answers: dict[str, Any]
    ) -> types.CallToolResult | types.InputRequiredResult:
        session = context.session
        reports = count(1)
        result = await self._drive(context, caller, run_id, answers, reports)
        while result.status == "waiting" and shows_forms(session.client_capabilities):
            forms = {question.id: form_for(question) for question in result.questions}
            if context.protocol_version in MODERN_PROTOCOL_VERSIONS:
                requests: types.InputRequests = {key: types.ElicitRequest(params=form) for key, form in forms.items()}
                return types.InputRequiredResult(input_requests=requests, request_state=run_id)
            replies = {}
            with suppress(MCPError):  # The questions then go back in the result.
                for key, form in forms.items():
                    replies[key] = await session.elicit_form(form.message, form.requested_schema, context.request_id)
            if not (answers := answers_in(replies, result.questions)):
                break
            await caller.view(run_id)  # A form may stay open while its run is deleted and the id is used again.
            result = await self._drive(context, caller, run_id, answers, reports)
        return await self._report(caller, result)

    async def _drive(
        self, context: CallContext, caller: _Caller, run_id: str, answers: dict[str, Any], reports: "count[int]"
    ) -> Result:
        runner = self._runner
        journal = runner.agent.journal
        if answers:
            await runner.settle(run_id)
            await journal.answer(run_id, answers, user=caller.user)
        last_seq = (await journal.summary(run_id, user=caller.user)).last_seq
        attempt = runner.drive(run_id, last_seq)
        try:
            async with aclosing(self._progress(run_id, last_seq, caller.user)) as lines:
                async for line in lines:
                    await context.session.report_progress(next(reports), message=line)
        except JournalError:
            await runner.settle(run_id)  # Its attempt is about to fail too, and must not be taken for cancelled.
            raise
        finally:
            if attempt and attempt.cancel():  # The call was cancelled, so its run is too.
                with anyio.CancelScope(shield=True):  # The SDK cancels at every await.
                    await asyncio.wait([attempt])
        if attempt and (error := attempt.result()):
            raise error
        if (result := (await caller.view(run_id)).result) is None:
            raise JournalError(runner.live.of(run_id).error or "The run was stopped before its end.")
        return result

    async def _progress(self, run_id: str, after: int, user: str | None) -> AsyncGenerator[str]:
        yield f"Run {run_id}"
        spoke = monotonic()
        async with aclosing(self._runner.follow(run_id, after, user)) as batches:
            async for batch in batches:
                pulse = ["Working"] if monotonic() - spoke > PULSE_SECONDS else []
                for line in [*filter(None, map(progress_line, batch))] or pulse:
                    yield line
                    spoke = monotonic()

    async def _report(self, caller: _Caller, result: Result) -> types.CallToolResult:
        view = await caller.view(result.id)
        session = self._served.conversation_of(view)
        lines = [] if result.output is None else [as_text(result.output)]
        if result.error and result.error not in "".join(lines):
            lines.append(result.error)
        lines += [f"Warning: {finding.message}" for finding in result.findings]
        for question in result.questions:
            lines.append(f"Question {question.id}: {in_full(question)}\n{how_to_answer(question)}".strip())
        if result.questions:
            lines.append("Ask the user, then call answer_question with the question's id.")
        footer = f"status: {result.status}, run_id: {result.id}, session: {session}\n{what_changed(view)}"
        return types.CallToolResult(
            content=[types.TextContent(text="\n".join(lines)), types.TextContent(text=footer)],
            structured_content={"run_id": result.id, "session": session}
            | {name: value for name, value in to_data(result).items() if name not in ("id", "messages", "calls")}
            | {"changes": counted(result.changes)},
            is_error=result.status in ("failed", "cancelled"),
        )


def _refuse_if_resent(view: RunView, answer: Any) -> None:
    """An answer without an id that equals an earlier one may be that one again, sent after a lost reply."""
    for name, given in view.answers.items():
        try:
            is_same = parse_answer(view.asked[name], answer).value == given
        except UsageError:
            continue
        if is_same:
            question = view.questions[0]
            raise UsageError(
                f"This answer was given to {name} already, so it was not used again. The run now asks something else.\n"
                f"Question {question.id}: {in_full(question)}\n"
                f'Ask the user, then call answer_question with question_id "{question.id}".'
            )


def shows_forms(capabilities: types.ClientCapabilities | None) -> bool:
    offered = capabilities.elicitation if capabilities else None
    return offered is not None and (offered.form is not None or offered.url is None)


def form_for(question: Question) -> types.ElicitRequestFormParams:
    subject = subject_of(question)
    field: dict[str, Any]
    if isinstance(subject, Approval):
        field = {"type": "boolean", "title": "Approve"}
    elif isinstance(subject, UnknownOutcome):
        field = {"type": "string", "title": "Outcome", "enum": ["done", "retry", "skip"]}
    else:
        field = {"type": "string", "title": "Answer", "description": how_to_answer(question)}
    fields = {"answer": field}
    if isinstance(subject, Approval):
        fields["reason"] = {"type": "string", "title": "If not, why", "description": "The agent hears this."}
    if offers_always(question):
        fields[ALWAYS] = {
            "type": "boolean",
            "title": "If so, also this tool for the rest of the session",
            "default": False,
        }
    schema = {"type": "object", "properties": fields, "required": ["answer"]}
    return types.ElicitRequestFormParams(message=in_full(question), requested_schema=schema)


def answers_in(replies: Mapping[str, Any], questions: Sequence[Question]) -> dict[str, Any]:
    """The answers in a client's forms. Declining is a no where one is possible; dismissing leaves the question open."""
    answers: dict[str, Any] = {}
    for question in questions:
        if not isinstance(reply := replies.get(question.id), types.ElicitResult):
            continue
        content = reply.content or {}
        if reply.action == "accept" and (given := content.get("answer")) not in (None, ""):
            if given is False and content.get("reason"):
                answers[question.id] = Reject(str(content["reason"]))
            elif given is True and content.get(ALWAYS) is True and offers_always(question):
                answers[question.id] = ALWAYS
            else:
                answers[question.id] = given
        elif reply.action == "decline" and isinstance(subject_of(question), Approval | Guess):
            answers[question.id] = False
    return answers
