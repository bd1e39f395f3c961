"""An .ics file that other apps also use. Events are spliced in, so what the file held stays as it was."""

import re
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from itertools import count
from pathlib import Path
from typing import Any

from planrail._extras import require_extra
from planrail._text import clip, decode
from planrail.errors import ToolError, UsageError
from planrail.toolbox.saving import ENCODING_SETTING, locked, save

MAX_CALENDAR_BYTES = 30_000_000

_TRIES = 5
_EMPTY = b"BEGIN:VCALENDAR\r\nVERSION:2.0\r\nPRODID:-//Planrail//Planrail//EN\r\nEND:VCALENDAR\r\n"
_FOLD = re.compile(rb"\r?\n[ \t]")
_END = re.compile(rb"^END:VCALENDAR", re.I | re.M)
_WHOLE = re.compile(r"^BEGIN:VCALENDAR$.*^END:VCALENDAR$", re.I | re.M | re.S)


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
        real = self.path.resolve()
        try:
            with locked(real):
                for _ in range(_TRIES):
                    if self._try_adding(real, event):
                        return
        except OSError as error:
            raise ToolError(f"Cannot write {self.path}: {error.strerror}. Check PLANRAIL_CALENDAR.") from error
        raise ToolError(
            f"Another app keeps changing {self.path}, so nothing was booked. Try again.", code="unavailable"
        )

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
            data, text = b"", ""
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


def text_value(text: str) -> Any:
    r"""Text as the value of a property. The library's own escaping takes the `\N` of `C:\Notes` for a line break."""
    from icalendar import vText

    class Text(vText):
        def to_ical(self) -> bytes:
            return re.sub(r"[\\;,]", r"\\\g<0>", self).replace("\n", r"\n").encode()

    return Text(text)


def _version(path: Path) -> tuple[int, ...]:
    status = path.stat() if path.exists() else None
    return (status.st_ino, status.st_size, status.st_mtime_ns) if status else ()


def _backup_path(path: Path) -> Path:
    """An earlier backup is never replaced."""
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
    first, last = date(min(year, this_year) - 5, 1, 1), date(max(year, this_year) + 25, 1, 1)
    timezone = require_extra("icalendar", "toolbox").Timezone.from_tzid(zone, first_date=first, last_date=last)
    return bytes(timezone.to_ical())
