"""What the guards know: a fold of the events of a run and of its session's earlier runs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any

from planrail import _keys
from planrail import events as ev
from planrail._json import as_text, digest, dumps, scalars_in
from planrail.conversation import BY_PROVIDER, call_id_of
from planrail.guards.audit_guesses import set_clock_from_request
from planrail.guards.evidence import Evidence
from planrail.guards.loops import CallMemory
from planrail.guards.model_words import ModelWords
from planrail.guards.parameters import keys_in
from planrail.journal import Journal
from planrail.language.zones import in_zone
from planrail.messages import Message, ToolCall
from planrail.plans import REFERENCE
from planrail.questions.kinds import CallApproval, Guess, calls_in, marked, subject_of
from planrail.results import Question, Source
from planrail.runtime.carried import Carried, copied
from planrail.runtime.context_window import READ_RESULT, page_content, result_id, result_key
from planrail.runtime.session import Turn
from planrail.runtime.standing import Standing
from planrail.tools.registry import Registry
from planrail.tools.results import Pictures

COMPUTED = "planrail:computed"
"""The name under which the runtime records what a step or a program worked out."""
MODEL_ANSWERS = "planrail:ask_model"
"""The name under which a call of `ask_model` records its `topic` and its `answers`."""
REHEARSED_REPLY = "planrail:rehearsed_reply"
"""The name of a record that stands in the place of a model's reply, and holds the key of a rehearsal's."""

_TOOLS_WITHOUT_NEWS = ("read_result", "find_tools")
"""The runtime's own. A user's tool of the same name takes the place of one, and is like any other."""
_FOUND_WITHOUT_RESULTS = ("user", "instructions", "default", "free", "code")


def literal_text(data: Any) -> str:
    """The values of a plan or an edit, as words that the user has said."""
    return REFERENCE.sub(" ", "\n".join(as_text(value) for value in scalars_in(data)))


class Knowledge:
    """The evidence, and the memory of calls. `learn` takes each event in order, stored or new."""

    def __init__(self, tools: Registry, others_untrusted: Collection[str], *, max_faults: int) -> None:
        self.evidence = Evidence()
        self.calls = CallMemory()
        self.pictures = Pictures()
        self.standing = Standing()
        self.results: dict[str, ev.ToolFinished] = {}
        """This run's calls that ran, by key."""
        self.turns: dict[str, int] = {}
        """How often a model had replied when each of this run's calls ended."""
        self.excerpted: dict[str, ev.ToolFinished] = {}
        """The calls of earlier turns whose results were loaded only in part, by their ids for `read_result`."""
        self.imported: dict[str, tuple[ToolCall, Message | None]] = {}
        """The calls in a `history=`, each with its result, by a digest."""
        self.accepted: dict[tuple[str, str, str], str] = {}
        """The key of the answer in which a person accepted a marked value, by tool, parameter and value."""
        self.model_answers: dict[str, dict[str, Any]] = {}
        """What `ask_model` has answered in this run, by the question and the item."""
        self.rehearsed_in: dict[str, str] = {}
        """For the scope of a program's read, the scope in which its rehearsal made that read."""
        self._tools = tools
        self._others_untrusted = others_untrusted
        self._began = datetime.min
        self._clock_set_at: datetime | None = None
        self._answered_at: dict[str, datetime | None] = {}
        self._over_untrusted: set[str] = set()
        """The scopes in which an untrusted result came. A tool that works through the run may pass it on."""
        self._max_faults = max_faults
        self._questions: dict[str, Question] = {}
        self.model_words = ModelWords()
        self._delegations: set[str] = set()
        """Calls of other agents. What one answers is a model's words; what its tools found is evidence already."""
        self._turn_count = 0
        """The models' replies, without those to `ask_model`, which hears of no call."""
        self._warned_at: dict[str, int] = {}

    def after(self, journal: Journal, started: ev.RunStarted, earlier: Sequence[Turn]) -> "Knowledge":
        """What this new knowledge comes to once it has taken in the earlier turns."""
        if not earlier:
            return self

        def take(kept: Knowledge) -> Knowledge:
            own = copied(kept, {id(kept._tools)})
            own._tools = self._tools
            return own

        untrusted = {tool.name for tool in self._tools if tool.untrusted}
        basis = (untrusted, set(self._others_untrusted), self._max_faults)
        return _carried.fold(journal, started, earlier, begin=lambda: self, take=take, basis=basis)

    def learn_turn(self, turn: Turn) -> None:
        for event, original in zip(turn.evidence, turn.events, strict=True):
            self.learn(event, stored=True)
            if isinstance(event, ev.ToolFinished) and event.excerpt and turn.started.key_scheme >= 3:
                self._learn_as_shown(turn, event, original.key)
        # Where turns look values up in results, each is indexed here once, and not again by every later turn.
        if any(source.origin not in _FOUND_WITHOUT_RESULTS for source in _sources_in(turn.events)):
            self.evidence.read_results_so_far()
        self.evidence.add_assistant(turn.answer)

    def _learn_as_shown(self, turn: Turn, finished: ev.ToolFinished, key: str) -> None:
        """Later turns see more of a large result than the ends that they load, and page it by the id that it had."""
        name = finished.args["id"] if finished.tool == READ_RESULT else result_id(call_id_of(finished))
        if (source := self.excerpted.get(name)) is None:
            return
        self.excerpted[result_id(result_key(turn.started, key))] = source
        for message in turn.as_sent.sent if turn.as_sent and finished.call_id else ():
            if message.call_id == finished.call_id and source.key not in self._delegations:
                shown = page_content(message.content)
                self.evidence.add_result(source.key, source.tool, source.args, shown, untrusted=source.untrusted)

    def learn(self, event: ev.Event, *, stored: bool = False) -> None:
        match event:
            case ev.ModelReplied(reply=reply):
                self._note_delegations(event.key)
                self._turn_count += not _keys.name_of(_keys.parent(event.key)).startswith("ask_model:")
                self.model_words.add(reply.message.content + "".join(dumps(c.args) for c in reply.message.calls))
            case ev.ToolStarted():
                self.calls.note_started(event)
            case ev.ToolFinished():
                self._learn_call(event)
                if stored:
                    self.calls.note_health(event)
            case ev.RunStarted():
                self._learn_request(event)
            case ev.RunResumed():
                self.calls.forget_results()
                if event.retry:
                    self.calls.note_new_turn(max_faults=self._max_faults)
            case ev.RunEnded():
                self.evidence.add_answer(event.sources)
            case ev.Steered():
                self.calls.forget_results()
                self._move_clock(event)
                self.evidence.add_user(event.text, event.key)
            case ev.TodosChanged() if _keys.name_of(_keys.parent(event.key)) == "tool:update_todos":
                self._delegations.add(_keys.parent(event.key))  # Its call's result is the model's own list.
            case ev.QuestionAsked():
                self._questions[event.question.id] = event.question
            case ev.QuestionAnswered():
                self._learn_answer(event)
            case ev.ValueRecorded() if event.name == COMPUTED:
                self.evidence.add_computed(event.key, event.value)
            case ev.ValueRecorded() if event.name == ev.BRIEFING:
                self.standing.learn_briefing(event.value, self.evidence)
            case ev.ValueRecorded() if event.name == ev.LOADED_SKILL:
                self.standing.learn_skill(event.value, self.evidence)
                self._delegations.add(_keys.parent(event.key))  # Its call's result is then no news.
            case ev.ValueRecorded() if event.name == MODEL_ANSWERS:
                self.model_answers.setdefault(event.value["topic"], {}).update(event.value["answers"])
            case ev.ValueRecorded() if event.name == REHEARSED_REPLY:
                self._note_delegations(event.key)
            case ev.ValueRecorded() if not event.name.startswith("planrail:"):
                self.evidence.add_result(event.key, event.name, {}, event.value)

    @property
    def now(self) -> datetime:
        """When the run began, unless the instructions state another date or an answer came on a later day."""
        return self.evidence.now or self._began

    def time_of_answer(self, key: str) -> datetime:
        """The run's clock at an answer, against which "tomorrow" in it is read."""
        return self._answered_at.get(key) or self._began

    def insists(self, tool: str) -> bool:
        """Whether the model has had a turn since it was told that its values for this tool trace to nothing."""
        return self._warned_at.get(tool, self._turn_count) < self._turn_count

    def _note_delegations(self, reply: str) -> None:
        self._delegations.update(map(_keys.parent, _keys.scopes_named(reply, "agent")))

    def _learn_request(self, started: ev.RunStarted) -> None:
        self.results = {}
        self.turns = {}
        self.accepted = {}
        self.model_answers = {}
        self._began = datetime.fromisoformat(started.now)
        self._clock_set_at = in_zone(self._began, started.timezone)
        self.pictures.start_run()
        self._warned_at.clear()
        self.calls.note_new_turn(max_faults=self._max_faults)
        self.evidence.start_run(self._clock_set_at)
        self.evidence.add_instructions(started.instructions)
        self._learn_history(started.history)
        if started.key_scheme < 3:  # Its stored prompts, and so its keys, hold the date that its request stated.
            set_clock_from_request(self.evidence, started.task)
        self.evidence.begin_turn()
        self.evidence.add_pictures(started.images, started.documents)
        self.evidence.add_user(started.task, started.key)
        if started.plan:
            self.evidence.add_user(literal_text(started.plan), started.key)

    def _learn_history(self, history: Sequence[Message]) -> None:
        calls: dict[str, ToolCall] = {}
        for index, message in enumerate(history):
            calls |= {call.id: call for call in message.calls}
            self.imported |= {digest(vars(call)): (call, None) for call in message.calls}
            call = calls.get(message.call_id, ToolCall("tool"))
            if message.role == "tool":
                self.imported[digest(vars(call))] = call, message
                self.pictures.add(message.images)
            tool = self._tools.get(call.name)
            untrusted = bool(tool and tool.untrusted) or call.name in self._others_untrusted
            untrusted = untrusted or BY_PROVIDER in call.extra
            self.evidence.add_message(message, f"history#{index}", call, untrusted=untrusted)

    def _learn_call(self, finished: ev.ToolFinished) -> None:
        self.calls.note_finished(finished)
        self.pictures.add(finished.images)
        self.evidence.add_pictures(finished.images)
        self.turns[finished.key] = self._turn_count
        if finished.error == "untraced_argument":
            self._warned_at.setdefault(finished.tool, self._turn_count)
        if not finished.ran:
            return
        self._warned_at.pop(finished.tool, None)
        self.results[finished.key] = finished
        tool = self._tools.get(finished.tool)
        key = finished.key
        untrusted = finished.untrusted or key in self._over_untrusted or bool(tool and tool.untrusted)
        if untrusted:
            self._over_untrusted.update(_keys.ancestors(key))
        is_own = tool is None and finished.tool in _TOOLS_WITHOUT_NEWS
        if is_own and finished.tool == READ_RESULT and (source := self.excerpted.get(finished.args["id"])):
            # The guards have seen only the ends of that result, so the page is news to them too.
            finished = replace(source, value=page_content(as_text(finished.value or "")))
            untrusted = source.untrusted
            is_own = False
        elif finished.excerpt and not finished.error:
            self.excerpted[result_id(call_id_of(finished))] = replace(finished, untrusted=untrusted)
        if not is_own and finished.key not in self._delegations:
            value = finished.message if finished.error else finished.value
            flags = {"failed": bool(finished.error), "untrusted": untrusted}
            self.evidence.add_result(finished.key, finished.tool, finished.args, value, **flags)

    def _move_clock(self, answered: ev.QuestionAnswered | ev.Steered) -> None:
        """Move the run's clock to the day of an answer or a steer, against which "tomorrow" in it is read."""
        if before := self._clock_set_at:
            then = datetime.fromtimestamp(answered.time, before.tzinfo)
            if then.date() > before.date():
                self.evidence.set_clock(then)
                self._clock_set_at = then
        self._answered_at[answered.key] = self.evidence.now

    def _learn_answer(self, answered: ev.QuestionAnswered) -> None:
        question = self._questions[answered.question_id]
        answer = answered.answer
        subject = subject_of(question)
        for call in calls_in(subject) if answer is True else ():
            self.accepted |= {
                (call.tool, each.parameter, as_text(each.value)): answered.key for each in marked(call.sources)
            }
        self._move_clock(answered)
        if question.kind == "value":
            self.calls.forget_results()
            if not isinstance(subject, Guess):
                self.evidence.add_assistant(question.text)
            elif answer is True:
                answer = [each.value for each in subject.guesses]
        if answered.reason:
            self.evidence.add_user(answered.reason, answered.key)
        elif question.kind != "outcome" and not isinstance(answer, bool):
            keys = [key.value for key in keys_in(answer)] if isinstance(subject, CallApproval | Guess) else []
            self.evidence.add_user(literal_text([answer, keys]), answered.key)


def _sources_in(events: Sequence[ev.Event]) -> list[Source]:
    return [source for event in events if isinstance(event, ev.ToolStarted | ev.RunEnded) for source in event.sources]


_carried = Carried[Knowledge, Turn](Knowledge.learn_turn)
