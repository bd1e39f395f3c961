"""The times that the evidence gives with an offset from UTC, each of which has a reading on every other clock."""

from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from itertools import product

from planrail.guards.passages import Cite, first
from planrail.language.dates import NO_CLOCK, Moment

_Point = datetime | date | time
_Given = tuple[Moment, Cite]


class _Clock:
    """The instants as one zone reads them. With no zone, each is as it was written."""

    def __init__(self, zone: tzinfo | None) -> None:
        self.points: dict[_Point, Cite] = {}
        self._zone = zone
        self._count = 0

    def catch_up(self, given: list[_Given]) -> None:
        for moment, cite in given[self._count :]:
            for instant in _instants(moment):
                read = (instant.astimezone(self._zone) if self._zone else instant).replace(tzinfo=None)
                for point in (read, read.date(), read.time()) if moment.days else (read.time(),):
                    self.points.setdefault(point, cite)
        self._count = len(given)


class Instants:
    """Nothing is converted until a check needs it, and then only once."""

    def __init__(self) -> None:
        self.zone: tzinfo | None = None
        """The agent's, by which a time with no offset is read."""
        self._given: list[_Given] = []
        self._clocks: dict[tzinfo | None, _Clock] = {}

    def add(self, moment: Moment, cite: Cite) -> None:
        self._given.append((moment, cite))

    def find(self, moment: Moment, lengths: Iterable[timedelta] = ()) -> Cite | None:
        """The same instant on another clock, or one that is one of these lengths from it."""
        zone = self.zone if moment.offset is None else UTC
        if not (self._given and zone) or moment.until:
            return None
        known = self._points(zone)
        if not moment.times:
            return first(map(known.get, moment.days))
        shifts = [timedelta(), *(sign * each for each in lengths if each < timedelta(1) for sign in (1, -1))]
        points = (each - (moment.offset or timedelta()) + shift for shift in shifts for each in _readings(moment))
        return first(known.get(point if moment.days else point.time()) for point in points)

    def has_another_offset(self, moment: Moment) -> bool:
        """Whether a known time was copied under a wrong offset, as 01:00Z is in 01:00+08:00."""
        return moment.offset is not None and self.was_written(moment) and not self.find(moment)

    def was_written(self, moment: Moment) -> bool:
        """Whether a time with an offset had these very digits."""
        known = self._points(None)
        return any((point if moment.days else point.time()) in known for point in _readings(moment))

    def as_local(self, moment: Moment) -> Moment | None:
        """A time with an offset as the agent's clock reads it."""
        if not (self.zone and moment.days) or moment.offset is None:
            return None
        local = _instants(moment)[0].astimezone(self.zone)
        return Moment((local.date(),), (local.time(),), text=moment.text)

    def _points(self, zone: tzinfo | None) -> dict[_Point, Cite]:
        if zone not in self._clocks:
            self._clocks[zone] = _Clock(zone)
        self._clocks[zone].catch_up(self._given)
        return self._clocks[zone].points


def _readings(moment: Moment) -> list[datetime]:
    days = moment.days or (max(moment.when, NO_CLOCK).date(),)
    return [datetime.combine(day, clock) for day, clock in product(days, moment.times)]


def _instants(moment: Moment) -> list[datetime]:
    return [each.replace(tzinfo=timezone(moment.offset or timedelta())) for each in _readings(moment)]
