"""Text as people save it and as terminals show it."""

import re
from os import PathLike

from planrail.errors import UsageError

MAX_FILE_BYTES = 10_000_000

_HAN = re.compile(r"[\u4e00-\u9fff]")
_LATIN_WORD = re.compile(r"[A-Za-z]+")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def decode(data: bytes) -> str:
    """Turn a file's bytes into text with `\\n` line ends, whatever its encoding."""
    from charset_normalizer import from_bytes

    # Short files are easily mistaken for rarer encodings, so the choice is among those that our users' editors save.
    likely = ["utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
    matches = from_bytes(data, cp_isolation=likely, threshold=1.0, preemptive_behaviour=False)
    if not matches:
        raise UsageError("it is not text. Save it as UTF-8.")
    best = min(matches, key=lambda match: (not match.bom, match.encoding != "utf_8", match.chaos))
    return str(best).removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def read_text(path: str | PathLike[str], *, max_bytes: int = MAX_FILE_BYTES) -> str:
    """Read a text file, or raise a `UsageError` that names it."""
    try:
        with open(path, "rb") as file:
            data = file.read(max_bytes + 1)
        if len(data) > max_bytes:
            raise UsageError(f"it is larger than {max_bytes:,} bytes. Use a smaller file.")
        return decode(data)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except UsageError as error:
        raise UsageError(f"Cannot read {path}: {error}") from error


def is_chinese(text: str) -> bool:
    """Whether a request is written in Chinese, as opposed to English that quotes a Chinese name."""
    sample = text[:2000]
    characters = len(_HAN.findall(sample))
    return characters > 0 and characters >= len(_LATIN_WORD.findall(sample))


def clip(text: str, limit: int) -> str:
    """Shorten text to at most `limit` characters, marking the cut."""
    return text if len(text) <= limit else text[: limit - 1] + "…"


def printable(text: str) -> str:
    """Make control codes harmless to a terminal. Line breaks and tabs stay."""
    return _CONTROL.sub("\ufffd", text.replace("\r\n", "\n"))
