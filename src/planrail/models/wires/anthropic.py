"""Anthropic's Messages API, with thinking blocks and prompt caching."""

from collections.abc import Sequence
from typing import Any
from zlib import crc32

from planrail._extras import require_extra
from planrail._json import dumps
from planrail.messages import Message, ModelRequest, ToolSpec
from planrail.models.draft import Draft, DraftCall, count
from planrail.models.thinking import Fields
from planrail.models.tool_specs import has_open_object, wire_arguments
from planrail.models.wires.wire import Wire, encode, merge, with_tools

_DEFAULT_LIMIT = 32_000
_THOUGHTS = ("thinking", "redacted_thinking")
_CACHED = {"cache_control": {"type": "ephemeral"}}
_DELTA_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}


class MessagesWire(Wire):
    path = "/v1/messages"

    def write(self, request: ModelRequest) -> tuple[Fields, Draft]:
        quirks = self.quirks
        thinking = self._thinking(request)
        fields = self._common_fields(request, thinking, "max_tokens")
        if thinking:
            fields |= quirks.thinking_switch(thinking)
        limit = fields.get("max_tokens", _DEFAULT_LIMIT)
        budget = count(fields, "thinking", "budget_tokens")
        if budget and budget >= limit:
            limit += budget  # The limit counts thinking too, and must leave room for the answer.
        fields["max_tokens"] = min(limit, quirks.output_cap or limit)
        if forced := self._forced(request, thinking):
            fields["tool_choice"] = {"type": "tool", "name": forced}
        if self._reply_format(request, thinking) == "json_schema" and (schema := _closed(request.schema)):
            fields = merge(fields, {"output_config": {"format": {"type": "json_schema", "schema": schema}}})
        messages = request.messages
        system = messages[0].content if messages[0].role == "system" else ""
        if system:
            fields["system"] = [{"type": "text", "text": system} | (_CACHED if quirks.marks_cache else {})]
            messages = messages[1:]
        fields = merge(fields, request.extra)
        tools = [self._function(tool, "input_schema") for tool in request.tools]
        if not tools and "tools" not in fields and (used := sorted({c.name for m in messages for c in m.calls})):
            # A conversation that holds calls is refused unless it declares tools, so they are declared and forbidden.
            tools = [self._function(ToolSpec(name, parameters={"type": "object"}), "input_schema") for name in used]
            fields["tool_choice"] = {"type": "none"}
        turns, prefix = self._write_turns(messages, crc32(b"".join(map(encode, [system, *tools]))))
        draft = Draft(count(fields, "max_tokens"), vendor={"prefix": prefix})
        return with_tools(fields, tools) | {"messages": turns}, draft

    def _write_turns(self, messages: Sequence[Message], prefix: int) -> tuple[list[Fields], int]:
        """The turns, and a checksum of everything that the next reply's thinking will be bound to.

        A thinking block fails the request once anything before it has changed: a tool was added, or the history
        was compacted. Each turn remembers its checksum, so exactly those blocks are left out.
        """
        turns: list[Fields] = []
        for message in messages:
            role = "assistant" if message.role == "assistant" else "user"
            blocks = list(self._once(message, self._blocks)) or _text_blocks("(empty)")
            if self.quirks.binds_thinking and self._replayed(message.extra).get("prefix", prefix) != prefix:
                blocks = [block for block in blocks if block["type"] not in _THOUGHTS]
            prefix = crc32(role.encode() + encode(blocks)[1:-1], prefix)  # Journals hold it, so it must not change.
            if turns and turns[-1]["role"] == role:
                turns[-1]["content"] += blocks
            else:
                turns.append({"role": role, "content": blocks})
        if self.quirks.marks_cache:
            for at in _cache_points(turns):
                blocks = turns[at]["content"]
                if blocks and blocks[-1]["type"] not in _THOUGHTS:
                    blocks[-1] = blocks[-1] | _CACHED
        return turns, prefix

    def _blocks(self, message: Message) -> list[Fields]:
        if message.role == "assistant":
            return self._assistant_blocks(message)
        attached = [{"type": "image", "source": _source(image.url)} for image in message.images]
        attached += [{"type": "document", "source": _source(d.url), "title": d.name} for d in message.documents]
        if message.role != "tool":
            return [*attached, *_text_blocks(message.content)]
        content = [*_text_blocks(message.content), *attached] if attached else message.content
        result: Fields = {"type": "tool_result", "tool_use_id": self._id(message.call_id), "content": content}
        return [result | {"is_error": True} if message.is_error else result]

    def _assistant_blocks(self, message: Message) -> list[Fields]:
        calls: list[Fields] = [
            {
                "type": "tool_use",
                "id": self._id(call.id),
                "name": self._name(call.name),
                "input": wire_arguments(call.args),
            }
            for call in message.calls
        ]
        blocks = self._replayed(message.extra).get("blocks", [])
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        if blocks and text == message.content and sum(block["type"] == "tool_use" for block in blocks) == len(calls):
            remaining = iter(calls)
            blocks = [next(remaining) if block["type"] == "tool_use" else block for block in blocks]
            return [block for block in blocks if block["type"] != "text" or block["text"].strip()]
        return [*(block for block in blocks if block["type"] in _THOUGHTS), *_text_blocks(message.content), *calls]

    def read(self, event: dict[str, Any], draft: Draft) -> Any:
        kind = event.get("type")
        if kind == "content_block_delta":
            if field := _DELTA_FIELDS.get(event["delta"]["type"]):
                block = draft.parts[event["index"]]
                piece = event["delta"][field]
                block[field] = (block.get(field) or "") + piece
                _show(event["delta"], draft)
        elif kind == "content_block_start":
            draft.parts[event["index"]] = event["content_block"]
            _show(event["content_block"], draft)
        elif kind == "message_start":
            draft.model = str(event["message"].get("model") or "")
            _read_usage(event["message"].get("usage"), draft)
        elif kind == "message_delta":
            _read_usage(event.get("usage"), draft)
            _read_ending(event["delta"].get("stop_reason"), draft)
        elif kind == "message_stop":
            draft.closed = True
        elif kind == "message":
            draft.model = str(event.get("model") or "")
            draft.parts = dict(enumerate(event["content"]))
            for block in event["content"]:
                _show(block, draft)
            _read_usage(event.get("usage"), draft)
            _read_ending(event.get("stop_reason") or "end_turn", draft)
        return None

    def finish(self, draft: Draft) -> None:
        blocks: list[Fields] = []
        for block in draft.parts.values():
            arguments = block.pop("partial_json", "")
            if block["type"] == "tool_use":
                draft.calls.append(DraftCall(block["name"], arguments or dumps(block.get("input") or {}), block["id"]))
                blocks.append({"type": "tool_use"})
            elif block["type"] == "text":
                blocks.append({"type": "text", "text": block["text"]})
            # Thinking that was cut off has no signature, and would be refused.
            elif block["type"] in _THOUGHTS and (block.get("signature") or block.get("data")):
                blocks.append(block)
        draft.vendor = draft.vendor | {"blocks": blocks} if any(b["type"] in _THOUGHTS for b in blocks) else {}


