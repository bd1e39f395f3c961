"""Routines over the tools of lending.py. Planrail parses this file and runs them in its sandbox."""

from datetime import date, timedelta

from lending import list_loans, renew_loan

_FEE_FOR_A_DAY = 0.25


def _days_late(loan):
    return (date.today() - date.fromisoformat(loan["due"])).days


def late_fees(member: str) -> str:
    """Work out what {member} owes in late fees.

    Examples:
        What does Lena owe for her overdue books?
        >>> late_fees(member="Lena")
        Tomas 要交多少逾期费？
        >>> late_fees(member="Tomas")
    """
    late = [loan for loan in list_loans(member) if _days_late(loan) > 0]
    lines = [f"- {loan['title']}: {_days_late(loan)} days late" for loan in late]
    total = sum(_days_late(loan) for loan in late) * _FEE_FOR_A_DAY
    return "\n".join([f"{member} owes {total:.2f}.", *lines])


def renew_loans_that_are_not_overdue(member: str, weeks: int) -> str:
    """Extend {member}'s loans by {weeks} weeks, apart from those that are overdue.

    Examples:
        Tomas would like to keep his books for 2 more weeks
        >>> renew_loans_that_are_not_overdue(member="Tomas", weeks=2)
        帮 Lena 把书续借 3 周
        >>> renew_loans_that_are_not_overdue(member="Lena", weeks=3)
    """
    loans = list_loans(member)
    current = [loan for loan in loans if _days_late(loan) <= 0]
    for loan in current:
        renew_loan(loan["id"], date.fromisoformat(loan["due"]) + timedelta(weeks=weeks))
    return f"Renewed {len(current)} of {member}'s {len(loans)} loans."
