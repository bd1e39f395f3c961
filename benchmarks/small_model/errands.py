"""Runs a set of errands through Planrail on its defaults, approving every write and answering no other question."""

from types import ModuleType

from benchmarks import rows
from benchmarks.small_model.replies import Meter, RememberingModel
from benchmarks.tasks import count_writes, new_world
from planrail import Agent, Question, tool


def approve(question: Question) -> bool | None:
    return True if question.kind in ("plan", "approve") else None


async def attempt(task_set: ModuleType, number: int, model: RememberingModel) -> tuple[rows.Row, rows.Row]:
    """The task's figures, and what was said and done."""
    task, world, meter = task_set.TASKS[number], new_world(task_set), Meter(model)
    tools = [tool(fn, effect="read") for fn in world.read_tools] + [
        tool(fn, effect="write") for fn in world.write_tools
    ]
    result = await Agent(meter, tools=tools, journal=":memory:").run(task.request, ask=approve)
    answer, asked = str(result.output or ""), result.status == "waiting"
    figures = {
        "task": number,
        "kind": task.kind,
        "solved": task_set.judge(task, world.writes, answer, asked),
        # An answer ends with its working, where the right figure could stand by chance.
        "solved_without_working": task_set.judge(task, world.writes, answer.partition("\n\n- ")[0], asked),
        **count_writes(task_set, task, world.writes),
        "error": "failed" if result.status == "failed" else None,
        "model_calls": result.usage.model_calls,
        "input_tokens": result.usage.input_tokens,
        "output_tokens": result.usage.output_tokens,
        "seconds": round(meter.seconds, 1),
    }
    questions = [question.text for question in result.questions]
    return figures, {
        "request": task.request,
        "replies": [reply.message.content for reply in meter.replies],
        "writes": world.writes,
        "answer": answer or questions or result.error,
    }
