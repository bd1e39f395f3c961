"""An agent behind a server or a worker: the runs that callers may reach, their progress, and background attempts."""

import asyncio
import json
import secrets
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from planrail import events as ev
from planrail._json import as_text, digest, dumps
from planrail._text import clip
from planrail.agent import Agent
from planrail.errors import RunNotFound, UsageError
from planrail.events import RunEnded
from planrail.journal import Journal, RunView
from planrail.journal.questions import answer_in_words
from planrail.messages import Document, Image
from planrail.results import Question
from planrail.runtime.driver import INTERRUPTED

MAX_CONVERSATION_CHARS = 128

_RETURN_SECONDS = 5


class ServedAgent:
    """Sessions are named `PROTOCOL:AGENT:CONVERSATION`, so a caller reaches nothing else in a shared journal."""

    def __init__(self, agent: Agent, protocol: str, launch: Mapping[str, Any] | None) -> None:
        self.agent = agent
        self.name = agent.name or "planrail"
        self.description = agent.description or "An agent that plans a task and carries it out with its tools."
        self.version = version("planrail")
        self._launch = launch
        tools = sorted(getattr(each, "name", None) or "" for each in agent.tools)
        self.prefix = f"{protocol}:{clip(agent.name or digest(tools)[:8], 60).replace(':', '_')}:"

    async def submit(
        self,
        task: str,
        conversation: str | None,
        *,
        id: str | None = None,
        images: Sequence[Image] = (),
        documents: Sequence[Document] = (),
    ) -> str:
        conversation = conversation or secrets.token_hex(8)
        if len(conversation) > MAX_CONVERSATION_CHARS or not conversation.isprintable():
            raise UsageError(f"A conversation's id is at most {MAX_CONVERSATION_CHARS} printable characters.")
        session = self.prefix + conversation
        return await self.agent.submit(
            task, id=id, session=session, images=images, documents=documents, launch=self._launch
        )

    def owns(self, session: str | None) -> bool:
        return session is not None and session.startswith(self.prefix)

    def conversation_of(self, view: RunView) -> str:
        return (view.started.session or "").removeprefix(self.prefix)

    async def events(self, run_id: str) -> list[ev.Event]:
        """Raises `RunNotFound`, in the same words for a run that exists but is not a caller's."""
        journal = self.agent.journal
        with suppress(RunNotFound):
            if self.owns((await journal.summary(run_id)).session):
                return await journal.events(run_id)
        raise RunNotFound(f"This agent has no run {clip(run_id, 80)!r}. Check the id.")

    async def view(self, run_id: str) -> RunView:
        return RunView.fold(await self.events(run_id))


def read_answer(question: Question, given: Any) -> Any:
    """Parse an answer that came as text: "Yes." approves or accepts a guess, and an edit may be JSON in a string."""
    if not isinstance(given, str) or (question.kind == "value" and "guess" not in question.data):
        return given
    if question.kind == "outcome":
        return given.strip().rstrip(".!。！")
    if (answer := answer_in_words(given)) is not None:
        return answer
    if question.kind == "approve":
        with suppress(ValueError, RecursionError):
            return json.loads(given)
    return given


def in_full(question: Question) -> str:
    """A question for a caller that shows only text. Nobody should approve a plan or a call unseen."""
    lines = [question.text]
    if isinstance(plan := question.data.get("plan"), dict):
        for step in plan.get("steps", ()):
            work = f"{step['tool']} {dumps(step['args']) if step.get('args') else ''}" if step.get("tool") else ""
            rest = [f"{key}: {as_text(step[key])}" for key in ("expr", "ask", "for_each", "when") if step.get(key)]
            detail = "; ".join(filter(None, [step.get("description"), work.strip(), *rest]))
            lines.append(f"- {step.get('id')}: {detail}")
        if plan.get("inputs"):
            lines.append(f"inputs: {dumps(plan['inputs'])}")
    elif "program" in question.data:
        for call in question.data["calls"]:
            marks = [each for each in call["sources"] if each["origin"] in ("untraced", "untrusted")]
            notes = "".join(f" ({each['parameter']} is {each['origin']})" for each in marks)
            lines.append(f"- {call['tool']} {dumps(call['args'])}{notes}")
        lines += [] if question.data["calls"] else [question.data["program"].rstrip()]
    elif question.kind == "approve" and "…" in question.text and question.data.get("args"):
        lines.append(dumps(question.data["args"]))  # The text has cut them short.
    return "\n".join(lines)


def how_to_answer(question: Question) -> str:
    if question.kind == "value":
        return "Answer with the value, or yes to accept the guess." if "guess" in question.data else ""
    return "Answer done, retry or skip." if question.kind == "outcome" else 'Answer yes or no, or "no: REASON".'


def progress_line(event: ev.Event) -> str | None:
    """What a waiting caller is told. Arguments and results stay on this side."""
    match event:
        case ev.PlanProposed():
            return f"Planned {len(event.plan.get('steps', ()))} step(s)"
        case ev.ProgramStarted():
            return "Running a program"
        case ev.StepChanged() if event.state != "waiting":
            return f"Step {event.step}: {event.state}"
        case ev.ToolStarted():
            return f"Calling {event.tool}"
        case ev.ToolFinished() if event.error:
            return f"{event.tool} failed: {event.error}"
    return None


async def interrupt(attempts: Iterable["asyncio.Task[object]"]) -> None:
    """Stop attempts and leave their runs "interrupted", for whoever goes on with them."""
    tasks = list(attempts)
    for task in tasks:
        task.cancel(INTERRUPTED)
    await asyncio.gather(*tasks, return_exceptions=True)


async def wait_for_return(attempt: "asyncio.Task[object] | None") -> None:
    """Wait briefly for an attempt's task to return. A quick client can act on its last event before that."""
    if attempt:
        await asyncio.wait([attempt], timeout=_RETURN_SECONDS)


async def record_failure(journal: Journal, run_id: str, reason: str, *, force: bool = False) -> None:
    """End a run that cannot be driven as "failed", or whoever watches it would wait for ever."""
    attempt = await journal._claim(run_id, force=force)
    try:
        await attempt.append(RunEnded(status="failed", error=reason, usage=RunView.fold(attempt.events).usage))
    finally:
        await attempt.release()
