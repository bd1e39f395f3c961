"""Finds the keys that a request was made with in what comes back, however the server has escaped them."""

import re
from base64 import b64encode
from collections.abc import Callable, Iterable
from functools import cached_property
from html.entities import html5

from planrail._json import dumps
from planrail._secrets import HIDDEN
from planrail.models.draft import Channel, Draft

_CHANNELS: tuple[Channel, ...] = ("reasoning", "text")
_SHORT_KEY = 8
"""A shorter key is not matched inside a word or a number."""
_HEAD_CHARS = 8
"""How much of a key tells that a word may be that key. A pattern for all of a long token is slow to compile."""
_CUT_SHORT = r"(?:[\\%&][\\%#\w]{0,32})?\Z"
"""The end of a text, which may come in the middle of an escape."""
_RUN = re.compile(rb"[A-Za-z0-9]+")
_LETTER_OR_DIGIT = rb"(?i:3\d|[46][1-9a-f]|[57][\da])"
# Apart, since a pattern that starts with a fixed text is searched for many times faster.
_ESCAPED_LETTERS = [re.compile(each) for each in (rb"\\u00" + _LETTER_OR_DIGIT, b"%" + _LETTER_OR_DIGIT, b"&#")]


class Echoes:
    """Nearly no text holds a key, so a quick search for its plainest part comes before the full one."""

    def __init__(self, keys: Iterable[str]) -> None:
        plain = {_encoded(key) for key in keys}
        self._forms = sorted(plain | {b64encode(key).rstrip(b"=") for key in plain}, key=len, reverse=True)
        self._plainest = [max(_RUN.findall(form), key=len, default=b"") for form in self._forms]

    @cached_property
    def _pattern(self) -> re.Pattern[bytes]:
        return re.compile(b"|".join(map(_any_spelling, self._forms)) or b"(?!)")

    @cached_property
    def _unfinished(self) -> re.Pattern[str]:
        """A last word that begins as a key does, from there on."""
        keys = [form.decode(errors="surrogatepass") for form in self._forms]
        heads = ["".join(f"(?:{_spellings(each)}|{_CUT_SHORT})" for each in key[:_HEAD_CHARS]) for key in keys]
        in_word = "!-~" + re.escape("".join(sorted(set("".join(keys)))))
        return re.compile(rf"(?:{'|'.join(heads)})[{in_word}]*\Z", re.ASCII)

    def settled_length(self, text: str) -> int:
        """How much of an unfinished text can be searched now. The rest may yet turn out to hold a key."""
        unfinished = self._unfinished.search(text) if self._forms else None
        return unfinished.start() if unfinished else len(text)

    def from_request(self, body: bytes) -> bytes:
        """A request is long, and we escape no letter in it."""
        return self._pattern.sub(HIDDEN.encode(), body) if any(part in body for part in self._plainest) else body

    def from_response(self, body: bytes) -> bytes:
        if self._forms and any(escape.search(body) for escape in _ESCAPED_LETTERS):
            return self._pattern.sub(HIDDEN.encode(), body)
        return self.from_request(body)

    def from_text(self, text: str) -> str:
        return self.from_response(_encoded(text)).decode(errors="surrogatepass")

    def are_in(self, text: str) -> bool:
        return self.from_text(text) != text

    def are_in_draft(self, draft: Draft) -> bool:
        if not self._forms:
            return False
        texts = [draft.model, *map(draft.joined, _CHANNELS)]
        texts += [f"{call.name} {call.id} {call.arguments} {call.extra}" for call in draft.calls]
        if draft.vendor or draft.parts:
            texts.append(dumps([draft.vendor, list(draft.parts.values())]))
        return self.are_in("\n".join(texts))

    def remove_from(self, draft: Draft) -> None:
        """A vendor's own copy of a reply is signed, so it goes whole."""
        draft.model = self.from_text(draft.model)
        draft.pieces = [(channel, self.from_text(draft.joined(channel))) for channel in _CHANNELS]
        draft.logprobs = []
        draft.vendor = {}
        for call in draft.calls:
            call.name = self.from_text(call.name)
            call.arguments = self.from_text(call.arguments)
            call.id = "" if self.are_in(call.id) else call.id
            call.extra = {} if self.are_in(str(call.extra)) else call.extra


class WithoutKeys:
    """A `StreamFilter` that hides keys, wherever the pieces split them. It holds back only what may begin one."""

    def __init__(self, echoes: Echoes, are_data: Callable[[], bool]) -> None:
        """`are_data` says that the keys are to stay. It is slow, so it is asked only once a key has come."""
        self._echoes = echoes
        self._are_data = are_data
        self._held = ""

    def feed(self, text: str) -> str:
        self._held += text
        return self._take(self._echoes.settled_length(self._held))

    def close(self) -> str:
        return self._take(len(self._held))

    def _take(self, length: int) -> str:
        text = self._held[:length]
        self._held = self._held[length:]
        hidden = self._echoes.from_text(text)
        return text if hidden == text or self._are_data() else hidden


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogatepass")


def _any_spelling(key: bytes) -> bytes:
    pattern = "".join(map(_spellings, key.decode(errors="surrogatepass")))
    return _encoded(pattern if len(key) >= _SHORT_KEY else f"(?<![A-Za-z0-9]){pattern}(?![A-Za-z0-9])")


def _spellings(character: str) -> str:
    """As JSON, JSON within JSON, a URL or HTML may write it."""
    code = ord(character)
    in_url = "".join(f"%(?:25)?{byte:02x}" for byte in _encoded(character))
    escaped = rf"(?i:\\{{1,8}}u{code:04x}|{in_url}|&#0*{code};|&#x0*{code:x};)"
    if character.isalnum():
        return f"(?:{character}|{escaped})"
    names = [f"&{name}" for name, meant in html5.items() if meant == character and name.endswith(";")]
    return "(?:" + "|".join([escaped, *names, rf"\\{{0,8}}{re.escape(character)}"]) + ")"
