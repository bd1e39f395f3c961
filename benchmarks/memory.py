"""What a run costs and is shown when its user has many memories, and when only others have.

python -m benchmarks.memory [--size 10000] [--journal URL]
"""

import argparse
import asyncio
import random
import tempfile
import time
from collections.abc import Awaitable
from typing import Any

from planrail import Agent, Limits, Run
from planrail.testing import ScriptedModel

_RUNS = 50
_LETTERS = "bcdfghklmnprstvz"
_CHARACTERS = "赵钱孙李周吴郑王冯陈蒋沈韩杨朱秦许何吕张孔曹严华金魏陶姜"


def _cases(size: int) -> list[tuple[str, str]]:
    """Each memory with a request about it. Half are Chinese, and all of a language are worded alike."""
    draw = random.Random(1)
    cases = {}
    while len(cases) < size:
        name = "".join(draw.choice(_LETTERS) + draw.choice("aeiou") for _ in range(3)).title()
        cases[f"Where do the user's invoices for {name} go?"] = f"The user sends invoices for {name} to the office."
        name = "".join(draw.sample(_CHARACTERS, 3))
        cases[f"{name}的发票寄到哪里？"] = f"用户把{name}的发票寄到办公室。"
    return [(memory, request) for request, memory in cases.items()][:size]


async def _cpu_ms(work: Awaitable[Any]) -> float:
    began = time.process_time()
    await work
    return 1000 * (time.process_time() - began)


async def measure(size: int, journal: str) -> None:
    model = ScriptedModel(lambda request: "Done.")
    agent = Agent(model, memory=True, journal=journal, limits=Limits(tool_calls=None, seconds=None))

    async def save(cases: list[tuple[str, str]], user: str) -> None:
        for start in range(0, len(cases), 100):

            async def workflow(run: Run, task: str, batch: list[tuple[str, str]] = cases[start : start + 100]) -> None:
                for memory, _ in batch:
                    await run.tool("remember", {"text": memory})

            await agent.replace(strategy=workflow).run("Take notes.", user=user)

    async def ask(label: str, cases: list[tuple[str, str]], user: str) -> None:
        asked = random.Random(2).choices(cases, k=_RUNS)
        model.requests.clear()
        spent = sum([await _cpu_ms(agent.run(request, user=user)) for _, request in asked])
        prompts = [request.messages[-1].content for request in model.requests]
        found = sum(memory in prompt for (memory, _), prompt in zip(asked, prompts, strict=True))
        longest = max(len(prompt.encode()) for prompt in prompts)
        print(f"{label}: {spent / _RUNS:.1f} ms a run, {found} of {_RUNS} found, at most {longest:,} bytes")

    few = _cases(10)
    many = _cases(size)
    await save(few, "few")
    await ask("10 memories, to warm up", few, "few")
    await ask("10 memories", few, "few")
    print(f"saving: {await _cpu_ms(save(many, 'many')) / size:.1f} ms each")
    await ask(f"10 memories, and {size:,} of another user", few, "few")
    await ask(f"{size:,} memories", many, "many")
    ids = [each.id for each in await agent.journal.memories(user="many")]
    print(f"deleting one: {await _cpu_ms(agent.journal.forget(ids[-1:])):,.0f} ms")
    print(f"deleting all: {await _cpu_ms(agent.journal.forget(ids)):,.0f} ms")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--size", type=int, default=10_000)
    parser.add_argument("--journal", help="an empty one; by default a temporary SQLite file")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(options.size, options.journal or f"{folder}/runs.db"))


if __name__ == "__main__":
    main()
