import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from planrail import Agent, tool
from planrail.testing import ScriptedModel

STAND_IN = str(Path(__file__).with_name("stand_in.py"))
COMMAND = [sys.executable, "-m", "planrail"]
PATIENCE = 60

SHOP = '''
import time
from pathlib import Path

from planrail import tool

print("loading the shop")


@tool(effect="write")
def order(item: str) -> str:
    """Order stems."""
    print("ordering")
    with open("orders.txt", "a") as orders:
        orders.write(item + "\\n")
    return "ordered"


@tool(effect="read")
def wait_for_van() -> str:
    """Wait for the van."""
    Path("waiting").touch()
    while not Path("arrived").exists():
        time.sleep(0.05)
    return "here"
'''

PLAN = {"goal": "Order", "steps": [{"id": "buy", "tool": "order", "args": {"item": "rose"}}], "output": "Ordered."}


def reference_server(name):
    return shutil.which(f"mcp-server-{name}") or pytest.skip(f"npm install -g @modelcontextprotocol/server-{name}")


def agent_with(tools, *replies, **options):
    return Agent(ScriptedModel(*replies), tools=tools, **{"strategy": "react", **options})


def ordering(orders):
    @tool(effect="write")
    def order(item: str, quantity: int = 1) -> str:
        """Order stems."""
        orders.append((item, quantity))
        return "ordered"

    return order


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "It never came to pass."
        time.sleep(0.05)


def is_alive(pid):
    try:
        os.kill(pid, 0)
        stat = Path(f"/proc/{pid}/stat")
        return not (stat.exists() and stat.read_text().rpartition(")")[2].split()[0] == "Z")
    except (ProcessLookupError, FileNotFoundError):
        return False


def journal_bytes(folder):
    return b"".join(path.read_bytes() for path in folder.glob("journal.db*"))


def shop_options(folder, endpoint):
    (folder / "shop.py").write_text(SHOP)
    return ["--model", "compatible:test", "--base-url", endpoint.url, "--tools", "shop.py", "--strategy", "react"]


@contextmanager
def serving_command(folder, *words):
    """A server's process, and the URL that it prints."""
    process = subprocess.Popen(
        [*COMMAND, *words], cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )
    try:
        url = process.stdout.readline().strip()
        assert url.startswith("http://127.0.0.1:"), url or process.stderr.read()
        yield process, url
    finally:
        process.kill()
        process.communicate()


def from_header(request):
    return request.headers.get("x-user")


async def answered(agent, waiting, answer):
    (question,) = waiting.questions
    return await agent.resume(waiting.id, answers={question.id: answer})
