"""Hold the journal and the fleet to their targets. Starts its own servers, and exits 0 only if every target holds."""

import argparse
import json
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

if not __package__:  # Run as a file. This folder's modules must not shadow others of the same name.
    sys.path[0] = str(Path(__file__).resolve().parents[1])

from benchmarks.fleet_rig import chaos, crowd, growth, search
from benchmarks.fleet_rig.services import missing

Targets = Iterator[tuple[str, bool]]


def show(part: str, row: dict[str, Any]) -> dict[str, Any]:
    print(json.dumps({"part": part, **row}), flush=True)
    return row


def check_growth(options: argparse.Namespace) -> Targets:
    short, long = (show("growth", row) for row in growth.measure_lengths())
    yield "200 turns with 1 KB results take at most 1 MB", short["bytes"] <= 1_000_000
    yield "ten times the turns take at most 12 times the bytes", long["bytes"] <= 12 * short["bytes"]
    yield "ten times the turns take at most 15 times as long to resume", long["resume_ms"] <= 15 * short["resume_ms"]


def check_listing(options: argparse.Namespace) -> Targets:
    for row in growth.measure_listing(100_000):
        show("listing", row)
        yield f"listing among 100,000 runs takes under 50 ms on {row['database']}", row["slowest_listing_ms"] < 50


def check_search(options: argparse.Namespace) -> Targets:
    for row in search.measure(100_000):
        database = show("search", row)["database"]
        yield f"each search among 100,000 runs takes under 0.2 s on {database}", max(row["search_ms"].values()) < 200
        yield "indexing a 50 MB result holds up no append for a second", row["longest_append_ms"] < 1000


def check_crowd(options: argparse.Namespace) -> Targets:
    row = show("crowd", crowd.measure(1000))
    yield "one process holds 1,000 runs at once and completes them", row["all_at_once"] and row["completed"] == 1000
    yield "it stays under 300 MB", row["peak_mb"] < 300


def check_chaos(options: argparse.Namespace) -> Targets:
    row = show("chaos", chaos.measure(options.runs))
    yield "the faults met runs at work", row["takeovers"] > 0 and row["running_at_postgres_crash"] > 0
    yield f"none of {options.runs} runs is lost", row["lost"] == 0
    yield "no write is repeated without a decision", row["undecided_repeats"] == 0


PARTS = {
    "growth": check_growth,
    "listing": check_listing,
    "search": check_search,
    "crowd": check_crowd,
    "chaos": check_chaos,
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; all of them by default")
    parser.add_argument("--runs", type=int, default=500, help="chaos: how many runs to submit")
    options = parser.parse_args()
    parts = options.parts or list(PARTS)
    if set(parts) - set(PARTS) or options.runs < 1:
        parser.error(f"choose parts from {', '.join(PARTS)}, and at least 1 run")
    if {"listing", "search", "chaos"} & set(parts) and (reason := missing("initdb", "postgres", "temporal")):
        parser.error(reason)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that its servers and workers are stopped.
    held = True
    for part in parts:
        for target, holds in PARTS[part](options):
            print(f"{'holds' if holds else 'FAILS'}: {target}", flush=True)
            held = held and holds
    return 0 if held else 1


if __name__ == "__main__":
    sys.exit(main())
