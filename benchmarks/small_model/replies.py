"""The real model, with its replies kept by request. At temperature 0 the same request need not be answered twice."""

import time
from pathlib import Path

from benchmarks import rows
from planrail._json import digest, from_data, to_data
from planrail.messages import ModelReply, ModelRequest, OnDelta
from planrail.models.local import LocalModel


class RememberingModel:
    def __init__(self, source: str, file: Path, slots: int = 1) -> None:
        # The slots share the context. Another size also gives this model an engine of its own.
        self.model = LocalModel(source, context_tokens=None if slots == 1 else 2048 * slots + 256)
        self._file = file
        self._replies = {row["request"]: row for row in rows.read(file)}

    async def reply_to(self, request: ModelRequest) -> tuple[ModelReply, float]:
        """The reply, and the seconds that it took when it was first written."""
        key = digest([Path(self.model.name).name, to_data(request)])
        if key not in self._replies:
            started = time.monotonic()
            reply = await self.model.complete(request)
            self._replies[key] = {"request": key, "reply": to_data(reply), "seconds": time.monotonic() - started}
            rows.append(self._file, self._replies[key])
        return from_data(ModelReply, self._replies[key]["reply"]), self._replies[key]["seconds"]


class Meter:
    """The model as one task sees it."""

    takes_grammar = True

    def __init__(self, remembering: RememberingModel) -> None:
        self._remembering = remembering
        self.name, self.context_tokens = remembering.model.name, remembering.model.context_tokens
        self.seconds = 0.0
        self.replies: list[ModelReply] = []

    async def complete(self, request: ModelRequest, on_delta: OnDelta | None = None) -> ModelReply:
        reply, seconds = await self._remembering.reply_to(request)
        self.seconds += seconds
        self.replies.append(reply)
        return reply
