"""Booking and listing events in an .ics file. New events are spliced in, so what other apps wrote stays as it was."""

import re
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from planrail._extras import require_extra
from planrail._files import locked, save
from planrail._text import clip, decode, printable
from planrail.errors import ToolError, UsageError
from planrail.language.zones import ZonedTools
from planrail.results import CallView
from planrail.toolbox.files import ENCODING_SETTING, require_same_place
from planrail.toolbox.timezones import choose_zone, weekday_name
from planrail.tools import idempotency_key, tool
from planrail.tools.memos import memo

MAX_CALENDAR_BYTES = 30_000_000

_TRIES = 5
_EMPTY = b"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//Planrail//Planrail//EN\r\nEND:VCALENDAR\r\n"
_FOLD = re.compile(rb"\r?\n[ \t]")
_END = re.compile(rb"^END:VCALENDAR", re.I | re.M)
_WHOLE = re.compile(r"^BEGIN:VCALENDAR$.*^END:VCALENDAR$", re.I | re.M | re.S)
_EVENT = re.compile(rb"^BEGIN:VEVENT\s*$.*?^END:VEVENT[ \t]*\r?\n", re.I | re.M | re.S)
_BOOKKEEPING = ("DTSTAMP", "CREATED", "LAST-MODIFIED", "SEQUENCE", "X-")
"""The properties that an app sets when it saves a calendar, whether or not anyone has changed the event."""

DEFAULT_MINUTES = 60
DEFAULT_LISTED_DAYS = 7
MAX_DAYS = 366
MAX_LISTED = 200
MAX_WARNINGS = 10
YEARS = range(1970, 2200)

_DAY = timedelta(days=1)


@dataclass(frozen=True)
class IcsFile:
    path: Path
    encoding: str | None

    def calendars(self) -> list[Any]:
        """The `icalendar.Calendar` objects in the file, usually one."""
        icalendar = require_extra("icalendar", "toolbox")
        _, text = self._read()
        try:
            return list(icalendar.Calendar.from_ical(text.encode(), multiple=True))
        except Exception as error:  # The parser raises many kinds.
            raise self._unusable(clip(str(error), 200)) from error

    def add(self, event: Any) -> None:
        """Add an `icalendar.Event`, unless one with its UID is there already."""
        self._change(lambda real: self._try_adding(real, event), "nothing was booked")

    def remove(self, uid: str, as_booked: dict[str, str]) -> None:
        """Take out the event with this UID, unless it has changed. One that is gone needs nothing."""
        self._change(lambda real: self._try_removing(real, uid, as_booked), "nothing was removed")

    def _change(self, attempt: Callable[[Path], bool], otherwise: str) -> None:
        real = self.path.resolve()
        try:
            with locked(real):
                for _ in range(_TRIES):
                    if attempt(real):
                        return
        except OSError as error:
            raise ToolError(f"Cannot write {self.path}: {error.strerror}. Check PLANRAIL_CALENDAR.") from error
        raise ToolError(f"Another app keeps changing {self.path}, so {otherwise}. Try again.", code="unavailable")

    def _try_adding(self, real: Path, event: Any) -> bool:
        """False if another app, which knows nothing of our lock, saved the file meanwhile."""
        before = _version(real)
        data, text = self._read()
        if f"\nUID:{event['UID']}\n" in text:
            return True
        if not _is_utf8(data):  # The format requires UTF-8, and one file cannot hold two encodings.
            save(_backup_path(real), data, like=real)
            data = text.replace("\n", "\r\n").encode() + b"\r\n"
        return save(real, _spliced(data, text, event), provided=lambda: _version(real) == before)

    def _try_removing(self, real: Path, uid: str, as_booked: dict[str, str]) -> bool:
        before = _version(real)
        data, text = self._read()
        if uid not in text:
            return True
        found = [block for block in _EVENT.finditer(data) if uid.encode() in _FOLD.sub(b"", block[0])]
        if len(found) != 1 or _substance(found[0][0]) != as_booked:
            raise ToolError("The event has changed since it was booked, so it was left as it is.", code="changed")
        rest = data[: found[0].start()] + data[found[0].end() :]
        return save(real, rest, provided=lambda: _version(real) == before)

    def _read(self) -> tuple[bytes, str]:
        """The bytes as they are, and the calendar in them as text."""
        try:
            with self.path.open("rb") as file:
                data = file.read(MAX_CALENDAR_BYTES + 1)
            if len(data) > MAX_CALENDAR_BYTES:
                raise self._unusable(f"it is larger than {MAX_CALENDAR_BYTES:,} bytes")
            # Some apps fold a long line in the middle of a character, so lines are joined before decoding.
            text = decode(_FOLD.sub(b"", data), self.encoding, setting=ENCODING_SETTING)
        except FileNotFoundError:
            data = b""
            text = ""
        except OSError as error:
            raise self._unusable(str(error.strerror)) from error
        except UsageError as error:
            raise ToolError(f"Cannot read the calendar {self.path}: {error}", code="unsupported") from error
        if not text.strip():
            return _EMPTY, decode(_EMPTY)
        trimmed = "\n".join(line.rstrip(" \t") for line in text.strip().split("\n"))
        if not trimmed.upper().endswith("END:VCALENDAR") or not (whole := _WHOLE.search(trimmed)):
            raise self._unusable("it does not run from BEGIN:VCALENDAR to END:VCALENDAR")
        return data, whole[0]

    def _unusable(self, reason: str) -> ToolError:
        return ToolError(
            f"Cannot read the calendar {self.path}: {reason}. It was left as it is. "
            "Export it again, or point PLANRAIL_CALENDAR at another file.",
            code="unsupported",
        )


