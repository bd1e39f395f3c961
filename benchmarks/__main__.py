"""Run Planrail beside its peers, then write the tables and a chart."""

import argparse
import json
import sys
from collections.abc import Iterable
from pathlib import Path

from benchmarks import cost, footprint, latency, machine, misbehaviour, report, rows
from benchmarks.environments import BASELINES, CACHE, PRODUCTS, SHARED

PARTS = ("latency", "cost", "footprint", "misbehaviour", "report")


def parse(argv: list[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all of them by default")
    add("--products", nargs="+", choices=[*PRODUCTS, *BASELINES], help="by default, all that the part compares")
    add("--results", type=Path, default=CACHE / "results", help="the folder for the result files")
    add("--page", type=Path, help="report: a page whose tables are rewritten; by default a new one beside the results")
    add("--plans", type=Path, default=SHARED / "data" / "plans.jsonl", help="latency: the reference graphs")
    add("--graphs", type=int, default=6, help="latency: how many graphs to take of each source and depth")
    add("--shapes", nargs="+", choices=cost.SHAPES, default=list(cost.SHAPES), help="cost: turns, or runs x turns")
    add("--rounds", type=int, default=3, help="cost and footprint: how often to repeat each measurement")
    add("--timeout", type=float, default=300, help="cost: the seconds after which a stalled sample is left out")
    options = parser.parse_args(argv)
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no part is named {', '.join(sorted(unknown))}; choose from {', '.join(PARTS)}")
    if options.rounds < 1 or options.graphs < 1:
        parser.error("--rounds and --graphs must be at least 1")
    return options


def show(row: rows.Row) -> rows.Row:
    print(json.dumps(row, ensure_ascii=False), flush=True)
    return row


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

    if "latency" in parts and not options.plans.exists():
        print(f"Skipped latency: {options.plans} not found. --plans names another file.", file=sys.stderr)
    elif "latency" in parts:
        keep("latency", latency.measure(names if options.products else latency.COMPARED, options.plans, options.graphs))
    if "cost" in parts:
        compared = options.products or cost.COMPARED
        keep("cost", cost.measure(compared, options.shapes, options.rounds, timeout=options.timeout), "shape")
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
