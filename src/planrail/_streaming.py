"""What the user sees of a reply while it arrives: one stream that runs filters, and the filters that are built in.

A filter is a `StreamFilter`, as a planner's own is. It holds text back until it can tell whether the text is for the
user. The text is already free of a model's thoughts and calls, which `models/arriving.py` sets apart.
"""

import re
from collections.abc import Callable, Sequence
from typing import Literal

from planrail.messages import OnDelta, StreamFilter

MakeFilter = Callable[[], StreamFilter]

_LONGEST_TAG = 24
_UNFINISHED_TAG = re.compile(r"\s*(/(\*[\w\s]*\*?)?)?$")
_CODE = re.compile(r"[{`]")
_CODE_OR_LIST = re.compile(r"[{`]|^\s*\[")


class FilteredStream:
    """Passes a reply's pieces on, its text through each filter in turn. A reply that is withdrawn gets new filters."""

    def __init__(self, on_delta: OnDelta, makers: Sequence[MakeFilter]) -> None:
        self._on_delta = on_delta
        self._makers = makers
        self._filters = [make() for make in makers]

    def feed(self, channel: Literal["text", "reasoning", "reset"], text: str) -> None:
        if channel == "reset":
            self._filters = [make() for make in self._makers]
        elif channel == "text":
            for each in self._filters:
                text = each.feed(text)
        if text or channel == "reset":
            self._on_delta(channel, text)

    def close(self) -> None:
        """The reply is whole, so the filters give up what they held back."""
        text = ""
        for each in self._filters:
            text = each.feed(text) + each.close()
        if text:
            self._on_delta("text", text)


class AfterMark:
    """Shows what follows the first `mark`. It is for a model that thinks aloud before it answers."""

    def __init__(self, mark: str) -> None:
        self._mark = mark
        self._held = ""
        self._has_begun = False

    def feed(self, text: str) -> str:
        if self._has_begun:
            return text
        self._held += text
        answer = self._held.partition(self._mark)[2].lstrip()
        self._has_begun = bool(answer)
        return answer

    def close(self) -> str:
        return ""


class OneSection:
    """Shows the section of one name, in a reply whose sections open with tags such as `/*NAME*/`.

    The first group of `tag` is the name. A reply with no tag at all is shown whole, at its end.
    """

    def __init__(self, tag: re.Pattern[str], name: str) -> None:
        self._tag = tag
        self._wanted = name
        self._held = ""
        self._section: str | None = None
        self._has_begun = False

    def feed(self, text: str) -> str:
        self._held += text
        shown = ""
        while tag := self._tag.search(self._held):
            shown += self._take(tag.start())
            self._held = self._held[len(tag[0]) :]
            self._section = tag[1]
        if self._section is None:
            return shown
        unfinished = _UNFINISHED_TAG.search(self._held[-_LONGEST_TAG:])
        return shown + self._take(len(self._held) - len(unfinished[0] if unfinished else ""))

    def close(self) -> str:
        if self._section is None:
            return self._held.strip()
        return self._take(len(self._held.rstrip()))

    def _take(self, length: int) -> str:
        text = self._held[:length]
        self._held = self._held[length:]
        if self._section != self._wanted:
            return ""
        if not self._has_begun:
            text = text.lstrip()
            self._has_begun = bool(text)
        return text


class ProseOnly:
    """Shows an answer, but not a plan: from the first sign of JSON or code, text is held back for `hide` to judge.

    Where a plan is unlikely, `patience` is how many characters it takes to tell, so that a long listing still streams.
    """

    def __init__(self, hide: Callable[[str], bool], patience: int | None) -> None:
        self._hide = hide
        self._patience = patience
        self._held = ""
        self._whole = ""

    def feed(self, text: str) -> str:
        prose = self._prose_in(text)
        self._whole += text
        self._held += text[len(prose) :]
        if self._patience and len(self._held) > self._patience:
            if self._hide(self._held):
                self._patience = None
            else:
                prose += self._held
                self._held = ""
        return prose

    def close(self) -> str:
        return "" if self._hide(self._whole) else self._held

    def _prose_in(self, text: str) -> str:
        if self._held:
            return ""
        signs = _CODE if self._whole.strip() else _CODE_OR_LIST
        sign = signs.search(text)
        return text[: sign.start()] if sign else text
