"""A run as the page draws it: tables of small rows, so that only the rows that changed need to be sent.

The header, the graph and the timeline are all drawn from one `RunView`. A row's `from` and `to` are on its clock.
"""

from collections.abc import Callable
from typing import Any

from planrail import _keys
from planrail import events as ev
from planrail._json import as_text, dumps, from_data, map_strings, to_data
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.journal import RunState, RunView
from planrail.journal.changes import are_listed_in, counted
from planrail.journal.questions import open_questions
from planrail.journal.undoing import is_closed
from planrail.journal.view import CallView, WorkView
from planrail.messages import ToolCall
from planrail.plans import Step
from planrail.questions.kinds import split_text
from planrail.results import OVER
from planrail.serving.live import LiveRun
from planrail.web.cards import Posed, routine_places
from planrail.web.credits import Credits
from planrail.web.markdown import markdown_tree

BoardRow = dict[str, Any]

PREVIEW_CHARS = 2000
"""The page fetches the rest of a longer result when it is asked to."""
MAX_SOURCES = 200
REASONING_TAIL_CHARS = 400


class Board:
    """Adds to a `RunView` what only the page needs: model calls, questions and thoughts in line with tool calls."""

    def __init__(self, driver_of: Callable[[RunView], str]) -> None:
        self.view = RunView()
        self._driver_of = driver_of
        self._events: list[ev.Event] = []
        self._calls: dict[str, BoardRow] = {}
        self._question_keys: dict[str, str] = {}
        self._posed: dict[tuple[str, int | None], Posed] = {}
        self._programs: dict[str, ev.ProgramStarted] = {}
        self._versions: dict[int, BoardRow] = {}
        self._failed_model_calls = 0
        self._model_calls = 0
        self._items: dict[str, str] = {}
        """What each item of a `for_each` is, by its scope."""
        self._defined_in: dict[str, str] = {}
        """For the scope of a line that is an earlier program's, the key of that program."""
        self._answer: tuple[ev.RunEnded, BoardRow | None] | None = None
        self._changes: tuple[int, list[BoardRow] | None] | None = None
        self._credits = Credits()
        self._sent: dict[str, BoardRow] = {}

    def apply(self, event: ev.Event) -> None:
        self.view.apply(event)
        self._events.append(event)
        self._credits.apply(event)
        now = self.view.clock
        match event:
            case ev.ToolStarted() | ev.ToolFinished():
                self._put(_tool_row(self.view.calls[event.key], event, self._calls.get(event.key, {}), now))
            case ev.ModelReplied() | ev.ModelFailed():
                self._failed_model_calls += isinstance(event, ev.ModelFailed)
                self._model_calls += 1
                self._put(_model_row(event, now) | {"number": self._model_calls})
            case ev.ValueRecorded(name=ev.ITEMS):
                self._items |= {each["scope"]: each["text"] for each in event.value if isinstance(each, dict)}
            case ev.ValueRecorded(name=ev.DEFINED_IN):
                self._defined_in[_keys.parent(event.key)] = event.value
            case ev.Thought():
                self._put(
                    _row(f"{event.key}@{event.seq}", "thought", event.section, "done", now) | {"text": event.text}
                )
            case ev.Steered():
                self._put(
                    _row(event.key, "thought", Phrases.for_task(self.view.started.task)("title_steers"), "done", now)
                    | {"text": event.text}
                )
            case ev.QuestionAsked(question=question):
                self._question_keys[question.id] = event.key
                words, _ = split_text(question)
                self._put(_row(event.key, "question", question.kind, "asking", now) | {"text": words})
            case ev.QuestionAnswered() if key := self._question_keys.get(event.question_id):
                self._take_answer(self._calls[key], event)
            case ev.ProgramStarted():
                self._programs[event.key] = event
                program = {"number": len(self.view.programs), "source": event.source, "to": None}
                program |= {"routines": routine_places(event)}
                self._put(_row(event.key, "program", "", "running", now) | program)
            case ev.ProgramEnded() if self._calls[event.key]["state"] == "rejected":  # Its error is only for the model.
                self._put(self._calls[event.key] | {"printed": event.printed, "to": now})
            case ev.ProgramEnded():
                outcome = {"printed": event.printed, "error": event.error, "line": event.line}
                outcome |= {"arose_in": event.arose_in, "arose_at": event.arose_at}
                outcome |= {"file": event.file, "file_line": event.file_line}
                self._put(self._calls[event.key] | outcome | {"state": "failed" if event.error else "done", "to": now})
            case ev.PlanProposed():
                self._versions[event.seq] = _version_row(event)

    def changes(self, status: RunState, live: LiveRun) -> dict[str, Any]:
        """Each table's new and changed rows, with `None` for one that is gone. The first time, `whole` is true."""
        tables = self._tables(status, live)
        changes: dict[str, Any] = {} if self._sent else {"whole": True}
        for name, rows in tables.items():
            sent = self._sent.get(name, {})
            changed = {key: row for key, row in rows.items() if key not in sent or sent[key] != row}
            if changed := changed | dict.fromkeys(sent.keys() - rows.keys()):
                changes[name] = changed
        self._sent = tables
        return changes

    def parts(self, status: RunState, live: LiveRun) -> BoardRow:
        """The rows that a turn shows in a conversation, without its graph or timeline."""
        asked = open_questions(self._events, self.view, status)
        self._posed = {
            (each.key, each.seq): self._posed.get((each.key, each.seq), Posed(each, self._programs)) for each in asked
        }
        questions = [posed.card for posed in self._posed.values()]
        return {
            "run": self._run_row(status, live),
            "questions": questions,
            "answer": self._answer_row(),
            "draft": _draft_row(live) if status == "running" and not questions else None,
            "findings": self._finding_rows(),
            "changes": self._changes_row(),
            "credits": self._credits.row(self.view),
            "todos": self.view.todos,
        }

    def _finding_rows(self) -> list[BoardRow]:
        """An undo's report names the writes that remain, so they are not listed again below it."""
        view = self.view
        report = as_text(view.ended.output) if view.started.undoes and view.ended else ""
        return [to_data(each) for each in view.findings if not (self._credits.covers(each) or each.message in report)]

    def _changes_row(self) -> list[BoardRow] | None:
        """What the run changed, by tool, once it is over."""
        view = self.view
        if view.status not in OVER:
            return None
        if self._changes is None or self._changes[0] != view.last_seq:
            changes = view.changes
            is_said = are_listed_in(view.ended and view.ended.output, changes)
            self._changes = view.last_seq, None if is_said else counted(changes)
        return self._changes[1]

    def _put(self, row: BoardRow) -> None:
        old = self._calls.get(row["key"], {})
        if old.get("finished"):  # A resume is making the call again.
            earlier = f"{old['key']}@{self.view.last_seq}"
            self._calls[earlier] = self._calls.pop(old["key"]) | {"key": earlier, "finished": False, "clipped": False}
        item = self._items.get(ev.enclosing(row["key"], self._items))
        defined_in = self._defined_in.get(ev.enclosing(row["key"], self._defined_in))
        self._calls[row["key"]] = row | {"item": item, "defined_in": defined_in}

    def _take_answer(self, question: BoardRow, event: ev.QuestionAnswered) -> None:
        if event.withdrawn:
            state = "skipped"
        elif event.answer is False:
            state = "rejected"
        else:
            state = "done"
        self._put(question | {"state": state, "answer": event.answer, "reason": event.reason, "always": event.always})
        owner = self._calls.get(_keys.parent(question["key"]), {})
        if owner.get("kind") == "program" and state == "rejected":
            self._put(owner | {"state": state, "to": self.view.clock})

    def _tables(self, status: RunState, live: LiveRun) -> dict[str, BoardRow]:
        view = self.view
        asking = [asked.key for asked in open_questions(self._events, view, status)]
        versions = {plan.id: [self._versions[each.seq] for each in plan.versions] for plan in view.plans.values()}
        running = [call.key for call in view.calls.values() if call.state == "running" and status == "running"]

        def progress(item: WorkView, *, current: bool = True, expects: bool = False) -> BoardRow:
            """The row of a step or subtask.

            `expects` is false if a later version dropped the `expect` that it failed.
            """
            unexpected = item.unexpected if expects else ""
            state: str = "unexpected" if unexpected else item.state
            if state == "running" or (
                state == "failed" and any(item.scope and _keys.is_inside(key, item.scope) for key in running)
            ):
                state = _unfinished(item.scope, status, asking)
            elif state == "waiting" and (status in OVER or not current):
                state = "not_run"
            return _progress_row(item) | {"state": state, "unexpected": unexpected}

        return {
            "parts": self.parts(status, live),
            "plans": {name: {"versions": rows} for name, rows in versions.items() if rows},
            "steps": {
                f"{plan.id} {at} {name}": {"plan": plan.id, "version": at, "id": name}
                | progress(step, current=steps is plan.reached[-1], expects=name in version["expecting"])
                for plan in view.plans.values()
                for at, (steps, version) in enumerate(zip(plan.reached, versions[plan.id], strict=True))
                for name, step in steps.items()
            },
            "subtasks": self._with_causes(
                {
                    scope: {"task": subtask.task, "parent": subtask.parent, **progress(subtask)}
                    for scope, subtask in view.subtasks.items()
                }
            ),
            "calls": self._call_rows(status, live, asking),
        }

    def _with_causes(self, subtasks: dict[str, BoardRow]) -> BoardRow:
        """Only the subtask in which a failure arose is "failed". Those above it were stopped, or are done in part."""
        last_calls = {ev.enclosing(key, subtasks): row for key, row in self._calls.items()} if subtasks else {}
        above_failures = {row["parent"] for row in subtasks.values() if row["state"] == "failed"}
        for scope, row in subtasks.items():
            last = last_calls.get(scope, {})
            if row["state"] == "failed" and scope in above_failures:
                row["state"] = "partial"
            elif row["state"] == "stopped" and (last.get("kind"), last.get("state")) == ("model", "failed"):
                row |= {"state": "failed", "detail": last["text"], "to": last["to"]}
        return subtasks

    def _call_rows(self, status: RunState, live: LiveRun, asking: list[str]) -> BoardRow:
        view = self.view
        rows = dict(self._calls)
        for key, row in self._calls.items():
            if row["state"] == "running" and (row["kind"] == "program" or row["nested"]):
                rows[key] = row | {"state": _unfinished(key, status, asking)}
            elif row["state"] == "running" and (status != "running" or view.calls[key].state == "unknown"):
                rows[key] = row | {"state": "stopped" if row["effect"] == "read" else "unknown", "to": row["from"]}
            elif row["state"] == "asking" and key not in asking:
                rows[key] = row | {"state": "skipped"}
        for key, draft in live.drafts.items():
            since = max(draft.started.time - view.updated, 0.0) if view.status == "running" else 0.0
            rows.setdefault(
                key, _row(key, "model", draft.started.purpose, "running", view.clock + since) | {"to": None}
            )
        return rows

    def _answer_row(self) -> BoardRow | None:
        ended = self.view.ended
        if ended is None or ended.output in (None, "", ended.error):  # The error is shown in its own place.
            return None
        if self._answer is None or self._answer[0] is not ended:
            text = as_text(ended.output)
            sources = self.view.sources
            tree = markdown_tree(text, sources, verbatim=isinstance(ended.output, dict | list))
            self._answer = ended, {"text": text, "tree": tree, "sources": [to_data(source) for source in sources]}
        return self._answer[1]

    def _plan_was_rejected(self) -> bool:
        """Whether the run ended on a rejected plan, which a resume would only meet again."""
        last = next(reversed(self._calls.values()), {})
        return (last.get("name"), last.get("state")) == ("plan", "rejected")

    def _run_row(self, status: RunState, live: LiveRun) -> BoardRow:
        view = self.view
        started = self.view.started
        last = [type(event) for event in self._events[-3:]]
        ended_at_once = last[1:] == [ev.RunResumed, ev.RunEnded]
        was_rejected = status == "cancelled" and self._plan_was_rejected()
        strategy = started.strategy.partition("@")[0]
        chosen = next((choice for choice in view.strategies if choice.key.count("/") <= 1), None)
        return {
            "id": view.id,
            "status": status,
            "driver": self._driver_of(view),
            "task": started.task,
            "agent": view.agent,
            "model": view.model,
            "strategy": f"{strategy} → {chosen.strategy}" if chosen else strategy,
            "reason": chosen and chosen.reason,
            "review_plan": started.review_plan,
            "was_given_plan": started.plan is not None,
            "attached": len(started.images) + len(started.documents),
            "session": started.session,
            "earlier": started.earlier,
            "forked_from": view.forked and view.forked.source,
            "created": (view.forked or started).time,
            "updated": view.updated,
            "last_seq": view.last_seq,
            "clock": view.clock,
            "usage": to_data(view.usage),
            "failed_model_calls": self._failed_model_calls,
            "resumed_in_vain": ended_at_once and last[0] is ev.RunEnded,  # After an answer, the answer ended it.
            "may_resume": status in OVER and not (ended_at_once or was_rejected or is_closed(self._events)),
            "is_undo": started.undoes is not None,
            "has_work_to_export": bool(view.plans) or any(call.state == "done" for call in view.calls.values()),
            "error": (status != "completed" and live.error) or (view.ended and view.ended.error),
        }


