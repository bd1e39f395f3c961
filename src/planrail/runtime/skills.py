"""Skills in a run: the list that the model sees, and the tools that load one and read its files."""

import asyncio
import logging
from collections.abc import Iterable
from difflib import get_close_matches
from typing import Annotated

from planrail._text import clip, read_text
from planrail.errors import ToolError, UsageError
from planrail.events import LOADED_SKILL
from planrail.language.words import find_whole, fold
from planrail.runtime.context_window import chars_for, estimate_tokens, fair_shares
from planrail.runtime.run import Run, scope_of
from planrail.runtime.scope import Scope
from planrail.runtime.standing import room_for_skills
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
_log = logging.getLogger("planrail")


def skill_tools(skills: Skills) -> list[Tool]:
    def find(run: Run, name: str) -> Skill:
        skill = skills.by_name.get(name.strip().removeprefix("/"))
        if skill and (skill.is_listed or _is_asked_for(scope_of(run), skill)):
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
            text = await _load(scope_of(run), find(run, name))
        except UsageError as error:
            raise ToolError(str(error), code="not_found") from None
        # A long result would be cut. What no message holds, `standing.restore` adds to the system prompt.
        fits = estimate_tokens(text) <= scope_of(run).excerpts.result_tokens * 7 // 8
        return text if fits else "Loaded. Its instructions are now at the end of the system prompt."

    def read_skill_file(
        run: Run, name: Annotated[str, "The skill's name."], path: Annotated[str, "In its folder."]
    ) -> str:
        """Read a file of a skill. Use it when the skill's instructions refer to one."""
        skill = find(run, name)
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


def _is_asked_for(scope: Scope, skill: Skill) -> bool:
    """Whether the user's own words hold its name, or did when it was loaded."""
    knowledge = scope.knowledge
    if skill.name in knowledge.standing.skills.get(scope.setup.name, ()):
        return True
    return any(find_whole(fold(skill.name), said, joiners="-_") >= 0 for said in knowledge.evidence.requests)


async def _load(scope: Scope, skill: Skill) -> str:
    """Recorded, so that the guards and later turns have the text as it was, whatever becomes of the file."""

    def read() -> dict[str, str]:
        body = skill.body()
        files = ", ".join(skill.other_files(_LISTED_FILES))
        listing = f"\n\nIts other files, for read_skill_file: {files}" if files else ""
        tokens = room_for_skills(scope.setup.model.context_tokens) * 9 // 10 - estimate_tokens(listing)
        if (room := chars_for(body, max(tokens, 1))) < len(body):
            _log.warning(
                "The skill %s is cut at %d of its %d characters, to fit a third of the model's window. "
                "Move its details into other files of its folder.",
                skill.name,
                room,
                len(body),
            )
            body = f'{body[:room]}\n[Cut. read_skill_file with the path "{skill.file.name}" gives all of it.]'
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
    known = scope.knowledge.standing.skills[scope.setup.name]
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
