"""Runs that wait in the middle of a program, each in another way.

Stored runs of these are resumed, so a released case must keep its tools and its replies.
"""

from dataclasses import dataclass

from planrail import Agent, Reject, tool
from planrail.testing import ScriptedModel

TASK = "Settle the unpaid bills, and send 7 copies of the receipt."
BILLS = [
    {"id": "BILL-11", "amount": 10.1, "paid": False},
    {"id": "BILL-12", "amount": 20.2, "paid": True},
    {"id": "BILL-13", "amount": 30.3, "paid": False},
]
PAY_ALL = 'for bill in list_bills():\n    if not bill["paid"]:\n        pay(bill["id"], bill["amount"])\n'
BOTH = [("pay", "BILL-11", 10.1), ("pay", "BILL-13", 30.3)]


@dataclass(frozen=True)
class Case:
    replies: list[str]
    answers: list[object]
    """Those given before the run was stored."""
    writes: list[tuple]
    """Those that remain when it goes on."""
    output: str
    strategy: str = "auto"
    takes_grammar: bool = False


def program(source):
    return f"```python run\n{source.rstrip()}\n```"


CASES = {
    "batch": Case([program(PAY_ALL + 'answer(f"Paid {10.1 + 30.3}.")')], [], BOTH, "Paid 40.4."),
    "named-strategy": Case([program(PAY_ALL + 'answer("Paid.")')], [], BOTH, "Paid.", strategy="program"),
    "second-approval": Case(
        [program('receipt = pay("BILL-11", list_bills()[0]["amount"])\nsend(receipt, 7)\nanswer("Sent.")')],
        [True],
        [("send", "R-BILL-11", 7)],
        "Sent.",
    ),
    "read-after-write": Case(
        [program(PAY_ALL + 'left = search_bills("BILL")\nsend(left[0]["id"], 7)\nanswer(f"{len(left)} bills.")')],
        [],
        [*BOTH, ("send", "BILL-11", 7)],
        "3 bills.",
    ),
    "after-an-error": Case(
        [
            program('bills = list_bills()\npay(bills[0]["id"], bills[0]["amount"])\nprint(bills[0]["owner"])'),
            program('pay(bills[2]["id"], bills[2]["amount"])\nanswer("Paid.")'),
        ],
        [True],
        BOTH[1:],
        "Paid.",
    ),
    "after-a-rejection": Case(
        [program(PAY_ALL), program('bill = list_bills()[1]\nsend(bill["id"], 7)\nanswer("Sent.")')],
        [Reject("Only send the receipt.")],
        [("send", "BILL-12", 7)],
        "Sent.",
    ),
    "asking": Case(
        [program(PAY_ALL + 'send("BILL-11", int(ask("How many?")))\nanswer("Sent.")')],
        [],
        [*BOTH, ("send", "BILL-11", 7)],
        "Sent.",
    ),
    "random": Case(
        [program('import random\nbill = random.choice(list_bills())\nsend(bill["id"], 7)\nanswer("Sent.")')],
        [],
        [],  # Its question holds the bill that was drawn.
        "Sent.",
    ),
    "small-model": Case(
        [
            program('search_bills("BILL-13")'),
            program('for bill in (list_bills_result[0], found_bills[0]):\n    pay(bill["id"], bill["amount"])'),
            "Both are paid.",
        ],
        [],
        BOTH,
        "Both are paid.",
        takes_grammar=True,
    ),
}


class Office:
    def __init__(self, case, journal, replies):
        self.writes = []
        self.model = ScriptedModel(*replies)
        self.model.takes_grammar = case.takes_grammar
        reads = [tool(each, effect="read") for each in (self.list_bills, self.search_bills)]
        writes = [tool(each, effect="write") for each in (self.pay, self.send)]
        self.agent = Agent(self.model, tools=[*reads, *writes], strategy=case.strategy, journal=journal)

    def list_bills(self) -> list[dict]:
        """List the bills."""
        return BILLS

    def search_bills(self, query: str) -> list[dict]:
        """Find bills by their id."""
        return [each for each in BILLS if query in each["id"]]

    def pay(self, bill_id: str, amount: float) -> str:
        """Pay a bill, and give the receipt's id."""
        self.writes.append(("pay", bill_id, amount))
        return f"R-{bill_id}"

    def send(self, document_id: str, copies: int) -> str:
        """Send copies of a document."""
        self.writes.append(("send", document_id, copies))
        return "sent"


async def record_programs(journal):
    for name, case in CASES.items():
        agent = Office(case, journal, case.replies).agent
        result = await agent.run(TASK, id=name)
        for answer in case.answers:
            result = await agent.resume(name, answers={result.questions[0].id: answer})
        assert result.status == "waiting", (name, result)
