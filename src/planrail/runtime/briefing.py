"""What an agent is told of its skills and of the user's memories when it starts work.

What is the same in every run joins the system prompt, and what depends on the request comes with the request, so an
endpoint's cache serves the earlier turns. It is recorded, so a resume sees what it saw before.
"""

from dataclasses import replace
from typing import Any

from planrail.events import BRIEFING
from planrail.runtime import memory
from planrail.runtime.scope import Scope
from planrail.runtime.skills import carry_over, introduce
from planrail.skills.library import Skills


async def brief(scope: Scope, skills: Skills | None, *, has_memory: bool) -> None:
    if not (skills or has_memory):
        return
    setup = scope.setup
    standing = scope.knowledge.standing
    window = min(setup.model.context_tokens, setup.planning_model.context_tokens)

    async def compose() -> dict[str, Any]:
        catalogue, suggested = introduce(skills, setup.task, window) if skills else ("", "")
        recalled = await memory.recall(scope, window) if has_memory else []
        news = (each for each in recalled if standing.vouched.get(each.id) != each.vouched)
        return {
            "agent": setup.name,
            "system": _paragraphs(catalogue, memory.RULES if has_memory else ""),
            "suggested": suggested,
            "skills": list(standing.skills[setup.name]),
            "lines": [memory.line_of(each) for each in recalled],
            "memories": [
                {"id": each.id, "text": each.text, "saved_at": each.saved_at, "vouched": each.vouched} for each in news
            ],
        }

    told = await scope.record(BRIEFING, compose)
    scope.setup = replace(
        setup,
        instructions=_paragraphs(setup.instructions, told["system"]),
        suggested_skills=told["suggested"],
        memories=tuple(told["lines"]),
    )
    if skills:
        await carry_over(scope, skills)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
