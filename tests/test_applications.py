"""The three larger examples, each as its own process, on real databases and servers and a scripted endpoint."""

import json
import os
import re
import sqlite3
import subprocess
import sys
from contextlib import closing
from itertools import pairwise
from pathlib import Path

from tests.endpoint import Endpoint, call

EXAMPLES = Path(__file__).parents[1] / "examples"


def settings(endpoint, **more):
    return os.environ | {"PLANRAIL_MODEL": "compatible:test", "PLANRAIL_BASE_URL": endpoint.url, **more}


def run_example(name, *args, folder, env, typed=""):
    """What it printed, and the kinds of its questions and findings."""
    command = [sys.executable, EXAMPLES / name, *args]
    done = subprocess.run(command, cwd=folder, env=env, input=typed, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, re.findall(r"\[(approve|plan|value|outcome|finding)\]", done.stdout)


TOTALS = "SELECT quarter, SUM(revenue) AS revenue FROM sales GROUP BY quarter ORDER BY quarter"


def write_report(body):
    """Works the growth out in its head, from the rows that it was shown."""
    rows = json.loads(next(each["content"] for each in body["messages"] if each["role"] == "tool"))
    lines = [
        f"- {row['quarter']}: {row['revenue']:,}, {row['revenue'] / before['revenue'] - 1:+.1%}"
        for before, row in pairwise(rows)
    ]
    return call("save_report", path="report.md", text="\n".join(["# Revenue", *lines]))


def test_the_analyst_saves_a_csv_and_a_report_with_growth_rates(tmp_path):
    answer = "I saved revenue.csv and report.md. Revenue grew 9.9% in Q2, fell 4.3% in Q3 and grew 26.2% in Q4."
    script = [call("run_query", sql=TOTALS), call("save_csv", path="revenue.csv", sql=TOTALS), write_report, answer]
    with Endpoint(*script) as endpoint:
        options = {"folder": tmp_path, "env": settings(endpoint), "typed": "yes\nyes\n"}
        printed, asked = run_example("analyst.py", "--model", "compatible:test", **options)
    assert asked == ["approve", "approve"] and answer in printed
    rows = (tmp_path / "analysis" / "revenue.csv").read_text().splitlines()
    assert rows == ["quarter,revenue", "2030-Q1,102500", "2030-Q2,112600", "2030-Q3,107800", "2030-Q4,136000"]
    assert re.findall(r"\S+%", (tmp_path / "analysis" / "report.md").read_text()) == ["+9.9%", "-4.3%", "+26.2%"]


def test_the_analysts_queries_cannot_change_or_create_a_database(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as database:
        database.executescript((EXAMPLES / "data" / "quarters.sql").read_text())
    attempts = [call("run_query", sql=sql) for sql in ("DELETE FROM sales", "ATTACH 'new.db' AS new")]
    with Endpoint(attempts, "I can only read.") as endpoint:
        run_example("analyst.py", "--database", "shop.db", "Clear the sales", folder=tmp_path, env=settings(endpoint))
    assert all("not authorized" in each["content"] for each in endpoint.requests[1]["messages"][-2:])
    assert not (tmp_path / "new.db").exists()
