"""The desk of a lending library: tools over its loans, and routines in routines/.

planrail run --agent examples/lending.py "How much does Mei owe in late fees?"
planrail run --agent examples/lending.py "Mark all of Omar's books as returned"
planrail learn last

What changes is kept in loans.json, in the current folder. Delete that file to start again.
"""

import csv
import json
from datetime import date, timedelta
from pathlib import Path

from typing_extensions import TypedDict

from planrail import Agent, CallView, ToolError, tool

HERE = Path(__file__).parent
RECORDS = Path("loans.json")


class Loan(TypedDict):
    id: str
    member: str
    title: str
    due: str
    returned: bool


def read_loans() -> dict[str, Loan]:
    if RECORDS.exists():
        return json.loads(RECORDS.read_text(encoding="utf-8"))
    with (HERE / "data" / "loans.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    loans = {}
    for row in rows:
        due = date.today() + timedelta(days=int(row["days_until_due"]))
        loans[row["id"]] = Loan(id=row["id"], member=row["member"], title=row["title"], due=str(due), returned=False)
    return loans


def change_loan(loan_id: str, **changes: object) -> Loan:
    """Gives the loan as it was."""
    loans = read_loans()
    if loan_id not in loans:
        raise ToolError(f"There is no loan {loan_id}. Look its id up with list_loans.", code="not_found")
    RECORDS.write_text(json.dumps(loans | {loan_id: loans[loan_id] | changes}, indent=2), encoding="utf-8")
    return loans[loan_id]


@tool(effect="read")
def list_loans(member: str) -> list[Loan]:
    """List the books that a member has out, by the member's name."""
    loans = read_loans().values()
    if not (theirs := [loan for loan in loans if loan["member"].lower() == member.lower()]):
        names = ", ".join(dict.fromkeys(loan["member"] for loan in loans))
        raise ToolError(f"There is no member {member}. The members are {names}.", code="not_found")
    return [loan for loan in theirs if not loan["returned"]]


def lend_again(call: CallView) -> None:
    change_loan(call.args["loan_id"], returned=False)


@tool(effect="write", undo=lend_again)
def return_book(loan_id: str) -> str:
    """Record that a book has come back."""
    return f"{change_loan(loan_id, returned=True)['title']} is back."


def restore_due_date(call: CallView) -> None:
    change_loan(call.args["loan_id"], due=call.value["was_due"])


@tool(effect="write", undo=restore_due_date)
def renew_loan(loan_id: str, due: date) -> dict:
    """Give a loan a new due date."""
    return {"was_due": change_loan(loan_id, due=str(due))["due"]}


agent = Agent(tools=[list_loans, return_book, renew_loan], routines=HERE / "routines")
