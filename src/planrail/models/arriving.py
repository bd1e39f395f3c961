"""Sorts a reply's raw text while it arrives: thoughts go to their own channel, and a call's markup is kept back.

This is a guess ahead of `read_reply`, which has the whole text and the last word.
"""

import re
from collections import defaultdict

from planrail._streaming import MakeFilter
from planrail.messages import ModelRequest, OnDelta, StreamFilter
from planrail.models.draft import Channel, Draft, whole_characters
from planrail.models.markup import ANSWER_TOKEN, MARKUP, PLAIN_CALL, THOUGHT_END, THOUGHT_START, plain_thought

_LOOKAHEAD = 40
_TAG_START = r"<(?![\s\d=])|\[(?=/?T|/?\Z)|◁"
_SUSPECT = re.compile(_TAG_START)
_SUSPECT_BESIDE_TOOLS = re.compile(
    rf"{_TAG_START}|\{{|\[(?=[\s{{a-z])|`(?=``|`?\Z)|(?<!\w)(?:Action|Thought|(?:Ac?t?i?o?|Th?o?u?g?h?)\Z)"
)


class StreamedText:
    """Passes text on at once, but waits where markup may start. `settle` makes up any difference at the end."""

    def __init__(self, on_delta: OnDelta, request: ModelRequest, make_filter: MakeFilter) -> None:
        """The raw text of each channel first passes a filter of its own, which is made at its first piece."""
        self._filters: defaultdict[Channel, StreamFilter] = defaultdict(make_filter)
        self._on_delta = on_delta
        self._request = request
        self._thought_end = THOUGHT_END
        self._tools = bool(request.tools)
        self._verbatim = bool(request.grammar and not request.tools)
        self._followed = 0
        self._sent: dict[Channel, list[str]] = {"text": [], "reasoning": []}
        self._held = ""
        self._thinking = self._stopped = False

    def follow(self, draft: Draft) -> None:
        """Take in the draft's new pieces."""
        for channel, text in draft.pieces[self._followed :]:
            self._add(channel, self._filters[channel].feed(text))
        self._followed = len(draft.pieces)

    def _add(self, channel: Channel, text: str) -> None:
        if channel == "reasoning" or self._verbatim:
            self._send(channel, text)
        elif not self._stopped:
            # The blank lines after a thought belong to no answer.
            after_thought = self._sent["reasoning"] and not (self._thinking or self._sent["text"] or self._held)
            self._held += text.lstrip() if after_thought else text
            while self._advance():
                pass

    def _advance(self) -> bool:
        held = self._held
        channel: Channel = "reasoning" if self._thinking else "text"
        suspects = _SUSPECT_BESIDE_TOOLS if self._tools and not self._thinking else _SUSPECT
        suspect = suspects.search(held)
        safe = held[: suspect.start()] if suspect else held
        if not self._sent[channel] and not safe.strip():
            if not suspect:
                return False
        else:
            # Half of an emoji waits for its other half.
            safe = safe[:-1] if not suspect and "\ud800" <= safe[-1:] <= "\udbff" else safe
            self._send(channel, safe)
            held = self._held = held[len(safe) :]
            safe = ""
        return bool(suspect) and self._judge(held, len(safe), channel)

    def _judge(self, held: str, at: int, channel: Channel) -> bool:
        """Decide on the suspect at `at`. False means that more text is needed, or that no more will be shown."""
        if self._thinking and (end := self._thought_end.match(held, at)):
            self._thinking = False
            self._held = held[end.end() :].lstrip()
            return True
        if not self._sent["text"] and (start := self._thought_start(held)):
            self._thought_end = re.compile(f"</{start[1]}>") if start.groups() else THOUGHT_END
            self._thinking = True
            self._held = held[start.end() :].lstrip()
            return True
        if not self._thinking and (token := ANSWER_TOKEN.match(held, at)):
            self._held = held[token.end() :]
            return True
        if len(held) - at < _LOOKAHEAD:
            return False
        patterns = [MARKUP, THOUGHT_START, THOUGHT_END, *([PLAIN_CALL] if self._tools else [])]
        if not self._thinking and any(pattern.match(held, at) for pattern in patterns):
            self._stopped = True
            return False
        self._send(channel, held[: at + 1])
        self._held = held[at + 1 :]
        return True

    def _thought_start(self, held: str) -> re.Match[str] | None:
        is_first = not (self._thinking or self._sent["reasoning"])
        return THOUGHT_START.match(held) or (plain_thought(held, self._request) if is_first else None)

    def _send(self, channel: Channel, text: str) -> None:
        if text:
            self._sent[channel].append(text := whole_characters(text))
            self._on_delta(channel, text)

    def settle(self, text: str, reasoning: str) -> None:
        """Bring the listener to the cleaned reply."""
        for channel, each in self._filters.items():
            self._add(channel, each.close())
        sent = "".join(self._sent["text"])
        thought = "".join(self._sent["reasoning"])
        if not text.startswith(sent) and sent.rstrip() != text:
            if text.startswith(sent.lstrip()):
                sent = sent.lstrip()
            else:
                self.withdraw()
                sent = thought = ""
        if reasoning.startswith(thought):
            self._send("reasoning", reasoning[len(thought) :])
        self._send("text", text[len(sent) :])

    def withdraw(self) -> None:
        if self._sent["text"] or self._sent["reasoning"]:
            self._sent = {"text": [], "reasoning": []}
            self._on_delta("reset", "")
