"""Tool calls for any chat template: tools go in the prompt, and calls are decoded under a grammar."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal

from planrail._json import dumps
from planrail.messages import Message, ModelRequest, OnDelta, ToolCall, ToolSpec

OPEN, CLOSE = "<tool_call>", "</tool_call>"
MAX_CALLS = 6

_OFFER = f"""\
Functions that you may call:
{{tools}}

To call functions, write:
{OPEN}[{{{{"name": "NAME", "arguments": {{{{"PARAMETER": "VALUE"}}}}}}}}]{CLOSE}
Never guess a value: look it up or ask. When you have the results, answer in plain words."""

_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": ", "lenient": True}


def plain_messages(request: ModelRequest) -> list[Message]:
    """The conversation as system, user and assistant text, with the roles taking turns."""
    system = [message.content for message in request.messages if message.role == "system"]
    if request.tools:
        system.append(_OFFER.format(tools="\n".join(map(_describe, request.tools))))
    turns = [Message("system", "\n\n".join(system))] if system else []
    names: dict[str, str] = {}
    for message in request.messages:
        if message.role == "system":
            continue
        text = message.content
        if message.calls:
            names |= {call.id: call.name for call in message.calls}
            calls = [{"name": call.name, "arguments": call.args} for call in message.calls]
            text += OPEN + json.dumps(calls, ensure_ascii=False) + CLOSE
        elif message.role == "tool":
            text = f"{names.get(message.call_id, 'The function')} returned: {text}"
        turn = Message("assistant" if message.role == "assistant" else "user", text)
        if turns and turns[-1].role == turn.role:
            turn = replace(turn, content=f"{turns.pop().content}\n{text}")
        turns.append(turn)
    return turns


def _describe(tool: ToolSpec) -> str:
    parameters = {key: tool.parameters[key] for key in ("properties", "required", "$defs") if key in tool.parameters}
    return f"{tool.name}: {tool.description} {dumps(parameters)}"


def call_grammar(tools: Sequence[ToolSpec], forced: str | None) -> str:
    """A grammar, in llguidance's Lark, for words, or words and then valid calls, or else the one forced call."""
    offered = [tool for tool in tools if tool.name == forced] or tools
    if forced:
        rules = [f'start: "{OPEN}[" call "]{CLOSE}"']
    else:
        rules = [
            f'start: WORDS | opening "[" call (", " call){{0,{MAX_CALLS - 1}}} "]{CLOSE}"',
            f'opening[lazy]: /(?s:.*)/ "{OPEN}"',
            "WORDS: /(?s:.+)/",
        ]
    rules.append("call: " + " | ".join(f"call{n}" for n in range(len(offered))))
    for n, tool in enumerate(offered):
        head = '{"name": ' + dumps(tool.name) + ', "arguments": '
        rules += [f'call{n}: {dumps(head)} arguments{n} "}}"', f"arguments{n}: {json_rule(_closed(tool.parameters))}"]
    return "\n".join(["%llguidance {}", *rules])


def schema_grammar(schema: dict[str, Any]) -> str:
    """A grammar for JSON of this schema, on one line, so that a model cannot lose itself in white space."""
    return f"%llguidance {{}}\nstart: {json_rule(_closed(schema) if 'properties' in schema else schema)}"


def _closed(schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "additionalProperties": False, **schema}


def json_rule(schema: dict[str, Any]) -> str:
    return "%json " + dumps({**schema, "x-guidance": _JSON_STYLE})


def read_calls(message: Message) -> Message:
    """A reply with its calls taken out of the text."""
    words, opened, rest = message.content.partition(OPEN)
    if not opened:
        return message
    try:
        calls = [ToolCall(call["name"], call["arguments"], _new_id()) for call in json.loads(rest.removesuffix(CLOSE))]
    except (ValueError, KeyError, TypeError):
        name = rest.partition('"name": "')[2].partition('"')[0]
        calls = [ToolCall(name or "unknown", {}, _new_id(), problem="The call was cut off. Write a shorter one.")]
    return replace(message, content=words.strip(), calls=tuple(calls))


def _new_id() -> str:
    return f"call_{secrets.token_hex(6)}"


class WordsOnly:
    """Passes on a reply's pieces until its calls begin."""

    def __init__(self, on_delta: OnDelta) -> None:
        self._on_delta = on_delta
        self._held = ""

    def __call__(self, kind: Literal["text", "reasoning", "reset"], piece: str) -> None:
        if kind != "text":
            self._held = ""
            self._on_delta(kind, piece)
            return
        text = self._held + piece
        cut = text.find(OPEN)
        if cut < 0:
            cut = next(n for n in range(len(text) + 1) if OPEN.startswith(text[n:]))
        self._held = text[cut:]
        if cut:
            self._on_delta("text", text[:cut])

    def finish(self) -> None:
        """Release an ending that only looked like the start of a call."""
        if self._held and not self._held.startswith(OPEN):
            self._on_delta("text", self._held)
