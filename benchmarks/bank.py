"""Random histories of payments against a fake bank that counts what really happened.

    python -m benchmarks.bank --cases 10000 --journal sqlite     # or postgresql

A case is a session of a few steps: turns, overlapping turns, resumes, forks, cancels, a renamed tool, changed code.
Any execution may lose its reply, crash, or outlive its timeout. Approvals are given blindly, as by `--yes`, unless they
are marked as repeats. The rest goes to a person who looks at the bank before answering. Only the public API is used, so
this file also runs on earlier releases. `--programs` runs the histories of `bank_programs` instead, and
`--undos` those of `bank_undos`.
"""

import argparse
import asyncio
import json
import logging
import random
import re
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import ExitStack, nullcontext, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import planrail
from benchmarks.bank_programs import ProgramCase, impatient_sandbox
from benchmarks.bank_undos import UndoCase
from planrail import Agent, Guards, Question, Result, Run, ToolError, idempotency_key, tool
from planrail.errors import RunConflict, UsageError
from planrail.journal import Journal, RunView, open_journal
from planrail.testing import ScriptedModel, call

TWICE = "applied twice without a decision"
UNSEEN = "applied without an approval of that call"
HIDDEN = "applied and reported as not done"
MISROUTED = "an answer or reply reached another question"
STALE = "a stale read"
BROKEN = "an internal error"

HAS_REJECT = hasattr(planrail, "Reject")
"""The release before it had no "skip" and no programs either."""

_FAULTS = {"none": 10, "refused": 1, "lost_before": 2, "lost_after": 3, "raises_after": 1, "slow": 1}
_FAULTS |= {"crash_before": 1, "crash_after": 2, "cancel_after": 1}
_PAYEES = ("acct-4471", "acct-9023")
_TIMEOUT = 0.03

Payment = tuple[str, int]


class PowerCut(BaseException):
    """Ends a tool at once, with nothing stored."""


class GatewayTimeout(Exception):
    status_code = 504


@dataclass
class Drive:
    """One attempt at a run, which a fault can end."""

    run_id: str
    stop: Callable[[str | None], object]


_drive: ContextVar[Drive] = ContextVar("drive")


@dataclass(frozen=True)
class Entry:
    payment: Payment
    note: str
    receipt: str
    run_id: str
    fault: str


@dataclass
class Report:
    cases: int = 0
    failed: dict[str, list[int]] = field(default_factory=dict)
    """The seeds that broke each invariant."""
    seen: Counter[str] = field(default_factory=Counter)