def _text_value(text: str) -> Any:
    r"""Text as the value of a property. The library's own escaping takes the `\N` of `C:\Notes` for a line break."""
    from icalendar import vText

    class Text(vText):
        def to_ical(self) -> bytes:
            return re.sub(r"[\\;,]", r"\\\g<0>", self).replace("\n", r"\n").encode()

    return Text(text)


def _substance(block: bytes) -> dict[str, str]:
    """What an event says, however an app has laid it out. Empty if it cannot be read."""
    try:
        event = require_extra("icalendar", "toolbox").Event.from_ical(block)
        said = {name: str(value) for name, value in event.items() if not name.startswith(_BOOKKEEPING)}
        moments = {"DTSTART": event.start, "DTEND": event.end}
    except ValueError:
        return {}
    for name, moment in moments.items():
        said[name] = str(moment.timestamp() if isinstance(moment, datetime) else moment)
    return said | {"alarms": str(len(event.subcomponents))}


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat() if path.exists() else None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status else ()


def _backup_path(path: Path) -> Path:
    """The first of `.bak`, `.bak2` and so on that does not exist yet."""
    backups = (path.with_name(f"{path.name}.bak{number if number > 1 else ''}") for number in count(1))
    return next(backup for backup in backups if not backup.exists())


def _is_utf8(data: bytes) -> bool:
    joined = _FOLD.sub(b"", data)
    return _END.search(data) is not None and joined.decode(errors="ignore").encode() == joined


def _spliced(data: bytes, text: str, event: Any) -> bytes:
    added: bytes = event.to_ical()
    zone = event["DTSTART"].params.get("TZID")
    last_calendar = re.split(r"(?im)^BEGIN:VCALENDAR$", text)[-1]
    if zone and f"\nTZID:{zone}\n" not in last_calendar:
        added = _zone_definition(zone, event.start.year) + added
    at = list(_END.finditer(data))[-1].start()
    return data[:at] + (added if b"\r\n" in data else added.replace(b"\r\n", b"\n")) + data[at:]


@lru_cache(maxsize=32)
def _zone_definition(zone: str, year: int) -> bytes:
    """The zone's changes of offset, for long enough that later events can share it."""
    this_year = date.today().year
    first = date(min(year, this_year) - 5, 1, 1)
    last = date(max(year, this_year) + 25, 1, 1)
    timezone = require_extra("icalendar", "toolbox").Timezone.from_tzid(zone, first_date=first, last_date=last)
    return bytes(timezone.to_ical())


@dataclass(frozen=True)
class Entry:
    title: str
    start: str
    end: str
    weekday: str
    location: str
    description: str


@dataclass(frozen=True)
class Booking(Entry):
    file: str


