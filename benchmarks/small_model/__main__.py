"""`python -m benchmarks.small_model [PART ...]`. It measures only the rows that the results do not hold yet."""

import argparse
import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

from benchmarks import rows
from benchmarks.environments import CACHE, SHARED
from benchmarks.small_model import ablations, errands, gsm8k, tables
from benchmarks.small_model.replies import RememberingModel
from benchmarks.tasks import ERRANDS, load_set
from planrail.models.local import engine, find_weights
from planrail.models.local.weights import FALLBACK

HERE = Path(__file__).parent
SETS = {name: HERE / f"{name}.py" for name in tables.SETS} | {"errands": ERRANDS}
PARTS = [*SETS, "ablation", "gsm8k"]
_SUMMED = ("solved", "solved_without_working", "wrong_writes", "repeated_writes", "input_tokens", "output_tokens")

Job = Callable[[], Awaitable[rows.Row]]


async def fill(file: Path, label: rows.Row, jobs: dict[Any, Job], at_once: int = 1) -> None:
    """Run the jobs whose task has no row under this label yet, and print the label's totals."""

    def measured() -> Iterable[rows.Row]:
        return {row["task"]: row for row in rows.read(file) if label.items() <= row.items()}.values()

    async def work() -> None:
        for job in pending:
            rows.append(file, label | await job())

    done = {row["task"] for row in measured()}
    pending = (job for task, job in jobs.items() if task not in done)
    await asyncio.gather(*(work() for _ in range(at_once)))
    totals: Counter[str] = Counter()
    for row in measured():
        totals.update({"tasks": 1, **{name: int(row[name]) for name in _SUMMED if name in row}})
    print(*label.values(), dict(totals), flush=True)


def errand_jobs(name: str, model: RememberingModel, variant: str = "") -> dict[int, Job]:
    task_set = load_set(SETS[name])

    async def job(number: int) -> rows.Row:
        figures, transcript = await errands.attempt(task_set, number, model)
        rows.append(CACHE / "planrail-transcripts.jsonl", {"set": name, "without": variant, **figures, **transcript})
        return figures

    return {number: partial(job, number) for number in range(len(task_set.TASKS))}


async def measure(part: str, model: RememberingModel, options: argparse.Namespace) -> None:
    results = options.results
    if not SETS.get(part, SHARED).exists():
        print(f"{part}: skipped, because {SHARED} is absent")
    elif part in SETS:
        await fill(results / "tasks.jsonl", {"product": "planrail", "set": part}, errand_jobs(part, model))
    elif part == "ablation":
        for mechanism in options.without or ablations.SWITCHES:
            with ablations.without(mechanism):
                sample = dict(list(errand_jobs(options.on, model, mechanism).items())[:: options.every])
                await fill(results / "ablation.jsonl", {"without": mechanism, "set": options.on}, sample)
    else:
        chosen = gsm8k.questions(SHARED / "data" / "plans.jsonl", options.questions)
        for way in gsm8k.WAYS:
            jobs: dict[str, Job] = {each["id"]: partial(gsm8k.attempt, way, each, model) for each in chosen}
            await fill(results / "gsm8k.jsonl", {"way": way}, jobs, gsm8k.AT_ONCE)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.small_model", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--gguf", help=f"the model's file; by default {FALLBACK}, converted")
    parser.add_argument("--results", type=Path, default=CACHE / "results", help="the folder for the result files")
    parser.add_argument("--questions", type=int, default=100, help="how many GSM8K questions, from the first")
    parser.add_argument("--without", action="append", choices=ablations.SWITCHES, help="ablate only this mechanism")
    parser.add_argument("--on", choices=SETS, default="errands", help="the set to ablate on")
    parser.add_argument("--every", type=int, default=1, metavar="N", help="ablate on every Nth task")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"unknown part {unknown.pop()!r}; choose from {', '.join(PARTS)}")
    source = options.gguf or str(find_weights(FALLBACK))
    for part in options.parts or PARTS:
        slots = gsm8k.AT_ONCE if part == "gsm8k" else 1
        with patch.object(engine, "SLOTS", slots):
            asyncio.run(measure(part, RememberingModel(source, CACHE / "planrail-replies.jsonl", slots), options))


if __name__ == "__main__":
    main()
