"""Starts and resumes runs in the background, but only those that this server's agent can take."""

import asyncio
import logging
import os
import secrets
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from planrail._secrets import error_message, error_trace
from planrail.agent import Agent
from planrail.errors import PlanrailError, RunConflict, UsageError
from planrail.events import Event, ModelFailed, ModelReplied, ModelStarted, TextDelta
from planrail.journal import RunState, RunSummary, RunView
from planrail.journal.questions import checked_answers, open_questions
from planrail.serving.served_agent import interrupt, wait_for_return

if TYPE_CHECKING:
    from planrail.fleet.jobs import Submission


MAX_UNREAD = 10_000
"""A reader further behind than this loses deltas. It never loses a stored event."""

Owner = Literal["here", "fleet", "other"]

WAKE_SECONDS = 3

_IDENTITY = ("agent", "tools", "mcp", "model", "base_url", "instructions", "planner", "planning_model")
"""The options of a command that make an agent what it is. Limits and sampling may differ between attempts."""
_log = logging.getLogger("planrail")


@dataclass
class Draft:
    """A reply so far."""

    started: ModelStarted
    text: str = ""
    reasoning: str = ""


@dataclass
class LiveRun:
    drafts: dict[str, Draft] = field(default_factory=dict)
    last_reply: Draft | None = None
    """Stays on the page between the end of a reply and the run's next move."""
    last_seq: int = 0
    revision: int = 0
    error: str | None = None
    """Why the last attempt here could not even start."""

    def apply(self, event: Event) -> None:
        self.revision += 1
        self.last_seq = max(self.last_seq, event.seq)
        if isinstance(event, ModelStarted):
            self.drafts[event.key], self.last_reply = Draft(event), None
        elif isinstance(event, ModelReplied):
            draft = self.drafts.pop(event.key, None)
            self.last_reply = draft if draft and draft.text and not event.reply.message.calls else None
        elif isinstance(event, ModelFailed):
            self.drafts.pop(event.key, None)
        elif isinstance(event, TextDelta) and (draft := self.drafts.get(event.key)):
            if event.channel == "reset":
                draft.text = draft.reasoning = ""
            elif event.channel == "text":
                draft.text += event.text
            else:
                draft.reasoning += event.text