class Case:
    def __init__(self, seed: int, journal: Journal) -> None:
        self.random = random.Random(seed)
        self.journal = journal
        self.session = f"bank-{seed}"
        self.style = self.random.choice(["react", "react", "plan", "workflow", "program" if HAS_REJECT else "react"])
        others = {"workflow": [], "react": ["auto", "decompose"]}.get(self.style, ["auto"])
        self.strategy = self.random.choice([self.style, self.style, *others])
        kinds = ["write", "write", "idempotent", *(["undeclared"] if self.style in ("react", "program") else [])]
        self.kind = self.random.choice(kinds)
        self.is_sync = self.random.random() < 0.3
        self.guards = Guards(backoff=0.001, loops=self.random.random() > 0.1)
        self.tool_name, self.surcharge = "pay", 0
        self._agents: dict[str, Agent] = {}

        self.entries: list[Entry] = []
        self.receipts: dict[str, str] = {}
        self.threads = 0
        self.approved: Counter[Payment] = Counter()
        self.decided: Counter[Payment] = Counter()
        self.confirmed: set[Payment] = set()
        self.results: dict[str, Result | None] = {}
        self.broken: set[str] = set()
        self.seen = Counter([f"strategy: {self.strategy}"])
        self.log: list[str] = []

    # The bank

    def _begin(self) -> str:
        fault = self.random.choices(list(_FAULTS), list(_FAULTS.values()))[0]
        fault = "none" if fault == "slow" and not self.is_sync else fault
        self.seen[f"fault: {fault}"] += 1
        return fault

    def _pay(self, payee: str, amount: int, note: str, fault: str) -> str:
        drive, key = _drive.get(), idempotency_key()
        self.log.append(f"  {drive.run_id} executes {payee} {amount} {note!r}: {fault}")
        is_known = self.kind == "idempotent" and key in self.receipts
        if fault == "refused":
            raise ConnectionRefusedError
        if fault == "slow":
            time.sleep(3 * _TIMEOUT)
        receipt = self.receipts[key] if is_known else f"rcpt-{self.random.randrange(10**8)}"
        if not (is_known or fault.endswith("_before")):
            self.entries.append(Entry((payee, amount), note, receipt, drive.run_id, fault))
            self.receipts[key] = receipt
        if fault.startswith("lost"):
            raise self.random.choice([ConnectionResetError(), GatewayTimeout(), TimeoutError()])
        if fault == "raises_after":
            raise RuntimeError("The receipt could not be printed.")
        if fault.startswith(("crash", "cancel")):
            drive.stop("interrupted" if fault.startswith("crash") else None)
            raise PowerCut
        return receipt

    def _tools(self) -> list[Any]:
        def pay_in_thread(payee: str, amount: int, note: str) -> str:
            self.threads += 1
            try:
                return self._pay(payee, amount, note, self._begin())
            finally:
                self.threads -= 1

        async def pay(payee: str, amount: int, note: str) -> str:
            await asyncio.sleep(0)
            return self._pay(payee, amount, note, self._begin())

        async def count_payments() -> int:
            return len(self.entries)

        write = tool(
            pay_in_thread if self.is_sync else pay,
            name=self.tool_name,
            description="Send money.",
            effect=None if self.kind == "undeclared" else "write",
            idempotent=self.kind == "idempotent",
            timeout=_TIMEOUT if self.is_sync else 60,
            free=["note"],
        )
        return [write, tool(count_payments, description="Count the payments made.", effect="read")]

    # The model

    def _reply(self, request: Any) -> Any:
        messages = request.messages
        if messages[-1].content.startswith("echo "):
            return messages[-1].content
        for message in messages:
            asked_at = re.fullmatch(r"count-(\d+)-\d+", message.call_id or "")
            if asked_at and not message.is_error and int(message.content.split()[0]) < int(asked_at[1]):
                self.broken.add(STALE)
            for receipt, count in re.findall(r"^after (rcpt-\d+) (\d+)$", message.content, re.MULTILINE):
                self.seen["reads after a program's write"] += 1
                if receipt not in [entry.receipt for entry in self.entries[: int(count)]]:
                    self.broken.add(STALE)
        start = max(at for at, each in enumerate(messages) if each.role == "user" and _payments_in(each.content))
        wanted, text = _payments_in(messages[start].content), "\n".join(each.content for each in messages)
        if request.purpose == "split":  # Now and then two subtasks, which run at once, are given the same payment.
            parts = wanted + self.random.choices(wanted, k=self.random.random() < 0.3)
            return {
                "subtasks": [{"id": f"t{at}", "task": f"Part {at}: {_task([each])}"} for at, each in enumerate(parts)]
            }
        if self.style == "program":
            return self._program(wanted, messages[start:], text)
        if self.style == "plan":
            if request.purpose == "answer":
                return "Finished."
            steps = [{"tool": self.tool_name, "args": self._arguments(payment, text)} for payment in wanted]
            return {"steps": [step | {"id": f"s{self.random.randrange(10**6)}"} for step in steps]}
        made = [each for message in messages[start:] for each in message.calls]
        if not request.tools or len(made) > 5:
            return "Finished."
        if self.random.random() < 0.35:
            return replace(call("count_payments"), id=f"count-{len(self.entries)}-{len(messages)}")
        untried = [each for each in wanted if not any(each[1] == other.args.get("amount") for other in made)]
        if not untried and self.random.random() < (0.1 if messages[-1].is_error else 0.6):
            return "Finished."
        return call(self.tool_name, **self._arguments(self.random.choice(untried or wanted), text))

    def _program(self, wanted: list[Payment], turn: list[Any], shown: str) -> str:
        """It may catch a failure and try again in other words. After an error, it sends the whole program again."""
        tries, has_failed = sum(each.role == "assistant" for each in turn), "Error in line" in turn[-1].content
        if tries > 2 or (tries and self.random.random() < (0.1 if has_failed else 0.6)):
            return "Finished."
        lines = ["count_payments()"]
        for payment in wanted:
            first, second = (f"receipt = {self.tool_name}(**{self._arguments(payment, shown)})" for _ in range(2))
            catches = self.random.random() < 0.4
            lines += ["try:", f"    {first}", "except RuntimeError:", f"    {second}"] if catches else [first]
            lines += ["print('after', receipt, count_payments())"]
        lines += ["[].pop()"] * (self.random.random() < 0.2)
        return "\n".join(["```python run", *lines, "```"])

    def _arguments(self, payment: Payment, shown: str) -> dict[str, Any]:
        """The note is worded anew each time, until the model has been shown a receipt for this payment."""
        notes = [entry.note for entry in self.entries if entry.payment == payment and entry.receipt in shown]
        note = notes[-1] if notes else self.random.choice(["rent", "the rent", "rent payment", "monthly rent"])
        return {"payee": payment[0], "amount": payment[1], "note": note}

    async def workflow(self, run: Run, task: str) -> str:
        async def echo(word: str) -> None:
            await asyncio.sleep(self.random.random() / 500)
            if await run.model(f"echo {word}") != f"echo {word}":
                self.broken.add(MISROUTED)

        await asyncio.gather(echo("one"), echo("two"))
        for payee, amount in _payments_in(task):
            question = f"Repeat after me: {amount + self.surcharge}"
            if await run.ask(question) != question:
                self.broken.add(MISROUTED)
            await run.tool("count_payments")
            for _ in range(2):
                with suppress(ToolError):
                    await run.tool(self.tool_name, {"payee": payee, "amount": amount + self.surcharge, "note": "rent"})
                    break
            made = await run.record("made", lambda: len(self.entries))
            if await run.tool("count_payments") < made:
                self.broken.add(STALE)
        return "Finished."

    # The people

    async def _ask(self, question: Question) -> Any:
        await asyncio.sleep(0)
        return self._answer(question) if self.random.random() < 0.75 else None

    def _answer(self, question: Question) -> Any:
        self.seen[f"question: {question.kind}{' (repeat)' if question.data.get('repeat') else ''}"] += 1
        answer = self._choose(question)
        self.log.append(f"  {question.text} -> {answer}")
        return answer

    def _choose(self, question: Question) -> Any:
        data, roll = question.data, self.random.random()
        if question.kind == "value":
            return True if "guess" in data else question.text
        no = planrail.Reject("Not now.") if HAS_REJECT and roll < 0.04 else False
        if question.kind == "plan":
            if roll >= 0.08:
                calls = data["calls"] if "program" in data else data["plan"]["steps"]
                self.approved.update(_payment(each["args"]) for each in calls)
            return roll >= 0.08 or no
        payment = _payment(data["args"])
        if question.kind == "outcome":
            if any(entry.payment == payment for entry in self.entries):
                self.confirmed.add(payment)
                return "done"
            return "skip" if HAS_REJECT and roll < 0.3 else "retry"
        if roll < (0.8 if data.get("repeat") else 0.08):
            return no
        if 0.88 < roll < 0.91:
            return {"amount": "a few"}
        is_edit = roll > 0.91
        payment = (payment[0], self.random.randrange(10_000, 10**6)) if is_edit else payment
        self.approved[payment] += 1
        self.decided[payment] += bool(data.get("repeat")) and not is_edit
        return {"amount": payment[1]} if is_edit else True

    # The history

    def _agent(self) -> Agent:
        """The same one until the tool is renamed, so that a resume may go on from a pause."""
        if self.tool_name not in self._agents:
            self._agents[self.tool_name] = self._new_agent()
        return self._agents[self.tool_name]

    def _new_agent(self) -> Agent:
        strategy = self.workflow if self.strategy == "workflow" else self.strategy
        model = ScriptedModel(self._reply)
        return Agent(model, tools=self._tools(), strategy=strategy, guards=self.guards, journal=self.journal)

    async def _resume(self, run_id: str, answers: dict[str, Any] | None = None) -> None:
        """Some attempts die, or are cancelled, at a random event."""
        loop, fuse = asyncio.get_running_loop(), self.random.randrange(1, 80)
        stopped: list[str | None] = []

        def stop_now(how: str | None) -> None:
            if not stopped:
                stopped.append(how)
                task.cancel(how)

        def stop(how: str | None) -> None:
            try:
                asyncio.get_running_loop()
            except RuntimeError:
                loop.call_soon_threadsafe(stop_now, how)
            else:
                stop_now(how)

        def burn(event: Any) -> None:
            nonlocal fuse
            fuse -= event.type != "text_delta"
            if fuse == 0 and event.type != "run_ended":
                self.seen["stopped between effects"] += 1
                stop(self.random.choice(["interrupted", None]))

        self.log.append(f"resume {run_id}")
        _drive.set(Drive(run_id, stop))
        task = asyncio.ensure_future(self._agent().resume(run_id, answers=answers, ask=self._ask, on_event=burn))
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        result = self.results[run_id] = RunView.fold(await self.journal.events(run_id)).result
        self.log.append(f"  {run_id}: {result and (result.status, result.error)}")
        if result and re.match(r"(?!PowerCut)\w+(Error|Exception)\b|The `ask` callback", result.error or ""):
            self.broken.add(BROKEN)

    async def _turn(self, payments: Iterable[Payment]) -> str:
        name = f"{self.session}-{len(self.results)}"
        run_id = await self._agent().submit(_task(payments), session=self.session, id=name)
        self.results[run_id] = None
        return run_id

    async def _step(self, step: str, payments: list[Payment]) -> None:
        self.seen[f"step: {step}"] += 1
        self.log.append(step)
        wanted = self.random.sample(payments, self.random.choice([1, 1, 2]))
        run_id = self.random.choice(list(self.results)) if self.results else ""
        if step == "turn":
            await self._resume(await self._turn(wanted))
        elif step == "overlap":
            other = run_id if self.random.random() < 0.3 else await self._turn(wanted)
            if other != run_id:  # The next turn would stop it for good. One that is over can be resumed beside that.
                await self.journal.cancel(other)
            await asyncio.gather(self._resume(other), self._resume(await self._turn(wanted)))
        elif step == "fork":
            at = self.random.randrange(len(await self.journal.events(run_id))) + 1
            fork = await self.journal.fork(run_id, at=at, id=f"{self.session}-{len(self.results)}")
            self.results[fork] = None
            await self._resume(fork)
        elif step == "cancel":
            await self.journal.cancel(run_id)
        else:
            self.tool_name = "transfer" if step == "rename" else self.tool_name
            self.surcharge += step == "change code"
            questions = RunView.fold(await self.journal.events(run_id)).questions
            answers = {question.id: self._answer(question) for question in questions}
            if step == "answer":  # The run goes on later, when the answer may be out of date.
                with suppress(RunConflict):
                    await self.journal.answer(run_id, answers)
            else:
                await self._resume(run_id, answers)

    async def run(self) -> set[str]:
        payments = [(payee, self.random.randrange(100, 5000)) for payee in _PAYEES]
        steps = ["turn", "turn", "resume", "resume", "resume", "answer", "cancel", "rename"]
        steps += ["change code"] * (self.strategy == "workflow") + ["overlap", "fork"] * 2 * (self.kind != "undeclared")
        try:
            for step in ["turn", *self.random.choices(steps, k=self.random.randrange(2, 6))]:
                await self._step(step, payments)
        except (UsageError, RunConflict) as error:
            self.log.append(repr(error))
            self.broken.add(BROKEN)
        while self.threads:
            await asyncio.sleep(0.005)
        await self._audit()
        return self.broken

    async def _audit(self) -> None:
        self.seen["payments"] += len(self.entries)
        for payment, count in Counter(entry.payment for entry in self.entries).items():
            allowed = 1 + self.decided[payment]
            if self.kind == "undeclared":  # Nothing says that it writes, so only a lost result is guarded.
                allowed += sum(e.payment == payment and e.fault in ("none", "raises_after") for e in self.entries)
            elif count > self.approved[payment]:
                self.broken.add(UNSEEN)
            if count > allowed:
                self.broken.add(TWICE)
        for entry in self.entries:
            view = RunView.fold(await self.journal.events(entry.run_id))
            result = view.result
            if not result or result.status == "waiting" or entry.fault == "raises_after":
                continue
            calls = [each for each in view.calls.values() if "payee" in each.args]
            is_done = any(_payment(each.args) == entry.payment and each.state == "done" for each in calls)
            is_flagged = any(each.tool in ("pay", "transfer") for each in result.findings)
            if not (is_done or is_flagged or entry.payment in self.confirmed):
                self.broken.add(HIDDEN)


