"""Splits names and descriptions into comparable terms, in English and Chinese, with no dictionary."""

import re

from planrail.language.stems import stem

_CAMEL_JOINT = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_RUN = re.compile(r"[\u4e00-\u9fff]+|[^\W_\u4e00-\u9fff]+")
_HAN = re.compile(r"[\u4e00-\u9fff]")
_FILLER = frozenset(
    re.findall(
        r"\w+",
        "a an and are as at be by can could do does for from how i in is it its me my of on or please s that the "
        "their then this to was we what when which will with would you your "
        "的 了 是 在 和 我 你 请 帮 吗 呢 把 个 一 下",
    )
)


def words(text: str) -> list[str]:
    """Lower-case words, with `getUnitPrice` and `get_unit_price` as three each. A run of Chinese stays whole."""
    return _RUN.findall(_CAMEL_JOINT.sub(" ", text).lower())


def terms(text: str) -> list[str]:
    """Stems of words, and overlapping pairs of Chinese characters, without filler."""
    found = []
    for word in words(text):
        if word in _FILLER:
            continue
        if _HAN.match(word):
            pairs = [word[at : at + 2] for at in range(max(1, len(word) - 1))]
            found += [pair for pair in pairs if not _FILLER.issuperset(pair)]
        else:
            found.append(stem(word))
    return found
