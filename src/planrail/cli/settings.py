"""Settings. The first that has one wins: flags, a resumed run's own, the environment, `.env`, `planrail.toml`.

typer, python-dotenv and tomllib do the parsing. What is here is what a settings library would not do: a path is
relative to the file that names it, an error names its line, and an endpoint never passes to another provider.
"""

import io
import math
import os
import re
import tomllib
from collections.abc import Callable, Mapping
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from planrail._secrets import without_credentials
from planrail._text import read_text
from planrail.cli.exits import note
from planrail.cli.options import AgentOptions
from planrail.errors import UsageError
from planrail.messages import Thinking

TOOLBOX = "toolbox"

_NAMES = [field.name for field in fields(AgentOptions)]
_LISTS = ("tools", "mcp")
_NUMBERS: dict[str, type[int] | type[float]] = {
    "temperature": float,
    "max_model_calls": int,
    "max_tool_calls": int,
    "max_tokens": int,
    "max_seconds": float,
}
_MAX_BYTES = 1_000_000


def load_env_file(folder: Path = Path()) -> None:
    """Add the variables of `.env` that the environment lacks."""
    path = folder / ".env"
    if not path.is_file():
        return
    from dotenv import dotenv_values
    from dotenv.parser import parse_stream

    readable = []
    for binding in parse_stream(io.StringIO(read_text(path, max_bytes=_MAX_BYTES))):
        text = binding.original.string
        if binding.error or (binding.key and binding.value is None) or "\0" in text:
            # Other programs share this file, so a bad line is not fatal. It may hold a key, so it is not shown.
            line = binding.original.line + text.count("\n", 0, len(text) - len(text.lstrip()))
            note(f"Warning: {path}, line {line} is not NAME=value, and is ignored.")
        else:
            readable.append(text)
    for name, value in dotenv_values(stream=io.StringIO("".join(readable))).items():
        # As UTF-8 bytes, which an ASCII locale can hold too.
        os.environ.setdefault(name, os.fsdecode((value or "").encode()))


def load_settings(flags: AgentOptions, launch: Mapping[str, Any] | None = None) -> AgentOptions:
    """The options that hold, with absolute paths. `launch` is what an earlier command stored with a run."""
    configured = _overlay(_from_toml(), _from_environment())
    chosen = _checked(flags.given(), Path(), lambda name: "--" + name.replace("_", "-"))
    if launch and "folder" in launch:
        # A run goes on as it began: a setting that it did not have then is not added now.
        stored = {name: launch[name] for name in _NAMES if name in launch}
        if launch.get("base_url_had_credentials"):
            stored["base_url"] = _with_credentials(stored, chosen, configured)
        return AgentOptions(**_overlay({"journal": configured.get("journal"), **stored}, chosen))
    if "agent" in chosen or "agent" in configured:
        # A user's Agent has made its own choices, and only flags overrule code.
        configured = {name: value for name, value in configured.items() if name in ("agent", "journal", "user")}
    return AgentOptions(**_overlay(configured, chosen))


def journal_location(flag: str | None) -> str | None:
    """Where runs are kept, or `None` for the default place."""
    return load_settings(AgentOptions(journal=flag)).journal


def acting_user(flag: str | None) -> str | None:
    """The user that `--user` or the settings name."""
    return load_settings(AgentOptions(user=flag)).user


def launch_record(settings: AgentOptions) -> dict[str, Any]:
    """What `resume` needs in order to build the same agent. It holds no credentials."""
    record = {**settings.given(), "folder": os.getcwd()}
    record.pop("journal", None)
    record.pop("user", None)
    if settings.base_url and (public := without_credentials(settings.base_url)) != settings.base_url:
        record |= {"base_url": public, "base_url_had_credentials": True}
    return record


def settings_file() -> Path | None:
    """The `planrail.toml` in use."""
    if named := os.environ.get("PLANRAIL_CONFIG"):
        return Path(named).expanduser()
    return Path("planrail.toml") if Path("planrail.toml").exists() else None


def provider_of(model: str | None) -> str:
    return (model or "local").partition(":")[0]


def read_thinking(level: str) -> Thinking:
    match level:
        case "on" | "off":
            return Thinking(enabled=level == "on")
        case "low" | "medium" | "high":
            return Thinking(effort=level)
        case _ if level.isdecimal() and int(level) > 0:
            return Thinking(budget=int(level))
    raise ValueError(f"must be on, off, low, medium, high or a number of tokens above zero, not {level!r}")


