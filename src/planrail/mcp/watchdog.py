"""A script that runs a stdio server and cleans up after it: `watchdog.py PARENT_PID COMMAND...`.

It leads the server's process group, and ends the whole group when the server exits, when it is told to, or when
the parent is gone. A parent that was killed cannot do that itself. It passes no data: the server has the real pipes.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from queue import Empty, SimpleQueue

GRACE_SECONDS = 1.0


def watch(parent: int, command: list[str]) -> None:
    wakeups: SimpleQueue[object] = SimpleQueue()  # Unlike an Event, it is safe in a signal handler.
    signal.signal(signal.SIGTERM, lambda *_: wakeups.put(None))
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"It cannot be run: {error.strerror}")
    os.close(0)
    os.close(1)
    waiter = threading.Thread(target=lambda: wakeups.put(server.wait()), daemon=True)
    waiter.start()
    while os.getppid() == parent:
        with suppress(Empty):
            wakeups.get(timeout=0.5)
            break
    if server.returncode:
        with suppress(OSError):
            os.write(2, f"\n(exit status {server.returncode})\n".encode())
    os.close(2)
    os.killpg(os.getpid(), signal.SIGTERM)
    waiter.join(GRACE_SECONDS)
    server.kill()
    waiter.join(GRACE_SECONDS)
    time.sleep(0.1)  # For the server's own children to obey.
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    watch(int(sys.argv[1]), sys.argv[2:])
