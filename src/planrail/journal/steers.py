"""What the user has said since a run began, and how much of it a model has read."""

from bisect import bisect_left

from planrail import events as ev
from planrail._phrases import phrase
from planrail._text import clip
from planrail.messages import Message
from planrail.results import Finding


class Steers:
    """A run's steers, folded from its events."""

    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.read = 0
        """How many of them a model that could act on them has been sent."""
        self._seqs: list[int] = []

    def __len__(self) -> int:
        return len(self.messages)

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.Steered):
            self.messages.append(Message("user", event.text))
            self._seqs.append(event.seq)
        elif isinstance(event, ev.ModelReplied) and event.purpose != "format":
            self.read = max(self.read, event.steers)

    def before(self, seq: int) -> int:
        """How many were stored before an event. A replay finds the same, whatever has come since."""
        return bisect_left(self._seqs, seq)

    def unread(self, chinese: bool) -> list[Finding]:
        """The findings of a run that ends now."""
        texts = [clip(steer.content, 200) for steer in self.messages[self.read :]]
        return [Finding("unread_steer", phrase("steer_unread", chinese, text=text)) for text in texts]
