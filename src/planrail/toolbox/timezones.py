"""The time zone in which a tool of the toolbox works."""

import warnings
from datetime import datetime, timedelta, timezone, tzinfo

from planrail.errors import ToolError, UsageError
from planrail.language.zones import find_zone, zone_setting
from planrail.tools.owners import current_timezone

_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def weekday_name(number: int) -> str:
    """In English, whatever the process's locale."""
    return _WEEKDAYS[number]


def choose_zone(name: str | None, configured: tzinfo | None) -> tzinfo:
    """The named zone, else the configured one, else the run's, else PLANRAIL_TIMEZONE, else the system's."""
    try:
        if name and name.strip().lower() not in ("", "local", "本地", "当地"):
            return find_zone(name)
        return configured or zone_setting(current_timezone()) or _system_zone()
    except UsageError as error:
        raise ToolError(str(error), code="invalid_arguments") from None


def _system_zone() -> tzinfo:
    import tzlocal

    warnings.filterwarnings("ignore", module="tzlocal")  # It warns in a container that has no zone set.
    try:
        zone = tzlocal.get_localzone()
    except (LookupError, ValueError, OSError):  # A TZ such as CST-8 has an offset but no name.
        zone = None
    if zone is not None and zone.key not in (None, "local"):
        return zone
    return timezone(datetime.now().astimezone().utcoffset() or timedelta())
