"""Steers and new turns that reach a run through the database alone, as those of another process do."""

import asyncio
import subprocess
import sys

from planrail import Agent
from planrail.testing import ScriptedModel
from tests.core.release import STOP, TARGETS, TASK, Release, calls_for, plan_for

ELSEWHERE = """
import sys
from planrail import Agent
from planrail.testing import ScriptedModel

model = ScriptedModel(lambda request: " ".join(each.content for each in request.messages))
agent = Agent(model, journal=sys.argv[1], strategy="react")
"""


async def elsewhere(place, line):
    command = [sys.executable, "-c", ELSEWHERE + line, place]
    return (await asyncio.to_thread(subprocess.run, command, capture_output=True, text=True, check=True)).stdout


def slow_after_staging(release, meanwhile):
    async def reply(request):
        await meanwhile()
        return calls_for("prod")

    return release.agent(calls_for("staging"), reply, release.until_steered("Deployed."))


async def test_a_steer_from_another_process_stops_the_next_write(place):
    release = Release(during=None, journal=place)
    agent = slow_after_staging(release, lambda: elsewhere(place, f"agent.steer_sync('r', {STOP!r})"))

    assert ((await agent.run(TASK, id="r")).output, release.deployed) == ("Stopped.", ["staging"])


async def test_a_steer_survives_a_crash_and_consent_does_not_outlast_it(place):
    release = Release(during=None, approve=True, journal=place)
    agent = release.agent(release.until_steered(plan_for(*TARGETS)), strategy="plan")

    def crash(event):
        if event.type == "tool_finished":
            running.cancel("interrupted")

    running = asyncio.create_task(agent.run(TASK, id="r", ask=lambda question: True, on_event=crash))
    await asyncio.wait([running])
    before = list(release.deployed)
    await release.steer()

    assert ((await agent.resume("r")).output, release.deployed) == ("Stopped.", before)
    assert "prod" not in before


async def test_a_new_turn_in_another_process_stops_the_one_at_work_and_hears_what_it_did(place):
    release = Release(during=None, journal=place)
    at_work = asyncio.Event()
    agent = slow_after_staging(release, lambda: at_work.set() or asyncio.Event().wait())
    first = asyncio.create_task(agent.run(TASK, id="r", session="s"))
    await at_work.wait()

    told = await elsewhere(place, f"print(agent.run_sync({STOP!r}, session='s').output)")

    assert ((await first).status, release.deployed) == ("cancelled", ["staging"])
    assert "cancelled" in told and 'deploy(target="staging")' in told and "interrupted" not in told


async def test_no_write_starts_once_a_cancel_is_stored(place):
    release = Release(during=None, journal=place)
    agent = slow_after_staging(release, lambda: agent.journal.cancel("r"))

    assert ((await agent.run(TASK, id="r")).status, release.deployed) == ("cancelled", ["staging"])


async def test_a_turn_of_another_session_stops_nothing(place):
    release = Release(during=None, journal=place)
    other = Agent(ScriptedModel("Hello."), journal=place)
    agent = slow_after_staging(release, lambda: other.run("Hi", session="t"))

    assert ((await agent.run(TASK, session="s")).output, release.deployed) == ("Deployed.", ["staging", "prod"])


async def test_steers_sent_at_once_are_all_heard_in_the_order_stored(place):
    count = 8
    release = Release(during=None, journal=place)
    agent = slow_after_staging(release, lambda: asyncio.gather(*(release.steer(f"Note {n}") for n in range(count))))

    await agent.run(TASK, id="r")

    stored = [event.text for event in await agent.journal.events("r") if event.type == "steered"]
    assert [each.content for each in release.model.requests[-1].messages[-count:]] == stored
    assert len(set(stored)) == count