@dataclass(frozen=True)
class Agenda:
    first_day: str
    last_day: str
    events: list[Entry]
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class Calendar(ZonedTools):
    file: IcsFile

    def _undo_booking(self, call: CallView) -> None:
        """Remove the event, unless it has changed since."""
        if not (kept := memo()):
            raise ToolError("It is not known which event was booked. Remove it in a calendar app.", code="unsupported")
        booked_in = (call.value or {}).get("file", self.file.path)
        require_same_place(Path(booked_in), self.file.path)
        self.file.remove(kept["UID"], kept)

    # Few people say how long a meeting is, so a guessed length goes to the approval instead of stopping the call.
    @tool(
        effect="write",
        idempotent=True,
        group="calendar",
        free=["title", "description", "end", "minutes"],
        undo=_undo_booking,
    )
    def create_calendar_event(
        self,
        title: str,
        start: str,
        end: str | None = None,
        minutes: int | None = None,
        location: str = "",
        description: str = "",
        timezone: str | None = None,
    ) -> Booking:
        """Add an event to the user's calendar. For a day such as "tomorrow", use get_current_time first.

        Args:
            title: A few words.
            start: Local time as YYYY-MM-DDTHH:MM, or only a date for an all-day event.
            end: Like start. Only if the user gave one.
            minutes: The length, in place of end. 60 by default.
            location: Only if the user gave one.
            description: Notes.
            timezone: An IANA name, if not the user's own zone.
        """
        title = _one_line(title)
        location = _one_line(location)
        description = printable(description)
        if not title:
            raise _invalid("The title is empty. Name the event.")
        zone = choose_zone(timezone, self.zone)
        begins = _moment("start", start, zone)
        begins, ends = _storable(begins, _end_of(begins, _moment("end", end, zone) if end else None, minutes))
        event = require_extra("icalendar", "toolbox").Event()
        fields = {
            "uid": _uid(f"{title} {start}"),
            "dtstamp": datetime.now(UTC),
            "dtstart": begins,
            "dtend": ends,
            "summary": _text_value(title),
            "location": _text_value(location),
            "description": _text_value(description),
        }
        for name, value in fields.items():
            if value:
                event.add(name, value)
        memo().update(_substance(event.to_ical()))
        self.file.add(event)
        return Booking(**vars(_entry(event, zone)), file=str(self.file.path))

    @tool(effect="read", group="calendar", free=["start", "end"])
    def list_calendar_events(self, start: str | None = None, end: str | None = None) -> Agenda:
        """List the events in the user's calendar. Use it to see what is planned or when the user is free.

        Args:
            start: The first day, as YYYY-MM-DD. Today by default.
            end: The last day, included. By default a week is listed.
        """
        zone = choose_zone(None, self.zone)
        first = _moment("start", start, zone) if start else datetime.now(zone).date()
        last = _moment("end", end, zone) if end else _day_of(first) + (DEFAULT_LISTED_DAYS - 1) * _DAY
        since = _instant(first, zone)
        until = _instant(last if isinstance(last, datetime) else last + _DAY, zone)
        if not timedelta() <= until - since <= MAX_DAYS * _DAY or _day_of(last) < _day_of(first):
            raise _invalid(f"The end must be after the start, by at most {MAX_DAYS} days.")
        events = []
        warnings = []
        for series in _series(self.file.calendars()):
            title = clip(str(series.subcomponents[0].get("SUMMARY", "")), 80)
            try:
                events += _occurrences(series, since, until, zone)
                # In its true zone, an event of the day before or after may fall in these days.
                unknown = _unknown_zone(series)
                if unknown and _occurrences(series, since - _DAY, until + _DAY, zone):
                    warnings.append(
                        f"The event {title!r} is in the unknown time zone {clip(unknown, 80)!r}. "
                        f"Its times are taken as written, and may not be those in {zone}."
                    )
            except Exception:  # One damaged event must not hide the others.
                warnings.append(f"The event {title!r} has times that cannot be read, and is not listed.")
        events.sort(key=lambda found: found[0])
        if len(events) > MAX_LISTED:
            warnings.insert(0, f"Only the first {MAX_LISTED} of {len(events)} events are listed. Ask for fewer days.")
        if len(warnings) > MAX_WARNINGS:
            warnings[MAX_WARNINGS:] = [f"{len(warnings) - MAX_WARNINGS} more events have such problems."]
        entries = [entry for _, entry in events[:MAX_LISTED]]
        return Agenda(str(_day_of(first)), str(_day_of(last)), entries, warnings)


def _invalid(message: str) -> ToolError:
    return ToolError(message, code="invalid_arguments")


def _one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def _uid(content: str) -> str:
    """An event's UID. A retry of the same call gets the same one, so nothing is booked twice."""
    with suppress(UsageError):
        if key := idempotency_key():
            return str(uuid.uuid5(uuid.NAMESPACE_OID, f"{key} {content}"))
    return str(uuid.uuid4())


