"""One run as a front end shows it: its messages, and the AG-UI events that build them."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ag_ui import core

from planrail import _keys
from planrail import events as ev
from planrail._json import as_text, digest, dumps, to_data
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.ag_ui.interrupts import interrupt_for
from planrail.journal import RunView
from planrail.questions.kinds import calls_in, subject_of

# A browser sends every result back with each request, and its client fails on an event of over 10 MB.
MAX_RESULT_CHARS = 50_000
_RESULT_CHARS_PER_TURN = 1_000_000
_LEAST_RESULT_CHARS = 300

Events = list[core.BaseEvent]


def call_id(run_id: str, key: str) -> str:
    """Models reuse their ids, and the calls of programs and plans have none."""
    return f"{run_id}:call:{digest(key)}"


def call_asked_about(asked: ev.QuestionAsked) -> str | None:
    """The key of the call that waits for this answer, if a call does. A rehearsal's calls are not shown."""
    return None if _keys.is_in_rehearsal(asked.key) else _keys.parent(asked.key)


@dataclass
class _TextItem:
    id: str
    speaker: str | None
    pieces: list[str] = field(default_factory=list)
    is_streaming: bool = True

    def messages(self) -> list[core.Message]:
        return [core.AssistantMessage(id=self.id, name=self.speaker, content="".join(self.pieces))]


@dataclass
class _SteerItem:
    id: str
    text: str

    def messages(self) -> list[core.Message]:
        return [core.UserMessage(id=self.id, content=self.text)]


@dataclass
class _CallItem:
    id: str
    tool: str
    arguments: str
    result: str | None = None

    def messages(self) -> list[core.Message]:
        call = core.ToolCall(id=self.id, function=core.FunctionCall(name=self.tool, arguments=self.arguments))
        asking = core.AssistantMessage(id=f"{self.id}:made", tool_calls=[call])
        if self.result is None:
            return [asking]
        return [asking, core.ToolMessage(id=f"{self.id}:result", tool_call_id=self.id, content=self.result)]


@dataclass
class _Activity:
    id: str
    kind: str
    content: dict[str, Any]

    def messages(self) -> list[core.Message]:
        return [core.ActivityMessage(id=self.id, activity_type=self.kind, content=self.content)]

    def event(self) -> core.BaseEvent:
        return core.ActivitySnapshotEvent(message_id=self.id, activity_type=self.kind, content=self.content)


