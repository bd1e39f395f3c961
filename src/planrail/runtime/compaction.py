"""Keeps a long conversation inside the context window.

Old messages are never edited in place, which would break prompt caches and signed thinking blocks. A compacted
conversation starts afresh from one summary, so no call is ever parted from its result.
"""

from collections.abc import Sequence

from planrail._json import dumps
from planrail._text import clip
from planrail.messages import Message
from planrail.runtime.views import describe_call, fit_lines

FULL_AT = 0.7
_SUMMARY_SHARE = 0.3


def estimate_tokens(text: str) -> int:
    """On the high side: three bytes a token covers JSON, and Chinese at one character a token."""
    return len(text if text.isascii() else text.encode(errors="replace")) // 3


def _size(message: Message) -> int:
    return 4 + estimate_tokens(message.content + "".join(dumps(call.args) for call in message.calls))


class Compactor:
    """Follows one scope's conversation as it grows, and substitutes a summary for its start when it must."""

    def __init__(self) -> None:
        self._last: Message | None = None
        self._counted = 0
        self._summary: list[Message] = []
        self._replaced = 0
        self.tokens = 0

    def follow(self, messages: Sequence[Message]) -> None:
        """Count what the conversation has gained, or start afresh if it is another one."""
        if not (0 < self._counted <= len(messages) and messages[self._counted - 1] is self._last):
            self._counted, self._replaced, self._summary, self.tokens = 0, 0, [], 0
        self.tokens += sum(map(_size, messages[self._counted :]))
        self._counted, self._last = len(messages), messages[-1]

    def shortened(self, messages: Sequence[Message]) -> list[Message]:
        """The messages to send."""
        return [*self._summary, *messages[self._replaced :]]

    def compact(self, messages: Sequence[Message], window: int) -> bool:
        """Summarise for a window of this many tokens. False if that would not make the conversation shorter."""
        system = [message for message in messages if message.role == "system"]
        summary = [*system, _summarise([m for m in messages if m.role != "system"], int(window * _SUMMARY_SHARE))]
        if (tokens := sum(map(_size, summary))) >= self.tokens:
            return False
        self._summary, self._replaced, self.tokens = summary, len(messages), tokens
        return True


def _summarise(messages: Sequence[Message], tokens: int) -> Message:
    first_call = next((index for index, message in enumerate(messages) if message.calls), len(messages))
    at = max((index for index in range(first_call) if messages[index].role == "user"), default=0)
    request, earlier, work = messages[at], _lines(messages[:at]), _lines(messages[at + 1 :])
    sample = "".join(line[:200] for line in [*earlier, *work][-50:])
    chars = tokens * max(len(sample), 1) // max(estimate_tokens(sample), 1)
    parts = [f"[Earlier in this conversation]\n{fit_lines(earlier, chars // 4)}"] if earlier else []
    parts.append(request.content)  # The user's own words are never shortened.
    if work:
        newest = clip(work[-1], chars // 4)
        summary = "\n".join([fit_lines(work[:-1], chars // 2), newest]).strip()
        parts.append(f"[Your work so far, shortened. These calls are done: go on from here.]\n{summary}")
    return Message("user", "\n\n".join(parts), images=request.images, documents=request.documents)


def _lines(messages: Sequence[Message]) -> list[str]:
    calls: dict[str, str] = {}
    lines = []
    for message in messages:
        calls |= {call.id: describe_call(call.name, call.args) for call in message.calls}
        if message.role == "tool":
            lines.append(f"{calls.get(message.call_id, 'call')} -> {message.content}")
        elif message.content:
            lines.append(f"{message.role}: {message.content}")
    return lines
