"""Time zones, by the names that people and models give them."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from planrail._text import clip
from planrail.errors import UsageError

_IANA_NAME = re.compile(r"[A-Z][a-z]+(?:/[A-Z][\w+-]{1,30}){1,2}", re.ASCII)
_OFFSET = re.compile(r"(?:utc|gmt)? ?([+-])(\d{1,2})(?::?([0-5]\d))?")
# People who say EST or CET mean the region's clock, summer time included.
_OTHER_NAMES = {
    "Asia/Shanghai": "beijing, china, asia/beijing, shenzhen, guangzhou, 北京, 上海, 深圳, 广州, 中国, 东八区",
    "Asia/Hong_Kong": "香港",
    "Asia/Taipei": "台北",
    "Asia/Singapore": "新加坡",
    "Asia/Tokyo": "jst, 东京, 日本",
    "Asia/Seoul": "kst, 首尔, 韩国",
    "Asia/Kolkata": "india, delhi, new delhi, mumbai, 印度",
    "Asia/Dubai": "迪拜",
    "Australia/Sydney": "悉尼",
    "Europe/London": "uk, 伦敦, 英国",
    "Europe/Paris": "cet, cest, 巴黎, 法国",
    "Europe/Berlin": "柏林, 德国",
    "Europe/Moscow": "莫斯科",
    "America/New_York": "et, est, edt, 纽约, 美东",
    "America/Chicago": "ct, cdt, 芝加哥",
    "America/Denver": "mt, mst, mdt",
    "America/Los_Angeles": "pt, pst, pdt, san francisco, seattle, 洛杉矶, 旧金山, 美西",
}


@dataclass(frozen=True)
class ZonedTools:
    """Tools that were told the user's zone. An agent that has none of its own goes by theirs."""

    zone: tzinfo | None = None


def zone_setting(given: str | None) -> tzinfo | None:
    """The zone that `timezone=` names, or else `PLANRAIL_TIMEZONE`."""
    name = os.environ.get("PLANRAIL_TIMEZONE", "") if given is None else given
    try:
        return find_zone(name) if name.strip() else None
    except UsageError as error:
        raise UsageError(f"{error} Check timezone=, --timezone or PLANRAIL_TIMEZONE.") from None


def clock_reading(zone: str | None) -> str:
    """The present, as a run stores it. With no zone it is the machine's."""
    return in_zone(datetime.now().astimezone(), zone).isoformat(timespec="seconds")


def in_zone(moment: datetime, zone: str | None) -> datetime:
    """A stored time has only an offset, and a stated one has none. With its zone, either follows summer time."""
    if zone:
        with suppress(UsageError):  # This machine's list of zones is older than that of the one which stored it.
            found = find_zone(zone)
            return moment.astimezone(found) if moment.tzinfo else moment.replace(tzinfo=found)
    return moment


def find_zone(name: str) -> tzinfo:
    """A zone from an IANA name, its city, an offset such as UTC+8, or a common English or Chinese name.

    It reads `str()` of any zone that it gives, which is how a run stores its zone.
    """
    if _IANA_NAME.fullmatch(name):
        with suppress(LookupError, OSError):  # Listing every zone takes far longer.
            return ZoneInfo(name)
    wanted = re.sub(r"( standard)? time$|(标准)?时间$", "", name.strip().lower().replace("_", " "))
    if wanted in ("utc", "gmt", "z"):
        return UTC
    offset = _OFFSET.fullmatch(wanted)
    if offset and int(offset[2]) <= 14:
        size = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(-size if offset[1] == "-" else size)
    zones = _zones_by_name()
    if wanted in zones:
        return ZoneInfo(zones[wanted])
    close = dict.fromkeys(zones[match] for match in get_close_matches(wanted[:60], zones, cutoff=0.8))
    example = " or ".join(close) or "Asia/Shanghai"
    raise UsageError(f"The time zone {clip(name, 60)!r} is unknown. Use an IANA name such as {example}.")


@cache
def _zones_by_name() -> dict[str, str]:
    keys = sorted(available_timezones(), reverse=True)
    # Etc/GMT+8 means UTC-8, so its last part must not be offered as a name.
    cities = {key.rpartition("/")[2]: key for key in keys if not key.startswith("Etc/")}
    zones = {name.lower().replace("_", " "): key for name, key in (cities | {key: key for key in keys}).items()}
    return zones | {name: key for key, names in _OTHER_NAMES.items() for name in names.split(", ")}
