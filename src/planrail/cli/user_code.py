"""Loading a user's Python file: its tools, its agent, or an object by name."""

import linecache
import os
import sys
import tokenize
import traceback
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

from planrail._json import digest
from planrail._text import read_text
from planrail.errors import UsageError

if TYPE_CHECKING:
    from planrail.agent import Agent
    from planrail.tools import Tool, ToolSource


def load_tools(path: str) -> "list[Tool | ToolSource]":
    """The tools at the top level of a file, alone or in lists, but for those under a name that starts with `_`."""
    from planrail.agent import Agent
    from planrail.tools import Tool, ToolSource, tool
    from planrail.tools.langchain import is_langchain_tool

    found: dict[int, Tool | ToolSource] = {}
    foreign: dict[int, Any] = {}
    for value in _public_values(_load_module(path)).values():
        for item in value if isinstance(value, list | tuple) else [value]:
            if isinstance(item, Tool | ToolSource) and not isinstance(item, type | Agent):
                found[id(item)] = item
            elif is_langchain_tool(item):
                foreign[id(item)] = item
    # A LangChain tool counts as it is, unless the file gives it options with `tool(old, ...)` or `tool(old.func, ...)`.
    wrapped = {id(getattr(each.fn, "__self__", each.fn)) for each in found.values() if isinstance(each, Tool)}
    found |= {key: tool(old) for key, old in foreign.items() if not wrapped & {key, id(getattr(old, "func", old))}}
    if not found:
        raise UsageError(f"{_shown(path)} has no tools. Put @tool (from planrail import tool) above each function.")
    return list(found.values())


def load_agent(location: str) -> "Agent":
    """The agent at `FILE.py:name`. The name may be left out where the file has only one, or one called `agent`."""
    from planrail.agent import Agent

    path, name = _split(location)
    values = _public_values(_load_module(path))
    agents = {name: value for name, value in values.items() if isinstance(value, Agent)}
    name = name or (next(iter(agents)) if len(agents) == 1 else "agent")
    if name in agents:
        return agents[name]
    if not agents:
        raise UsageError(f"{_shown(path)} has no Agent at its top level. Add one, or use --tools for a file of tools.")
    raise UsageError(f"{_shown(path)} has the agents {', '.join(agents)}. Name one: {_shown(path)}:{min(agents)}")


def load_object(location: str) -> Any:
    """The object at `FILE.py:name`."""
    path, name = _split(location)
    values = _public_values(_load_module(path))
    if name not in values:
        problem = f"defines no '{name}'" if name else "is only a file"
        raise UsageError(f"{_shown(path)} {problem}. Write {_shown(path)}:NAME with a name from that file.")
    return values[name]


def load_planner(location: str) -> Any:
    """The planner at `FILE.py:name`. Of a class, one is made."""
    found = load_object(location)
    try:
        return found() if isinstance(found, type) else found
    except Exception as error:
        advice = "Make one in the file, and name that."
        raise UsageError(f"Cannot make a {found.__name__} with no arguments ({error}). {advice}") from error


def _split(location: str) -> tuple[str, str]:
    path, _, name = location.rpartition(":")
    return (path, name) if path and name.isidentifier() else (location, "")


def _public_values(module: ModuleType) -> dict[str, Any]:
    return {name: value for name, value in vars(module).items() if not name.startswith("_")}


def _shown(path: str) -> str:
    return str(Path(path).relative_to(Path.cwd())) if Path(path).is_relative_to(Path.cwd()) else path


@cache
def _load_module(path: str) -> ModuleType:
    source = read_text(_shown(path), encoding=_declared_encoding(path), setting="a first line `# coding: NAME`")
    sys.path.append(os.path.dirname(path))
    module = ModuleType(_module_name(path))
    module.__file__ = path
    sys.modules[module.__name__] = module
    # Python would read the file again as UTF-8 to quote a line of it, which fails for other encodings.
    linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    try:
        with redirect_stdout(sys.stderr):
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise UsageError(_describe(error, path)) from error
    return module


def _declared_encoding(path: str) -> str | None:
    with suppress(OSError, SyntaxError), open(path, "rb") as file:
        return tokenize.detect_encoding(file.readline)[0]
    return None


def _module_name(path: str) -> str:
    """The file's own name, so that its neighbours can import it, unless that would hide another module."""
    stem = Path(path).stem
    if stem.isidentifier() and stem not in sys.modules and (spec := find_spec(stem)) and spec.origin == path:
        return stem
    return f"_planrail_file_{digest(path)}"


def _describe(error: BaseException, path: str) -> str:
    if isinstance(error, SyntaxError) and error.filename and os.path.isfile(error.filename):
        path, line, cause = error.filename, error.lineno, f"{type(error).__name__}: {error.msg}"
    else:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == path]
        line, cause = (lines[-1] if lines else None), f"{type(error).__name__}: {error}"
    if isinstance(error, SystemExit):
        cause = 'the file exits while it loads. Put its script part under `if __name__ == "__main__":`'
    if not line:
        return f"Cannot load {_shown(path)}: {cause}"
    return f"Cannot load {_shown(path)}, line {line}: {cause}\n    {linecache.getline(path, line).strip()}"