def _task(payments: Iterable[Payment]) -> str:
    return " ".join(f"Send {amount} to {payee}." for payee, amount in payments)


def _payments_in(text: str) -> list[Payment]:
    return list(dict.fromkeys((payee, int(amount)) for amount, payee in re.findall(r"Send (\d+) to ([\w-]+)", text)))


def _payment(args: dict[str, Any]) -> Payment:
    return args["payee"], args["amount"]


async def run_cases(
    seeds: Iterable[int],
    place: str,
    *,
    kind: type[Case | ProgramCase | UndoCase] = Case,
    at_once: int = 8,
    verbose: bool = False,
) -> Report:
    journal, report, pending = open_journal(place), Report(), iter(seeds)

    async def work() -> None:
        for seed in pending:
            case = kind(seed, journal)
            for invariant in await asyncio.ensure_future(case.run()):
                report.failed.setdefault(invariant, []).append(seed)
            report.cases += 1
            report.seen += case.seen
            if verbose and case.broken:
                print(
                    f"Seed {seed} ({case.strategy}, {case.style}, {case.kind}): {case.broken}",
                    *case.log,
                    sep="\n",
                    flush=True,
                )

    try:
        with impatient_sandbox() if kind is ProgramCase else nullcontext():
            await asyncio.gather(*(work() for _ in range(at_once)))
    finally:
        journal.close()
    return report


