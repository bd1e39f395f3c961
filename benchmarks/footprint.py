"""Install size and start time, each product alone in an environment with the least that it needs to call a model."""

import os
import resource
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks import endpoint, script
from benchmarks.environments import CACHE, PRODUCTS, REQUIREMENTS, ROOT, install, quiet_environment
from benchmarks.rows import Row

PERSISTENCE_AND_EXTRAS = ("langgraph-checkpoint-sqlite", "pydantic-ai-harness", "sqlalchemy")
INSTALLERS = ("pip", "setuptools", "pkg_resources")
IMPORTS = {
    "planrail": "from planrail import Agent",
    "langchain": "from langchain.agents import create_agent",
    "pydantic-ai": "import pydantic_ai",
    "openai-agents": "import agents",
    "agno": "from agno.agent import Agent",
    "smolagents": "import smolagents",
}
FIRST_ANSWER = """
import asyncio, uuid
from benchmarks.products import Setup, builder
async def main():
    run = await builder({adapter!r})(Setup({base_url!r}))
    assert (await run("Say hello.", uuid.uuid4().hex)).answer == "Hello."
asyncio.run(main())
"""


def core_install(name: str) -> Path:
    folder = CACHE / "core" / name
    if name == "planrail":
        shutil.rmtree(folder, ignore_errors=True)  # The source may have changed since the last run.
        return install(folder, [str(ROOT)])
    return install(folder, [r for r in REQUIREMENTS[name] if not r.startswith(PERSISTENCE_AND_EXTRAS)])


def size(python: Path) -> Row:
    """What the packages and their programs take, without bytecode and without pip itself, so that uv and pip agree."""
    [packages] = python.parent.parent.glob("lib/*/site-packages")
    entries = [entry for entry in packages.iterdir() if entry.name.partition("-")[0] not in INSTALLERS]
    files = [
        file for entry in entries for file in [entry, *entry.rglob("*")] if file.is_file() and file.suffix != ".pyc"
    ]
    files += [file for file in python.parent.iterdir() if file.is_file() and not file.is_symlink()]
    return {
        "megabytes": round(sum(file.stat().st_size for file in files) / 1e6, 1),
        "packages": sum(entry.suffix == ".dist-info" for entry in entries),
    }


def time_command(command: list[str | Path]) -> tuple[float, float]:
    """The CPU and the wall seconds of a command."""

    def children() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    cpu, wall = children(), time.perf_counter()
    subprocess.run(command, cwd=ROOT, env=quiet_environment(), check=True, stdout=subprocess.DEVNULL)
    return children() - cpu, time.perf_counter() - wall


def measure(names: list[str], rounds: int) -> Iterator[Row]:
    pythons = {name: core_install(name) for name in names if name in IMPORTS}
    with endpoint.serve(lambda request: script.completion(request, "Hello.")) as base_url:
        commands: dict[tuple[str, str], list[str | Path]] = {}
        for name, python in pythons.items():
            first_answer = FIRST_ANSWER.format(adapter=PRODUCTS[name].adapter, base_url=base_url)
            commands[name, "import"] = [python, "-c", IMPORTS[name]]
            commands[name, "first_answer"] = [python, "-c", first_answer]
            if name == "planrail":
                commands[name, "help"] = [python.with_name("planrail"), "--help"]
        # One more round comes first and is dropped: it writes the bytecode.
        samples = [{key: time_command(command) for key, command in commands.items()} for _ in range(rounds + 1)][1:]
    for name, python in pythons.items():
        row = {"product": name, **size(python), "load": round(os.getloadavg()[0], 1)}
        for product, what in commands:
            if product == name:
                cpu, wall = zip(*(sample[name, what] for sample in samples), strict=True)
                row[what] = {"cpu": round(statistics.median(cpu), 3), "wall": round(statistics.median(wall), 3)}
        yield row
