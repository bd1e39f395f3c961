"""An analyst over a SQLite database, who saves a CSV and a report with growth rates in ./analysis.

    python examples/analyst.py --model qwen:qwen-plus
    python examples/analyst.py --model local --database shop.db "Which region grew fastest? Save it as regions.md"

Without --database it uses the sample in data/quarters.sql. It asks before it writes a file, unless you pass --yes.
"""

import argparse
import csv
import io
import os
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

from planrail import Agent, Model, Question, ToolError, tool
from planrail.toolbox import toolbox

TASK = (
    "Save the total revenue of each quarter as revenue.csv. "
    "Then save a short report as report.md, with each quarter's growth over the one before in percent."
)
FOLDER = Path("analysis")
MAX_ROWS = 10_000
READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)


class Database:
    def __init__(self, path: Path | None) -> None:
        self.path = path
        (self.write_file,) = toolbox("write_file", workspace=FOLDER)

    def connect(self) -> sqlite3.Connection:
        if self.path:
            connection = sqlite3.connect(f"{self.path.resolve().as_uri()}?mode=ro", uri=True)
        else:
            connection = sqlite3.connect(":memory:")
            connection.executescript((Path(__file__).parent / "data" / "quarters.sql").read_text("utf-8"))
        # The model writes the SQL, so the database itself has to refuse anything but reading.
        connection.set_authorizer(lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY)
        connection.row_factory = sqlite3.Row
        return connection

    @tool(effect="read", free=["sql"])
    def run_query(self, sql: str) -> list[dict]:
        """Run one SQLite SELECT and return its rows."""
        try:
            with closing(self.connect()) as connection:
                rows = connection.execute(sql).fetchmany(MAX_ROWS + 1)
        except sqlite3.Error as error:
            raise ToolError(f"SQLite says: {error}.", code="invalid_arguments") from error
        if len(rows) > MAX_ROWS:
            raise ToolError(f"The query gives over {MAX_ROWS} rows. Aggregate them.", code="invalid_arguments")
        return [dict(row) for row in rows]

    # It takes the query and not the rows, so that no figure has to be copied by the model.
    @tool(effect="write", free=["sql"])
    def save_csv(self, path: str, sql: str) -> str:
        """Save the rows of one SQLite SELECT as a CSV file."""
        if not (rows := self.run_query(sql)):
            raise ToolError("The query gives no rows, so nothing was saved.", code="not_found")
        writer = csv.DictWriter(text := io.StringIO(), rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        self.write_file(path, text.getvalue(), "overwrite")
        return f"Saved {len(rows)} rows as {path}."

    @tool(effect="write", free=["text"])
    def save_report(self, path: str, text: str) -> str:
        """Save a report as a Markdown file."""
        self.write_file(path, text, "overwrite")
        return f"Saved {path}."


def build_agent(model: str, path: Path | None, strategy: str = "auto") -> Agent:
    database = Database(path)
    tables = database.run_query("SELECT sql FROM sqlite_master WHERE sql IS NOT NULL")
    return Agent(
        Model(model, base_url=os.environ.get("PLANRAIL_BASE_URL")),
        tools=[database.run_query, database.save_csv, database.save_report, *toolbox("calculate")],
        instructions="You are a data analyst. The database has:\n" + "\n".join(table["sql"] for table in tables),
        strategy=strategy,
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", nargs="?", default=TASK)
    parser.add_argument("--model", default=os.environ.get("PLANRAIL_MODEL", "local"), help="provider:model")
    parser.add_argument("--strategy", default="auto")
    parser.add_argument("--database", type=Path)
    parser.add_argument("--yes", action="store_true", help="Write files without asking.")
    options = parser.parse_args()
    if options.database and not options.database.is_file():
        parser.error(f"there is no database {options.database}")

    def ask(question: Question) -> bool | str | None:
        print(f"[{question.kind}] {question.text}")
        if options.yes:
            return True if question.kind in ("plan", "approve") and not question.data.get("repeat") else None
        return input("> ")

    result = build_agent(options.model, options.database, options.strategy).run_sync(options.task, ask=ask)
    print(result.output or result.error or "")
    for finding in result.findings:
        print(f"[finding] {finding.message}")
    print(f"[{result.status}] planrail show {result.id}")
    return result.status != "completed"


if __name__ == "__main__":
    sys.exit(main())
