"""A small shop, and a server for it that runs in a thread of the test's process."""

import asyncio
import json
import threading
import time
from dataclasses import replace

import httpx

from planrail import Agent, ToolError, tool
from planrail.serving.asgi import listen, running
from planrail.testing import ScriptedModel
from planrail.web.app import PAGE_PATHS, unguarded_app

TOKEN = "test-token"
PATIENCE = 60

TASK = "Order 50 roses and tell me the total"
PLAN = {
    "goal": "Order 50 roses",
    "steps": [
        {"id": "price", "tool": "get_price", "args": {"item": "rose"}},
        {"id": "total", "expr": "{{price}} * 50"},
        {"id": "order", "tool": "place_order", "args": {"item": "rose", "count": 50}, "after": ["total"]},
    ],
    "output": "At {{price}} each, they cost **{{total}}**.",
}


class Shop:
    def __init__(self):
        self.orders = []
        self.holding = threading.Event()
        self.let_go = threading.Event()

    @tool(effect="read")
    def get_price(self, item: str) -> float:
        """Get the price of one stem."""
        if item == "orchid":
            raise ToolError("There are no orchids.", code="not_found")
        return {"rose": 12}.get(item, 7)

    @tool(effect="write")
    def place_order(self, item: str, count: int) -> str:
        """Order stems."""
        self.orders.append((item, count))
        return "ordered"

    @tool(effect="read")
    def hold(self) -> str:
        """Take as long as the test wants."""
        self.holding.set()
        self.let_go.wait(PATIENCE)
        return "held"

    def agent(self, *replies, model=None, tools=(), **options):
        tools = [self.get_price, self.place_order, self.hold, *tools]
        return Agent(model or ScriptedModel(*replies), tools=tools, **options)


async def cut_off(journal, source, run_id, *, after):
    """Store a copy of a run as a crash would leave it: up to its first event of a type, or up to a seq."""
    started, *events = await journal.events(source)
    await journal.store.create(replace(started, run_id=run_id))
    attempt = await journal.store.claim(run_id)
    for event in events:
        last = after in (event.type, event.seq)
        await attempt.append(event)
        if last:
            break
        if event.type == "run_ended":
            attempt = await journal.store.claim(run_id)
    await attempt.release()


class Server:
    def __init__(self, agent, *, launch=None, port=0, user=None, site=None, prefix=""):
        """`site` is an application that holds the page under `prefix`, and checks its callers itself."""
        listener = listen(port=port, token=None if site else TOKEN)
        self.agent, self.url, self.port = agent, listener.url + prefix, listener.socket.getsockname()[1]
        headers = {"Authorization": f"Bearer {TOKEN}"}
        self.http = httpx.Client(base_url=f"{self.url}/api/", headers=headers, timeout=PATIENCE, trust_env=False)
        self._stopping = threading.Event()

        async def serve():
            async with running(site or unguarded_app(agent, launch, user=user), listener, public=PAGE_PATHS):
                await asyncio.to_thread(self._stopping.wait)

        self._thread = threading.Thread(target=asyncio.run, args=[serve()], daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        self._thread.join(PATIENCE)
        self.http.close()

    def get(self, path, **params):
        return self.http.get(path, params=params).raise_for_status().json()

    def post(self, path, **body):
        response = self.http.post(path, json=body)
        assert response.is_success, response.text
        return response.json()

    def reach(self, run_id, status):
        """The run, once it has this status."""
        deadline = time.monotonic() + PATIENCE
        while (run := self.get(f"runs/{run_id}"))["status"] != status:
            assert time.monotonic() < deadline, run
            time.sleep(0.03)
        return run


def events_of(response):
    return (json.loads(line[6:]) for line in response.iter_lines() if line.startswith("data: "))


def board_of(server, run_id):
    with server.http.stream("GET", f"page/runs/{run_id}/board") as response:
        board = next(events_of(response))
    return board["parts"]["run"], *(list(board.get(name, {}).values()) for name in ("steps", "subtasks", "calls"))
