"""An opt-in to-do list, which keeps a long ReAct run on track."""

from typing import Literal

from typing_extensions import TypedDict

from planrail.events import TodosChanged
from planrail.runtime.run import Run
from planrail.tools import tool


class Todo(TypedDict):
    text: str
    state: Literal["pending", "doing", "done"]


@tool(effect="read", free=("items",))
async def update_todos(run: Run, items: list[Todo]) -> str:
    """Write your to-do list for a task of many steps. Send it again whenever you start or finish an item.

    Args:
        items: The whole list, in order.
    """
    await run.emit(TodosChanged(items=[{"text": item["text"], "state": item["state"]} for item in items]))
    left = [item["text"] for item in items if item["state"] != "done"]
    return f"Still to do: {'; '.join(left)}" if left else "Every item is done. Give your answer."
