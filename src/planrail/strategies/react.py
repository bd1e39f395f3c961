"""ReAct: think, call, observe, until there is an answer."""

from collections.abc import Callable

from planrail._prompts import RULES
from planrail.messages import Message
from planrail.runtime.run import Run

REACT = f"Work out the user's request with the tools, then answer. Make independent calls in the same turn. {RULES}"


async def react(run: Run, task: str) -> str:
    """Let the model call tools turn by turn. For tasks whose path depends on what they find."""
    return await converse(run.child("react"), task)


async def converse(run: Run, task: str, *begun: Message, hide: Callable[[str], bool] | None = None) -> str:
    """The loop. Another strategy may hand over the messages with which the model has `begun`."""
    messages = [*run.prompt(task, REACT), *begun]
    tools = run.tools_for(task)
    while (said := await run.turn(messages, tools=tools, hide=hide)).calls:
        messages += [said, *await run.calls(said.calls)]
    return said.content.strip()
