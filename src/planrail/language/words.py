"""Text in the forms that are compared: folded, split into terms, and searched for whole tokens."""

import re
import threading
from functools import lru_cache

from anyascii import anyascii
from Stemmer import Stemmer  # type: ignore[import-not-found]

HAN = re.compile(r"[\u4e00-\u9fff]+")
TOKEN = re.compile(r"[^\W\d_\u4e00-\u9fff]+|[0-9]+|[\u4e00-\u9fff]+")
IDENTIFIER = re.compile(
    r"(?<![\w.@-])(?:[a-z][a-z0-9+]{1,15}://[^\s<>\"'\u3000-\u9fff\uff00-\uffef]*[\w/=]"
    r"|[\w.+-]{1,64}@[\w-]+(?:\.[\w-]+)+"
    r"|\d{1,3}(?:\.\d{1,3}){3}"
    r"|[a-z]+(?:[_-][a-z]+){0,4}[_-]?\d[\w-]*(?<!-)"
    r"|\d+[a-z]+_?\d[\w-]*(?<!-)|\d{4,}[a-z]{3,}\b)",
    re.ASCII,
)

# Full-width commas separate items and never group digits, so they stay as they are.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F) if chr(code) != "，"}
_NARROW |= {ord(wide): ord(plain) for wide, plain in zip("İ’‘“”–—−\u3000\xa0\u202f", "i''\"\"---   ", strict=True)}
_CAMEL_JOINT = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_CAPITALISED = re.compile(r"(?<=[^.!?\s][ '\"])[A-Z][a-z]+(?: (?:of |the |de |da |van )?[A-Z][a-z]+)*")


def word_set(text: str) -> frozenset[str]:
    """The words of a list written with spaces."""
    return frozenset(text.split())


FILLER = word_set(
    "a an the and or of to in on at for from by with as is are was were be been it its this that these those i me my "
    "we our you your he she his her they their them s t please can could would will should do does did have has had "
    "not no about into than then so if what which who how some any all"
)
FILLER_CHARACTERS = frozenset("的了和与及或在是我你他她们个请把对于为之等帮吗呢")

_MAX_NEAR_MISSES = 500
_stemmer = Stemmer("english", 0)
_stemmer_lock = threading.Lock()


def fold(text: str) -> str:
    """Lower case with plain punctuation. Every character keeps its position."""
    return (text if text.isascii() else text.translate(_NARROW)).lower()


@lru_cache(maxsize=20_000)
def stem(word: str) -> str:
    """A word's stem: the same for "lily" and "lilies", and for "São" and "sao"."""
    with _stemmer_lock:
        return str(_stemmer.stemWord(word if word.isascii() else anyascii(word).lower()))


def pairs(characters: str) -> list[str]:
    """Each two neighbouring characters, which stand in for words in Chinese."""
    return [characters[start : start + 2] for start in range(len(characters) - 1)]


def terms(folded: str) -> set[str]:
    """What a text is indexed under: stems, runs of digits, Chinese characters and their pairs."""
    found: set[str] = set()
    for token in set(TOKEN.findall(folded)):
        if token[0] <= "9":
            found.add(token)
        elif "\u4e00" <= token[0] <= "\u9fff":
            found.update(token, pairs(token))
        else:
            found.add(stem(token))
    return found


def words(text: str) -> list[str]:
    """Lower-case words, with `getUnitPrice` and `get_unit_price` as three each. A run of Chinese stays whole."""
    return TOKEN.findall(fold(_CAMEL_JOINT.sub(" ", text)))


def keywords(text: str) -> list[str]:
    """What a text is about, for ranking: stems and pairs of Chinese characters, in order and without filler."""
    found = []
    for word in words(text):
        if HAN.match(word):
            found += [pair for pair in pairs(word) or [word] if not FILLER_CHARACTERS.issuperset(pair)]
        elif word not in FILLER:
            found.append(stem(word))
    return found


@lru_cache(maxsize=4096)
def name_parts(name: str) -> tuple[str, ...]:
    """The words of a tool's or a parameter's name."""
    return tuple(words(name))


def proper_names(text: str) -> list[frozenset[str]]:
    """Runs of capitalised words, as sets of stems. A sentence's first word does not count."""
    runs = (frozenset(terms(run.lower()) - FILLER) for run in _CAPITALISED.findall(text))
    return [run for run in runs if run]


def find_whole(needle: str, text: str, *, joiners: str = "") -> int:
    """Where `needle` stands with no letter or digit touching it, or -1.

    One of `joiners` between it and a letter or digit also counts as touching: `bob@x.com` is not in `jim.bob@x.com`.
    """
    start = text.find(needle)
    for _ in range(_MAX_NEAR_MISSES):
        if start < 0:
            break
        end = start + len(needle)
        before = text[max(start - 2, 0) : start][::-1]
        after = text[end : end + 2]
        if not _continues(needle[0], before, joiners) and not _continues(needle[-1], after, joiners):
            return start
        start = text.find(needle, start + 1)
    return -1


def _continues(edge: str, outside: str, joiners: str) -> bool:
    if not outside or not _is_plain(edge):
        return False
    return _is_plain(outside[0]) or (outside[0] in joiners and _is_plain(outside[1:]))


def _is_plain(character: str) -> bool:
    return character.isascii() and character.isalnum()
