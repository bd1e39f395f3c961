"""Random histories of undos and atomic runs, against a fake bank whose payments and refunds both fail.

    python -m benchmarks.bank --undos --cases 2000

Every history ends with an undo of each run, repeated until it completes. The balance must then be what it was.
"""

import asyncio
import json
import random
from collections import Counter
from contextlib import suppress
from functools import partial
from typing import Any

from planrail import Agent, Limits, Question, Result, Run, ToolError, tool
from planrail.errors import RunConflict, UsageError
from planrail.events import Event
from planrail.journal import Journal
from planrail.testing import ScriptedModel

REFUNDED_TWICE = "refunded what was not paid, or twice"
BALANCE = "the balance is not what it was after a whole undo"
UNREPORTED = "a payment stands that a rollback or an undo did not report"
PREMATURE = "refunded while its atomic run could still succeed"

_FAULTS = {"none": 14, "declined": 1} | {
    f"{kind}_{when}": 1 for kind in ("lost", "crash", "bug") for when in ("before", "after")
}
_STEPS = ["turn", "turn", "resume", "resume", "cancel", "undo", "undo", "two undos", "fork"]


class UndoCase:
    strategy = style = "workflow"
    kind = "undoable"

    def __init__(self, seed: int, journal: Journal) -> None:
        self.random = random.Random(seed)
        self.journal = journal
        self.session = f"undo-{seed}"
        self.paid: dict[str, str] = {}
        """By reference, the run of each payment that has not been refunded."""
        self.is_atomic: dict[str, bool] = {}
        self.forks: set[str] = set()
        self.undone: set[str] = set()
        self.is_calm = False
        """At the end nothing fails any more, and everything is answered."""
        self.broken: set[str] = set()
        self.seen: Counter[str] = Counter()
        self.log: list[str] = []

    def _agent(self, run_id: str, crash: Any) -> Agent:
        async def execute(what: str, change: Any) -> None:
            fault = "none" if self.is_calm else self.random.choices(list(_FAULTS), list(_FAULTS.values()))[0]
            self.seen[f"{what}: {fault}"] += 1
            self.log.append(f"  {run_id} {what}: {fault}")
            if fault == "declined":
                raise ToolError("Declined.")
            if not fault.endswith("_before"):
                change()
            if fault.startswith("crash"):
                crash()
                raise _PowerCut
            if fault.startswith("lost"):
                raise ConnectionResetError
            if fault.startswith("bug"):
                json.loads("<html>")

        def take_back(reference: str) -> None:
            if self.paid.pop(reference, None) is None:
                self.broken.add(REFUNDED_TWICE)

        async def refund(call: Any) -> None:
            await execute("refund", lambda: take_back(call.args["reference"]))

        async def pay(reference: str) -> str:
            await execute("payment", lambda: self.paid.__setitem__(reference, run_id))
            return "paid"

        async def workflow(run: Run, task: str) -> str:
            for word in task.split():
                if word == "ask":
                    await run.ask("Go on?")
                else:  # A fork makes payments of its own from where it begins.
                    await run.tool("pay", {"reference": await run.record("reference", self._new_reference)})
            return "Finished."

        limits = Limits(tool_calls=self.random.choice([2, 100, 100]))
        tools = [tool(pay, description="Send money.", effect="write", approve=False, undo=refund)]
        return Agent(ScriptedModel(), tools=tools, strategy=workflow, limits=limits, journal=self.journal)

    def _new_reference(self) -> str:
        return f"ref-{self.random.randrange(10**12)}"

    async def _ask(self, run_id: str, question: Question) -> Any:
        """A person who looks at the bank before saying what became of a call."""
        if not self.is_calm and self.random.random() < 0.25:
            return None
        self.seen[f"question: {question.kind}"] += 1
        if question.kind == "outcome":
            is_paid = question.data["args"]["reference"] in self.paid
            is_payment = question.data["tool"] == "pay"
            if is_paid == is_payment:
                return "done"
            # Paying its source's reference again, a fork would leave two payments that nobody can tell apart.
            return "skip" if is_payment and run_id in self.forks else "retry"
        if question.data.get("repeat"):
            return False
        return self.is_calm or self.random.random() < 0.9

    async def _drive(self, verb: str, run_id: str) -> Result | None:
        """Some attempts die, or are cancelled, at a random event."""
        fuse = 0 if self.is_calm else self.random.randrange(1, 40)

        def burn(event: Any) -> None:
            nonlocal fuse
            fuse -= 1
            if fuse == 0 and event.type != "run_ended":
                self.seen[f"stopped at: {event.type}"] += 1
                task.cancel(self.random.choice(["interrupted", None]))

        self.log.append(f"{verb} {run_id}")
        if verb == "undo":
            self.undone.add(run_id)
        agent = self._agent(run_id, lambda: task.cancel("interrupted"))
        work = getattr(agent, verb)(run_id, ask=partial(self._ask, run_id), on_event=burn)
        task: asyncio.Task[Result] = asyncio.ensure_future(work)
        await asyncio.wait([task])
        if task.cancelled() or isinstance(task.exception(), RunConflict):
            return None
        if isinstance(error := task.exception(), UsageError) and "has been undone" in str(error):
            return None
        result = task.result()
        self.log.append(f"  {result.id}: {result.status} {result.error!r}")
        await self._audit(verb, run_id, result)
        return result

    async def _audit(self, verb: str, run_id: str, result: Result) -> None:
        falls_short = result.status in ("partial", "failed", "cancelled")
        is_rollback = self.is_atomic[run_id] and result.id == run_id and falls_short
        self.seen["rollbacks"] += is_rollback
        if is_rollback or (verb == "undo" and result.id != run_id and result.status == "completed"):
            reported = " ".join(finding.message for finding in result.findings if finding.kind == "not_undone")
            if any(payer == run_id and reference not in reported for reference, payer in self.paid.items()):
                self.broken.add(UNREPORTED)
        may_succeed = result.status == "completed" and run_id not in self.undone
        if may_succeed and any(call.undone for call in result.calls):
            self.broken.add(PREMATURE)

    async def _step(self, step: str) -> None:
        self.seen[f"step: {step}"] += 1
        new = f"{self.session}-{len(self.is_atomic)}"
        run_id = self.random.choice(list(self.is_atomic) or [new])
        if step == "turn":
            self.is_atomic[new] = self.random.random() < 0.5
            task = " ".join(self.random.choices(["pay", "pay", "pay", "ask"], k=self.random.randrange(1, 6)))
            await self._agent(new, None).submit(task, id=new, session=self.session, atomic=self.is_atomic[new])
            await self._drive("resume", new)
        elif step == "fork":
            with suppress(UsageError):  # It would build on a payment that was refunded.
                at = self.random.choice(_fork_points(await self.journal.events(run_id)))
                await self.journal.fork(run_id, at=at, id=new)
                self.is_atomic[new] = self.is_atomic[run_id]
                self.forks.add(new)
                await self._drive("resume", new)
        elif step == "cancel":
            self.log.append(f"cancel {run_id}")
            self.journal.store.waiting_agents.pop(run_id, None)  # As from another process.
            await self.journal.cancel(run_id)
        elif step == "two undos":
            await asyncio.gather(self._drive("undo", run_id), self._drive("undo", run_id))
        else:
            await self._drive(step, run_id)

    async def run(self) -> set[str]:
        for step in ["turn", *self.random.choices(_STEPS, k=self.random.randrange(2, 7))]:
            await self._step(step)
        self.is_calm = True
        for run_id in self.is_atomic:
            for _ in range(4):  # A rollback or an earlier undo may have to be finished first.
                result = await self._drive("undo", run_id)
                if result and result.output == "There was nothing to undo.":
                    break
        if self.paid:
            self.broken.add(BALANCE)
        return self.broken


def _fork_points(events: list[Event]) -> list[int]:
    """Any but those at which a reference has been drawn and not used, since both runs could then pay it."""
    points = []
    is_drawn = False
    for event in events:
        if not is_drawn:
            points.append(event.seq)
        if event.type in ("value_recorded", "tool_started"):
            is_drawn = event.type == "value_recorded"
    return points


class _PowerCut(BaseException):
    """Ends a tool at once, with nothing stored."""
