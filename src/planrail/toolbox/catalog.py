"""`toolbox()`: the tools that are installed and configured."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from planrail._extras import require_extra
from planrail._text import check_encoding
from planrail.errors import UsageError
from planrail.language.zones import zone_setting
from planrail.toolbox.basics import Clock, ask_user, calculate
from planrail.toolbox.calendars import Calendar, IcsFile
from planrail.toolbox.files import ENCODING_SETTING, Workspace
from planrail.toolbox.http import service_url
from planrail.toolbox.mail import Mailbox
from planrail.toolbox.pages import AddressRule, PageReader
from planrail.toolbox.search import Search
from planrail.toolbox.weather import FORECAST_URL, GEOCODING_URL, Weather
from planrail.tools import Tool

_CALENDAR_PACKAGES = ("icalendar", "recurring_ical_events")


def toolbox(
    *names: str,
    timezone: str | None = None,
    workspace: str | os.PathLike[str] | None = None,
    calendar: str | os.PathLike[str] | None = None,
    encoding: str | None = None,
    searxng_url: str | None = None,
    allow_private: bool | str | Sequence[str] | None = None,
    weather_url: str | None = None,
    geocoding_url: str | None = None,
    smtp_url: str | None = None,
    smtp_password: str | None = None,
    email_from: str | None = None,
) -> list[Tool]:
    """The built-in tools that are installed and configured, or only the tools and groups in `names`.

        Agent(tools=toolbox("calculate", "files", workspace="reports"))

    An option that is not given is read from its variable: `workspace` from `PLANRAIL_WORKSPACE`, and so on.
    Nothing is created or contacted until a tool is called.
    """
    checked = zone_setting(timezone)
    zone = checked if timezone else None  # A run's own zone stands above the variable.
    folder = _path(workspace, "WORKSPACE") or Path("workspace").absolute()
    if encoding := _setting(encoding, "ENCODING"):
        check_encoding(encoding, ENCODING_SETTING)
    files = Workspace(folder, encoding)
    events = Calendar(zone, file=IcsFile(_path(calendar, "CALENDAR") or folder / "calendar.ics", encoding))
    searxng_url = _url(searxng_url, "SEARXNG_URL")
    rule = AddressRule(os.environ.get("PLANRAIL_ALLOW_PRIVATE", "") if allow_private is None else allow_private)
    weather = Weather(
        _url(weather_url, "WEATHER_URL") or FORECAST_URL, _url(geocoding_url, "GEOCODING_URL") or GEOCODING_URL
    )
    packages_by_tool: dict[Tool, tuple[str, ...]] = {
        calculate: (),
        Clock(zone).get_current_time: (),
        ask_user: (),
        Search(searxng_url).web_search: () if searxng_url else ("ddgs",),
        PageReader(rule).read_web_page: ("trafilatura",),
        weather.get_weather: (),
        events.create_calendar_event: _CALENDAR_PACKAGES,
        events.list_calendar_events: _CALENDAR_PACKAGES,
        files.list_files: (),
        files.read_file: (),
        files.write_file: (),
    }
    if smtp_url := _setting(smtp_url, "SMTP_URL"):
        mailbox = Mailbox(smtp_url, _setting(smtp_password, "SMTP_PASSWORD"), _setting(email_from, "EMAIL_FROM"))
        packages_by_tool[mailbox.send_email] = ()
    if names:
        return _chosen(packages_by_tool, names)
    return [tool for tool, packages in packages_by_tool.items() if all(map(find_spec, packages))]


def _chosen(packages_by_tool: dict[Tool, tuple[str, ...]], names: Sequence[str]) -> list[Tool]:
    known = dict.fromkeys(label for tool in packages_by_tool for label in (tool.group, tool.name) if label)
    for name in names:
        if name in ("email", "send_email") and name not in known:
            raise UsageError("send_email needs a mail server. Give smtp_url= or set PLANRAIL_SMTP_URL.")
        if not isinstance(name, str) or name not in known:
            raise UsageError(f"The toolbox has no tool or group {name!r}. Choose from: {', '.join(known)}.")
    chosen = [tool for tool in packages_by_tool if tool.name in names or tool.group in names]
    for package in (package for tool in chosen for package in packages_by_tool[tool]):
        if not find_spec(package):
            require_extra(package, "toolbox")
    return chosen


def _setting(given: str | None, variable: str) -> str | None:
    return (os.environ.get(f"PLANRAIL_{variable}", "").strip() if given is None else given) or None


def _path(given: str | os.PathLike[str] | None, variable: str) -> Path | None:
    path = _setting(None if given is None else os.fspath(given), variable)
    return Path(os.path.expanduser(path)).absolute() if path else None


def _url(given: str | None, variable: str) -> str | None:
    url = _setting(given, variable)
    return service_url(url, f"{variable.lower()}= or PLANRAIL_{variable}") if url else None
