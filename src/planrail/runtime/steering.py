"""How many of a run's steers each conversation has heard.

Everything here is a count of the run's first so many steers. A write may start only if its author has heard them all.
"""

from collections.abc import Sequence
from itertools import takewhile

from planrail.messages import Message, ToolCall

STEERED = "steered"
"""The error code of a call that did not run because its author had not heard a steer."""

NOT_RUN = "It did not run, because the user has since sent a new message."


class Hearing:
    """One scope's conversation. Its strategy holds the messages, and the steers are put among them at each call."""

    def __init__(self, around: "Hearing | None" = None) -> None:
        self._around = around
        self._heard = 0
        self._places: list[tuple[int, Message]] = []
        """For each steer, how many of the strategy's messages stand before it, and the last of those."""
        self._calls: dict[str, int] = {}
        self.cleared: int = around.cleared if around else 0
        """How many had been heard when the code that runs here was called. Code itself hears none."""

    @property
    def heard(self) -> int:
        """A plan, a program or a step knows what the model around it knew."""
        return max(self._heard, self._around.heard if self._around else 0)

    def heard_by(self, call: ToolCall) -> int:
        """A strategy may have called a model again since this call was written."""
        return self._calls.get(call.id, self.heard)

    def start_from(self, heard: int) -> None:
        """For the scope of a tool, whose caller had heard so many."""
        self._heard = heard
        self.cleared = heard

    def note_reply(self, said: Message, heard: int) -> None:
        self._heard = max(self._heard, heard)
        self._calls |= {call.id: heard for call in said.calls}

    def with_steers(self, messages: Sequence[Message], steers: Sequence[Message]) -> Sequence[Message]:
        """A new steer goes last, and stays in that place as the conversation grows, so a cached prefix stays whole."""
        if not steers:
            return messages

        def still_stands(place: tuple[int, Message]) -> bool:
            return place[0] <= len(messages) and messages[place[0] - 1] == place[1]

        places = list(takewhile(still_stands, self._places[: len(steers)]))
        self._places = places + [(len(messages), messages[-1])] * (len(steers) - len(places))
        present = set(map(id, messages))  # A correction goes on from a request as it was sent.
        told = list(messages)
        for steer, (index, _) in reversed(list(zip(steers, self._places, strict=True))):
            if id(steer) not in present:
                told.insert(index, steer)
        return told
