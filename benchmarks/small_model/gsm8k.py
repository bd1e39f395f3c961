"""GSM8K questions, planned by the model and computed by the runtime, beside the same model working in words."""

import math
import re
from pathlib import Path

from benchmarks import rows
from benchmarks.small_model.replies import Meter, RememberingModel
from planrail import Agent
from planrail.strategies.lines.notation import MAX_TOKENS
from planrail.strategies.lines.prompt import PROBLEMS
from planrail.types.messages import Message, ModelRequest

AT_ONCE = 4
"""Questions that the model works on together, which is quicker than one by one."""
IN_WORDS = [
    "The crew has 80 * 0.15 = 12 seats, which leaves 80 - 12 = 68. Of those 68 / 4 = 17 are sold, "
    "so 68 - 17 = 51 are free.\nThe answer is 51.",
    "Mara swims 2 * 12 = 24 laps and Teo swims 24 - 5 = 19. Together they swim 12 + 24 + 19 = 55 a day, "
    "and 55 * 7 = 385 in a week.\nThe answer is 385.",
    "The maps cost 3 * 4 = $12, and with the compass 12 + 9 = $21. She gets 30 - 21 = $9 back, "
    "which is 9 / 30 * 100 = 30%.\nThe answer is 30.",
]
"""The planner's three examples, so that both ways have the same help."""


def questions(file: Path, count: int) -> list[rows.Row]:
    return [row for row in rows.read(file) if row["source"] == "gsm8k"][:count]


async def planned(question: rows.Row, model: RememberingModel) -> rows.Row:
    meter = Meter(model)
    result = await Agent(meter, strategy="solve", journal=":memory:").run(question["question"])
    headline = str(result.output or "").partition("\n\n- ")[0] if result.status == "completed" else ""
    return _row(question, headline, result.usage.model_calls, result.usage.output_tokens)


async def direct(question: rows.Row, model: RememberingModel) -> rows.Row:
    messages = [Message("system", "Solve each problem step by step, and end with the answer.")]
    for (problem, _), working in zip(PROBLEMS, IN_WORDS, strict=True):
        messages += [Message("user", problem), Message("assistant", working)]
    messages.append(Message("user", question["question"]))
    reply = await Meter(model).complete(ModelRequest(messages=messages, max_tokens=MAX_TOKENS))
    return _row(question, reply.message.content, 1, reply.output_tokens or 0) | {"cut_off": reply.truncated}


def _row(question: rows.Row, answer: str, model_calls: int, output_tokens: int) -> rows.Row:
    """The last number of the answer is the one that counts."""
    numbers = re.findall(r"-?\d+(?:\.\d+)?", answer.replace(",", ""))
    solved = bool(numbers) and math.isclose(float(numbers[-1]), question["answer"], abs_tol=1e-6)
    return {"task": question["id"], "solved": solved, "model_calls": model_calls, "output_tokens": output_tokens}