def _cache_points(turns: Sequence[Fields]) -> set[int]:
    """The turns whose ends are marked. With the system prompt's that is at most four marks, which is the limit.

    An entry is written only at a mark, and a mark finds one no more than 20 blocks before it. So the end of the
    previous request is marked too, for a reply with many calls, and so is the end of the earlier turns, for a request
    whose own messages are not sent again as they are.
    """
    users = [at for at, turn in enumerate(turns) if turn["role"] == "user"]
    requests = [at for at in users if turns[at]["content"][0]["type"] != "tool_result"]
    return {len(turns) - 1, *users[-2:], *(at - 1 for at in requests[-1:] if at and users[-1] == len(turns) - 1)}


def _closed(schema: dict[str, Any] | None) -> Any:
    """The schema as structured outputs take it, or `None` where that would change what it allows."""
    if has_open_object(schema):
        return None
    transform = require_extra("anthropic", "anthropic").transform_schema
    try:
        return transform(schema)
    except (ValueError, AssertionError, TypeError):
        return None


def _text_blocks(text: str) -> list[Fields]:
    return [{"type": "text", "text": text}] if text.strip() else []


def _source(url: str) -> Fields:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    head, _, data = url.removeprefix("data:").partition(",")
    return {"type": "base64", "media_type": head.partition(";")[0], "data": data}


def _show(block: Fields, draft: Draft) -> None:
    draft.add("text", block.get("text"))
    draft.add("reasoning", block.get("thinking"))


def _read_usage(usage: Any, draft: Draft) -> None:
    draft.output_tokens = count(usage, "output_tokens") or draft.output_tokens
    if (fresh := count(usage, "input_tokens")) is not None:
        # Anthropic counts cached input apart; everywhere else it is part of the input.
        draft.cached_tokens = count(usage, "cache_read_input_tokens") or draft.cached_tokens or 0
        draft.cache_written_tokens = count(usage, "cache_creation_input_tokens") or draft.cache_written_tokens or 0
        draft.input_tokens = fresh + draft.cached_tokens + draft.cache_written_tokens


def _read_ending(reason: str | None, draft: Draft) -> None:
    if reason in ("max_tokens", "model_context_window_exceeded"):
        draft.ending = "length"
    elif reason == "schema_enforcement_failed":
        draft.ending = "invalid"
    elif reason:
        draft.ending = "filtered" if reason == "refusal" else "stop"
