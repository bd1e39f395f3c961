"""Messages that a request has from earlier turns. They are stored with those turns, and so are deleted with them."""

import json
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from planrail._json import digest
from planrail.journal.database import Sql
from planrail.journal.parts import part_data
from planrail.messages import Message

OF_ONE_TURN = "sent-"
OF_SEVERAL_TURNS = "sent+"
"""How the names of loans begin, among the rows of `planrail_pieces`."""
ANY_LOAN = "sent%"

_MAX_LEADING_MESSAGES = 50
"""How far into a request the earlier turns are looked for. Instructions and examples may stand before them."""


@dataclass(eq=False)
class Loan:
    """Some messages, in the form in which later turns are sent them."""

    holders: tuple[str, ...]
    """The runs whose words they hold. The last one stores them."""
    messages: Sequence[Message]
    known: Container[str] = ()
    """The digests of the messages that the last holder's own requests have stored."""
    is_stored: bool = False

    @cached_property
    def name(self) -> str:
        return (OF_ONE_TURN if len(self.holders) == 1 else OF_SEVERAL_TURNS) + digest([self.holders, self._entries])

    @cached_property
    def _entries(self) -> list[Any]:
        parts = map(part_data, self.messages)
        return [name if (name := digest(data)) in self.known else data for data in parts]

    def store(self, sql: Sql, borrower: str) -> None:
        """Nothing is stored if a holder has been deleted since the borrower read it."""
        holders = sql(
            f"SELECT id FROM planrail_runs WHERE id IN ({', '.join('?' * len(self.holders))}) "
            "AND number < (SELECT number FROM planrail_runs WHERE id = ?) ORDER BY number {lock}",
            *self.holders,
            borrower,
        )
        if len(holders) == len(self.holders):
            insert = (
                "INSERT INTO planrail_pieces (run_id, name, start, data) VALUES (?, ?, 0, ?) ON CONFLICT DO NOTHING"
            )
            sql(insert, self.holders[-1], self.name, json.dumps(self._entries, separators=(",", ":")))


@dataclass(frozen=True)
class Borrowed:
    """Stands in a stored request for a stretch of lent messages."""

    loans: str
    """Names of loans, with spaces between. `name:2` is only the third message of one."""


@dataclass
class Loans:
    """A session's earlier turns, in order."""

    each: Sequence[Loan]
    _places: dict[int, tuple[Loan, int]] = field(default_factory=dict)

    @cached_property
    def messages(self) -> list[Message]:
        messages: list[Message] = []
        for loan in self.each:
            messages += loan.messages
        return messages

    @cached_property
    def reference(self) -> Borrowed:
        return Borrowed(" ".join([loan.name for loan in self.each]))

    def start_in(self, messages: list[Message]) -> int | None:
        """Where they begin in a request that holds them all, unchanged."""
        own = self.messages
        for start, message in enumerate(messages[:_MAX_LEADING_MESSAGES] if own else ()):
            if message is own[0]:
                return start if messages[start : start + len(own)] == own else None
        return None

    def place_of(self, message: Message) -> tuple[Loan, int] | None:
        """An equal message does not count, since it may be the borrower's own."""
        if not self._places:
            self._places = {id(each): (loan, at) for loan in self.each for at, each in enumerate(loan.messages)}
        return self._places.get(id(message))


def read_loans(sql: Sql, holder: str) -> dict[str, list[Any]]:
    """What a run has lent, by name. Each entry is a message's data, or the digest of one that its requests hold."""
    found = sql("SELECT name, data FROM planrail_pieces WHERE run_id = ? AND name LIKE ?", holder, ANY_LOAN)
    return {name: json.loads(data) for name, data in found}


def rewrite_loans(sql: Sql, holder: str, change: Callable[[Any], Any]) -> None:
    """Change the data of each message that a run has lent."""
    for name, entries in read_loans(sql, holder).items():
        new = [change(each) if isinstance(each, dict) else each for each in entries]
        if new != entries:
            sql("UPDATE planrail_pieces SET data = ? WHERE run_id = ? AND name = ?", json.dumps(new), holder, name)


def with_references(messages: list[Message], lent: Iterable[Loans]) -> tuple[list[object], Sequence[Loan]]:
    """A request's messages with a `Borrowed` for each stretch of lent ones, and the loans that those name."""
    offers = [loans for loans in lent if loans.each]
    for loans in offers:
        if (start := loans.start_in(messages)) is not None:
            return [*messages[:start], loans.reference, *messages[start + len(loans.messages) :]], loans.each
    parts: list[object] = []
    used: dict[Loan, None] = {}
    for message in messages:
        if place := next(filter(None, (loans.place_of(message) for loans in offers)), None):
            loan, index = place
            used[loan] = None
            before = parts.pop() if parts and isinstance(parts[-1], Borrowed) else None
            name = f"{loan.name}:{index}"
            parts.append(Borrowed(f"{before.loans} {name}" if isinstance(before, Borrowed) else name))
        else:
            parts.append(message)
    return parts, list(used)