class ThreadTranscript:
    """Begins with the events that are stored already, which are not announced again.

    Every id starts with the run's and a colon, so a message that comes back from a browser says whose it is.
    """

    def __init__(self, stored: Sequence[ev.Event], held: Sequence[core.Message]) -> None:
        self.view = RunView()
        self.has_withdrawn = False
        """Whether the screen holds something that it should not. Only a snapshot can take a message away."""
        self._entries: dict[str, _TextItem | _SteerItem | _CallItem | _Activity] = {}
        self._texts: dict[str, _TextItem] = {}
        self._calls: dict[str, _CallItem] = {}
        self._places: dict[str, dict[str, int]] = {}
        """By plan, where each step stands in its list."""
        self._asked: dict[str, ev.QuestionAsked] = {}
        self._steps: dict[str, str] = {}
        """For each step that this stream has started and not finished, its plan."""
        self._speaker: str | None = None
        self._room = _RESULT_CHARS_PER_TURN
        self._was_declined = False
        for event in stored:
            self.apply(event)
        self._steps.clear()
        requests = (each for each in held if isinstance(each, core.UserMessage) and each.id not in self._entries)
        self._request = next(requests, None) or self._as_asked()
        for message in held:
            if isinstance(message, core.AssistantMessage) and self._is_the_answer(message.content or ""):
                self._texts = {"": _TextItem(message.id, message.name, [message.content or ""], is_streaming=False)}
        self._entries |= {text.id: text for text in self._texts.values()}
        self.has_withdrawn = False

    def messages(self) -> list[core.Message]:
        return [self._request, *(message for entry in self._entries.values() for message in entry.messages())]

    def activities(self) -> Events:
        return [entry.event() for entry in self._entries.values() if isinstance(entry, _Activity)]

    def apply(self, event: ev.Event) -> Events:
        self.view.apply(event)
        if isinstance(event, ev.QuestionAnswered | ev.ModelReplied | ev.ToolStarted):
            self._was_declined = (
                isinstance(event, ev.QuestionAnswered) and event.answer is False and not event.withdrawn
            )
        match event:
            case ev.RunStarted():
                self._speaker = event.agent
            case ev.SpeakerChanged() if not _keys.parent(event.key):
                self._speaker = event.agent
            case ev.Steered():
                return self._add_steer(event)
            case ev.RunResumed():
                return [each for key in list(self._texts) for each in self._withdraw(key)]
            case ev.TextDelta(channel="text"):
                return self._say(event.key, event.text)
            case ev.TextDelta(channel="reset") | ev.ModelFailed():
                return self._withdraw(event.key)
            case ev.ModelReplied():
                return self._end_text(event.key)
            case ev.ToolStarted() if not _keys.is_in_rehearsal(event.key):
                return self._announce(event.key, event.tool, event.args)
            case ev.ToolFinished() if not _keys.is_in_rehearsal(event.key):
                return self._finish_call(event)
            case ev.QuestionAsked():
                return self._ask(event)
            case ev.PlanProposed():
                return self._show_plan(event)
            case ev.StepChanged():
                return self._move_step(event)
            case ev.SubtaskChanged():
                return self._show("subtask", event.scope, {"task": event.task, "state": event.state})
            case ev.TodosChanged():
                return self._show("todos", "", {"items": event.items})
        return []

    def close(self) -> Events:
        """End what is open, and leave the run's answer as the only text."""
        ended = self.view.ended
        events = [each for key in self._texts for each in self._end_text(key)]
        events += [core.StepFinishedEvent(step_name=name) for name in self._steps]
        answer = next((key for key, text in self._texts.items() if self._is_the_answer("".join(text.pieces))), None)
        for key in self._texts.keys() - {answer}:
            self._withdraw(key)
        if ended is None or ended.status == "waiting":
            return events
        for key, call in self._calls.items():
            if call.result is None:  # A front end would show it at work for ever.
                events += self._give_result(
                    key, dumps({"error": "unfinished" if key in self.view.calls else "not_run"})
                )
        if self.view.findings:
            events += self._show("findings", "", {"findings": [to_data(each) for each in self.view.findings]})
        if answer is None and ended.answer not in (None, ""):
            events += [*self._say("", as_text(ended.answer)), *self._end_text("")]
        return events

    def ending(self, thread_id: str, run_id: str) -> core.BaseEvent | None:
        """The stream's last event, or `None` if the run has neither ended nor come to wait."""
        if (ended := self.view.ended) is None:
            return None
        outcome: core.RunFinishedOutcome
        if ended.status == "completed":
            outcome = core.RunFinishedSuccessOutcome()
        elif ended.status == "waiting":
            interrupts = [self._interrupt(self._asked[question.id]) for question in self.view.questions]
            outcome = core.RunFinishedInterruptOutcome(interrupts=interrupts)
        elif ended.status == "cancelled" or self._was_declined:
            outcome = core.RunFinishedCancelledOutcome()
        else:  # AG-UI has no "partial", and a limit must not look like success.
            say = Phrases.for_task(self.view.started.task)
            # The cause is for the developer, who has the journal.
            return core.RunErrorEvent(message=say("unfinished_run", run=self.view.id), code=ended.status)
        result = ended.output if ended.status == "completed" else None
        return core.RunFinishedEvent(thread_id=thread_id, run_id=run_id, outcome=outcome, result=result)

    def _as_asked(self) -> core.UserMessage:
        started = self.view.started
        parts: list[core.ContentPart] = [core.ImagePart(source=core.UrlSource(value=e.url)) for e in started.images]
        parts += [core.DocumentPart(source=core.UrlSource(value=each.url)) for each in started.documents]
        content = [core.TextPart(text=started.task), *parts] if parts else started.task
        return core.UserMessage(id=f"{self.view.id}:request", content=content)

    def _is_the_answer(self, text: str) -> bool:
        ended = self.view.ended
        return ended is not None and ended.answer not in (None, "") and as_text(ended.answer).strip() == text.strip()

    def _say(self, key: str, piece: str) -> Events:
        events: Events = []
        text = self._texts.get(key)
        if text is None or not text.is_streaming:
            self._withdraw(key)
            text = _TextItem(f"{self.view.id}:text:{secrets.token_hex(4)}", self._speaker)
            self._texts[key] = self._entries[text.id] = text
            events.append(core.TextMessageStartEvent(message_id=text.id, role="assistant", name=text.speaker))
        text.pieces.append(piece)
        return [*events, core.TextMessageContentEvent(message_id=text.id, delta=piece)]

    def _end_text(self, key: str) -> Events:
        text = self._texts.get(key)
        if text is None or not text.is_streaming:
            return []
        text.is_streaming = False
        return [core.TextMessageEndEvent(message_id=text.id)]

    def _withdraw(self, key: str) -> Events:
        events = self._end_text(key)
        if text := self._texts.pop(key, None):
            del self._entries[text.id]
            self.has_withdrawn = True
        return events

    def _add_steer(self, event: ev.Steered) -> Events:
        steer = _SteerItem(f"{self.view.id}:steer:{event.seq}", event.text)
        self._entries[steer.id] = steer
        return [
            core.TextMessageStartEvent(message_id=steer.id, role="user"),
            core.TextMessageContentEvent(message_id=steer.id, delta=steer.text),
            core.TextMessageEndEvent(message_id=steer.id),
        ]

    def _announce(self, key: str, tool: str, args: dict[str, Any]) -> Events:
        arguments = dumps(args)
        if call := self._calls.get(key):
            if args and call.arguments != arguments:  # The user has edited them.
                call.arguments = arguments
                self.has_withdrawn = True
            return []
        call = _CallItem(call_id(self.view.id, key), tool, arguments)
        self._calls[key] = self._entries[call.id] = call
        return [
            core.ToolCallStartEvent(tool_call_id=call.id, tool_call_name=tool, parent_message_id=f"{call.id}:made"),
            core.ToolCallArgsEvent(tool_call_id=call.id, delta=arguments),
            core.ToolCallEndEvent(tool_call_id=call.id),
        ]

    def _finish_call(self, event: ev.ToolFinished) -> Events:
        stored = self.view.calls[event.key]
        result = dumps({"error": event.error, "message": event.message}) if event.error else as_text(stored.value)
        return [*self._announce(event.key, event.tool, stored.args), *self._give_result(event.key, result)]

    def _give_result(self, key: str, result: str) -> Events:
        call = self._calls[key]
        call.result = clip(result, max(min(MAX_RESULT_CHARS, self._room), _LEAST_RESULT_CHARS))
        self._room -= len(call.result)
        return [core.ToolCallResultEvent(message_id=f"{call.id}:result", tool_call_id=call.id, content=call.result)]

    def _ask(self, asked: ev.QuestionAsked) -> Events:
        self._asked[asked.question.id] = asked
        key = call_asked_about(asked)
        calls = calls_in(subject_of(asked.question))
        if key is None or key in self._calls or len(calls) != 1 or not _keys.is_about_its_call(asked.key):
            return []
        return self._announce(key, calls[0].tool, calls[0].args) if calls[0].tool == _keys.tool_of(key) else []

    def _interrupt(self, asked: ev.QuestionAsked) -> core.Interrupt:
        call = self._calls.get(call_asked_about(asked) or "")
        return interrupt_for(asked, call.id if call else None)

    def _activity_id(self, kind: str, key: str) -> str:
        return f"{self.view.id}:{kind}:{digest(key)}"

    def _show(self, kind: str, key: str, content: dict[str, Any]) -> Events:
        activity = _Activity(self._activity_id(kind, key), kind, content)
        self._entries[activity.id] = activity
        return [activity.event()]

    def _show_plan(self, event: ev.PlanProposed) -> Events:
        steps = self.view.plans[event.plan_id].steps
        self._places[event.plan_id] = {name: place for place, name in enumerate(steps)}
        shown = [{**step.step, "id": name, "state": step.state} for name, step in steps.items()]
        return self._show("plan", event.plan_id, {"goal": event.plan.get("goal", ""), "steps": shown})

    def _move_step(self, event: ev.StepChanged) -> Events:
        events: Events = []
        if event.state == "running" and event.step not in self._steps:
            self._steps[event.step] = event.plan_id
            events.append(core.StepStartedEvent(step_name=event.step))
        elif event.state != "running" and self._steps.get(event.step) == event.plan_id:
            del self._steps[event.step]
            events.append(core.StepFinishedEvent(step_name=event.step))
        plan = self._entries.get(self._activity_id("plan", event.plan_id))
        place = self._places.get(event.plan_id, {}).get(event.step)
        if isinstance(plan, _Activity) and place is not None:
            plan.content["steps"][place]["state"] = event.state
            patch: Any = {"op": "replace", "path": f"/steps/{place}/state", "value": event.state}
            events.append(core.ActivityDeltaEvent(message_id=plan.id, activity_type=plan.kind, patch=[patch]))
        return events
