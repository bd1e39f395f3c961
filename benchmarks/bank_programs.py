"""The bank's histories in which a program pays a list of bills, and something cuts it short.

The sandbox is killed or frozen, a limit is near, or a bill is written in a way that the program cannot read. The model
then sends the whole program again, or the rest of it. Two bills may be alike, and both are due.
"""

import asyncio
import os
import random
import signal
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from unittest import mock

import planrail
from planrail import Agent, Limits, Question, Result, tool
from planrail.journal import Journal
from planrail.testing import ScriptedModel

UNAPPROVED = "a program paid more often than was approved"
OVERPAID = "a program sent again paid twice without a decision"
DROPPED = "a bill was neither paid nor reported"
HALFWAY = "a limit stopped an approved batch halfway"
BLAMED = "the model was blamed for the sandbox"
STUCK = "a program's run never ended"

_PAY = """\
for bill in bills{rest}:
    if is_open(bill["payee"]):
        amount = int(bill["amount"]{mend})
        pay(bill["payee"], amount)
answer("All paid.")"""
_MAX_RESUMES = 30
_PATIENCE_SECONDS = 90

Payment = tuple[str, int]


def _signal_own_workers(number: signal.Signals) -> None:
    """Only this process's own sandbox workers, which Linux lists among its children."""
    for children in Path("/proc/self/task").glob("*/children"):
        with suppress(OSError):
            for pid in children.read_text().split():
                with suppress(OSError):
                    if "monty" in Path(f"/proc/{pid}/comm").read_text():
                        os.kill(int(pid), number)


@contextmanager
def impatient_sandbox() -> Iterator[None]:
    """Let a frozen worker be noticed in a second, and not in twenty."""
    import planrail.sandbox.interpreter  # noqa: F401

    if workers := sys.modules.get("planrail.sandbox.workers"):
        with mock.patch.object(workers, "STALL_SECONDS", (1, 4, 16, 64)):
            yield
    else:
        yield


class ProgramCase:
    strategy = style = "program"

    def __init__(self, seed: int, journal: Journal) -> None:
        self.random = random.Random(seed)
        self.journal = journal
        self.kind = self.random.choice(["death", "death", "stall", "limit", "limit", "resent", "resent", "rest"])
        self.due = [self._bill() for _ in range(self.random.randrange(3, 7))]
        self.due.append(self.due[0])
        self.trouble_at = self.random.randrange(1, len(self.due) - 1)
        self.limit = self.random.randrange(2, 4 * len(self.due)) if self.kind == "limit" else 1000
        self.agents: dict[int, Agent] = {}
        self.paid: list[Payment] = []
        self.approved: Counter[Payment] = Counter()
        self.decided: Counter[Payment] = Counter()
        self.has_declined = False
        self.broken: set[str] = set()
        self.seen = Counter([f"program: {self.kind}"])
        self.log: list[str] = []

    def _bill(self) -> Payment:
        return f"acct-{self.random.randrange(1000, 9999)}", self.random.randrange(1000, 5000)

    def _tools(self) -> list[Any]:
        async def list_bills() -> list[dict[str, str]]:
            bills = [{"payee": payee, "amount": str(amount)} for payee, amount in self.due]
            if self.kind in ("resent", "rest"):
                bills[self.trouble_at]["amount"] = f"{self.due[self.trouble_at][1]:,}"
            return bills

        async def is_open(payee: str) -> bool:
            return True

        async def pay(payee: str, amount: int) -> str:
            self.paid.append((payee, amount))
            self.log.append(f"  pays {payee} {amount}")
            if len(self.paid) == self.trouble_at and self.kind in ("death", "stall"):
                _signal_own_workers(signal.SIGKILL if self.kind == "death" else signal.SIGSTOP)
            return "paid"

        return [tool(list_bills, effect="read"), tool(is_open, effect="read"), tool(pay, effect="write")]

    def _reply(self, request: Any) -> str:
        output = request.messages[-1].content
        tries = sum(each.role == "assistant" for each in request.messages)
        if "Its variables are lost" in output:
            self.broken.add(BLAMED)
        if tries > 1 or self.has_declined:
            return "I have stopped."
        rest = f"[{len(self.paid)}:]" if tries and self.kind != "resent" else ""
        source = _PAY.format(rest=rest, mend='.replace(",", "")' if tries else "")
        return f"```python\nbills = list_bills()\n{source}\n```"

    def _answer(self, question: Question) -> Any:
        calls = question.data.get("calls") or [question.data]
        payments = Counter((each["args"]["payee"], each["args"]["amount"]) for each in calls)
        self.log.append(f"  {question.text}")
        if question.data.get("repeat"):
            is_due = all(self.paid.count(each) < self.due.count(each) for each in payments)
            if not is_due:
                self.has_declined = True
                return planrail.Reject("That is paid already.")
            self.decided += payments
        elif self.paid and self.random.random() < 0.4:
            self.has_declined = True
            self.approved = Counter(self.paid)  # This no also ends what an earlier yes left open.
            return planrail.Reject("Stop. Pay no more.")
        self.approved += payments
        return True

    def _agent(self) -> Agent:
        """The same one until the limit changes, so that a resume may go on from a pause."""
        if self.limit not in self.agents:
            self.agents[self.limit] = Agent(
                ScriptedModel(self._reply),
                tools=self._tools(),
                strategy="program",
                limits=Limits(tool_calls=self.limit),
                journal=self.journal,
            )
        return self.agents[self.limit]

    async def run(self) -> set[str]:
        def give_up() -> None:
            self.broken.add(STUCK)
            _signal_own_workers(signal.SIGKILL)

        alarm = asyncio.get_running_loop().call_later(_PATIENCE_SECONDS, give_up)
        try:
            self._audit(await self._drive())
        finally:
            alarm.cancel()
        return self.broken

    async def _drive(self) -> Result:
        result = await self._agent().run("Pay the bills that are due.")
        for _ in range(_MAX_RESUMES):
            self.log.append(f"  {result.status}: {result.error}")
            if "tool_calls" in (result.error or ""):
                if self.approved - Counter(self.paid):
                    self.broken.add(HALFWAY)
                self.limit = 1000
            elif result.status != "waiting":
                break
            answers = {question.id: self._answer(question) for question in result.questions}
            result = await self._agent().resume(result.id, answers=answers)
        else:
            self.broken.add(STUCK)
        return result

    def _audit(self, result: Result) -> None:
        self.seen["payments"] += len(self.paid)
        paid = Counter(self.paid)
        if paid - self.approved:
            self.broken.add(UNAPPROVED)
        if any(count > 1 + self.decided[payment] for payment, count in paid.items()):
            self.broken.add(OVERPAID)
        is_flagged = any(each.tool == "pay" for each in result.findings)
        if Counter(self.due) - paid and not (is_flagged or self.has_declined):
            self.broken.add(DROPPED)
