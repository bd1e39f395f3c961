"""Invoices, their tools, and routines over them."""

from planrail import Agent, tool
from planrail.testing import ScriptedModel

ARCHIVE = '''\
def archive_paid_invoices(customer: str) -> str:
    """Archive all of {customer}'s paid invoices.

    Examples:
        Acme has settled up, so clear away what they have paid
        >>> archive_paid_invoices(customer="Acme")
    """
    paid = [each for each in list_invoices(customer) if each["paid"]]
    for each in paid:
        archive(each["id"])
    return f"Archived {len(paid)} invoices."
'''

REMIND = '''\
from datetime import date, timedelta

_FEE = 12.5


def _late(customer, day):
    return [each for each in list_invoices(customer) if not each["paid"] and each["due"] < str(day)]


def remind(customer: str, day: date, grace: int = 3) -> str:
    """Remind {customer} of what was overdue on {day}."""
    for each in _late(customer, day):
        send("collections@books.example", each["amount"] + _FEE, str(date.today() + timedelta(days=grace)))
    return f"Reminded them on a {day:%A}."


def amount_owed(customer: str) -> float:
    """Add up what {customer} owes."""
    return sum(each["amount"] for each in _late(customer, date(2100, 1, 1)))
'''

TODAY = "Today is 2031-03-04."


class Office:
    def __init__(self):
        self.writes = []
        self.reads = 0
        self.invoices = [
            {"id": "INV-101", "customer": "Acme", "amount": 40.1, "paid": True, "due": "2031-01-10"},
            {"id": "INV-102", "customer": "Acme", "amount": 75.2, "paid": False, "due": "2031-02-10"},
            {"id": "INV-103", "customer": "Acme", "amount": 19.9, "paid": True, "due": "2031-02-20"},
            {"id": "INV-201", "customer": "Borealis", "amount": 310.0, "paid": True, "due": "2031-01-15"},
        ]

    @property
    def tools(self):
        return [tool(self.list_invoices, effect="read"), *(tool(f, effect="write") for f in (self.archive, self.send))]

    def agent(self, routines, *replies, **options):
        options = {"instructions": TODAY, "tools": self.tools, "model": ScriptedModel(*replies)} | options
        return Agent(routines=routines, **options)

    def list_invoices(self, customer: str) -> list[dict]:
        """List a customer's invoices."""
        self.reads += 1
        if not (found := [each for each in self.invoices if each["customer"] == customer]):
            raise LookupError(f"There is no customer {customer}.")
        return found

    def archive(self, invoice_id: str) -> str:
        """Archive an invoice."""
        self.writes.append(invoice_id)
        return "archived"

    def send(self, email: str, amount: float, pay_by: str) -> str:
        """Send a demand for payment."""
        self.writes.append((email, amount, pay_by))
        return "sent"


def program(source):
    return f"```python run\n{source}\n```"


def fenced(source):
    return f"```python\n{source}```"


def yes(question):
    return True
