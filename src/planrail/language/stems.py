"""One form for the forms of an English word."""

import threading
from functools import lru_cache

from anyascii import anyascii
from Stemmer import Stemmer  # type: ignore[import-not-found]

_stemmer = Stemmer("english", 0)
_stemmer_lock = threading.Lock()


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """The same for "lily" and "lilies", and for "São" and "sao"."""
    with _stemmer_lock:
        return str(_stemmer.stemWord(word if word.isascii() else anyascii(word).lower()))
