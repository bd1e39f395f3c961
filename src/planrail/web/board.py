"""A run as the page draws it: tables of small rows, so that only the rows that changed need to be sent."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from planrail import events as e
from planrail._json import as_text, dumps, from_data, map_strings, to_data
from planrail._text import clip
from planrail.journal import RunState, RunView
from planrail.journal.view import CallView, Progress
from planrail.plans import Step
from planrail.web.live import LiveRun
from planrail.web.markdown import markdown_tree

Row = dict[str, Any]

PREVIEW_CHARS = 2000
"""The page fetches the rest of a longer result when it is asked to."""
MAX_SOURCES = 200
REASONING_TAIL_CHARS = 400


class Board:
    """Adds to a `RunView` what only the page needs: model calls, questions and thoughts in line with tool calls."""

    def __init__(self, driver_of: Callable[[RunView], str]) -> None:
        self.view = RunView()
        self._driver_of = driver_of
        self._calls: dict[str, Row] = {}
        self._question_keys: dict[str, str] = {}
        self._versions: dict[str, list[Row]] = {}
        self._answer: Row | None = None
        self._sent: dict[str, Row] = {}

    def apply(self, event: e.Event) -> None:
        if isinstance(event, e.PlanProposed):
            self._add_version(event)
        self.view.apply(event)
        match event:
            case e.ToolStarted() | e.ToolFinished():
                self._put(_tool_row(self.view.calls[event.key], event))
            case e.ModelReplied():
                self._put(_model_row(event))
            case e.Thought():
                row = _row(f"{event.key}/thought@{event.seq}", "thought", event.section, "done", event.time)
                self._put(row | {"text": event.text, "end": event.time})
            case e.QuestionAsked(question=question):
                self._question_keys[question.id] = event.key
                self._put(_row(event.key, "question", question.kind, "asking", event.time) | {"text": question.text})
            case e.QuestionAnswered() if key := self._question_keys.get(event.question_id):
                self._put(self._calls[key] | {"state": "done", "answer": event.answer, "end": event.time})
            case e.RunEnded():
                self._answer = _answer_row(event)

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

    def _add_version(self, event: e.PlanProposed) -> None:
        """The version before keeps how far its steps got, because the new one may use their ids again."""
        versions = list(self._versions.get(event.plan_id, ()))
        if versions:
            steps = self.view.plans[event.plan_id].steps
            versions[-1] = versions[-1] | {"reached": {name: _progress_row(step) for name, step in steps.items()}}
        self._versions[event.plan_id] = [*versions, _version_row(event)]

    def _put(self, row: Row) -> None:
        self._calls[row["key"]] = row

    def _tables(self, status: RunState, live: LiveRun) -> dict[str, Row]:
        view = self.view
        questions = view.questions if status in ("waiting", "running", "interrupted", "queued") else []
        asking = [self._question_keys.get(question.id, "") for question in questions]

        def progress(item: Progress) -> Row:
            state: str = item.state
            if state == "running" and any(key.startswith(f"{item.scope}/") for key in asking):
                state = "asking"
            elif state == "running" and status != "running":
                state = "waiting" if status in ("waiting", "queued") else "stopped"
            return _progress_row(item) | {"state": state}

        parts = {
            "run": self._run_row(status, live),
            "questions": [to_data(question) for question in questions],
            "answer": self._answer if view.ended else None,
            "draft": _draft_row(live) if status == "running" and not questions else None,
            "findings": [to_data(finding) for finding in view.findings],
            "todos": view.todos,
        }
        return {
            "parts": parts,
            "plans": {plan_id: {"versions": versions} for plan_id, versions in self._versions.items()},
            "steps": {
                f"{plan.id} {step.id}": {"plan": plan.id, "id": step.id, **progress(step)}
                for plan in view.plans.values()
                for step in plan.steps.values()
            },
            "subtasks": {
                scope: {"task": subtask.task, "parent": subtask.parent, **progress(subtask)}
                for scope, subtask in view.subtasks.items()
            },
            "calls": self._call_rows(status, live, asking),
        }

    def _call_rows(self, status: RunState, live: LiveRun, asking: list[str]) -> Row:
        rows = dict(self._calls)
        for key, row in self._calls.items():
            if row["state"] == "running" and (status != "running" or self.view.calls[key].state == "unknown"):
                rows[key] = row | {"state": "unknown"}
            elif row["state"] == "asking" and key not in asking:
                rows[key] = row | {"state": "skipped"}
        for key, draft in live.drafts.items():
            rows.setdefault(key, _row(key, "model", draft.started.purpose, "running", draft.started.time))
        return rows

    def _run_row(self, status: RunState, live: LiveRun) -> Row:
        view, started = self.view, self.view.started
        strategy = started.strategy.partition("@")[0]
        chosen = next((choice for choice in view.strategies if choice.key.count("/") <= 1), None)
        return {
            "status": status,
            "driver": self._driver_of(view),
            "task": started.task,
            "instructions": started.instructions,
            "agent": started.agent,
            "model": view.model,
            "strategy": f"{strategy} → {chosen.strategy}" if chosen else strategy,
            "reason": chosen and chosen.reason,
            "session": started.session,
            "earlier": started.earlier,
            "forked_from": view.forked and view.forked.source,
            "created": (view.forked or started).time,
            "updated": view.updated,
            "usage": to_data(view.usage),
            "error": (status != "completed" and live.error) or (view.ended and view.ended.error),
        }


def _row(key: str, kind: str, name: str, state: str, start: float) -> Row:
    return {"key": key, "kind": kind, "name": name, "state": state, "start": start}


def _progress_row(item: Progress) -> Row:
    times = {"start": item.started, "end": item.ended}
    tokens = item.usage.input_tokens + item.usage.output_tokens
    return {"state": item.state, "scope": item.scope, "detail": item.detail, "tokens": tokens, **times}


def _preview(text: str) -> Row:
    return {"text": clip(text, PREVIEW_CHARS), "clipped": len(text) > PREVIEW_CHARS}


def _short(value: Any) -> Any:
    return map_strings(value, lambda text: clip(text, PREVIEW_CHARS))


def _tool_row(call: CallView, event: e.ToolStarted | e.ToolFinished) -> Row:
    state = "stopped" if call.error and not call.ran else "reused" if call.reused else call.state
    sources = [to_data(replace(source, value=_short(source.value))) for source in call.sources[:MAX_SOURCES]]
    row = _row(call.key, "tool", call.tool, state, event.time)
    row |= {"args": _short(call.args), "effect": call.effect, "sources": sources}
    if isinstance(event, e.ToolFinished):
        row |= {"start": event.time - call.seconds, "end": event.time, "proposed": _short(call.proposed)}
        row |= {"error": call.error, "message": _short(call.message), "reused": call.reused}
        row |= {} if call.error else _preview(as_text(call.value))
    return row


def _model_row(event: e.ModelReplied) -> Row:
    reply, message = event.reply, event.reply.message
    text = message.content or "\n".join(f"{call.name}({dumps(call.args)})" for call in message.calls)
    return _row(event.key, "model", event.purpose, "done", event.time - event.seconds) | {
        **_preview(text),
        "end": event.time,
        "model": reply.model,
        "reasoning": _short(message.reasoning),
        "tokens": (reply.input_tokens or 0) + (reply.output_tokens or 0),
    }


def _version_row(event: e.PlanProposed) -> Row:
    steps = []
    for written in event.plan.get("steps", ()):
        step = from_data(Step, written)
        steps.append({**written, "uses": step.uses, "needs": step.needs})
    goal = event.plan.get("goal", "")
    return {"version": event.version, "goal": goal, "reason": event.reason, "diff": event.diff, "steps": steps}


def _answer_row(ended: e.RunEnded) -> Row | None:
    if ended.output is None or ended.output == "":
        return None
    text = as_text(ended.output)
    tree = markdown_tree(text, ended.sources, verbatim=isinstance(ended.output, dict | list))
    return {"text": text, "tree": tree, "sources": [to_data(source) for source in ended.sources]}


def _draft_row(live: LiveRun) -> Row:
    drafts = list(live.drafts.values())
    draft = next((draft for draft in drafts if draft.text), drafts[0] if drafts else live.last_reply)
    if draft is None:
        return {"tree": [], "reasoning": None}
    return {"tree": markdown_tree(draft.text), "reasoning": draft.reasoning[-REASONING_TAIL_CHARS:]}
