"""On each database, a run that waits many times is answered from its latest questions alone."""

import pytest

from planrail.errors import RunConflict, UsageError
from tests.core.test_paused_runs import FIVE, Bank, loop, yes


async def test_old_answers_stand_and_new_ones_are_checked(place, tmp_path):
    bank = Bank(tmp_path)
    agent = bank.agent(loop("INV-0"), journal=place)
    result = first = await agent.run("Pay 12 on INV-0 and the ones after it.")
    while result.questions:
        with pytest.raises(UsageError, match=result.questions[0].id):
            await agent.journal.answer(result.id, {"q0": True})
        await agent.journal.answer(result.id, yes(result))
        await agent.journal.answer(result.id, yes(result) | yes(first))
        with pytest.raises(RunConflict, match="another answer"):
            await agent.journal.answer(result.id, {first.questions[0].id: False})
        assert (await agent.journal.summary(result.id)).status == "queued"
        result = await agent.resume(result.id)

    assert (result.status, bank.paid) == ("completed", FIVE)
