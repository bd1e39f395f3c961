"""The report's tables on Planrail with the small model."""

from collections import defaultdict
from pathlib import Path

from benchmarks import rows
from benchmarks.figures import Table, task_rows, total

SETS = ("held_out", "errands", "clinic", "depot", "hotel", "garage", "printer")


def _by(field: str, file: Path) -> dict[str, list[rows.Row]]:
    groups = defaultdict(list)
    for row in rows.read(file):
        groups[row[field]].append(row)
    return groups


def sets(results: Path) -> Table:
    writes = ["Wrong writes", "Repeated writes"]
    table: Table = [["Set", "Solved", "Without the working", *writes, "Calls a task", "Tokens a solved task"]]
    for name in SETS:
        if found := task_rows(results, name).get("planrail"):
            solved = total(found, "solved")
            counts = [total(found, field) for field in ("solved_without_working", "wrong_writes", "repeated_writes")]
            calls = f"{total(found, 'model_calls') / len(found):.1f}"
            tokens = f"{total(found, 'input_tokens', 'output_tokens') / solved:,.0f}" if solved else "none solved"
            table.append([f"`{name}`", f"{solved} of {len(found)}", *counts, calls, tokens])
    return table


def ablation(results: Path) -> Table:
    whole = [row for row in rows.read(results / "tasks.jsonl") if row["product"] == "planrail"]
    table: Table = [["Switched off", "Set", "Solved", "With it", "Wrong writes", "Model calls", "With it"]]
    for mechanism, ablated in _by("without", results / "ablation.jsonl").items():
        for name in SETS:
            if found := [row for row in ablated if row["set"] == name]:
                tasks = {row["task"] for row in found}
                same = [row for row in whole if row["set"] == name and row["task"] in tasks]
                solved = (
                    f"{total(found, 'solved_without_working')} of {len(found)}",
                    total(same, "solved_without_working"),
                )
                calls = total(found, "model_calls"), total(same, "model_calls")
                table.append([f"`{mechanism}`", f"`{name}`", *solved, total(found, "wrong_writes"), *calls])
    return table


def gsm8k(results: Path) -> Table:
    table: Table = [["Way", "Right", "Wrong, with no warning", "Calls a question", "Output tokens a question"]]
    for way, found in _by("way", results / "gsm8k.jsonl").items():
        silent = sum(not (row["solved"] or row["warned"]) for row in found)
        means = f"{total(found, 'model_calls') / len(found):.1f}", f"{total(found, 'output_tokens') / len(found):.0f}"
        table.append([f"`{way}`", f"{total(found, 'solved')} of {len(found)}", silent, *means])
    return table
