"""A routine that calls `ask_model` is checked on the run's answers, with no model."""

import pytest

from planrail import PlanrailError
from tests.routines.office import fenced, program, yes

BODY = """\
invoices = list_invoices({customer})
labels = ask_model({question!r}, invoices, {choices})
for each, label in zip(invoices, labels):
    if label == "settled":
        archive(each["id"])
"""
HEAD = '''def archive_settled(customer: str) -> None:
    """Archive {customer}'s settled invoices.

    Examples:
        Archive what Acme has settled
        >>> archive_settled(customer="Acme")
    """
'''
CHOICES = ["settled", "open"]


async def learn(office, question, choices):
    source = BODY.format(customer='"Acme"', question="Is it settled?", choices=CHOICES)
    body = BODY.format(customer="customer", question=question, choices=choices)
    routine = fenced(HEAD + "".join(f"    {line}\n" for line in body.splitlines()))
    labels = {"1": "settled", "2": "open", "3": "settled"}
    agent = office.agent(None, program(source + 'answer("Archived.")'), labels, *[routine] * 5)
    result = await agent.run("Archive what Acme has settled", ask=yes)
    return await agent.learn(result.id)


@pytest.mark.parametrize("question", ["Is it settled?", "Has this invoice been settled?"])
async def test_a_routine_gets_the_answers_that_the_run_got(office, question):
    assert (await learn(office, question, CHOICES)).writes == 2


async def test_a_routine_cannot_be_checked_on_choices_that_the_run_did_not_have(office):
    with pytest.raises(PlanrailError, match="the run has no answer to that"):
        await learn(office, "Is it settled?", ["settled", "late"])
