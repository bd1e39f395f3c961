"""Weather and place names from Open-Meteo."""

import re
from dataclasses import dataclass
from datetime import date
from typing import Any, Literal

from planrail._text import clip, is_chinese
from planrail.errors import ToolError
from planrail.toolbox.http import get_json, unexpected_reply
from planrail.toolbox.timezones import weekday_name
from planrail.tools import tool

FORECAST_URL = "https://api.open-meteo.com"
GEOCODING_URL = "https://geocoding-api.open-meteo.com"
MAX_DAYS = 16

_CURRENT = ("weather_code", "temperature_2m", "apparent_temperature", "relative_humidity_2m", "wind_speed_10m")
_DAILY = (
    "weather_code",
    "temperature_2m_min",
    "temperature_2m_max",
    "precipitation_probability_max",
    "precipitation_sum",
)
_CHINESE_REGION = re.compile(r"(中国|.{2,}?(?:省|自治区|市))(?=.{2})")
_WMO_CODES = {
    0: ("clear", "晴"),
    1: ("mainly clear", "晴间多云"),
    2: ("partly cloudy", "多云"),
    3: ("overcast", "阴"),
    45: ("fog", "雾"),
    48: ("freezing fog", "冻雾"),
    51: ("light drizzle", "小毛毛雨"),
    53: ("drizzle", "毛毛雨"),
    55: ("dense drizzle", "浓毛毛雨"),
    56: ("light freezing drizzle", "小冻毛毛雨"),
    57: ("dense freezing drizzle", "浓冻毛毛雨"),
    61: ("light rain", "小雨"),
    63: ("moderate rain", "中雨"),
    65: ("heavy rain", "大雨"),
    66: ("light freezing rain", "小冻雨"),
    67: ("heavy freezing rain", "强冻雨"),
    71: ("light snow", "小雪"),
    73: ("moderate snow", "中雪"),
    75: ("heavy snow", "大雪"),
    77: ("snow grains", "米雪"),
    80: ("light showers", "小阵雨"),
    81: ("showers", "阵雨"),
    82: ("violent showers", "强阵雨"),
    85: ("light snow showers", "小阵雪"),
    86: ("heavy snow showers", "强阵雪"),
    95: ("thunderstorm", "雷阵雨"),
    96: ("thunderstorm with light hail", "雷阵雨伴小冰雹"),
    99: ("thunderstorm with heavy hail", "雷阵雨伴大冰雹"),
}

_FoundPlace = dict[str, Any]


@dataclass(frozen=True)
class Day:
    date: str
    weekday: str
    conditions: str
    low: float | None
    high: float | None
    precipitation_chance_percent: float | None
    precipitation_mm: float | None


@dataclass(frozen=True)
class Report:
    place: str
    local_time: str
    unit: str
    conditions: str
    temperature: float | None
    feels_like: float | None
    humidity_percent: float | None
    wind_kmh: float | None
    forecast: list[Day]


@dataclass(frozen=True)
class Weather:
    forecast_url: str
    geocoding_url: str

    @tool(effect="read", group="weather", timeout=25, free=["days", "unit"])
    async def get_weather(
        self, place: str, days: int = 3, unit: Literal["celsius", "fahrenheit"] = "celsius"
    ) -> Report:
        """Get the current weather and a daily forecast. Use it for today and the days ahead, not the past.

        Args:
            place: A city as the user named it, in English or Chinese. A region may follow a comma.
            days: Days of forecast counting today, up to 16.
        """
        if not 0 <= days <= MAX_DAYS:
            raise ToolError(f"A forecast covers 1 to {MAX_DAYS} days, not {days}.", code="invalid_arguments")
        chinese = is_chinese(place)
        try:
            found = await self._locate(place.strip(), chinese)
            query = {
                "latitude": found["latitude"],
                "longitude": found["longitude"],
                "current": ",".join(_CURRENT),
                "daily": ",".join(_DAILY),
                "forecast_days": max(days, 1),
                "temperature_unit": unit,
                "timezone": "auto",
            }
            return _report(found, await get_json(self.forecast_url, "/v1/forecast", query), chinese)
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            raise unexpected_reply("The weather service") from error

    async def _locate(self, place: str, chinese: bool) -> _FoundPlace:
        name, regions = _split_place(place)
        matches = await self._search(name, "zh" if chinese else "en")
        if chinese:
            # The service may know a city only with its 市, or only without: 北京 alone finds villages of that name.
            bare = name.removesuffix("市")
            others = await self._search(bare if bare != name else f"{name}市", "zh")
            matches += [match for match in others if match["name"].removesuffix("市") == bare]
            matches.sort(key=lambda match: (match["name"].removesuffix("市") != bare, -(match.get("population") or 0)))
        matches = [match for match in matches if all(_lies_in(match, region) for region in regions)]
        if not matches and regions:  # The service may know the region by another name.
            matches = await self._search(f"{name}, {regions[0]}", "zh" if chinese else "en")
        if not matches:
            raise ToolError(
                f"No place is called {clip(place, 80)!r}. Try the city's name alone, or its English name.",
                code="not_found",
            )
        return matches[0]

    async def _search(self, name: str, language: str) -> list[_FoundPlace]:
        if not name:
            return []
        # A name is matched only in the language asked for, and `results` is absent when nothing matches.
        reply = await get_json(self.geocoding_url, "/v1/search", {"name": name, "language": language, "count": 30})
        return list(reply.get("results") or ())


def _split_place(place: str) -> tuple[str, list[str]]:
    """`Paris, Texas` and `浙江省杭州市` as a name and the regions around it."""
    name, *regions = (part.strip() for part in re.split("[,，]", place))
    while region := _CHINESE_REGION.match(name):
        regions.append(region[0])
        name = name[region.end() :].strip()
    return name, [region for region in regions if region]


def _lies_in(place: _FoundPlace, region: str) -> bool:
    def plain(name: str) -> str:
        return re.sub("(省|市|(壮族|回族|维吾尔)?自治区)$", "", name.casefold())

    return any(plain(place.get(key) or "") == plain(region) for key in ("admin1", "admin2", "country", "country_code"))


def _report(place: _FoundPlace, reply: dict[str, Any], chinese: bool) -> Report:
    def conditions(code: int | None) -> str:
        return _WMO_CODES.get(-1 if code is None else code, ("unknown", "未知"))[chinese]

    now = reply["current"]
    days = zip(*(reply["daily"][name] for name in ("time", *_DAILY)), strict=True)
    return Report(
        place=", ".join(dict.fromkeys(place[key] for key in ("name", "admin1", "country") if place.get(key))),
        local_time=now["time"],
        unit=reply["current_units"]["temperature_2m"],
        conditions=conditions(now["weather_code"]),
        temperature=now["temperature_2m"],
        feels_like=now["apparent_temperature"],
        humidity_percent=now["relative_humidity_2m"],
        wind_kmh=now["wind_speed_10m"],
        forecast=[
            Day(day, weekday_name(date.fromisoformat(day).weekday()), conditions(code), *figures)
            for day, code, *figures in days
        ],
    )
