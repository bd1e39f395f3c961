"""Result files: one JSON object a line, appended as each is measured."""

import json
from pathlib import Path
from typing import Any

Row = dict[str, Any]


def read(path: Path) -> list[Row]:
    if not path.exists():
        return []
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines() if line]


def append(path: Path, row: Row) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        print(json.dumps(row, ensure_ascii=False), file=file)


def replace(path: Path, new: list[Row], key: tuple[str, ...]) -> None:
    """Store rows in place of the stored ones that agree with them on the key's fields."""
    replaced = {tuple(row[field] for field in key) for row in new}
    kept = [row for row in read(path) if tuple(row[field] for field in key) not in replaced]
    draft = path.with_suffix(".new")
    draft.parent.mkdir(parents=True, exist_ok=True)
    draft.write_text("".join(json.dumps(row, ensure_ascii=False) + "\n" for row in kept + new), encoding="utf-8")
    draft.replace(path)
