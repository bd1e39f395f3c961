"""An agent behind a server or a worker: the runs that callers may reach, their progress and their failures."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from planrail import events as ev
from planrail._json import digest
from planrail._phrases import Phrases
from planrail._text import clip, is_chinese
from planrail.agent import Agent
from planrail.errors import RunNotFound, UsageError
from planrail.events import RunEnded
from planrail.journal import Journal, RunView
from planrail.journal.changes import summary
from planrail.journal.followed import FollowedRun
from planrail.journal.ledger import Ledger, note_side_effects
from planrail.journal.ownership import ANYONE, Whose
from planrail.journal.shelf import MAX_KEPT_CHARS, Shelf
from planrail.messages import Document, Image

MAX_CONVERSATION_CHARS = 128

_ASKING = Shelf()
"""What has been read of the runs that ask questions, so that each answer does not read all that came before."""


class ServedAgent:
    """Sessions are named `PROTOCOL:AGENT:CONVERSATION`, so a caller reaches nothing else in a shared journal."""

    def __init__(self, agent: Agent, protocol: str, launch: Mapping[str, Any] | None, default_name: str = "") -> None:
        self.agent = agent
        self.name = agent.name or "planrail"
        self.description = agent.description or "An agent that plans a task and carries it out with its tools."
        self.version = version("planrail")
        self._launch = launch
        tools = sorted(getattr(each, "name", None) or "" for each in agent.tools)
        self.prefix = f"{protocol}:{clip(agent.name or default_name or digest(tools)[:8], 60).replace(':', '_')}:"

    async def submit(
        self,
        task: str,
        conversation: str | None,
        *,
        id: str | None = None,
        images: Sequence[Image] = (),
        documents: Sequence[Document] = (),
        user: str | None = None,
        context: Any = None,
        notes: Mapping[str, Any] | None = None,
    ) -> str:
        """`notes` are the server's own, and are kept in the run's `launch`."""
        return await self.agent.submit(
            task,
            id=id,
            session=self.session(conversation or secrets.token_hex(8)),
            user=user,
            context=context,
            images=images,
            documents=documents,
            launch={**(self._launch or {}), **(notes or {})},
        )

    def session(self, conversation: str) -> str:
        if len(conversation) > MAX_CONVERSATION_CHARS or not conversation.isprintable():
            raise UsageError(f"A conversation's id is at most {MAX_CONVERSATION_CHARS} printable characters.")
        return self.prefix + conversation

    def owns(self, session: str | None) -> bool:
        return session is not None and session.startswith(self.prefix)

    def conversation_of(self, view: RunView) -> str:
        return (view.started.session or "").removeprefix(self.prefix)

    async def events(self, run_id: str, *, user: Whose = ANYONE) -> list[ev.Event]:
        return list((await self._read(run_id, user)).events)

    async def view(self, run_id: str, *, user: Whose = ANYONE) -> RunView:
        """Use it before the next `await`, since a later reader brings the same object up to date."""
        return (await self._read(run_id, user)).view

    async def _read(self, run_id: str, user: Whose) -> FollowedRun:
        """Raises `RunNotFound`, in the same words for a run that exists but is not a caller's."""
        journal = self.agent.journal
        with suppress(RunNotFound):
            if self.owns((await journal.summary(run_id, user=user)).session):
                run = _ASKING.take(journal, run_id, FollowedRun) or FollowedRun(journal, run_id)
                await run.catch_up(user=user)
                if (
                    run.view.asked
                    and run.view.status in ("waiting", "queued", "running")
                    and run.chars <= MAX_KEPT_CHARS
                ):
                    _ASKING.put(journal, run_id, run)
                return run
        raise RunNotFound(f"This agent has no run {clip(run_id, 80)!r}. Check the id.")


def what_changed(view: RunView) -> str:
    return summary(view.changes, Phrases.for_task(view.started.task))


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


def failure_of(events: Sequence[ev.Event], reason: str) -> RunEnded:
    """The end of a run that cannot be driven, with a finding for each write whose outcome is unknown."""
    view = RunView.fold(events)
    ended = RunEnded(status="failed", error=reason, findings=list(view.findings), usage=view.usage, time=view.updated)
    note_side_effects(ended, Ledger.fold(events), is_chinese(view.started.task))
    return ended


async def record_failure(journal: Journal, run_id: str, reason: str, *, force: bool = False) -> None:
    """End a run that cannot be driven as "failed", or whoever watches it would wait for ever."""
    attempt = await journal.store.claim(run_id, force=force)
    try:
        await attempt.append(failure_of(attempt.events, reason))
    finally:
        await attempt.release()
