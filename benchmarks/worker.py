"""Runs jobs in a product's own interpreter: one JSON line in, one JSON line out."""

import asyncio
import importlib
import json
import os
import select
import subprocess
import sys
import traceback
from collections.abc import Awaitable, Callable
from typing import Any, Self

from benchmarks.environments import CACHE, ROOT, Product, interpreter, quiet_environment

Job = Callable[..., Awaitable[dict[str, Any]]]


class WorkerDiedError(RuntimeError):
    pass


class WorkerStalledError(RuntimeError):
    pass


class Worker:
    def __init__(self, product: Product, timeout: float | None = None) -> None:
        """A job that takes more than `timeout` seconds is ended, and the worker starts afresh."""
        self.product, self.timeout = product, timeout
        CACHE.mkdir(parents=True, exist_ok=True)
        self.log = CACHE / f"{product.adapter}.log"
        self.start()

    def start(self) -> None:
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                [interpreter(self.product), "-m", __name__],
                cwd=ROOT,
                env=quiet_environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
            )

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()

    def restart(self) -> None:
        self.stop()
        self.start()

    def call(self, job: Job, **args: Any) -> dict[str, Any]:
        """Run `await job(product, **args)` in the worker. Its module must need only the standard library."""
        assert self.process.stdin and self.process.stdout
        message = {"module": job.__module__, "name": job.__name__, "product": vars(self.product), "args": args}
        print(json.dumps(message), file=self.process.stdin, flush=True)
        if not select.select([self.process.stdout], [], [], self.timeout)[0]:
            self.restart()
            raise WorkerStalledError(f"it gave no result in {self.timeout:g} seconds; see {self.log}")
        line = self.process.stdout.readline()
        if not line:
            raise WorkerDiedError(f"the worker for {self.product.adapter} ended; see {self.log}")
        return dict(json.loads(line))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


async def serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # What a product prints goes to the log.
    for line in sys.stdin:
        message = json.loads(line)
        job = getattr(importlib.import_module(message["module"]), message["name"])
        print(json.dumps(await job(Product(**message["product"]), **message["args"])), file=replies, flush=True)


if __name__ == "__main__":
    try:
        asyncio.run(serve())
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)  # A product's leftover threads must not keep this process alive.
