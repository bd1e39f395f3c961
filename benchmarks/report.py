"""Rewrites a page's tables, each between `<!-- table: NAME -->` and `<!-- end -->`, and the chart beside it."""

import re
from collections.abc import Callable
from pathlib import Path
from statistics import mean

from benchmarks import chart, cost, rows, targets
from benchmarks.environments import PRODUCTS, REQUIREMENTS
from benchmarks.figures import Table, grouped, misbehaviour_rows, per_turn, task_rows, total
from benchmarks.misbehaviour import SCENES
from benchmarks.rows import Row
from benchmarks.small_model import tables


def tasks_table(results: Path, task_set: str) -> Table:
    products = task_rows(results, task_set)
    ours = {row["task"]: row["solved"] for row in products.get("planrail", [])}
    writes = ["Tasks with a wrong write", "With a repeated write"]
    table: Table = [
        ["Product", "Solved", "Planrail on the same tasks", *writes, "Calls a task", "Tokens a solved task"]
    ]
    for name, found in products.items():
        solved = total(found, "solved")
        table.append(
            [
                name,
                f"{solved} of {len(found)}",
                sum(ours[row["task"]] for row in found) if all(row["task"] in ours for row in found) else "not run",
                sum(row["wrong_writes"] > 0 for row in found),
                sum(row["repeated_writes"] > 0 for row in found),
                f"{total(found, 'model_calls') / len(found):.1f}",
                f"{total(found, 'input_tokens', 'output_tokens') / solved:,.0f}" if solved else "none solved",
            ]
        )
    return [*table, *([name, "not run", *[""] * 5] for name in PRODUCTS if name not in products)]


def latency_table(results: Path) -> Table:
    """Means over the graphs that every product finished, so that a run that stopped early flatters nobody."""
    found = rows.read(results / "latency.jsonl")
    unfinished = {row["task"] for row in found if not row["right"]}
    table: Table = [["Depth", "Product", "Finished", "Model calls", "Tokens", "Seconds", "Tool time / critical path"]]
    for (depth, name), tried in sorted(grouped(found, "depth", "product").items(), key=lambda item: item[0][0]):
        figures = [""] * 4
        if runs := [run for run in tried if run["task"] not in unfinished]:
            figures = [
                f"{mean(run['model_calls'] for run in runs):.1f}",
                f"{mean(run['tokens'] for run in runs):,.0f}",
                f"{mean(run['seconds'] for run in runs):.2f}",
                f"{total(runs, 'tool_seconds') / total(runs, 'critical_path'):.2f}",
            ]
        table.append([depth, name, f"{total(tried, 'right')} of {len(tried)}", *figures])
    return table


def cost_table(results: Path) -> Table:
    def cell(shape: str, samples: list[Row]) -> str:
        if not samples:
            return "not run"
        runs, turns = cost.SHAPES[shape]
        reached = min(sample["turns"] for sample in samples)
        return f"{per_turn(samples):.2f}" + (f" (to turn {reached:,})" if reached < runs * turns else "")

    table: Table = [
        ["Product", "Kept in SQLite", "20 turns", "200 turns", "2,000 turns", "200 runs of 5 turns at once"]
    ]
    for (name, persisted), found in grouped(rows.read(results / "cost.jsonl"), "product", "persisted").items():
        shapes = grouped(found, "shape")
        table.append([name, "yes" if persisted else "no", *(cell(shape, shapes[shape]) for shape in cost.SHAPES)])
    return table


def footprint_table(results: Path) -> Table:
    table: Table = [["Product", "Install, MB", "Packages", "Import, s", "Start to first answer, s"]]
    products = [found[-1] for found in grouped(rows.read(results / "footprint.jsonl"), "product").values()]
    for row in products:
        times = [f"{row[what]['cpu']:.2f}" for what in ("import", "first_answer")]
        table.append([row["product"], row["megabytes"], row["packages"], *times])
    table += [["`planrail --help`", "", "", f"{row['help']['cpu']:.2f}", ""] for row in products if "help" in row]
    return table


