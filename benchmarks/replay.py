"""Whether the default guards and limits let real, sound runs through, and notice an invented value in them.

Run `python benchmarks/replay.py`. It needs `../shared` and no model. The exit status is 1 if a target is missed.
"""

import argparse
import asyncio
import hashlib
import json
import runpy
import sys
from pathlib import Path
from statistics import fmean
from typing import Any

Row = dict[str, Any]

SHARED = Path(__file__).resolve().parents[2] / "shared"
REAL_MODELS = ("tau2", "livemcp", "swe")
"""The other sources are reference dialogues, which people wrote."""
TARGETS = {
    "unhindered": ("Unhindered", 0.95),
    "quiet": ("With no finding or mark either", 0.75),
    "no call lost": ("No call lost and no run cut", 1.0),
    "invented identifier noticed": ("Invented identifier noticed", 0.95),
    "invented figure noticed": ("Invented figure noticed", 0.90),
}


def is_held_back(name: str) -> bool:
    """The third of the runs whose first score is published."""
    return hashlib.sha256(name.encode()).digest()[0] % 3 == 0


def load_runs() -> list[Row]:
    paths = sorted((SHARED / "data" / "runs").glob("*.jsonl"))
    return [json.loads(line) for path in paths for line in path.read_bytes().splitlines()]


def scores(outcomes: list[Row], measure: str) -> list[bool]:
    return [each["scores"][measure] for each in outcomes if measure in each["scores"]]


def print_table(groups: dict[str, list[Row]]) -> None:
    print(f"| | {' | '.join(groups)} | Target |\n|{' --- |' * (len(groups) + 2)}")
    for measure, (title, target) in TARGETS.items():
        counts = [scores(outcomes, measure) for outcomes in groups.values()]
        cells = [f"{sum(met)}/{len(met)} ({sum(met) / len(met):.0%})" if met else "–" for met in counts]
        print(f"| {title} | {' | '.join(cells)} | {target:.0%} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--held-back", action="store_true", help="replay only the third that was set aside")
    parser.add_argument("--details", type=Path, help="write each intervention here, a line for each run")
    options = parser.parse_args()
    harness = SHARED / "bench" / "replay_runs.py"
    if not harness.is_file():
        print("Skipped: ../shared is absent.")
        return 0
    runs = [run for run in load_runs() if is_held_back(run["id"]) or not options.held_back]
    outcomes = asyncio.run(runpy.run_path(str(harness))["judge_all"](runs))
    real = [each for each in outcomes if each["source"].startswith(REAL_MODELS)]
    sources = {f"`{name}`": [each for each in real if each["source"].startswith(name)] for name in REAL_MODELS}
    print_table(
        {"Real models": real, **sources, "Reference dialogues": [each for each in outcomes if each not in real]}
    )
    if options.details:
        lines = (json.dumps(each, ensure_ascii=False) + "\n" for each in outcomes)
        options.details.write_text("".join(lines), encoding="utf-8")
    missed = [title.lower() for name, (title, target) in TARGETS.items() if fmean(scores(real, name)) < target]
    print(f"\nTargets missed: {', '.join(missed)}." if missed else "\nAll targets are met.")
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
