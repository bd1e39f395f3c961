"""Conversations in OpenAI's format, read as loosely as frameworks write them."""

import json
import re
import sys
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, BinaryIO

from planrail._json import json_problem
from planrail._text import decode
from planrail.conversation import read_message
from planrail.errors import UsageError
from planrail.messages import Message, ToolSpec

MAX_LINE_BYTES = 64_000_000

_WRITTEN_CALL = re.compile(r"\s*\[[\w.-]+\(.*\)\]\s*", re.DOTALL)
_SHAPE = 'Each line must be {"messages": [...], "tools": [...]}.'


@dataclass(frozen=True)
class Transcript:
    messages: list[Message]
    tools: dict[str, ToolSpec]


def read_transcripts(path: str, encoding: str | None = None) -> Iterator[tuple[int, Transcript | UsageError]]:
    """Each line's number with its transcript, or with what is wrong with it. `-` is standard input."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            for number, line in enumerate(_lines(file), 1):
                if line is None:
                    yield number, UsageError(f"It is longer than {MAX_LINE_BYTES:,} bytes. Split the conversation.")
                elif line.removeprefix(BOM_UTF8).strip():
                    yield number, _read_line(line, encoding)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error


def _lines(file: BinaryIO) -> Iterator[bytes | None]:
    """One line at a time, so that the file may be of any size. `None` stands for a line that is too long."""
    line = file.readline(MAX_LINE_BYTES)
    if b"\0" in line[:8]:  # In UTF-16 a line does not end at a byte.
        data = line + file.read(MAX_LINE_BYTES)
        try:
            if file.read(1):
                raise UsageError("it is not UTF-8 and too large to convert. Save it as UTF-8.")
            yield from decode(data).encode(errors="replace").splitlines()
        except UsageError as error:
            raise UsageError(f"Cannot read {file.name}: {error}") from error
        return
    while line:
        if len(line) < MAX_LINE_BYTES:
            yield from line.splitlines()
        else:
            while line and not line.endswith(b"\n"):
                line = file.readline(MAX_LINE_BYTES)
            yield None
        line = file.readline(MAX_LINE_BYTES)


def _read_line(line: bytes, encoding: str | None) -> Transcript | UsageError:
    try:
        return read_transcript(json.loads(decode(line, encoding, setting="--encoding"), strict=False))
    except UsageError as error:
        return error
    except json.JSONDecodeError as error:
        if line.strip() in (b"[", b"{"):
            return UsageError("It starts JSON that spans several lines. Put each transcript on one, as `jq -c` does.")
        return UsageError(f"It is not JSON (column {error.colno}: {json_problem(error)}). {_SHAPE}")
    except (RecursionError, ValueError):
        return UsageError("It is nested too deeply or holds a number that is too long. Simplify it.")


def read_transcript(data: Any) -> Transcript:
    """Raises `UsageError`, which says what is wrong."""
    if not isinstance(data, dict) or not isinstance(data.get("messages"), list):
        raise UsageError(f'It has no "messages" list. {_SHAPE}')
    tools = data.get("tools") or data.get("functions") or []
    if not isinstance(tools, list):
        raise UsageError(f'Its "tools" is not a list. {_SHAPE}')
    specs = [_read_tool(tool) for tool in tools if isinstance(tool, dict)]
    messages = [read_message(message, f"messages[{index}]") for index, message in enumerate(data["messages"])]
    for index, (before, message) in enumerate(pairwise(messages), 1):
        if before.role == message.role == "assistant" and _is_written_call(before) and not _is_written_call(message):
            # Where calls are logged as text, the message after one is the only record of its result.
            messages[index] = replace(message, role="assistant" if message.calls else "tool")
    return Transcript(messages, {spec.name: spec for spec in specs})


def _is_written_call(message: Message) -> bool:
    return not message.calls and bool(_WRITTEN_CALL.fullmatch(message.content))


def _read_tool(tool: dict[str, Any]) -> ToolSpec:
    function = tool["function"] if isinstance(tool.get("function"), dict) else tool
    parameters = function.get("parameters") or function.get("input_schema")
    description = str(function.get("description") or "")
    return ToolSpec(str(function.get("name")), description, parameters if isinstance(parameters, dict) else {})
