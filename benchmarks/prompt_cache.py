"""How much of a long conversation an endpoint's prompt cache can serve, in each wire format.

    python -m benchmarks.prompt_cache

A stand-in plays the model through 80 turns with calls, wide batches of calls, programs, writes and one result that is
cut. It gives reasoning with each reply. The figures are counts of characters, four to a token, so they do not vary.
It exits with 1 if less than 95% is repeated, or is billed as read from the cache.

For Messages the stand-in follows https://platform.claude.com/docs/en/build-with-claude/prompt-caching, with the highest
minimum of any model, 4,096 tokens. For the others it caches any prefix of 1,024 tokens or more. Its entries never
expire, whereas Claude's last five minutes.
"""

import argparse
import asyncio
import json
import sys
from dataclasses import dataclass, field
from hashlib import sha256
from itertools import accumulate
from typing import Any

import httpx2

from planrail import Agent, Message, Model, tool

TARGET = 0.95
TURNS = 80
MODELS = {"messages": "anthropic:claude-opus-5-5", "chat": "deepseek:deepseek-v4", "responses": "openai:gpt-5.6-sol"}

_CHARS_PER_TOKEN = 4
_MAX_MARKS = 4
_LOOKBACK = 20
_LEAST_FOR_CLAUDE = 4096 * _CHARS_PER_TOKEN
"""The highest minimum of any Claude model."""
_LEAST_AUTOMATIC = 1024 * _CHARS_PER_TOKEN
_LARGE_RESULT_AT = 31

Block = dict[str, Any]
Reply = str | list[tuple[str, dict[str, Any]]]
"""Text, or calls."""


@dataclass
class Cache:
    """Bills requests, each given as its blocks: tools, system prompt and messages, in that order."""

    needs_marks: bool
    """Claude's rules: an entry is written only at a mark, and a mark finds one within 20 blocks, itself included."""
    sent: int = 0
    repeated: int = 0
    read: int = 0
    _seen: set[bytes] = field(default_factory=set)
    _entries: set[bytes] = field(default_factory=set)

    def bill(self, blocks: list[Block]) -> None:
        marks = [at for at, block in enumerate(blocks) if block.pop("cache_control", None)]
        if len(marks) > _MAX_MARKS:
            raise ValueError("The request has more than four marks.")
        texts = [json.dumps(block) for block in blocks]
        sizes = list(accumulate(map(len, texts)))
        prefixes = list(accumulate(texts, lambda done, text: sha256(done + text.encode()).digest(), initial=b""))[1:]
        if self.needs_marks:
            written = [at for at in marks if sizes[at] >= _LEAST_FOR_CLAUDE]
            searched = [at for mark in marks for at in range(max(mark - _LOOKBACK + 1, 0), mark + 1)]
        else:
            written = searched = [at for at, size in enumerate(sizes) if size >= _LEAST_AUTOMATIC]
        self.sent += sizes[-1]
        self.repeated += max(
            (size for size, each in zip(sizes, prefixes, strict=True) if each in self._seen), default=0
        )
        self.read += max((sizes[at] for at in searched if prefixes[at] in self._entries), default=0)
        self._seen.update(prefixes)
        self._entries.update(prefixes[at] for at in written)


class StandIn:
    def __init__(self, wire: str) -> None:
        self.cache = Cache(needs_marks=wire == "messages")
        self.replies: list[Reply] = []
        self._wire = wire
        self._count = 0

    def model(self, **options: Any) -> Model:
        client = httpx2.AsyncClient(transport=httpx2.MockTransport(self._serve))
        return Model(MODELS[self._wire], api_key="none", http_client=client, **options)

    def _serve(self, request: httpx2.Request) -> httpx2.Response:
        body = json.loads(request.content)
        turns = body.get("messages") or body["input"]
        if self._wire == "messages":
            turns = [block | {"role": turn["role"]} for turn in turns for block in turn["content"]]
        self.cache.bill([*body.get("tools", ()), *body.get("system", ()), *turns])
        self._count += 1
        reply = self.replies.pop(0)
        text = reply if isinstance(reply, str) else ""
        calls = [(f"call_{self._count}_{at}", *call) for at, call in enumerate([] if isinstance(reply, str) else reply)]
        write = {"messages": _as_message, "chat": _as_completion, "responses": _as_response}[self._wire]
        return httpx2.Response(200, json=write(f"thought-{self._count}", text, calls))


