import asyncio
from datetime import UTC, datetime

import icalendar
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from planrail.toolbox import toolbox
from tests.toolbox.conftest import caller, failure

OTHER_APP = """BEGIN:VCALENDAR
PRODID:-//Another//App//EN
VERSION:2.0
X-WR-CALNAME:工作日历
BEGIN:VTIMEZONE
TZID:China Standard Time
BEGIN:STANDARD
DTSTART:16010101T000000
TZOFFSETFROM:+0800
TZOFFSETTO:+0800
END:STANDARD
END:VTIMEZONE
BEGIN:VEVENT
UID:weekly
DTSTART;TZID="China Standard Time":20300107T090000
DTEND;TZID="China Standard Time":20300107T093000
RRULE:FREQ=WEEKLY;COUNT=4
EXDATE;TZID="China Standard Time":20300114T090000
SUMMARY;LANGUAGE=zh-cn:每周
 例会
X-VENDOR-FLAG;X-ODD=1:keep\\, this
BEGIN:VALARM
TRIGGER:-PT15M
ACTION:DISPLAY
END:VALARM
END:VEVENT
BEGIN:VEVENT
UID:weekly
RECURRENCE-ID;TZID="China Standard Time":20300121T090000
DTSTART:20300122T020000Z
DURATION:PT1H
SUMMARY:例会改期
END:VEVENT
BEGIN:VEVENT
UID:off
DTSTART;VALUE=DATE:20300110
STATUS:CANCELLED
SUMMARY:取消的活动
END:VEVENT
BEGIN:VTODO
UID:todo
SUMMARY:买花
END:VTODO
END:VCALENDAR
""".replace("\n", "\r\n")
JANUARY = [
    ("每周例会", "2030-01-07T09:00+08:00"),
    ("例会改期", "2030-01-22T10:00+08:00"),
    ("每周例会", "2030-01-28T09:00+08:00"),
]


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("PLANRAIL_CALENDAR", str(tmp_path / "work.ics"))
    return tmp_path / "work.ics"


def book(**args):
    return caller("create_calendar_event")(**{"title": "Review", "start": "2030-01-31T10:00", **args})


async def agenda(start="2030-01-01", end="2030-01-31"):
    listed = await caller("list_calendar_events")(start=start, end=end)
    return [(event["title"], event["start"]) for event in listed["events"]] + listed["warnings"]


def stored(file):
    return icalendar.Calendar.from_ical(file.read_bytes())


async def test_a_booking_is_a_standard_event_with_its_zone_defined(file):
    booked = await book(title="项目复盘会", location="3楼会议室")
    await book(start="2030/2/1 9:00")
    assert (booked["end"], booked["weekday"], booked["file"]) == ("2030-01-31T11:00+08:00", "Thursday", str(file))
    calendar = stored(file)
    event = calendar.events[0]
    assert (event["SUMMARY"], event["LOCATION"]) == ("项目复盘会", "3楼会议室")
    assert event.start == datetime(2030, 1, 31, 2, tzinfo=UTC)
    assert {"UID", "DTSTAMP"} <= event.keys()
    assert [zone.tz_name for zone in calendar.timezones] == ["Asia/Shanghai"]
    assert all(len(line) <= 75 and b"\n" not in line for line in file.read_bytes().split(b"\r\n"))


@pytest.mark.parametrize(
    ("args", "start", "end"),
    [
        ({"start": "2030-01-31T02:00Z", "minutes": 30}, "2030-01-31T10:00+08:00", "2030-01-31T10:30+08:00"),
        ({"timezone": "UTC+9", "end": "2030-01-31T12:00"}, "2030-01-31T09:00+08:00", "2030-01-31T11:00+08:00"),
        ({"start": "2030-03-10T01:30", "timezone": "New York"}, "2030-03-10T14:30+08:00", "2030-03-10T15:30+08:00"),
        ({"start": "2030-11-03T01:30", "timezone": "New York"}, "2030-11-03T13:30+08:00", "2030-11-03T14:30+08:00"),
        ({"start": "2030-01-31"}, "2030-01-31", "2030-01-31"),
        ({"start": "2030-01-30", "end": "2030-02-01"}, "2030-01-30", "2030-02-01"),
    ],
)
async def test_times_survive_zones_and_changes_of_the_clock(file, args, start, end):
    await book(**args)
    [event] = (await caller("list_calendar_events")(start="2030-01-01", end="2030-12-31"))["events"]
    assert (event["start"], event["end"]) == (start, end)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ({"start": "明天上午10点"}, "get_current_time"),
        ({"start": "2030-02-30T10:00"}, "not a date"),
        ({"start": "9999-12-31T23:59"}, "between"),
        ({"end": "2030-01-31T09:00"}, "after the start"),
        ({"end": "2030-01-31T11:00", "minutes": 30}, "disagree"),
        ({"end": "2030-02-01"}, "both"),
        ({"start": "2030-03-10T02:30", "timezone": "America/New_York"}, "skip"),
        ({"title": " "}, "title"),
    ],
)
async def test_a_wrong_time_books_nothing(file, args, words):
    assert words in (await failure(book(**args))).message
    assert not file.exists()


async def test_a_retry_books_once_and_parallel_bookings_are_all_kept(file):
    await asyncio.gather(*(book(key=f"call {n % 4}") for n in range(8)))
    assert len(stored(file).events) == 4


