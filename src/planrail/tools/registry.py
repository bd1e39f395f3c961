"""An agent's tools: which of a server's it gets, and a search for when there are too many to offer at once."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cached_property
from operator import attrgetter

from planrail._text import clip
from planrail.errors import UsageError
from planrail.language.ranking import MAX_QUERY_CHARS, Ranking
from planrail.language.words import words
from planrail.tools.definition import Tool, ToolOptions
from planrail.tools.signatures import name_of, underlying

MAX_LISTED_NAMES = 40

_NAME = re.compile(r"\w+(?:[.-]\w+)*")
_SUMMARY_CHARS = 70
_LEAST_GROUP_CHARS = 60


class Registry:
    """Tools in the order given. The same tool given twice counts once; two tools with one name are an error."""

    def __init__(self, tools: Iterable[Tool] = ()) -> None:
        self._tools: dict[str, Tool] = {}
        for tool in tools:
            first = self._tools.setdefault(tool.name, tool)
            if first is not tool and (first.fn != tool.fn or repr(first) != repr(tool) or first.spec != tool.spec):
                raise UsageError(
                    f"Two tools are named '{tool.name}': {_origin(first)} and {_origin(tool)}. "
                    f"Rename one with tool(fn, name=...), or leave one out."
                )

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools.values())

    def __len__(self) -> int:
        return len(self._tools)

    def __contains__(self, name: object) -> bool:
        return name in self._tools

    def get(self, name: str) -> Tool | None:
        return self._tools.get(name)

    @cached_property
    def instructions(self) -> str:
        """What the tools' servers say about using them."""
        said = dict.fromkeys((tool.group, tool.group_instructions) for tool in self if tool.group_instructions)
        return "\n\n".join(f"The server '{group}' says this about its tools:\n{text}" for group, text in said)

    def shortlist(self, query: str, limit: int) -> list[Tool]:
        """The best matches. Half the places are kept for reads, since a large API has many writes for each one."""
        ranked = self.search(query, len(self))
        names = set(_NAME.findall(query[:MAX_QUERY_CHARS]))
        named = [tool for tool in ranked if tool.name in names]
        reads = [tool for tool in ranked if tool.effect == "read"][: (limit + 1) // 2]
        chosen = list(dict.fromkeys([*named, *reads, *ranked]))[:limit]
        return [tool for tool in ranked if tool in chosen]

    def catalogue(self, chars: int) -> str:
        """What tools there are, in as much detail as fits: names with a few words, names, or the words of the names."""
        groups: defaultdict[str, list[Tool]] = defaultdict(list)
        for tool in self:
            groups[f"{tool.group}: " if tool.group else ""].append(tool)
        for entry, separator in ((_name_and_summary, "; "), (attrgetter("name"), ", ")):
            text = "\n".join(label + separator.join(map(entry, tools)) for label, tools in groups.items())
            if len(text) <= chars:
                return text
        share = max(chars // len(groups), 1)
        lines = [clip(f"{label}{len(tools)} tools about {_topics(tools)}", share) for label, tools in groups.items()]
        return "\n".join(lines) if share >= _LEAST_GROUP_CHARS else clip(", ".join(groups).replace(": ", ""), chars)

    def search(self, query: str, limit: int) -> list[Tool]:
        """The tools that the query names, then those that share words with it, best first."""
        scores = self._ranking.scores(query)
        for name in filter(self.__contains__, [query.strip(), *_NAME.findall(query[:MAX_QUERY_CHARS])]):
            scores[name] = math.inf
        return [self._tools[name] for name in sorted(scores, key=lambda name: -scores[name])[: max(limit, 0)]]

    def unknown(self, name: str) -> str:
        """What to tell a model that called a tool which does not exist."""
        name = clip(name, 80)
        if not self._tools:
            return f"There is no tool named '{name}', nor any other. Answer without tools."
        close = get_close_matches(name, self._tools, n=3)
        names = list(self._tools)
        if len(names) > MAX_LISTED_NAMES:
            related = [tool.name for tool in self.search(name, MAX_LISTED_NAMES)]
            names = list(dict.fromkeys([*close, *related, *names]))[:MAX_LISTED_NAMES]
        hint = f" Did you mean {' or '.join(close)}?" if close else ""
        more = f" and {len(self) - len(names)} more" if len(names) < len(self) else ""
        return f"There is no tool named '{name}'.{hint} The tools are: {', '.join(names)}{more}."

    @cached_property
    def _ranking(self) -> Ranking[str]:
        return Ranking({tool.name: _searchable_text(tool) for tool in self})


def _name_and_summary(tool: Tool) -> str:
    summary = clip(tool.spec.description.strip().partition("\n")[0], _SUMMARY_CHARS)
    return f"{tool.name} ({summary})" if summary else tool.name


def _topics(tools: Iterable[Tool]) -> str:
    """The words of their names, commonest first."""
    return ", ".join(word for word, _ in Counter(word for tool in tools for word in words(tool.name)).most_common())


def _searchable_text(tool: Tool) -> str:
    """The text to index for a tool. Its name and group are repeated to give them more weight."""
    parts = [tool.name] * 3 + [tool.group or ""] * 2 + [tool.spec.description]
    for name, schema in (tool.spec.parameters.get("properties") or {}).items():
        parts.append(name)
        if isinstance(schema, dict):
            parts += [str(schema.get("description", "")), str(schema.get("enum", ""))]
    return " ".join(parts)


def _origin(tool: Tool) -> str:
    fn = underlying(tool.fn)
    place = f"{getattr(fn, '__module__', '?')}.{getattr(fn, '__qualname__', None) or name_of(fn)}"
    return f"{place} (group '{tool.group}')" if tool.group else place


class Selection:
    """`include`, `exclude` and the keys of `overrides` are names or patterns, such as `read_*`."""

    def __init__(
        self, include: Sequence[str] | None, exclude: Sequence[str], overrides: Mapping[str, ToolOptions] | None
    ) -> None:
        self._include = None if include is None else _patterns(include)
        self._exclude = _patterns(exclude)
        self._overrides = dict(overrides or {})

    def check(self, owner: str, names: Sequence[str]) -> None:
        """Refuse a pattern that matches nothing, which is probably misspelt."""
        for pattern in [*(self._include or ()), *self._overrides]:
            if pattern != "*" and not any(fnmatchcase(name, pattern) for name in names):
                raise UsageError(f"{owner} has no tool '{pattern}'. Use: {', '.join(names[:50]) or '(none)'}.")

    def keeps(self, name: str) -> bool:
        return (self._include is None or _matches(name, self._include)) and not _matches(name, self._exclude)

    def options(self, name: str, defaults: ToolOptions) -> ToolOptions:
        options = defaults.copy()
        for pattern, changes in self._overrides.items():
            if fnmatchcase(name, pattern):
                options.update(changes)
        return options


def _patterns(given: Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)