def _as_message(thought: str, text: str, calls: list[Any]) -> Block:
    content: list[Block] = [{"type": "thinking", "thinking": thought, "signature": f"signed-{thought}"}]
    content += [{"type": "text", "text": text}] if text else []
    content += [{"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in calls]
    return {"type": "message", "content": content, "stop_reason": "end_turn"}


def _as_completion(thought: str, text: str, calls: list[Any]) -> Block:
    made = [{"id": id, "function": {"name": name, "arguments": json.dumps(args)}} for id, name, args in calls]
    return {"choices": [{"message": {"content": text, "reasoning_content": thought, "tool_calls": made}}]}


def _as_response(thought: str, text: str, calls: list[Any]) -> Block:
    output: list[Block] = [{"type": "reasoning", "id": thought, "summary": [], "encrypted_content": thought}]
    output += [{"type": "message", "content": [{"type": "output_text", "text": text}]}] if text else []
    output += [
        {"type": "function_call", "call_id": id, "name": name, "arguments": json.dumps(args)}
        for id, name, args in calls
    ]
    return {"status": "completed", "output": output}


def _tools(result_chars: int) -> list[Any]:
    @tool(effect="read")
    async def get_order(order: str, part: str = "") -> dict[str, str]:
        """Get an order, or one part of it."""
        return {"order": order, "notes": "" if part else "Leave it at the gate. " * (result_chars // 22)}

    @tool(effect="read")
    async def get_history(order: str) -> str:
        """Get all that has happened to an order."""
        return "It was looked at. " * 8000

    @tool(effect="write", approve=False)
    async def flag(order: str) -> str:
        """Flag an order."""
        return "flagged"

    return [get_order, get_history, flag]


def _script(turn: int, order: str) -> list[Reply]:
    answer = f"{order} is on its way, and will be left at the gate."
    if turn == _LARGE_RESULT_AT:
        return [[("get_history", {"order": order})], answer]
    if turn % 10 == 3:
        return [[("get_order", {"order": order, "part": part}) for part in "abcdefghijkl"], answer]
    if turn % 20 == 5:
        return [f"```python run\nprint(get_order({order!r}))\n```", answer]
    if turn % 20 == 15:
        return [f"```python run\nflag({order!r})\nanswer('It is flagged.')\n```"]
    if turn % 4 == 0:
        return [[("get_order", {"order": order})], [("flag", {"order": order})], answer]
    return [[("get_order", {"order": order})], answer]


async def measure(wire: str, *, result_chars: int = 400, by_history: bool = False, turns: int = TURNS) -> Cache:
    """The window is 128,000 tokens, which results of 6,000 characters fill twice over."""
    stand_in = StandIn(wire)
    agent = Agent(stand_in.model(context_tokens=128_000), tools=_tools(result_chars), journal=":memory:")
    history: list[Message] = []
    for turn in range(1, turns + 1):
        order = f"ORD-{7000 + turn}"
        stand_in.replies = _script(turn, order)
        earlier: dict[str, Any] = {"history": history} if by_history else {"session": "desk"}
        result = await agent.run(f"See to {order}, please.", **earlier)
        assert result.status == "completed" and not stand_in.replies, result
        history = result.messages
    return stand_in.cache


def main() -> None:
    argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter).parse_args()
    cases: dict[str, dict[str, Any]] = {
        "session": {},
        "session that outgrows the window": {"result_chars": 6000},
        "history=": {"by_history": True},
    }
    shares = []
    for case, options in cases.items():
        for wire in MODELS:
            cache = asyncio.run(measure(wire, **options))
            row = {"repeated": round(cache.repeated / cache.sent, 3), "read": round(cache.read / cache.sent, 3)}
            shares += row.values()
            print(json.dumps({"case": case, "wire": wire, **row}), flush=True)
    sys.exit(min(shares) < TARGET)


if __name__ == "__main__":
    main()