class Listener:
    """One open stream's share of a run's news."""

    def __init__(self) -> None:
        self._news = asyncio.Event()
        self._unstored: deque[tuple[int, Event]] = deque(maxlen=MAX_UNREAD)

    def hear(self, event: Event, last_seq: int) -> None:
        if isinstance(event, ModelStarted | TextDelta):
            self._unstored.append((last_seq, event))
        self._news.set()

    def take_unstored(self, seq: int) -> Iterator[Event]:
        """The unstored events that came before the stored event after `seq`."""
        while self._unstored and self._unstored[0][0] <= seq:
            yield self._unstored.popleft()[1]

    async def wait(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._news.wait()
        self._news.clear()


class Live:
    """The live state of each run that this server drives, and those who listen to it."""

    def __init__(self) -> None:
        self._runs: dict[str, LiveRun] = {}
        self._listeners: dict[Listener, str] = {}

    def of(self, run_id: str) -> LiveRun:
        return self._runs.get(run_id) or LiveRun()

    def begin(self, run_id: str, last_seq: int) -> None:
        self._runs[run_id] = LiveRun(last_seq=last_seq)

    def end(self, run_id: str, error: str | None) -> None:
        del self._runs[run_id]
        if error:
            self._runs[run_id] = LiveRun(error=error)

    def publish(self, run_id: str, event: Event) -> None:
        run = self._runs[run_id]
        run.apply(event)
        for listener, followed in self._listeners.items():
            if followed == run_id:
                listener.hear(event, run.last_seq)

    @contextmanager
    def listening(self, run_id: str) -> Iterator[Listener]:
        listener = Listener()
        self._listeners[listener] = run_id
        try:
            yield listener
        finally:
            del self._listeners[listener]


class Runner:
    """The runs that this server drives, each in a task of its own."""

    def __init__(self, agent: Agent, launch: Mapping[str, Any] | None) -> None:
        self.agent = agent
        self.live = Live()
        self._launch = dict(launch or {})
        self._started_here: set[str] = set()
        self._attempts: dict[str, asyncio.Task[None]] = {}

    def of(self, view: RunView) -> Owner:
        """Who can go on with a run. Resuming another agent's would give it the wrong tools, or the wrong provider.

        A run's `launch` says how to build its agent, but a server does not load code that a shared journal names.
        """
        started, launch = view.started, view.started.launch
        if _submission(view):
            return "fleet"
        if view.id in self._started_here:
            return "here"
        if self._launch and launch.keys() - {"fleet"}:
            same = all(launch.get(name) == self._launch.get(name) for name in _IDENTITY)
            # Every agent has the built-in strategies, but a user's own would be taken for this server's.
            same = same and ("@" in started.strategy or launch.get("strategy") == self._launch.get("strategy"))
        else:
            same = bool(started.agent) and (started.agent, started.model) == (self.agent.name, self.agent.model.name)
        return "here" if same else "other"

    def is_driving(self, run_id: str) -> bool:
        return run_id in self._attempts

    def status(self, summary: RunSummary, view: RunView) -> RunState:
        """A run's status as of `view`, which was read after `summary`."""
        status = view.status if summary.last_seq < view.last_seq else summary.status
        return "running" if status == "queued" and self.is_driving(view.id) else status

    async def start(self, task: str, *, session: str | None, **choices: Any) -> str:
        """Submit a run and drive it. It always gets a session, so that it can be continued."""
        session = session or secrets.token_hex(6)
        run_id = await self.agent.submit(task, session=session, launch=self._launch, **choices)
        self._started_here.add(run_id)
        self._drive(run_id, last_seq=1)
        return run_id

    async def answer(self, run_id: str, answers: Mapping[str, Any]) -> bool:
        """Store answers. Returns whether the run goes on here, which it does once no question is left."""
        journal = self.agent.journal
        events = await journal.events(run_id)
        new = checked_answers(events, answers)
        before = RunView.fold(events)
        asked = open_questions(events, before, (await journal.summary(run_id)).status)
        if new.keys() - {each.question.id for each in asked}:
            raise RunConflict(f"The run {run_id!r} is {before.status} and no longer asks that. Resume it first.")
        await journal.answer(run_id, new)
        view = await self._view(run_id)
        if submission := _submission(view):
            await _wake_fleet(run_id, submission)
        elif new and not view.questions and self.of(view) == "here":
            await wait_for_return(self._attempts.get(run_id))
            self._drive(run_id, view.last_seq)
            return True
        return False

    async def resume(self, run_id: str) -> None:
        view = await self._view(run_id)
        if (owner := self.of(view)) != "here":
            place = "A fleet drives" if owner == "fleet" else "Another program's agent started"
            raise RunConflict(f"{place} the run {run_id!r}, and this server may lack its tools. Resume it there.")
        if view.ended:
            await wait_for_return(self._attempts.get(run_id))
        status = (await self.agent.journal.summary(run_id)).status
        if status == "completed":
            raise UsageError(f"The run {run_id!r} is complete. Fork it, or continue its session with a new task.")
        if status == "running" or self.is_driving(run_id):
            raise RunConflict(f"The run {run_id!r} is running already. Follow its events, or cancel it.")
        self._drive(run_id, view.last_seq)

    async def resume_fork(self, fork_id: str, source_id: str) -> bool:
        if source_id in self._started_here:
            self._started_here.add(fork_id)
        view = await self._view(fork_id)
        if ours := self.of(view) == "here":
            self._drive(fork_id, view.last_seq)
        return ours

    async def stop(self) -> None:
        """Leave the runs in hand "interrupted", so that they can be resumed."""
        await interrupt(self._attempts.values())

    async def _view(self, run_id: str) -> RunView:
        return RunView.fold(await self.agent.journal.events(run_id))

    def _drive(self, run_id: str, last_seq: int) -> None:
        if not self.is_driving(run_id):
            self.live.begin(run_id, last_seq)
            self._attempts[run_id] = asyncio.create_task(self._attempt(run_id))

    async def _attempt(self, run_id: str) -> None:
        problem = None
        try:
            await self.agent.resume(run_id, on_event=lambda event: self.live.publish(run_id, event))
        except PlanrailError as error:
            problem = error_message(error)
            _log.warning("The run %s cannot go on. %s", run_id, problem)
        except Exception as error:
            problem = error_message(error)
            _log.error("The run %s cannot go on\n%s", run_id, error_trace(error))
        finally:
            del self._attempts[run_id]
            self.live.end(run_id, problem)


def _submission(view: RunView) -> "Submission | None":
    if "fleet" not in view.started.launch:
        return None
    from planrail.fleet.jobs import Submission

    return Submission.of(view)


async def _wake_fleet(run_id: str, submission: "Submission") -> None:
    """Workers look for answered runs every few seconds. A signal makes that immediate."""
    from planrail.fleet.fleet import notify_workflow, open_temporal

    if os.environ.get("TEMPORAL_ADDRESS"):
        with suppress(UsageError, TimeoutError):
            async with asyncio.timeout(WAKE_SECONDS):
                await notify_workflow(open_temporal(None), run_id, submission)
