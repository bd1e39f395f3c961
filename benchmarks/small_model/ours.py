"""Planrail on its defaults. Every write is approved, and no other question is answered."""

import hashlib
import re
import time
from pathlib import Path

from pydantic import TypeAdapter

from benchmarks import rows
from benchmarks.environments import CACHE
from benchmarks.small_model import task_sets
from planrail import Agent, Model, Question, tool
from planrail.messages import ModelReply, ModelRequest, OnDelta

_REPLY = TypeAdapter(ModelReply)


class RememberingModel:
    """The real model, with its replies kept by request, so that a change costs only the calls that it alters."""

    takes_grammar = True

    def __init__(self, source: str, file: Path = CACHE / "replies.jsonl") -> None:
        self._model, self._file = Model(f"local:{source}"), file
        self.name, self.context_tokens = self._model.name, self._model.context_tokens
        self._replies = {row["request"]: row for row in rows.read(file)}
        self.calls: list[rows.Row] = []

    async def complete(self, request: ModelRequest, on_delta: OnDelta | None = None) -> ModelReply:
        timeless = re.sub(r"(Now: [\d-]+) \d\d:\d\d", r"\1", repr(request))
        key = hashlib.sha256(f"{self.name}{timeless}".encode()).hexdigest()
        if key not in self._replies:
            started = time.monotonic()
            reply = await self._model.complete(request)
            self._replies[key] = {
                "request": key,
                "reply": _REPLY.dump_python(reply, mode="json"),
                "seconds": time.monotonic() - started,
            }
            rows.append(self._file, self._replies[key])
        reply = _REPLY.validate_python(self._replies[key]["reply"])
        self.calls.append({"sent": request.messages[-1].content, "reply": reply.message.content})
        return reply


def approve(question: Question) -> bool | None:
    return True if question.kind in ("plan", "approve") else None


async def attempt(name: str, number: int, model: RememberingModel) -> tuple[rows.Row, rows.Row]:
    """The task's figures, and what was said and done."""
    world, model.calls = task_sets.new_world(name), []
    tools = [tool(fn, effect="read") for fn in world.read_tools]
    tools += [tool(fn, effect="write") for fn in world.write_tools]
    agent = Agent(model, tools=tools, journal=":memory:")
    result = await agent.run(task_sets.load(name).TASKS[number].request, ask=approve)
    answer, warned = str(result.output or ""), result.status != "completed" or bool(result.findings)
    asked, gave_up = result.status == "waiting", result.status not in ("waiting", "completed")
    figures = task_sets.score(name, number, world, answer, asked=asked, gave_up=gave_up, warned=warned)
    figures |= {"warned": warned, "model_calls": result.usage.model_calls, "output_tokens": result.usage.output_tokens}
    return figures, {
        "calls": model.calls,
        "writes": world.writes,
        "status": result.status,
        "answer": answer or [question.text for question in result.questions] or result.error,
        "findings": [finding.message for finding in result.findings],
    }