def _row(key: str, kind: str, name: str, state: str, now: float, seconds: float = 0.0) -> BoardRow:
    return {"key": key, "kind": kind, "name": name, "state": state, "from": max(now - seconds, 0.0), "to": now}


def _unfinished(scope: str, status: RunState, asking: list[str]) -> str:
    """The state of something that has begun, holds calls of its own, and has not ended."""
    if scope and any(_keys.is_inside(key, scope) for key in asking):
        return "asking"
    if status == "running":
        return "running"
    return "waiting" if status in ("waiting", "queued") else "stopped"


def _progress_row(item: WorkView) -> BoardRow:
    row: BoardRow = {"scope": item.scope, "detail": item.detail}
    if item.started is not None:
        row |= {"from": item.offset, "to": item.ended and item.offset + item.usage.seconds}
    return row | {"tokens": item.usage.input_tokens + item.usage.output_tokens}


def _short(value: Any) -> Any:
    return map_strings(value, lambda text: clip(text, PREVIEW_CHARS))


def _tool_row(call: CallView, event: ev.ToolStarted | ev.ToolFinished, before: BoardRow, now: float) -> BoardRow:
    before = {} if before.get("finished") else before
    if call.error and not call.ran:
        state = "stopped"
    elif call.reused:
        state = "reused"
    else:
        state = call.state
    whole: BoardRow = {"args": call.args, "sources": [to_data(source) for source in call.sources]}
    row: BoardRow = _row(call.key, "tool", call.tool, state, now, call.seconds) | {"effect": call.effect}
    row["from"] = min(row["from"], before["from"]) if before.get("nested") else row["from"]
    if isinstance(event, ev.ToolStarted):
        row |= {"to": None, "nested": event.nested, "starts": before.get("starts", 0) + 1}
    else:
        row |= {"starts": before.get("starts", 0), "error": call.error, "reused": call.reused}
        row |= {"finished": True, "is_text": isinstance(call.value, str)}
        whole |= {"proposed": call.proposed, "message": call.message, "retries": event.retries}
        whole |= {} if call.error else {"text": as_text(call.value)}
    short: BoardRow = _short(whole | {"sources": whole["sources"][:MAX_SOURCES]})
    return row | short | {"clipped": short != whole or bool(isinstance(event, ev.ToolFinished) and event.images)}