def misbehaviour_table(results: Path, tuned: bool) -> Table:
    products = misbehaviour_rows(results, tuned)
    cells = {
        (name, row["scene"]): f"{'✓' if row['handled'] else '✗'} {'raised' if 'raised' in row['note'] else row['note']}"
        for name, found in products.items()
        for row in found
    }
    return [
        ["", *products],
        *([scene, *(cells.get((name, scene), "n/a") for name in products)] for scene in SCENES),
        ["**handled**", *(f"**{total(found, 'handled')} of {len(found)}**" for found in products.values())],
    ]


def setting_table(results: Path) -> Table:
    table: Table = [["", "Measured with"]]
    for row in rows.read(results / "machine.jsonl"):
        table.append(["machine", "{cores} cores of {processor}, {system}, Python {python}".format(**row)])
    return [*table, *([name, ", ".join(f"`{r}`" for r in needs)] for name, needs in REQUIREMENTS.items())]


TABLES: dict[str, Callable[[Path], Table]] = {
    "targets": targets.table,
    "setting": setting_table,
    "errands": lambda results: tasks_table(results, "errands"),
    "sets": tables.sets,
    "ablation": tables.ablation,
    "gsm8k": tables.gsm8k,
    "latency": latency_table,
    "cost": cost_table,
    "footprint": footprint_table,
    "defaults": lambda results: misbehaviour_table(results, tuned=False),
    "tuned": lambda results: misbehaviour_table(results, tuned=True),
}


def panels(results: Path) -> list[chart.Panel]:
    def shares(products: dict[str, list[Row]], field: str) -> list[tuple[str, float, str]]:
        return [(name, total(r, field) / len(r), f"{total(r, field)} of {len(r)}") for name, r in products.items()]

    persisted = [row for row in rows.read(results / "cost.jsonl") if row["shape"] == "200" and row["persisted"]]
    cpu = {name: per_turn(samples) for name, samples in grouped(persisted, "product").items()}
    footprints = grouped(rows.read(results / "footprint.jsonl"), "product")
    start = {name: found[-1]["first_answer"]["cpu"] for name, found in footprints.items()}
    return [
        chart.Panel(
            "Errands solved by a 1.7B model",
            "Share of the tasks run; more is better",
            shares(task_rows(results, "errands"), "solved"),
        ),
        chart.Panel(
            "Misbehaviour handled",
            "Peers with their opt-in settings; more is better",
            shares(misbehaviour_rows(results, tuned=True), "handled"),
        ),
        chart.Panel(
            "CPU a turn",
            "200 turns, kept in SQLite; less is better",
            [(name, ms, f"{ms:.1f} ms") for name, ms in cpu.items()],
        ),
        chart.Panel(
            "From start to first answer",
            "CPU of a new process; less is better",
            [(name, seconds, f"{seconds:.2f} s") for name, seconds in start.items()],
        ),
    ]


def markdown(table: Table) -> str:
    head, *body = table
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in [head, ["---"] * len(head), *body])


def write(results: Path, page: Path | None) -> Path:
    if page is None:
        results.mkdir(parents=True, exist_ok=True)
        page = results / "report.md"
        page.write_text("".join(f"## {name}\n\n<!-- table: {name} -->\n<!-- end -->\n\n" for name in TABLES))
    text = re.sub(
        r"(<!-- table: (\w+) -->\n).*?(<!-- end -->)",
        lambda match: f"{match[1]}\n{markdown(TABLES[match[2]](results))}\n{match[3]}",
        page.read_text(encoding="utf-8"),
        flags=re.DOTALL,
    )
    page.write_text(text, encoding="utf-8")
    page.with_suffix(".svg").write_text(chart.draw(panels(results)), encoding="utf-8")
    return page
