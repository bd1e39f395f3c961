"""Time zones, by the names that people and models give them."""

import os
import re
import warnings
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from difflib import get_close_matches
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from planrail._text import clip
from planrail.errors import ToolError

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
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")


def weekday_name(number: int) -> str:
    """In English, whatever the process's locale."""
    return _WEEKDAYS[number]


def choose_zone(name: str | None, configured: tzinfo | None) -> tzinfo:
    """The named zone, else the configured one, else PLANRAIL_TIMEZONE, else the system's."""
    if name and name.strip().lower() not in ("", "local", "本地", "当地"):
        return find_zone(name)
    if configured:
        return configured
    name = os.environ.get("PLANRAIL_TIMEZONE", "").strip()
    return find_zone(name) if name else _system_zone()


def find_zone(name: str) -> tzinfo:
    """A zone from an IANA name, its city, an offset such as UTC+8, or a common English or Chinese name."""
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
    raise ToolError(
        f"The time zone {clip(name, 60)!r} is unknown. Use an IANA name such as {example}.",
        code="invalid_arguments",
    )


@cache
def _zones_by_name() -> dict[str, str]:
    keys = sorted(available_timezones(), reverse=True)
    # Etc/GMT+8 means UTC-8, so its last part must not be offered as a name.
    cities = {key.rpartition("/")[2]: key for key in keys if not key.startswith("Etc/")}
    zones = {name.lower().replace("_", " "): key for name, key in (cities | {key: key for key in keys}).items()}
    return zones | {name: key for key, names in _OTHER_NAMES.items() for name in names.split(", ")}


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
