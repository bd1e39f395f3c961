"""Against the protocol's own reference servers, with only those of their tools that stay on this machine."""

import asyncio
import os
import socket
import subprocess
from contextlib import contextmanager

import pytest

from planrail import ToolError
from planrail.mcp import MCPServer
from planrail.testing import call
from tests.mcp.rig import agent_with, eventually, reference_server
from tests.tools.rig import use

LOCAL = ["echo", "get-sum", "get-structured-content", "get-tiny-image", "get-resource-*", "trigger-long-running-*"]

# Over HTTP the server would listen on every address, and it has no setting for that.
LOOPBACK_ONLY = """
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  return listen.call(this, Number(port), "127.0.0.1", () => {
    require("node:fs").writeFileSync("port", String(this.address().port));
  });
};
"""


@pytest.fixture(scope="module")
def everything():
    with MCPServer(reference_server("everything"), include=LOCAL, env={"DO_NOT_TRACK": "1"}) as server:
        yield server


@contextmanager
def over_http(folder, mode, port=0):
    (folder / "loopback.cjs").write_text(LOOPBACK_ONLY)
    (port_file := folder / "port").unlink(missing_ok=True)
    env = {
        "PATH": os.environ["PATH"],
        "PORT": str(port),
        "NODE_OPTIONS": "--require ./loopback.cjs",
        "DO_NOT_TRACK": "1",
    }
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([reference_server("everything"), mode], cwd=folder, env=env, **quiet) as process:
        try:
            eventually(lambda: port_file.exists() and port_file.read_text())
            yield int(port_file.read_text())
        finally:
            process.kill()


async def test_text_images_links_and_resources(everything):
    assert await use(everything, "echo", message="你好") == "Echo: 你好"
    assert "is 5" in await use(everything, "get-sum", a="2", b=3)
    agent = agent_with([everything], call("get-tiny-image"), "A logo.")
    await agent.run("Show the logo")
    assert len(agent.model.requests[1].messages[-1].images) == 1
    assert "demo://" in await use(everything, "get-resource-links", count=1)
    assert "plaintext resource" in await use(everything, "get-resource-reference")


async def test_a_plan_refers_to_a_field_of_a_structured_result(everything):
    plan = {
        "steps": [{"id": "weather", "tool": "get-structured-content", "args": {"location": "Chicago"}}],
        "output": "{{weather.temperature}} degrees",
    }
    expected = await use(everything, "get-structured-content", location="Chicago")
    assert (await agent_with([everything]).run("", plan=plan)).output == f"{expected['temperature']} degrees"


async def test_a_cancelled_call_leaves_the_connection_usable(everything):
    slow = asyncio.create_task(use(everything, "trigger-long-running-operation", duration=2, steps=1))
    assert await use(everything, "echo", message="beside") == "Echo: beside"
    slow.cancel()
    assert await use(everything, "echo", message="after") == "Echo: after"


async def test_an_agent_reads_and_writes_files(tmp_path):
    folder = tmp_path / "花店"
    folder.mkdir()
    (source := folder / "in.txt").write_text("玫瑰 12", encoding="utf-8")
    target = folder / "out.txt"
    async with MCPServer(reference_server("filesystem"), args=[folder], env={"DO_NOT_TRACK": "1"}) as files:
        write = call("write_file", path=str(target), content="玫瑰 12")
        agent = agent_with([files], call("read_text_file", path=str(source)), write, "Copied.")
        waiting = await agent.run(f"Copy {source} to {target}")
        assert agent.model.requests[1].messages[-1].content == "玫瑰 12"
        assert waiting.questions[0].data["tool"] == "write_file" and not target.exists()
        await agent.resume(waiting.id, answers={waiting.questions[0].id: True})
        assert target.read_text(encoding="utf-8") == "玫瑰 12"
        with pytest.raises(ToolError, match="ENOENT"):
            await use(files, "read_text_file", path=str(folder / "missing.txt"))


@pytest.mark.parametrize(("mode", "path"), [("streamableHttp", "/mcp"), ("sse", "/sse")])
async def test_over_http_a_death_fails_the_call_and_a_restart_is_survived(tmp_path, mode, path):
    with over_http(tmp_path, mode) as port:
        server = MCPServer(f"http://127.0.0.1:{port}{path}", include=LOCAL)
        assert await use(server, "echo", message="one") == "Echo: one"
        slow = asyncio.create_task(use(server, "trigger-long-running-operation", duration=100, steps=1))
        await asyncio.sleep(1)
    with socket.socket() as holder:  # Keeps the port ours in between.
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", port))
        with pytest.raises(ToolError, match="went away") as raised:
            await slow
    assert raised.value.code == "timeout"
    with over_http(tmp_path, mode, port):
        async with server:
            assert await use(server, "echo", message="two") == "Echo: two"
