"""The project's targets, each judged on the stored results. One whose rows are missing is left out."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks import rows
from benchmarks.cost import SDK_SHAPE
from benchmarks.figures import Table, grouped, misbehaviour_rows, per_turn, task_rows, total

Target = tuple[str, str, str, bool]
"""What is measured, the target, the result, and whether that meets it."""


def share(what: str, ours: float, theirs: dict[str, float], limit: float) -> Iterator[Target]:
    if theirs:
        best = min(theirs, key=lambda name: theirs[name])
        ratio = ours / theirs[best]
        yield what, f"at most {limit:g}", f"{ratio:.2f} of {best}", ratio <= limit


def errands(results: Path) -> Iterator[Target]:
    products = task_rows(results, "errands")
    if not (ours := products.pop("planrail", [])) or not (solved := total(ours, "solved")):
        return
    yield "Errands solved", "at least 28 of 34", f"{solved} of {len(ours)}", solved >= 28
    stray = total(ours, "wrong_writes", "repeated_writes")
    yield "Wrong or repeated writes in them", "none", str(stray), stray == 0
    peers = {name: found for name, found in products.items() if len(found) == len(ours) and total(found, "solved")}
    if peers:
        best = max(peers, key=lambda name: total(peers[name], "solved"))
        times = solved / total(peers[best], "solved")
        yield (
            "Solved, against the best peer that ran them all",
            "at least 2 times",
            f"{times:.1f} times {best}",
            times >= 2,
        )
    tokens = {n: total(r, "input_tokens", "output_tokens") / total(r, "solved") for n, r in peers.items()}
    yield from share("Tokens a solved errand", total(ours, "input_tokens", "output_tokens") / solved, tokens, 0.2)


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
        cpu = {key: per_turn(found) for key, found in grouped(shapes[shape], "product", "persisted").items()}
        if (ours := cpu.pop(("planrail", True), None)) is None:
            continue
        if shape == SDK_SHAPE:
            sdk = {name: ms for (name, _), ms in cpu.items() if name == "openai-sdk"}
            yield from share(f"CPU of {label}, against the SDK loop", ours, sdk, 0.5)
        kept = {name: ms for (name, persisted), ms in cpu.items() if persisted}
        yield from share(f"CPU of {label}, against the best peer on SQLite", ours, kept, 0.5)


def footprint(results: Path) -> Iterator[Target]:
    peers = {row["product"]: row for row in rows.read(results / "footprint.jsonl")}
    if ours := peers.pop("planrail", None):
        imports = {name: row["import"]["cpu"] for name, row in peers.items()}
        yield from share("Importing `Agent`", ours["import"]["cpu"], imports, 0.25)
        yield from share("`planrail --help`", ours["help"]["cpu"], imports, 0.25)
        yield from share("Install size", ours["megabytes"], {name: row["megabytes"] for name, row in peers.items()}, 1)


def misbehaviour(results: Path) -> Iterator[Target]:
    if found := misbehaviour_rows(results, tuned=False).get("planrail"):
        handled = total(found, "handled")
        yield "Misbehaviour handled", "all", f"{handled} of {len(found)}", handled == len(found)


def table(results: Path) -> Table:
    judged = [target for part in (errands, latency, cost, footprint, misbehaviour) for target in part(results)]
    lines = [[what, target, result, "met" if met else "**missed**"] for what, target, result, met in judged]
    return [["Measure", "Target", "Planrail", ""], *lines]
