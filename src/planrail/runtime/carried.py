"""Folds of a session's earlier turns that are carried from one turn to the next, so that each turn is folded once."""

from collections import deque
from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain
from types import MethodType
from typing import Any, Generic, Protocol, TypeVar

from planrail.events import Event, RunStarted
from planrail.journal import Journal
from planrail.runtime.recent import Recent

T = TypeVar("T")
R = TypeVar("R")


class _Sized(Protocol):
    @property
    def attached_bytes(self) -> int: ...


AnyTurn = TypeVar("AnyTurn", bound=_Sized)


@dataclass
class _Fold(Generic[T, AnyTurn]):
    value: T
    basis: object
    turns: list[AnyTurn] = field(default_factory=list)
    size: int = 0


class Carried(Generic[T, AnyTurn]):
    """One kind of fold. It is reused only for the very turns that it has taken in, as the journal now has them.

    So a turn that was deleted, undone or resumed, in any process, starts it afresh, and so does another user's session.
    """

    def __init__(self, add: Callable[[T, AnyTurn], None]) -> None:
        self._add = add
        self._kept = Recent[_Fold[T, AnyTurn]]()

    def fold(
        self,
        journal: Journal,
        started: RunStarted,
        turns: Sequence[AnyTurn],
        *,
        begin: Callable[[], T],
        take: Callable[[T], R],
        basis: object = None,
    ) -> R:
        """Fold the turns into what `begin` gives. The next turn goes on from that, so `take` must copy what it returns.

        `basis` is all else that the fold depends on.
        """
        if not turns:
            return take(begin())
        kept = self._kept.take(journal, started.session)  # No other thread has it until it is put back.
        if kept is None or kept.basis != basis or kept.turns != list(turns[: len(kept.turns)]):
            kept = _Fold(begin(), basis)
        for turn in turns[len(kept.turns) :]:
            self._add(kept.value, turn)
            kept.turns.append(turn)
            kept.size += turn.attached_bytes
        taken = take(kept.value)
        self._kept.put(journal, started.session, kept, size=kept.size)
        return taken


def copied(value: T, shared: set[int]) -> T:
    """A copy that can be changed freely. Unlike `deepcopy` it shares events, frozen records and these ids' objects."""
    copy_of: T = _Copier(shared).copy(value)
    return copy_of


class _Mutability(dict[type, bool]):
    """Whether the instances of each class need copying."""

    def __missing__(self, kind: type) -> bool:
        options = getattr(kind, "__dataclass_params__", None)
        is_a_value = options is not None and (options.frozen or options.unsafe_hash)
        is_own = kind.__module__.startswith("planrail.") and not issubclass(kind, Enum)
        self[kind] = issubclass(kind, dict | list | set | deque | MethodType) or (
            is_own and not is_a_value and not issubclass(kind, Event | tuple | str)
        )
        return self[kind]


_is_mutable = _Mutability().__getitem__


class _Copier:
    """Indexes hold many small containers, so it looks at all of one level at once where it can."""

    def __init__(self, shared: set[int]) -> None:
        self._shared = shared
        self._copies: dict[int, Any] = {}

    def copy(self, value: Any) -> Any:
        if not _is_mutable(type(value)) or id(value) in self._shared:
            return value
        if id(value) in self._copies:
            return self._copies[id(value)]
        if isinstance(value, MethodType):
            return MethodType(value.__func__, self.copy(value.__self__))
        new = self._copies[id(value)] = value.copy() if isinstance(value, dict | list | set | deque) else copy(value)
        if isinstance(new, list | deque):
            new.clear()
            new.extend(self._copy_all(value))
        elif not isinstance(new, set):
            entries = new if isinstance(new, dict) else vars(new)
            items = list(entries.values())
            if (copies := self._copy_all(items)) is not items:
                dict.update(entries, zip(list(entries), copies, strict=True))
        return new

    def _copy_all(self, items: Collection[Any]) -> Collection[Any]:
        if self._can_share(items):
            return items
        kinds = set(map(type, items))
        if kinds == {list} and self._can_share(list(chain.from_iterable(items))):
            return list(map(list.copy, items))
        if kinds == {dict} and self._can_share(list(chain.from_iterable(map(dict.values, items)))):
            return list(map(dict.copy, items))
        return list(map(self.copy, items))

    def _can_share(self, items: Collection[object]) -> bool:
        return not any(map(_is_mutable, set(map(type, items)))) or self._shared.issuperset(map(id, items))
