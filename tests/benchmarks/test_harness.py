import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture
def bench(tmp_path):
    def run(*args):
        return subprocess.run(
            [sys.executable, "-m", "benchmarks", *map(str, args)],
            cwd=ROOT,
            env=os.environ | {"PLANRAIL_BENCH_CACHE": str(tmp_path / "cache")},
            capture_output=True,
            text=True,
        )

    return run


@pytest.fixture
def measure(bench, tmp_path):
    def run(part, *args):
        done = bench(part, "--products", "planrail", "--results", tmp_path, *args)
        assert done.returncode == 0, done.stderr + (tmp_path / "cache" / "planrail.log").read_text()
        return [json.loads(line) for line in (tmp_path / f"{part}.jsonl").read_text().splitlines()]

    return run


def test_planrail_handles_all_ten_kinds_of_misbehaviour(measure):
    rows = measure("misbehaviour")
    assert len(rows) == 10
    assert [row for row in rows if not row["handled"]] == []


def test_the_cost_run_makes_every_turn_with_its_whole_history(measure):
    rows = measure("cost", "--shapes", "20", "--rounds", "1")
    assert [row["turns"] for row in rows] == [20] * 4
    assert all(row["last_request_kb"] >= 19 for row in rows)


def test_a_stalled_sample_is_left_out_and_the_next_is_taken(bench, tmp_path):
    done = bench(
        "cost", "--products", "planrail", "--shapes", "200", "--rounds", "2", "--timeout", "0.01", "--results", tmp_path
    )
    assert (done.returncode, done.stderr.count("Left out a sample of planrail")) == (0, 2)
    assert not (tmp_path / "cost.jsonl").exists()


def test_a_bound_plan_takes_one_model_call(measure, tmp_path):
    parameters = {"type": "object", "properties": {"expression": {"type": "string"}}, "required": ["expression"]}
    task = {
        "id": "crates",
        "source": "test",
        "question": "How many pears are in 6 crates of 7, once 5 are eaten?",
        "tools": [{"function": {"name": "calculate", "description": "Do arithmetic.", "parameters": parameters}}],
        "steps": [
            {"id": "s1", "tool": "calculate", "arguments": {"expression": "6*7"}, "depends_on": [], "result": 42},
            {
                "id": "s2",
                "tool": "calculate",
                "arguments": {"expression": "$s1$-5"},
                "depends_on": ["s1"],
                "result": 37,
            },
        ],
        "output": "$s2$",
        "answer": 37,
    }
    (tmp_path / "plans.jsonl").write_text(json.dumps(task))
    [row] = measure("latency", "--plans", tmp_path / "plans.jsonl")
    assert (row["right"], row["depth"], row["model_calls"]) == (True, 2, 1)


def test_the_published_tables_and_chart_are_those_of_the_stored_results(bench, tmp_path):
    published = ROOT / "docs" / "benchmarks.md"
    page = Path(shutil.copy(published, tmp_path))
    assert bench("report", "--results", ROOT / "benchmarks" / "results", "--page", page).returncode == 0
    for suffix in (".md", ".svg"):
        assert page.with_suffix(suffix).read_bytes() == published.with_suffix(suffix).read_bytes()


def test_an_unknown_part_is_refused_with_the_choices(bench):
    done = bench("speed")
    assert done.returncode == 2
    assert "no part is named speed; choose from latency" in done.stderr
