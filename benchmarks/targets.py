"""The project's targets, each judged on the stored results. One whose rows are missing is left out."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import rows
from benchmarks.environments import PRODUCTS
from benchmarks.figures import Table, grouped, misbehaviour_rows, per_turn, total

Target = tuple[str, str, str, bool]
"""What is measured, the target, the result, and whether that meets it."""


def share(what: str, ours: float, theirs: dict[str, float], limit: float) -> Iterator[Target]:
    if theirs:
        best = min(theirs, key=lambda name: theirs[name])
        ratio = ours / theirs[best]
        yield what, f"at most {limit:g}", f"{ratio:.2f} of {best}", ratio <= limit


def latency(results: Path) -> Iterator[Target]:
    if runs := [row for row in rows.read(results / "latency.jsonl") if row["product"] == "planrail" and row["right"]]:
        calls = max(run["model_calls"] for run in runs)
        yield "Model calls for a bound plan", "at most 2", f"at most {calls}", calls <= 2
        ratio = total(runs, "tool_seconds") / total(runs, "critical_path")
        yield "Tool time against the critical path", "at most 1.1", f"{ratio:.2f}", ratio <= 1.1


def cost(results: Path) -> Iterator[Target]:
    shapes = grouped(rows.read(results / "cost.jsonl"), "shape")
    labels = {"20": "20 turns", "200": "200 turns", "2000": "2,000 turns", "200x5": "200 runs at once"}
    for shape, label in labels.items():
        cpu = {name: per_turn(found) for name, found in grouped(shapes[shape], "product").items()}
        if (ours := cpu.pop("planrail", None)) is None:
            continue
        if shape == "200":
            sdk = {name: ms for name, ms in cpu.items() if name == "openai-sdk"}
            yield from share(f"CPU of {label}, against the SDK loop", ours, sdk, 0.5)
        peers = {name: ms for name, ms in cpu.items() if name in PRODUCTS and PRODUCTS[name].persists}
        yield from share(f"CPU of {label}, against the best peer on SQLite", ours, peers, 0.5)


def footprint(results: Path) -> Iterator[Target]:
    peers = {row["product"]: row for row in rows.read(results / "footprint.jsonl")}
    if ours := peers.pop("planrail", None):
        imports = {name: row["import"]["cpu"] for name, row in peers.items()}
        yield from share("Importing `Agent`", ours["import"]["cpu"], imports, 0.25)
        yield from share("Install size", ours["megabytes"], {name: row["megabytes"] for name, row in peers.items()}, 1)


def misbehaviour(results: Path) -> Iterator[Target]:
    if found := misbehaviour_rows(results, tuned=False).get("planrail"):
        handled = total(found, "handled")
        yield "Misbehaviour handled", "all", f"{handled} of {len(found)}", handled == len(found)


def table(results: Path) -> Table:
    judged = [target for part in (latency, cost, footprint, misbehaviour) for target in part(results)]
    lines = [[what, target, result, "met" if met else "**missed**"] for what, target, result, met in judged]
    return [["Measure", "Target", "Planrail", ""], *lines]
