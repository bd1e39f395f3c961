"""The date comes from the clock, the time zone or the instructions, and from nothing else."""

from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from planrail import Agent, tool
from planrail.errors import UsageError
from planrail.testing import ScriptedModel, call
from planrail.toolbox import toolbox

# They are 25 hours apart, so it is never the same day in both.
ZONES = ["Pacific/Kiritimati", "Pacific/Pago_Pago"]


def day_in(zone, ahead=0):
    return str(datetime.now(ZoneInfo(zone)).date() + timedelta(ahead))


def told(model):
    """The date of the latest request."""
    said = [message.content for message in model.requests[-1].messages if "(Now: " in message.content]
    return said[-1].partition("(Now: ")[2][:10]


@tool(effect="write")
def book(day: str) -> str:
    """Book a table."""
    return "Booked."


async def origin_of(day, task="Book a table tomorrow.", first=(), tools=(), **options):
    model = ScriptedModel(*first, call("book", day=day))
    result = await Agent(model, tools=[book, *tools], **options).run(task)
    return result.questions[0].data["sources"][0]["origin"]


@pytest.mark.parametrize("zone", ZONES)
async def test_models_programs_and_the_toolbox_go_by_the_agents_zone(zone, monkeypatch):
    monkeypatch.setenv("PLANRAIL_TIMEZONE", "Europe/Paris")
    code = "```python\nfrom datetime import date\nanswer([str(date.today()), get_current_time()])\n```"
    model = ScriptedModel(code)
    result = await Agent(model, tools=toolbox("basics"), timezone=zone).run("What is the date?")
    assert told(model) == day_in(zone)
    assert result.output.count(day_in(zone)) == 2 and zone in result.output


@pytest.mark.parametrize("zone", ZONES)
async def test_a_routine_goes_by_it(zone, tmp_path):
    (tmp_path / "days.py").write_text('def today() -> str:\n    """Give the date."""\n    return str(date.today())\n')
    agent = Agent(ScriptedModel(), routines=tmp_path, timezone=zone)
    result = await agent.run("Date", plan={"steps": [{"id": "a", "tool": "today"}], "output": "{{a}}"})
    assert result.output == day_in(zone)


async def test_guards_go_by_it():
    east, west = ZONES
    assert await origin_of(day_in(east, 1), timezone=east) == "derived"
    assert await origin_of(day_in(east, 1), timezone=west) == "untraced"


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("way", ["tools", "handoffs"])
async def test_another_agent_in_the_run_goes_by_it(zone, way):
    inner = Agent(ScriptedModel("Fine."), name="clerk")
    first = call("clerk", task="Check the diary.") if way == "tools" else call("transfer_to_clerk")
    await Agent(ScriptedModel(first, "Fine."), timezone=zone, **{way: [inner]}).run("Check the diary.")
    assert told(inner.model) == day_in(zone)


@pytest.mark.parametrize("zone", [*ZONES, "UTC+8", "北京时间"])
async def test_a_run_keeps_its_zone_in_a_process_that_has_another(zone):
    async def flow(run, task):
        return run.now.utcoffset().total_seconds()

    agent = Agent(ScriptedModel(), strategy=flow, timezone=zone)
    result = await agent.replace(timezone="Europe/Paris").resume(await agent.submit("Go"))
    assert float(result.output) == 3600 * {ZONES[0]: 14, ZONES[1]: -11}.get(zone, 8)


@pytest.mark.parametrize("zone", ZONES)
async def test_with_none_of_its_own_an_agent_takes_the_toolboxs_or_the_environments(zone, monkeypatch):
    model = ScriptedModel("Fine.", "Fine.")
    await Agent(model, tools=toolbox("basics", timezone=zone)).run("Run my routine.")
    assert told(model) == day_in(zone)
    monkeypatch.setenv("PLANRAIL_TIMEZONE", zone)
    await Agent(model).run("Run my routine.")
    assert told(model) == day_in(zone)


@pytest.mark.parametrize(("zone", "advice"), [("Asia/Shanghia", "Asia/Shanghai"), ("../etc", "IANA"), (8, "text")])
def test_an_unknown_zone_is_refused(zone, advice):
    with pytest.raises(UsageError, match=advice):
        Agent(ScriptedModel(), timezone=zone)


@pytest.mark.parametrize("pasted", ["Date: 2024-03-05", "Today is 2024-03-05.", "今天是2024年3月5日。"])
async def test_a_date_in_a_request_is_not_today(pasted):
    task = f"Here is the letter:\n{pasted}\nBook a table tomorrow."
    assert await origin_of(day_in("UTC", 1), task, timezone="UTC") == "derived"
    assert await origin_of("2024-03-06", task, timezone="UTC") == "untraced"


@pytest.mark.parametrize("name", ["get_current_time", "punch_clock", "get_date"])
async def test_a_tools_name_neither_gets_it_called_nor_makes_it_the_clock(name):
    calls = []
    clock = tool(lambda: calls.append(1) or "2024-03-05 09:00", name=name, description="Read it.", effect="read")
    assert await origin_of(day_in("UTC", 1), tools=[clock], timezone="UTC") == "derived" and not calls
    assert await origin_of(day_in("UTC", 1), first=[call(name)], tools=[clock], timezone="UTC") == "derived"


async def test_the_instructions_date_holds_only_while_they_state_it():
    model = ScriptedModel("Fine.", "Fine.")
    agent = Agent(model, instructions="Today is 2031-03-04.", timezone="UTC")
    await agent.run("Hello", session="s")
    assert told(model) == "2031-03-04"
    await agent.replace(instructions="Be brief.").run("Hello", session="s")
    assert told(model) == day_in("UTC")


async def test_a_stated_date_is_in_the_agents_zone():
    code = "```python\nfrom datetime import datetime\nanswer(datetime.now().astimezone().isoformat())\n```"
    agent = Agent(ScriptedModel(code), tools=[book], instructions="Today is 2031-07-04 09:00.", timezone="Europe/Paris")
    assert (await agent.run("What time is it?")).output == "2031-07-04T09:00:00+02:00"
