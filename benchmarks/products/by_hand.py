"""Baselines with no framework: a tool loop on the `openai` SDK, or on a bare client as the variant "httpx2"."""

import json
from collections.abc import Awaitable, Callable
from typing import Any

from benchmarks.products import KEY, MODEL, TIMEOUT, Outcome, Runner, Setup

Send = Callable[[dict[str, Any]], Awaitable[dict[str, Any]]]


def over_httpx2(base_url: str) -> Send:
    import httpx2

    client = httpx2.AsyncClient(base_url=base_url, timeout=None, limits=httpx2.Limits(max_keepalive_connections=100))

    async def send(request: dict[str, Any]) -> dict[str, Any]:
        reply = await client.post("chat/completions", json=request)
        return dict(reply.json()["choices"][0]["message"])

    return send


def over_sdk(base_url: str) -> Send:
    from openai import AsyncOpenAI

    client = AsyncOpenAI(base_url=base_url, api_key=KEY, timeout=TIMEOUT)

    async def send(request: dict[str, Any]) -> dict[str, Any]:
        reply = await client.chat.completions.create(**request)
        return dict(reply.choices[0].message.model_dump(exclude_none=True))

    return send


async def build(setup: Setup) -> Runner:
    functions = {fn.__name__: fn for fn in setup.tools}
    tools = [
        {"type": "function", "function": {"name": name, "description": fn.__doc__, "parameters": {"type": "object"}}}
        for name, fn in functions.items()
    ]
    send = (over_httpx2 if setup.variant == "httpx2" else over_sdk)(setup.base_url)

    async def run(request: str | None, run_id: str) -> Outcome:
        messages: list[dict[str, Any]] = [{"role": "user", "content": request}]
        while True:
            message = await send({"model": MODEL, "messages": messages, "tools": tools})
            if not message.get("tool_calls"):
                return Outcome(message["content"])
            messages.append(message)
            for call in message["tool_calls"]:
                result = functions[call["function"]["name"]](**json.loads(call["function"]["arguments"]))
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})

    return run
