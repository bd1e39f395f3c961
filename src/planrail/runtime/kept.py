"""A paused attempt, kept after its run was stored as waiting, and the facts that let a resume go on with it."""

from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from planrail import events as ev
from planrail.errors import Stopped
from planrail.journal import RunView, rows
from planrail.journal.shelf import MAX_KEPT_CHARS
from planrail.results import Result
from planrail.runtime.conclusion import Outcome
from planrail.runtime.limits import Limits
from planrail.runtime.pausing import Pausable
from planrail.runtime.scope import Scope, Setup
from planrail.runtime.session import Turn


@dataclass(frozen=True, kw_only=True)
class Premises:
    """All that an attempt rests on besides its run's events. If any of it has changed, the run is replayed."""

    setup: Setup
    limits: Limits
    output: Any
    earlier: list[Turn]

    def hold_for(self, now: "Premises") -> bool:
        return self == replace(now, setup=replace(now.setup, cut_texts=self.setup.cut_texts))


@dataclass
class KeptAttempt:
    """It holds no claim, so it can store nothing until a resume claims the run and finds that only answers are new."""

    scope: Scope
    work: Pausable[Outcome]
    premises: Premises
    chars: int = 0
    events: list[ev.Event] = field(default_factory=list)
    """Copies, from which results are made. A caller may change a result, and that must not reach the strategy."""
    _event_chars: int = 0
    _view: RunView = field(default_factory=RunView)

    async def catch_up(self) -> bool:
        """Read what the attempt has stored. Gives `False` if that is too much to keep."""
        state = self.scope.state
        run_id = state.started.run_id
        after = self._view.last_seq
        size = await state.journal._database.transact(partial(rows.size_of, run_id=run_id, after=after), "read")
        self._event_chars += size.new_events
        self.chars = self._event_chars + size.huge_results
        if self.chars > MAX_KEPT_CHARS:
            return False
        self._add(await state.journal.events(run_id, after=after))
        return True

    def result_of(self, ended: ev.RunEnded) -> Result:
        self._add([deepcopy(ended)])
        result = self._view.result
        assert result is not None
        # The view goes on changing these, and a result must stay as it was.
        calls = [replace(call) if call.state == "unknown" else call for call in result.calls]
        return replace(result, usage=replace(result.usage), calls=calls)

    def drop(self) -> None:
        if self.work.is_paused:
            self.scope.state.abort(Stopped("", cancelled=True))
            self.work.close()

    def _add(self, events: list[ev.Event]) -> None:
        self.events += events
        for event in events:
            self._view.apply(event)
