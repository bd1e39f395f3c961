"""The bank's random histories, with steers sent at random moments: into runs at work, waiting or crashed.

    python -m benchmarks.bank_steers --cases 2000 --journal sqlite     # or postgresql

All the bank's own promises must still hold. The model takes note of each steer and goes on paying.
"""

import asyncio
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any

from benchmarks.bank import Case, main
from planrail.errors import RunConflict
from planrail.events import Steered, ToolStarted
from planrail.journal import Journal

UNHEARD = "a write started before the model had seen a steer"
LOST = "a run completed and passed over a steer"
DIVERGED = "a replay took another path"

_WORDS = "By the way: "


class SteeredCase(Case):
    def __init__(self, seed: int, journal: Journal) -> None:
        super().__init__(seed, journal)
        self.heard_at: dict[str, float] = {}

    def _reply(self, request: Any) -> Any:
        steers = [each for each in request.messages if each.role == "user" and each.content.startswith(_WORDS)]
        for steer in steers:
            self.heard_at.setdefault(steer.content, time.time())
        if self.style == "workflow" and request.schema:
            return {"value": self.random.choice(["run", "run", "hold"])}
        return super()._reply(replace(request, messages=[each for each in request.messages if each not in steers]))

    async def _steer(self, run_id: str) -> None:
        await asyncio.sleep(self.random.random() / 20)
        with suppress(RunConflict):  # It has ended.
            await self._agent().steer(run_id, f"{_WORDS}{''.join(self.random.choices('abcdefghijk', k=12))}")
            self.seen["steers"] += 1
            self.log.append(f"  steered {run_id}")

    async def _resume(self, run_id: str, answers: dict[str, Any] | None = None) -> None:
        steering = [self._steer(run_id) for _ in range(self.random.choice([0, 1, 1, 2]))]
        await asyncio.gather(super()._resume(run_id, answers), *steering)
        result = self.results[run_id]
        is_same_code = self.tool_name == "pay" and not self.surcharge
        if result and is_same_code and "Resume with the code that started the run" in (result.error or ""):
            self.broken.add(DIVERGED)

    async def _audit(self) -> None:
        await super()._audit()
        for run_id, result in self.results.items():
            steers: list[str] = []
            for event in await self.journal.events(run_id):
                if isinstance(event, Steered):
                    steers.append(event.text)
                elif isinstance(event, ToolStarted) and event.effect != "read" and steers:
                    self.seen["writes after a steer"] += 1
                    if any(self.heard_at.get(each, float("inf")) > event.time for each in steers):
                        self.broken.add(UNHEARD)
            is_flagged = result and any(each.kind == "unread_steer" for each in result.findings)
            if result and result.status == "completed" and not is_flagged and not self.heard_at.keys() >= {*steers}:
                self.broken.add(LOST)


if __name__ == "__main__":
    main(SteeredCase)
