"""Skills in a run: the list that the model sees, and the tools that load one and read its files."""

import asyncio
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated

from planrail._text import clip, read_text
from planrail.errors import ToolError, UsageError
from planrail.events import LOADED_SKILL
from planrail.runtime.context_window import chars_for, estimate_tokens, fair_shares
from planrail.runtime.run import Run, scope_of
from planrail.runtime.scope import Scope
from planrail.skills.library import Skill, Skills
from planrail.tools import Tool, tool
from planrail.tools.definition import ESSENTIAL

_MAX_CATALOGUE_TOKENS = 4000
_LEAST_LINE_TOKENS = 30
"""Less than this leaves a name no useful description."""
_SUGGESTED = 5
_LISTED_FILES = 50

_CATALOGUE = (
    "Skills are instructions for particular tasks. When the request is one that a skill describes, or the user names "
    "a skill, get it with load_skill first, read it, and follow it. The skills:"
)


def skill_tools(skills: Skills) -> list[Tool]:
    def find(name: str) -> Skill:
        if skill := skills.by_name.get(name.strip().removeprefix("/")):
            return skill
        alike = get_close_matches(name[:100], [each.name for each in skills.listed], n=2)
        nearest = [*(skills.by_name[each] for each in alike), *skills.nearest(name, _SUGGESTED)]
        choices = "\n".join(dict.fromkeys(_lines(nearest or skills.listed[:_SUGGESTED])))
        raise ToolError(f"There is no skill named {clip(name, 100)!r}. The nearest are:\n{choices}", code="not_found")

    async def load_skill(
        run: Run, name: Annotated[str, "The skill's name. Other words give the skills nearest to them."]
    ) -> str:
        """Get a skill's instructions. Use it before a task that the skill describes."""
        try:
            return await _load(scope_of(run), find(name))
        except UsageError as error:
            raise ToolError(str(error), code="not_found") from None

    def read_skill_file(name: Annotated[str, "The skill's name."], path: Annotated[str, "In its folder."]) -> str:
        """Read a file of a skill. Use it when the skill's instructions refer to one."""
        skill = find(name)
        if (file := skill.find_file(path)) is None:
            others = ", ".join(skill.other_files(_LISTED_FILES)) or "none"
            raise ToolError(f"The skill has no file {clip(path, 200)!r}. Its other files: {others}.", code="not_found")
        try:
            return read_text(file)
        except UsageError as error:
            raise ToolError(str(error).replace(str(file), path), code="unsupported") from None

    return [
        tool(load_skill, effect="read", free=["name"], group=ESSENTIAL),
        tool(read_skill_file, effect="read", free=["name", "path"], group=ESSENTIAL),
    ]


async def _load(scope: Scope, skill: Skill) -> str:
    """Recorded, so that the guards and later turns have the text as it was, whatever becomes of the file."""

    def read() -> dict[str, str]:
        body = skill.body()
        if (room := chars_for(body, scope.excerpts.result_tokens * 3 // 4)) < len(body):
            body = f'{body[:room]}\n[Cut. read_skill_file with the path "{skill.file.name}" gives all of it.]'
        files = ", ".join(skill.other_files(_LISTED_FILES))
        listing = f"\n\nIts other files, for read_skill_file: {files}" if files else ""
        text = f'<skill name="{skill.name}">\n{body}{listing}\n</skill>'
        return {"agent": scope.setup.name, "name": skill.name, "text": text}

    loaded: dict[str, str] = await scope.record(LOADED_SKILL, lambda: asyncio.to_thread(read))
    return loaded["text"]


def introduce(skills: Skills, task: str, window: int) -> tuple[str, str]:
    """The list for the system prompt, which is the same in every run, and what that lacks for this task."""
    room = min(window // 8, _MAX_CATALOGUE_TOKENS)
    whole = _lines(skills.listed)
    lines = _fitted(whole, room)
    if lines == whole:
        return "\n".join([_CATALOGUE, *whole]), ""
    if len(whole) * _LEAST_LINE_TOKENS > room:
        names = ", ".join(skill.name for skill in skills.listed)
        lines = [clip(names, chars_for(names, room))]
    suggested = _fitted(_lines(skills.nearest(task, _SUGGESTED)), room // 4)
    return "\n".join([_CATALOGUE, *lines]), "\n".join(["Skills that may fit:", *suggested]) if suggested else ""


async def carry_over(scope: Scope, skills: Skills) -> None:
    """Load again the session's skills whose turn has become too old to be read with this one."""
    known = scope.state.knowledge.standing.skills[scope.setup.name]
    for name in [name for name, text in known.items() if text is None and name in skills.by_name]:
        try:
            await _load(scope.child(f"skill:{name}"), skills.by_name[name])
        except UsageError:  # Its file has gone. The model is told so if it asks for it.
            del known[name]


def _lines(skills: Iterable[Skill]) -> list[str]:
    return [f"- {skill.name}: {skill.description}" for skill in skills]


def _fitted(lines: list[str], tokens: int) -> list[str]:
    shares = fair_shares([estimate_tokens(line) + 1 for line in lines], tokens)
    return [clip(line, max(chars_for(line, share), 1)) for line, share in zip(lines, shares, strict=True)]