def _moment(name: str, text: str, zone: tzinfo) -> date:
    """A date, or a datetime in `zone`."""
    padded = re.sub(r"(?<![\d.])(\d)(?!\d)", r"0\1", text.strip().replace("/", "-"))
    try:
        moment = datetime.fromisoformat(padded)
    except ValueError:
        raise _invalid(
            f"The {name} {clip(text, 60)!r} is not a date. Write YYYY-MM-DDTHH:MM or YYYY-MM-DD; "
            "get_current_time gives today's date."
        ) from None
    if moment.year not in YEARS:
        raise _invalid(f"The {name} must lie between {YEARS[0]} and {YEARS[-1]}.")
    if len(padded) <= len("YYYY-MM-DD"):
        return moment.date()
    if moment.tzinfo:
        return moment.astimezone(zone)
    local = moment.replace(tzinfo=zone)
    if local.astimezone(UTC).astimezone(zone).replace(tzinfo=None) != moment:
        raise _invalid(f"The {name} {text} does not exist in {zone}: the clocks skip it. Ask for another time.")
    return local


def _end_of(start: date, end: date | None, minutes: int | None) -> date:
    """The end as the format wants it: for an all-day event, the day after its last."""
    if end is not None and isinstance(end, datetime) != isinstance(start, datetime):
        raise _invalid("Give start and end both with a time, or both as dates.")
    if not isinstance(start, datetime):
        if minutes and minutes % (24 * 60):
            raise _invalid("An event with a length in minutes needs a time in its start.")
        after = end + _DAY if end else start + min((minutes or 0) // (24 * 60) or 1, MAX_DAYS) * _DAY
        if after <= start:
            raise _invalid("The end is before the start.")
        return after
    if isinstance(end, datetime):
        length = (end.timestamp() - start.timestamp()) / 60
        if minutes and minutes != length:
            raise _invalid("The end and the minutes disagree. Give only one of them.")
    else:
        length = DEFAULT_MINUTES if minutes is None else minutes
    if not 0 <= length <= MAX_DAYS * 24 * 60:
        raise _invalid(f"The end must be after the start, by at most {MAX_DAYS} days.")
    # Counted in UTC, because the local clock may change during the event.
    return (start.astimezone(UTC) + timedelta(minutes=length)).astimezone(start.tzinfo)


def _storable(start: date, end: date) -> tuple[date, date]:
    """The start and end to store: in UTC if the zone is a bare offset, or the clocks change during the event."""
    if not (isinstance(start, datetime) and isinstance(end, datetime)):
        return start, end
    if start.fold or end.fold or start.utcoffset() != end.utcoffset() or not hasattr(start.tzinfo, "key"):
        return start.astimezone(UTC), end.astimezone(UTC)
    return start, end


def _day_of(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment


def _instant(moment: date, zone: tzinfo) -> datetime:
    if not isinstance(moment, datetime):
        return datetime.combine(moment, time(), zone)
    return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)


def _series(calendars: list[Any]) -> Iterator[Any]:
    """Each event with its changed occurrences, as a calendar of its own."""
    for calendar in calendars:
        by_uid = defaultdict(list)
        for event in calendar.walk("VEVENT"):
            by_uid[str(event.get("UID") or id(event))].append(event)
        for events in by_uid.values():
            series = type(calendar)(calendar)
            series.subcomponents = events
            yield series


def _unknown_zone(series: Any) -> str | None:
    """A TZID that is neither standard nor defined in the file. The library reads such a time as having no zone."""
    for event in series.subcomponents:
        for value in filter(None, map(event.get, ("DTSTART", "DTEND", "RECURRENCE-ID"))):
            if "TZID" in value.params and isinstance(value.dt, datetime) and value.dt.tzinfo is None:
                return str(value.params["TZID"])
    return None


def _occurrences(series: Any, since: datetime, until: datetime, zone: tzinfo) -> list[tuple[float, Entry]]:
    if any(re.search("SECONDLY|MINUTELY", str(event.get("RRULE", "")), re.I) for event in series.subcomponents):
        raise ValueError("It repeats too often to expand.")
    events = require_extra("recurring_ical_events", "toolbox").of(series).between(since, until)
    return [
        (_instant(event.start, zone).timestamp(), _entry(event, zone))
        for event in events
        if str(event.get("STATUS", "")).upper() != "CANCELLED"
    ]


def _entry(event: Any, zone: tzinfo) -> Entry:
    start = event.start
    end = event.end
    if isinstance(start, datetime):
        start = _instant(start, zone)
        end = _instant(end, zone)
        shown = [moment.isoformat(timespec="minutes") for moment in (start, end)]
    else:
        shown = [str(start), str(max(start, _day_of(end) - _DAY))]
    title, location, notes = (clip(str(event.get(name, "")), 500) for name in ("SUMMARY", "LOCATION", "DESCRIPTION"))
    return Entry(title, shown[0], shown[1], weekday_name(start.weekday()), location, notes)
