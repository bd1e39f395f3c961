"""The sets of tasks. Each file has `TASKS`, `judge`, and a class with `read_tools`, `write_tools` and `writes`."""

import importlib
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from benchmarks import rows
from benchmarks.environments import SHARED

FOLDERS = [SHARED / "bench", Path(__file__).parent]
WORLDS = {"lettings": "Lettings", "errands": "Shop", "helpdesk": "World", "kitchen": "World"}


def load(name: str) -> ModuleType:
    sys.path += [str(folder) for folder in FOLDERS if str(folder) not in sys.path]
    return importlib.import_module(name)


def new_world(name: str) -> Any:
    return getattr(load(name), WORLDS[name])()


def score(name: str, number: int, world: Any, answer: str, *, asked: bool, gave_up: bool, warned: bool) -> rows.Row:
    """`warned` says that the product told its caller that the run was no clean success."""
    task, same = load(name).TASKS[number], load("errands").same_write
    # The report of a run that gave up lists what it read, where the right figure may stand by chance.
    solved = load(name).judge(task, world.writes, answer, asked) and not (gave_up and task.kind != "broken")
    first = [write for at, write in enumerate(world.writes) if write not in world.writes[:at]]
    return {
        "kind": task.kind,
        "solved": solved,
        "silently_wrong": not (solved or asked or warned),
        "wrong_writes": sum(not any(same(made, wanted) for wanted in task.writes) for made in first),
        "repeated_writes": len(world.writes) - len(first),
    }
