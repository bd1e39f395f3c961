"""GSM8K questions: the model's own answer, beside the same reply read as a plan and computed by the runtime."""

import math
import re
from pathlib import Path

from benchmarks import rows
from benchmarks.small_model.replies import Meter, RememberingModel
from planrail import Agent

AT_ONCE = 4
"""Questions that the model works on together, which is quicker than one by one."""
WAYS = ("solve", "auto", "direct")


def questions(file: Path, count: int) -> list[rows.Row]:
    return [row for row in rows.read(file) if row["source"] == "gsm8k"][:count]


async def attempt(way: str, question: rows.Row, model: RememberingModel) -> rows.Row:
    """`direct` takes the first reply that `solve` gets, as it stands. The other ways are strategies."""
    meter = Meter(model)
    agent = Agent(meter, strategy="solve" if way == "direct" else way, journal=":memory:")
    result = await agent.run(question["question"])
    replies = meter.replies[:1] if way == "direct" else meter.replies
    answer = replies[0].message.content if way == "direct" else result.output if result.status == "completed" else ""
    return {
        "task": question["id"],
        "solved": _ends_with(str(answer).partition("\n\n- ")[0], question["answer"]),
        "warned": way != "direct" and (result.status != "completed" or bool(result.findings)),
        "model_calls": len(replies),
        "output_tokens": sum(reply.output_tokens or 0 for reply in replies),
    }


def _ends_with(answer: str, right: float) -> bool:
    """The last number of an answer is the one that counts."""
    numbers = re.findall(r"-?\d+(?:\.\d+)?", answer.replace(",", ""))
    return bool(numbers) and math.isclose(float(numbers[-1]), right, abs_tol=1e-6)
