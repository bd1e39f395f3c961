"""Run sets of tasks on a real small model, and print their totals. It goes on from the last finished task."""

import argparse
import asyncio
import sys
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import rows
from benchmarks.environments import CACHE, SHARED
from benchmarks.small_model import ours, peer, task_sets
from planrail.models.local import find_weights

Attempt = Callable[[str, int], tuple[rows.Row, rows.Row]]


def runner(product: str, model: str) -> Attempt:
    if product == "pydantic-ai":
        return partial(peer.attempt, model=peer.load_model(find_weights(model)))
    remembering = ours.RememberingModel(model)
    return lambda name, number: asyncio.run(ours.attempt(name, number, remembering))


def measure(label: rows.Row, attempt: Attempt, file: Path) -> None:
    done = {row["task"] for row in rows.read(file) if label.items() <= row.items()}
    for number in range(len(task_sets.load(label["set"]).TASKS)):
        if number not in done:
            figures, transcript = attempt(label["set"], number)
            rows.append(file, label | {"task": number} | figures)
            rows.append(CACHE / "transcripts.jsonl", label | {"task": number} | figures | transcript)


def table(file: Path) -> str:
    groups = defaultdict(list)
    for row in rows.read(file):
        groups[row["set"], row["product"], row["model"].rpartition("/")[2]].append(row)
    head = ["Set", "Product", "Model", "Solved", "Wrong, with no warning", "Wrong writes", "Repeated", "Calls a task"]
    lines = [head, ["---"] * len(head)]
    for label, found in sorted(groups.items()):
        fields = ("solved", "silently_wrong", "wrong_writes", "repeated_writes", "model_calls")
        solved, *counts, calls = (sum(row[field] for row in found) for field in fields)
        lines.append([*label, f"{solved} of {len(found)}", *map(str, counts), f"{calls / len(found):.1f}"])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.small_model", description=__doc__)
    parser.add_argument("--sets", nargs="*", choices=task_sets.WORLDS, default=list(task_sets.WORLDS))
    parser.add_argument("--product", choices=["planrail", "pydantic-ai"], default="planrail")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM3-3B", help="a hub repository, a folder or a GGUF file")
    parser.add_argument("--results", type=Path, default=CACHE / "results", help="the folder for tasks.jsonl")
    options = parser.parse_args()
    file = options.results / "tasks.jsonl"
    if options.sets and not SHARED.exists():
        sys.exit(f"Skipped: the sets' judge is read from {SHARED}, which is absent.")
    attempt = runner(options.product, options.model) if options.sets else None
    for name in options.sets:
        measure({"product": options.product, "model": options.model, "set": name}, attempt, file)
    print(table(file))


if __name__ == "__main__":
    main()
