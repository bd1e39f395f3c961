"""The skills under one or more paths."""

import logging
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from os import PathLike
from pathlib import Path

from planrail._paths import place_in, visible_paths
from planrail._text import clip, printable, read_text
from planrail.errors import UsageError
from planrail.language.ranking import Ranking
from planrail.skills import front_matter

MAX_SKILL_BYTES = 1_000_000
MAX_FOLDERS = 20_000

_MAX_DEPTH = 6
_MAX_NAME_CHARS = 100
_MAX_DESCRIPTION_CHARS = 1536
_NOT_SEARCHED = (".git", ".venv", "node_modules", "__pycache__", "__MACOSX")

_LEADING_COMMENTS = re.compile(r"\A(?:<!--.*?-->\s*)+", re.DOTALL)

SkillPaths = str | PathLike[str] | Sequence[str | PathLike[str]]

_log = logging.getLogger("planrail")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    file: Path
    """Its SKILL.md, in the folder's real place."""
    is_listed: bool = True
    """False if its author wants it used only when the user names it."""

    def body(self) -> str:
        """Its instructions, as the file has them now."""
        return _read(self.file)[1]

    def other_files(self, limit: int) -> list[str]:
        folder = self.file.parent
        names = (path.relative_to(folder).as_posix() for path in visible_paths(folder) if path != self.file)
        return list(islice(filter(self.find_file, names), limit))

    def find_file(self, path: str) -> Path | None:
        """`None` for anything but a file in its folder that is not hidden."""
        place = place_in(self.file.parent, path)
        return place if place and os.path.isfile(place) else None


class Skills:
    """Raises `UsageError` if a path has no skill that can be read. One that cannot, among others, is logged."""

    def __init__(self, paths: SkillPaths) -> None:
        self.by_name: dict[str, Skill] = {}
        for path in [paths] if isinstance(paths, str | PathLike) else paths:
            self._add_those_in(path)
        self.listed = [skill for skill in self.by_name.values() if skill.is_listed]

    def _add_those_in(self, path: str | PathLike[str]) -> None:
        if not isinstance(path, str | PathLike):
            raise UsageError(f"skills= cannot hold a {type(path).__name__}. Give the paths of folders.")
        problems = []
        has_any = False
        for file in _skill_files(Path(os.path.abspath(os.path.expanduser(path)))):
            try:
                skill = _read_skill(file)
            except UsageError as error:
                problems.append(str(error))
                continue
            has_any = True
            if (first := self.by_name.setdefault(skill.name, skill)) is not skill:
                problems.append(f"{file} has the same name as {first.file}. Rename one of them.")
        if not has_any:
            nothing = f"There is no skill in {path}. Give a folder that has a SKILL.md, or a folder of such folders."
            raise UsageError(problems[0] if problems else nothing)
        for problem in problems:
            _log.warning("A skill is left out. %s", printable(problem))

    def nearest(self, query: str, limit: int) -> list[Skill]:
        """The listed skills that share words with the query, best first."""
        scores = self._ranking.scores(query, max_chars=len(query))
        return [self.by_name[name] for name in sorted(scores, key=lambda name: -scores[name])[:limit]]

    @cached_property
    def _ranking(self) -> Ranking[str]:
        return Ranking({skill.name: f"{skill.name} {skill.name} {skill.description}" for skill in self.listed})


def _skill_files(path: Path) -> Iterator[Path]:
    """Shallow ones first. Links are followed, since installers link a skill's folder into place."""
    is_the_file = path.name.lower() == "skill.md" and os.path.isfile(path)
    pending = deque([(path.parent if is_the_file else path, 0)])
    seen: set[Path] = set()
    while pending:
        named, depth = pending.popleft()
        if (folder := Path(os.path.realpath(named))) in seen:
            continue
        seen.add(folder)
        if len(seen) > MAX_FOLDERS:
            raise UsageError(f"{path} has over {MAX_FOLDERS:,} folders. Give the one that holds the skills.")
        _, folders, files = next(os.walk(folder), ("", [], []))
        if own := min((name for name in files if name.lower() == "skill.md"), default=None):
            yield folder / own
        elif depth < _MAX_DEPTH:
            pending += [(folder / name, depth + 1) for name in sorted(folders) if name not in _NOT_SEARCHED]


def _read(file: Path) -> tuple[str, str]:
    if not os.path.isfile(file):  # Opening a pipe would block.
        raise UsageError(f"Cannot read {file}: it is not a file. Check the path.")
    text = read_text(file, max_bytes=MAX_SKILL_BYTES)
    try:
        header, body = front_matter.split(text)
    except UsageError as error:
        raise UsageError(f"Cannot read {file}: {error}") from None
    if not header and not place_in(file.parent, file.name):
        raise UsageError(f"{file} links to a file outside its folder that has no front matter. Remove the link.")
    return header, body


def _read_skill(file: Path) -> Skill:
    header, body = _read(file)
    fields = front_matter.fields_in(printable(header))
    first_line = _LEADING_COMMENTS.sub("", body).partition("\n")[0].lstrip("# ")
    if not (description := fields.get("description") or first_line):
        raise UsageError(f"{file} is empty. Give it a name, a description and instructions.")
    return Skill(
        name=printable(fields.get("name") or file.parent.name)[:_MAX_NAME_CHARS],
        description=clip(printable(description), _MAX_DESCRIPTION_CHARS),
        file=file,
        is_listed=fields.get("disable-model-invocation", "").lower() not in ("true", "yes", "on"),
    )
