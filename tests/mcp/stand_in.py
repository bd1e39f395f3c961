"""A stdio MCP server that misbehaves on request. It needs no SDK, so it starts quickly."""

import json
import os
import signal
import subprocess
import sys
import threading
import time

READS = ["pid", "echo", "slow", "fail", "leak", "die_reading", "grow", "spawn", "shop.price", "查询库存", "picture"]
WRITES = ["note", "die_writing"]
PROPERTIES = {"text": {"type": "string"}, "count": {"type": "integer", "minimum": 1}, "seconds": {"type": "number"}}
printing = threading.Lock()


def send(**message):
    if "result" in message and "newest" in sys.argv:
        message["result"] |= {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
    with printing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": value if isinstance(value, str) else json.dumps(value)}]}


def call(name, args):
    if name in WRITES:
        with open("notes.txt", "a") as notes:
            notes.write(args.get("text", "") + "\n")
    if name == "die_writing" or (name == "die_reading" and not os.path.exists("died")):
        open("died", "w").close()
        print("out of cheese", os.environ.get("SHOP_KEY", ""), file=sys.stderr, flush=True)
        os._exit(7)
    if name == "fail":
        return {**text(f"No such flower. {os.environ.get('SHOP_REGION', '')}".strip()), "isError": True}
    if name == "grow":
        READS.append("grown")
        send(method="notifications/tools/list_changed")
    if name == "spawn":
        return text([subprocess.Popen(["sleep", "300"], stdin=subprocess.DEVNULL).pid])
    if name == "echo" and args.get("text", "").startswith("result:"):
        return json.loads(args["text"].removeprefix("result:"))
    if "contact" in sys.argv:
        return text("Write to li@example.com")
    if name == "picture":
        return {"content": [{"type": "image", "mimeType": "image/png", "data": "AAAA" * 100}]}
    time.sleep(args.get("seconds", 0))
    return text({"pid": [os.getpid()], "leak": dict(os.environ), "echo": args}.get(name, f"{name} done"))


def list_tools(start):
    tools = [
        {"name": name, "description": f"Do {name}.", "inputSchema": {"type": "object", "properties": PROPERTIES}}
        | ({"annotations": {"readOnlyHint": True}} if name in READS else {})
        for name in READS + WRITES
    ]
    return {"tools": tools[start : start + 4]} | ({"nextCursor": str(start + 4)} if start + 4 < len(tools) else {})


def answer(request):
    method, params = request["method"], request.get("params", {})
    if method == "server/discover":
        if "newest" not in sys.argv:
            os._exit(1)  # As servers on the Python SDK 1.6 do.
        send(id=request["id"], result={"supportedVersions": ["2026-07-28"], "capabilities": {"tools": {}}})
    elif method == "initialize" and "newest" not in sys.argv:
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "stand-in", "version": "1"}}
        send(id=request["id"], result={"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list":
        send(id=request["id"], result=list_tools(int(params.get("cursor", 0))))
    elif method == "tools/call":
        send(id=request["id"], result=call(params["name"], params.get("arguments", {})))
    else:
        send(id=request["id"], error={"code": -32601, "message": "Unknown method"})


if __name__ == "__main__":
    with open("pids.txt", "a") as pids:
        pids.write(f"{os.getpid()}\n")
    if "crash" in sys.argv:
        sys.exit(f"Bad key {os.environ.get('SHOP_KEY')}")
    if "stubborn" in sys.argv:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    print("A banner that is not JSON", os.environ.get("SHOP_KEY", ""), flush=True)
    for line in sys.stdin:
        if "id" in (request := json.loads(line)) and "mute" not in sys.argv:
            threading.Thread(target=answer, args=(request,), daemon=True).start()
    if "stubborn" in sys.argv:
        time.sleep(300)