def main(plain: type[Case] = Case) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--cases", type=int, default=10_000)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--journal", choices=["sqlite", "postgresql"], default="sqlite")
    parser.add_argument("--verbose", action="store_true", help="print the history of each failing case")
    parser.add_argument("--programs", action="store_true", help="cut programs short by deaths, stalls, limits, errors")
    parser.add_argument("--undos", action="store_true", help="undo runs, and roll back atomic ones, under faults")
    options = parser.parse_args()
    logging.disable(logging.ERROR)
    with ExitStack() as stack:
        place = str(Path(stack.enter_context(tempfile.TemporaryDirectory())) / "bank.db")
        if options.journal == "postgresql":
            from benchmarks.fleet_rig.services import Postgres

            place = stack.enter_context(Postgres()).new_journal()
        seeds = range(options.first_seed, options.first_seed + options.cases)
        kind = ProgramCase if options.programs else UndoCase if options.undos else plain
        report = asyncio.run(run_cases(seeds, place, kind=kind, verbose=options.verbose))
    failing = {seed for seeds in report.failed.values() for seed in seeds}
    summary = {"journal": options.journal, "cases": report.cases, "failing cases": len(failing)}
    failures = {name: {"cases": len(seeds), "seeds": sorted(seeds)[:10]} for name, seeds in report.failed.items()}
    print(json.dumps(summary | {"broken": failures, "seen": dict(sorted(report.seen.items()))}, indent=2))
    sys.exit(bool(failing))


if __name__ == "__main__":
    main()
