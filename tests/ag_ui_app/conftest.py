import asyncio
import json
import os
import shutil
import subprocess
import uuid
from contextlib import asynccontextmanager
from pathlib import Path

import httpx2
import pytest

from planrail.ag_ui import create_app
from tests.ag_ui_app.shop import Shop
from tests.asgi import Port


def installed_client():
    folders = [Path(each).parent / "lib/node_modules/@ag-ui/client" for each in os.get_exec_path()]
    client = next((folder for folder in folders if folder.is_dir()), None)
    if client is None or not shutil.which("node"):
        pytest.skip("The AG-UI client is missing: npm install --global @ag-ui/client")
    return client


@pytest.fixture(scope="package")
def node():
    command = ["node", Path(__file__).with_name("browser.cjs"), installed_client()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, encoding="utf-8") as process:
        yield process


@asynccontextmanager
async def serving(agent, **options):
    port = Port()
    async with port.serving(create_app(agent, user=lambda request: request.headers.get("x-user"), **options)):
        yield port.url


def said(content, id=None):
    return {"id": id or uuid.uuid4().hex, "role": "user", "content": content}


def resolved(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def dismissed(interrupt):
    return {"interruptId": interrupt["id"], "status": "cancelled"}


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


async def post(url, *messages, user="ana", thread="t", **more):
    """The events of one request, with no client in between."""
    body = {"threadId": thread, "runId": uuid.uuid4().hex, "messages": messages, **more}
    async with httpx2.AsyncClient(trust_env=False, verify=False, timeout=60) as client:
        response = await client.post(url, json=body, headers={"X-User": user})
    assert response.status_code == 200, response.text
    return [json.loads(line[6:]) for line in response.text.split("\n") if line.startswith("data: ")]


class Tab:
    """One `HttpAgent`. After each run it has that run's `events` and `error`, and its `messages` and `interrupts`."""

    def __init__(self, node, url, user="ana", thread="t", setup=""):
        self.url = url
        self._node = node
        self._about = {"tab": uuid.uuid4().hex, "threadId": thread, "user": user, "setup": setup}

    async def run(self, *add, leave_at=None, state=None, may_fail=False, **parameters):
        add = [said(each) if isinstance(each, str) else each for each in add]
        order = {"url": self.url, "add": add, "leaveAt": leave_at, "state": state, "parameters": parameters}
        print(json.dumps(self._about | order), file=self._node.stdin, flush=True)
        vars(self).update(json.loads(await asyncio.to_thread(self._node.stdout.readline)))
        assert self.warnings == []
        assert may_fail or leave_at or self.error is None
        return self

    async def answer(self, payload, *add):
        return await self.run(*add, resume=[resolved(each, payload) for each in self.interrupts])

    @property
    def screen(self):
        """A line for each message but the activities."""
        lines = []
        for message in self.messages:
            calls = [each["function"] for each in message.get("toolCalls", ())]
            lines += [f"call: {each['name']} {each['arguments']}" for each in calls]
            if not calls and message["role"] != "activity":
                lines.append(f"{message['role']}: {message['content']}")
        return lines

    def activity(self, kind):
        return [message["content"] for message in self.messages if message.get("activityType") == kind]

    @property
    def outcome(self):
        last = self.events[-1]
        return last["outcome"]["type"] if last["type"] == "RUN_FINISHED" else f"error: {last['code']}"


@pytest.fixture
def tab(node):
    return lambda url, **options: Tab(node, url, **options)


@pytest.fixture
def shop(tmp_path):
    return Shop(tmp_path)