@pytest.mark.parametrize(
    "saved",
    [
        OTHER_APP.encode(),
        OTHER_APP.replace("\r\n", "\n").encode("utf-8-sig") + b"\n\n",
        OTHER_APP.encode().replace("改".encode(), b"\xe6\r\n \x94\xb9").rstrip(),
        (OTHER_APP + "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nEND:VCALENDAR\r\n").encode(),
        OTHER_APP.replace("\r\n ", "").replace("\r\n", "  \r\n").encode(),
    ],
    ids=["clean", "bom and lf", "folded inside a character", "two calendars", "trailing spaces"],
)
async def test_another_apps_file_is_listed_and_kept_byte_for_byte(file, saved):
    file.write_bytes(saved)
    await book()
    head, marker, tail = saved.rpartition(b"END:VCALENDAR")
    assert file.read_bytes().startswith(head)
    assert file.read_bytes().endswith(marker + tail)
    assert await agenda() == [*JANUARY, ("Review", "2030-01-31T10:00+08:00")]
    assert await agenda("2030-01-22", "2030-01-22") == [JANUARY[1]]


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
async def test_a_file_in_another_encoding_becomes_utf8_and_is_backed_up(file, encoding, monkeypatch):
    monkeypatch.setenv("PLANRAIL_ENCODING", "gbk")
    file.write_bytes(OTHER_APP.encode(encoding))
    file.chmod(0o600)
    await book(title="复盘")
    assert await agenda() == [*JANUARY, ("复盘", "2030-01-31T10:00+08:00")]
    assert "SUMMARY:买花" in file.read_bytes().decode()
    assert file.with_suffix(".ics.bak").read_bytes() == OTHER_APP.encode(encoding)
    assert {each.stat().st_mode & 0o777 for each in file.parent.glob("work.ics*")} == {0o600}


async def test_a_file_in_an_unnamed_encoding_is_left_alone(file):
    file.write_bytes(OTHER_APP.encode("gbk"))
    assert "PLANRAIL_ENCODING" in (await failure(book())).message
    assert file.read_bytes() == OTHER_APP.encode("gbk")


@pytest.mark.parametrize("zone", ["PST", "GMT-0800", "Customized Time Zone"])
async def test_an_unknown_zone_is_a_warning_on_the_days_that_it_may_touch(file, zone):
    event = f"BEGIN:VEVENT\r\nUID:x\r\nSUMMARY:Call\r\nDTSTART;TZID={zone}:20300602T200000\r\nEND:VEVENT\r\n"
    file.write_bytes(OTHER_APP.replace("BEGIN:VTODO", f"{event}BEGIN:VTODO").encode())
    assert await agenda() == JANUARY
    listed, warning = await agenda("2030-06-02", "2030-06-02")
    assert listed[0] == "Call" and zone in warning
    assert await agenda("2030-06-03", "2030-06-03") == [warning]


async def test_backslashes_stay_text(file):
    text = r"C:\Notes\new \\host\, a\; 100%2C"
    await book(title=text, location=text, description=f"{text}\nmore")
    [event] = (await caller("list_calendar_events")(start="2030-01-31"))["events"]
    assert (event["title"], event["location"], event["description"]) == (text, text, f"{text}\nmore")


@pytest.mark.parametrize("content", ["my notes", OTHER_APP[:400]], ids=["other", "cut off"])
async def test_a_file_that_is_no_calendar_is_left_alone(file, content):
    file.write_bytes(content.encode())
    assert "left as it is" in (await failure(book())).message
    assert file.read_bytes() == content.encode()


@pytest.mark.parametrize("lines", ["DTSTART:soon", "LOCATION:none", "DTSTART:20300101T000000Z\r\nRRULE:FREQ=SECONDLY"])
async def test_a_damaged_event_is_reported_and_hides_no_other(file, lines):
    damaged = f"BEGIN:VEVENT\r\nUID:x\r\nSUMMARY:Odd\r\n{lines}\r\nEND:VEVENT\r\nBEGIN:VTODO"
    file.write_bytes(OTHER_APP.replace("BEGIN:VTODO", damaged).encode())
    *events, warning = await agenda()
    assert events == JANUARY
    assert "'Odd'" in warning


PIECES = [
    "\r\n",
    "\n",
    "\r",
    "\u2028",
    "\x00",
    "END:VEVENT",
    "END:VCALENDAR",
    "ATTENDEE:a",
    "\\",
    "N",
    "n",
    ";",
    ",",
    "会" * 30,
]


@settings(max_examples=40, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_text_never_becomes_calendar_structure(file, text):
    file.unlink(missing_ok=True)
    [create] = toolbox("create_calendar_event", timezone="UTC")
    booked = create(f"a{text}", "2030-01-31T10:00", location=f"b{text}", description=f"c{text}")
    [event] = stored(file).subcomponents
    assert set(event) == {"UID", "DTSTAMP", "DTSTART", "DTEND", "SUMMARY", "LOCATION", "DESCRIPTION"}
    assert (event["SUMMARY"], event["DESCRIPTION"]) == (booked.title, booked.description)


async def test_what_another_app_saves_during_a_booking_is_kept(file, monkeypatch):
    def sync_while_the_app_saves(descriptor):
        if not file.exists():
            file.write_bytes(OTHER_APP.encode())

    monkeypatch.setattr("os.fsync", sync_while_the_app_saves)
    await book()
    assert await agenda() == [*JANUARY, ("Review", "2030-01-31T10:00+08:00")]