def _overlay(weaker: Mapping[str, Any], stronger: Mapping[str, Any]) -> dict[str, Any]:
    merged = {**weaker, **stronger}
    moved = "model" in weaker and provider_of(merged["model"]) != provider_of(weaker["model"])
    if moved and "base_url" not in stronger:
        merged.pop("base_url", None)  # Or one provider's key would go to another's endpoint.
    return merged


def _with_credentials(stored: Mapping[str, Any], chosen: Mapping[str, Any], configured: Mapping[str, Any]) -> str:
    public: str = stored["base_url"]
    if without_credentials(configured.get("base_url", "")) == public:
        return str(configured["base_url"])
    if "base_url" not in _overlay(stored, chosen) or "base_url" in chosen:
        return public
    raise UsageError(f"The run's endpoint {public} had credentials, which are not stored. Give --base-url again.")


def _from_environment() -> dict[str, Any]:
    if not os.environ.get("PLANRAIL_USER", "unset").strip():  # A script's empty variable must not mean everyone.
        raise UsageError("PLANRAIL_USER is empty. Give it a user's name, or unset it.")
    values: dict[str, Any] = {}
    for name in _NAMES:
        if text := os.environ.get(f"PLANRAIL_{name.upper()}", "").strip():
            values[name] = text.split(os.pathsep) if name in _LISTS else text
    return _checked(values, Path(), lambda name: f"PLANRAIL_{name.upper()}")


def _from_toml() -> dict[str, Any]:
    if not (path := settings_file()):
        return {}
    text = read_text(path, max_bytes=_MAX_BYTES)
    try:
        data = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f'{path} is not valid TOML: {error}. A setting reads: model = "qwen:qwen-plus"') from error

    def where(name: str) -> str:
        found = re.search(rf"^[ \t\[\"']*{re.escape(name).replace('_', '[-_]')}\b", text, re.MULTILINE)
        line = text.count("\n", 0, found.start()) + 1 if found else 1
        return f"{path}, line {line}: {name}"

    values = {name.replace("-", "_"): value for name, value in data.items()}
    for name in values:
        if name.endswith(("key", "token")):
            raise UsageError(f"{where(name)} is not a setting. Keys belong in the environment or in .env.")
        if name not in _NAMES:
            known = get_close_matches(name, _NAMES, n=1) or _NAMES
            raise UsageError(f"{where(name)} is not a setting. Use {', '.join(known)}.")
    return _checked(values, path.parent, where)


def _checked(values: Mapping[str, Any], folder: Path, where: Callable[[str], str]) -> dict[str, Any]:
    checked = {}
    for name, value in values.items():
        try:
            checked[name] = _convert(name, value, folder)
        except ValueError as error:
            raise UsageError(f"{where(name)} {error}.") from error
    return checked


def _convert(name: str, value: Any, folder: Path) -> Any:
    if name in _NUMBERS:
        return _number(value, _NUMBERS[name])
    if name in _LISTS:
        paths = [value] if isinstance(value, str) else value
        if not isinstance(paths, list) or not all(isinstance(path, str) for path in paths):
            raise ValueError("must be a file name or a list of them")
        return list(dict.fromkeys(path if path == TOOLBOX else _absolute(path, folder) for path in paths))
    if name == "thinking":
        if isinstance(value, bool):
            value = "on" if value else "off"
        level = str(value).strip().lower()
        read_thinking(level)
        return level
    if name == "memory":
        return _switch(value)
    if not isinstance(value, str):
        raise ValueError("must be text in quotes")
    if name == "user" and not value.strip():
        raise ValueError("is empty. Give a name, or leave it out")
    if name == "base_url" and not _is_web_address(value):
        raise ValueError("must be a URL that starts with http:// or https://")
    if name == "instructions" and value.startswith("@"):
        return "@" + _absolute(value[1:], folder)
    names_file = name in ("strategy", "planner") and ".py" in value
    is_journal_file = name == "journal" and value != ":memory:" and "://" not in value
    return (
        _absolute(value, folder) if name in ("agent", "routines", "skills") or names_file or is_journal_file else value
    )


def _switch(value: Any) -> bool:
    from pydantic import TypeAdapter

    try:
        return TypeAdapter(bool).validate_python(value)
    except ValueError:
        raise ValueError(f"must be true or false, not {value!r}") from None


def _number(value: Any, kind: type[int] | type[float]) -> float:
    try:
        number = kind(str(value))
    except ValueError:
        number = -1
    if not 0 <= number < math.inf:
        raise ValueError(f"must be a {'whole ' if kind is int else ''}number, zero or more, not {value!r}")
    return number


def _is_web_address(text: str) -> bool:
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.netloc)


def _absolute(path: str, folder: Path) -> str:
    return os.path.abspath(folder / os.path.expanduser(path))
