"""Which of a server's or an API's tools an agent gets, and with which options."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from planrail.errors import UsageError
from planrail.tools.definition import ToolOptions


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
