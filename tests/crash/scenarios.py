"""One run of each shape. A reply depends only on its request, and all that really happens goes to a ledger file.

tests/compat resumes stored runs of these, so a released scenario must keep making the same calls.
"""

import asyncio
import re
from pathlib import Path

from planrail import Agent, ToolError, idempotency_key, tool
from planrail.testing import ScriptedModel, call

TASK = "Order rose and lily from the best supplier, and tell the florist."


def step(name, tool_name, after=(), **args):
    return {"id": name, "tool": tool_name, "args": args, "after": list(after)}


def findings(request):
    """An answer that is wrong if a result was lost or swapped on the way to the model."""
    text = " ".join(message.content for message in request.messages)
    return "Found " + ", ".join(sorted(set(re.findall(r"\w+-is-\w+", text)))) + "."


def turns(request, *replies):
    turn = sum(message.role == "assistant" for message in request.messages)
    return replies[turn] if turn < len(replies) else findings(request)


def react(request):
    quotes = [call("quote", item="rose"), call("quote", item="lily")]
    writes = [call("order", item="rose"), call("order", item="lily")]
    return turns(request, quotes, writes, call("notify", person="florist"), call("log_visit", person="florist"))


def parallel_plan(request):
    if request.purpose != "plan":
        return findings(request)
    steps = [step(item, "quote", item=item) for item in ("rose", "lily")]
    steps += [step(f"order_{item}", "order", [item], item=item) for item in ("rose", "lily")]
    return {"steps": [*steps, step("tell", "notify", ["order_rose", "order_lily"], person="florist")]}


def replanned(request):
    if request.purpose != "plan":
        return findings(request)
    if "[failed]" in request.messages[-1].content:
        return {"steps": [step("other", "quote", item="lily"), step("order_lily", "order", ["other"], item="lily")]}
    first = [step("order_rose", "order", item="rose"), step("best", "ask_supplier", ["order_rose"], item="lily")]
    return {"steps": [*first, step("late", "order", ["best"], item="lily")]}


def decomposed(request):
    if request.purpose == "split":
        subtasks = [{"id": item, "task": f"Buy {item} now"} for item in ("rose", "lily")]
        return {"subtasks": subtasks}
    if request.purpose == "answer":
        return findings(request)
    item = re.findall(r"Buy (\w+) now", " ".join(message.content for message in request.messages))[-1]
    if item == "lily":
        steps = [step("price", "quote", item=item), step("buy", "order", ["price"], item=item)]
        return {"steps": steps, "output": "{{price}}"}
    return turns(request, call("quote", item=item), call("order", item=item))


def nested(request):
    if request.purpose == "plan":
        inner = {"id": "inner", "strategy": "react", "description": "Have the buyer get lily"}
        return {"steps": [step("price", "quote", item="rose"), inner]}
    if request.purpose == "answer":
        return findings(request)
    if any(spec.name == "buyer" for spec in request.tools):
        return turns(request, call("buyer", task="Buy lily"))
    return turns(request, call("quote", item="lily"), call("order", item="lily"))


PROGRAMS = [
    'print(quote("rose"))',
    """order("rose")
price = quote("lily")
if "cheap" in price:
    order("lily")
notify("florist")
answer(f"Found {price}.")""",
]


def programs(request):
    """The second one reads after a write, so a kill may also come in the middle of its rehearsal."""
    return turns(request, *(f"```python run\n{source}\n```" for source in PROGRAMS))


def handoffs(request):
    """The desk hands over in the middle of a reply, and gets the conversation back."""
    if any(spec.name == "transfer_back" for spec in request.tools):
        return turns(request, call("quote", item="lily"), [call("order", item="lily"), call("transfer_back")])
    if "lily-is-cheap" in " ".join(message.content for message in request.messages):
        return turns(request, call("notify", person="florist"))
    return turns(request, [call("transfer_to_buyer"), call("order", item="rose")])


async def workflow(run, task):
    from planrail.strategies import plan

    async def tell(run):
        return await run.tool("notify", {"person": await run.record("person", lambda: "florist")})

    return (await run.parallel({"plan": lambda run: plan(run, task), "tell": tell}))["plan"]


SCENARIOS = {
    "react": ("react", react),
    "parallel-plan": ("plan", parallel_plan),
    "replanned": ("plan", replanned),
    "decomposed": ("decompose", decomposed),
    "nested": (workflow, nested),
    "programs": ("auto", programs),
    "handoffs": ("auto", handoffs),
}


class Shop:
    def __init__(self, scenario, journal, ledger):
        self._ledger = Path(ledger)
        self._ledger.touch()
        strategy, self._script = SCENARIOS[scenario]
        tools = [
            tool(self.quote, effect="read"),
            tool(self.ask_supplier, effect="read"),
            tool(self.order, effect="write"),
            tool(self.notify, effect="write", idempotent=True),
            self.log_visit,
        ]
        buyer = Agent(tools=tools, strategy="react", name="buyer", model=ScriptedModel(self._reply))
        team = {"tools": tools, "handoffs": [buyer]} if scenario == "handoffs" else {"tools": [*tools, buyer]}
        self.agent = Agent(ScriptedModel(self._reply), strategy=strategy, journal=journal, **team)

    def entries(self):
        return [tuple(line.split()) for line in self._ledger.read_text().splitlines()]

    def _write_down(self, *words):
        with self._ledger.open("a") as ledger:
            ledger.write(" ".join(words) + "\n")

    async def _reply(self, request):
        await asyncio.sleep(0)
        self._write_down("model", request.purpose)
        return self._script(request)

    async def ask(self, question):
        """Approves everything, and settles an unknown outcome by looking in the ledger."""
        self._write_down("ask", question.kind)
        if question.kind != "outcome":
            return True
        return "done" if (question.data["tool"], *question.data["args"].values()) in self.entries() else "retry"

    async def quote(self, item: str) -> str:
        """Get a flower's price."""
        await asyncio.sleep(0.002 if item == "rose" else 0)
        self._write_down("quote", item)
        return f"{item}-is-{'dear' if item == 'rose' else 'cheap'}"

    async def ask_supplier(self, item: str) -> str:
        """Ask the best supplier."""
        self._write_down("ask_supplier", item)
        raise ToolError("The supplier has closed.", code="not_found")

    async def order(self, item: str) -> str:
        """Order a flower."""
        self._write_down("order", item)
        return "ordered"

    async def notify(self, person: str) -> str:
        """Send a notice."""
        self._write_down("notify", person, idempotency_key())
        return "sent"

    async def log_visit(self, person: str) -> str:
        """Note a visit."""
        self._write_down("log_visit", person)
        return "noted"
