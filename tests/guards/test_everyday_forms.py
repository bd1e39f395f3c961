"""A value that people write in a short form, or on another clock, has a source. Its wrong neighbours have none."""

import pytest

from planrail import Agent, tool
from planrail.testing import ScriptedModel, call


@tool(effect="write", approve=False)
def save(start: str = "", date: str = "", time: str = "", amount: float = 0, note: str = "") -> str:
    """Save."""
    return "ok"


async def run(task, *replies, found="2027-01-06T17:00:00Z"):
    look = tool(lambda: [{"start": found}], name="look", effect="read")
    model = ScriptedModel(call("look"), *replies)
    return await Agent(model, tools=[look, save], timezone="Asia/Shanghai", instructions="Today is 2027-01-04.").run(
        task
    )


async def passes(task, name, value, **options):
    result = await run(task, call("save", **{name: value}), "Done.", "Done.", **options)
    return bool(result.changes) and not result.findings


@pytest.mark.parametrize(
    ("task", "name", "right", "wrong"),
    [
        ("Book it", "start", "2027-01-07T01:00:00+08:00", "2027-01-07T01:00:00+09:00"),
        ("Book it", "start", "2027-01-06T12:00:00-05:00", "2027-01-06T17:00:00+08:00"),
        ("Book it", "start", "2027-01-06T17:00:00+00:00", "2027-01-07T01:00:00Z"),
        ("Book it", "start", "2027-01-07 01:00", "2027-01-07 02:00"),
        ("Book it", "start", "2027-01-07T01:00:00", "2027-01-06T01:00:00"),
        ("Book it", "date", "2027-01-07", "2027-01-08"),
        ("Book it", "time", "01:00", "02:00"),
        ("Book an hour", "start", "2027-01-07T02:00:00+08:00", "2027-01-07T03:00:00+08:00"),
        ("Book tomorrow at 9am", "start", "2027-01-05T01:00:00Z", "2027-01-05T02:00:00Z"),
        ("我是85年3月2日生的", "date", "1985-03-02", "2085-03-02"),
        ("我是八五年三月二日生的", "date", "1985-03-02", "1986-03-02"),
        ("我是05年3月2日生的", "date", "2005-03-02", "1905-03-02"),
        ("约28年3月2日", "date", "2028-03-02", "2027-03-02"),
        ("born March 2nd, 85", "date", "1985-03-02", "2027-03-02"),
        ("born March 2, 85", "date", "1985-03-02", "1958-03-02"),
        ("born March 2, '12", "date", "2012-03-02", "1912-03-02"),
        ("born 2 March 85", "date", "1985-03-02", "1985-02-03"),
        ("born 02-Mar-85", "date", "1985-03-02", "1984-03-02"),
        ("born 3/2/85", "date", "1985-03-02", "2085-03-02"),
        ("Book March 2nd, 85 guests", "date", "2027-03-02", "1985-03-02"),
        ("Book March 2nd, 85 guests", "amount", 85, 86),
        ("Book March 2nd, 09:30", "date", "2027-03-02", "2009-03-02"),
        ("退三块五", "amount", 3.5, 5),
        ("退3块5", "amount", 3.5, 35),
        ("退八十块五毛", "amount", 80.5, 85),
        ("退五毛", "amount", 0.5, 5),
        ("退两块五毛五", "amount", 2.55, 2.5),
        ("退三元五角", "amount", 3.5, 3.05),
        ("退三块零五分", "amount", 3.05, 3.5),
        ("把三块五退给他", "amount", 3.5, 3.6),
        ("三块五一斤", "amount", 3.5, 51),
        ("买三块五花肉", "amount", 3, 7),
        ("100元3个", "amount", 100, 100.3),
        ("下午3点零5分", "time", "15:05", "15:00"),
        ("下午三点过五分", "time", "15:05", "15:50"),
        ("差一刻十点", "time", "09:45", "10:15"),
        ("十点差五分", "time", "09:55", "10:00"),
        ("下午一点差五分", "time", "12:55", "00:55"),
        ("at a quarter to one", "time", "12:45", "13:15"),
        ("at 9.30", "time", "09:30", "09:03"),
        ("Sell at 9.30", "amount", 9.3, 9.5),
        ("Sell at 9.3", "note", "Sell at 9.30", "Sell at 9.45"),
        ("Book Fri", "date", "2027-01-08", "2027-01-09"),
        ("book thurs please", "date", "2027-01-07", "2027-01-05"),
        ("Book next Wed", "date", "2027-01-13", "2027-01-14"),
        ("Book Sat", "date", "2027-01-09", "2027-01-10"),
        ("book it on sun", "date", "2027-01-10", "2027-01-09"),
        ("sat 3pm works", "start", "2027-01-09 15:00", "2027-01-10 15:00"),
    ],
)
async def test_the_right_value_passes_and_its_neighbour_does_not(task, name, right, wrong):
    assert await passes(task, name, right)
    assert not await passes(task, name, wrong)


@pytest.mark.parametrize(
    ("task", "day"),
    [
        ("I sat at 3pm in the lobby", 9),
        ("Book the seat where I last sat.", 9),
        ("Book my SAT", 9),
        ("Book a table in the sun.", 10),
        ("Book Mr Sun", 10),
        ("Advice on sun cream", 10),
        ("We plan to wed, so book a hall", 13),
        ("C'mon, book it", 11),
        ("Book Mon Ami", 11),
    ],
)
async def test_an_ordinary_word_is_no_weekday(task, day):
    assert not await passes(task, "date", f"2027-01-{day:02}", found="")


@pytest.mark.parametrize("found", ["2027-01-07T01:00:00Z", "Free from 2027-01-07T03:00+02:00 on"])
@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("It is at 09:00.", "It is at 10:00."),
        ("It is on January 7 at 9am.", "It is on January 8 at 9am."),
        ("是1月7日上午9点。", "是1月7日上午11点。"),
        ("It is at 2027-01-07T09:00:00+08:00.", "It is at 2027-01-07T09:00:00+07:00."),
        ("It is on January 6 at 8pm (UTC-5).", "It is on January 6 at 9pm (UTC-5)."),
        ("It is at 10:00 UTC+9.", "It is at 09:00 UTC."),
    ],
)
async def test_an_answer_may_give_an_instant_on_another_clock(found, right, wrong):
    assert not (await run("When is it?", right, found=found)).findings
    assert (await run("When is it?", wrong, wrong, found=found)).findings