def _model_row(event: ev.ModelReplied | ev.ModelFailed, now: float) -> BoardRow:
    """A model call in brief. The page fetches the whole call when it is opened."""
    row = _row(event.key, "model", event.purpose, "done", now, event.seconds)
    row |= {"finished": True, "seq": event.seq, "retries": [clip(each.error, PREVIEW_CHARS) for each in event.retries]}
    if isinstance(event, ev.ModelFailed):  # The call may be made again under its key.
        state = "failed" if event.error else "stopped"
        return row | {"key": f"{event.key}@{event.seq}", "state": state, "text": clip(event.error, PREVIEW_CHARS)}
    reply = event.reply
    message = event.reply.message
    said = [message.content, *map(_proposed, message.calls)]
    text = "\n".join(filter(None, said)) or message.reasoning
    return row | {"text": clip(text, PREVIEW_CHARS), "tokens": (reply.input_tokens or 0) + (reply.output_tokens or 0)}


def _proposed(call: ToolCall) -> str:
    return f"{call.name}: {call.problem}" if call.problem else f"{call.name}({dumps(call.args)})"


def _version_row(event: ev.PlanProposed) -> BoardRow:
    steps = []
    for written in event.plan.get("steps", ()):
        step = from_data(Step, written)
        steps.append({**written, "uses": step.uses, "needs": step.needs})
    goal = event.plan.get("goal", "")
    row = {"version": event.version, "goal": goal, "reason": event.reason, "diff": event.diff, "steps": steps}
    return row | {"expecting": [step["id"] for step in steps if step.get("expect")]}


def _draft_row(live: LiveRun) -> BoardRow:
    drafts = list(live.drafts.values())
    draft = next((draft for draft in drafts if draft.text), drafts[0] if drafts else live.last_reply)
    if draft is None:
        return {"tree": [], "reasoning": None}
    return {"tree": markdown_tree(draft.text), "reasoning": draft.reasoning[-REASONING_TAIL_CHARS:]}
