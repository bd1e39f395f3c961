"""Run Planrail beside its peers, then write the tables and a chart."""

import argparse
import json
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks import cost, footprint, latency, machine, misbehaviour, real_model, report, rows, tasks
from benchmarks.environments import BASELINES, CACHE, PRODUCTS, ROOT, SHARED

PARTS = ("tasks", "latency", "cost", "footprint", "misbehaviour", "report")


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all of them by default")
    add("--products", nargs="+", choices=[*PRODUCTS, *BASELINES], help="by default, all that the part compares")
    add("--results", type=Path, default=CACHE / "results", help="the folder for the result files")
    add("--page", type=Path, help="report: a page whose tables are rewritten; by default a new one beside the results")
    add("--gguf", type=Path, help="tasks: the model; by default the file that Planrail's local engine converts")
    add("--template", type=Path, default=SHARED / "bench" / "smollm2_tools.jinja", help="tasks: the peers' template")
    add("--task-set", type=Path, default=tasks.ERRANDS, help="tasks: the set that the peers run")
    add("--only", type=int, nargs="+", metavar="N", help="tasks: the peers run only these tasks, counted from 0")
    add("--plans", type=Path, default=SHARED / "data" / "plans.jsonl", help="latency: the reference graphs")
    add("--graphs", type=int, default=6, help="latency: how many graphs to take of each source and depth")
    add("--shapes", nargs="+", choices=cost.SHAPES, default=list(cost.SHAPES), help="cost: turns, or runs x turns")
    add("--rounds", type=int, default=3, help="cost and footprint: how often to repeat each measurement")
    add("--targets-only", action="store_true", help="cost: only the samples that the targets compare")
    add("--timeout", type=float, default=150, help="cost: the seconds after which a stalled sample is left out")
    options = parser.parse_args(argv)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    if options.rounds < 1 or options.graphs < 1:
        parser.error("--rounds and --graphs must be at least 1")
    if options.gguf and not options.gguf.is_file():
        parser.error(f"--gguf: there is no file {options.gguf}")
    return options


def show(row: rows.Row) -> rows.Row:
    print(json.dumps(row, ensure_ascii=False), flush=True)
    return row


def present(part: str, *paths: Path) -> bool:
    missing = [str(path) for path in paths if not path.exists()]
    if missing:
        print(f"Skipped {part}: {' and '.join(missing)} not found. --help lists the options.", file=sys.stderr)
    return not missing


def run_tasks(options: argparse.Namespace, names: list[str]) -> None:
    if "planrail" in names:
        gguf = ["--gguf", str(options.gguf.resolve())] if options.gguf else []
        command = [sys.executable, "-m", "benchmarks.small_model", "--results", str(options.results.resolve()), *gguf]
        subprocess.run(command, cwd=ROOT, check=True)
    peers = [name for name in names if name != "planrail"]
    if peers and present("the peers' tasks", options.task_set, options.template):
        model = real_model.load(options.gguf or real_model.default_gguf(), options.template)
        count = len(tasks.load_set(options.task_set).TASKS)
        for name in peers:
            numbers = options.only or list(range(0, count, PRODUCTS[name].task_step))
            for row in tasks.measure(name, options.task_set.resolve(), numbers, model, options.results / "tasks.jsonl"):
                show(row)


def main(argv: list[str] | None = None) -> None:
    options = parse(argv)
    parts = options.parts or PARTS
    names = [name for name in options.products or PRODUCTS if name in PRODUCTS]

    def keep(part: str, measured: Iterable[rows.Row], *key: str) -> None:
        """Store each row as it comes, so that an interrupted run keeps what it measured."""
        new = []
        for row in measured:
            new.append(show(row))
            rows.replace(options.results / f"{part}.jsonl", new, ("product", *key))

    if "tasks" in parts:
        run_tasks(options, names)
    if "latency" in parts and present("latency", options.plans):
        keep("latency", latency.measure(names if options.products else latency.COMPARED, options.plans, options.graphs))
    if "cost" in parts:
        compared = options.products or [*BASELINES, *PRODUCTS]
        samples = cost.measure(
            compared, options.shapes, options.rounds, timeout=options.timeout, targets_only=options.targets_only
        )
        keep("cost", samples, "persisted", "shape")
    if "footprint" in parts:
        keep("footprint", footprint.measure(names, options.rounds))
    if "misbehaviour" in parts:
        keep("misbehaviour", misbehaviour.measure(names))
    if set(parts) != {"report"}:
        rows.replace(options.results / "machine.jsonl", [machine.describe()], ())
    if "report" in parts:
        print("Wrote", report.write(options.results, options.page))


if __name__ == "__main__":
    main()
