"""Regional ways to write digits, such as 12,50 € and 1.2w, put into the form that the number reader knows."""

import re
from collections.abc import Iterator

from planrail.language.words import HAN

_CODES = "usd|eur|gbp|jpy|cny|rmb|hkd|twd|sgd|krw|inr|aud|nzd|cad|chf|sek|nok|dkk|pln|czk|brl|mxn|zar|aed|thb|myr|idr"
_CODE_BEFORE = re.compile(rf"(?<![\w/#-])(?:{_CODES})\Z", re.ASCII)
_NAME_GOES_ON = re.compile(r"\w|[-/]\w*[0-9]", re.ASCII)
# After a comma, a currency starts a cell of a row.
_CURRENCY_BEFORE = re.compile(rf"(?<!,)(?:[$€£¥￥₹]|\b(?:{_CODES}|rs\.?)) ?-?\Z", re.ASCII)
_CURRENCY_AFTER = re.compile(rf" ?(?:[$€£¥￥₹](?! ?[0-9])|万?[元块]|(?:{_CODES}|euros?|rupees?)\b)", re.ASCII)

_HINT = re.compile(r"[0-9](?:,[0-9]{1,2}(?![0-9]|\.[0-9])|['，][0-9]{3}|\.[0-9]{3}\.|k[0-9]|w)")
_SEPARATED = re.compile(
    r"(?=[0-9])(?<![0-9,])(?<![0-9][.:/'，])(?:"
    r"(?P<swiss>[0-9]{1,3}(?:'[0-9]{3}){1,8})"
    r"|(?:[0-9]{1,3}(?:[. ][0-9]{3}){1,8}|[0-9]{1,15}),(?P<decimals>[0-9]{1,2})"
    r"|[0-9]{1,3}(?:\.[0-9]{3}){2,8}"
    r"|[0-9]{1,2}(?:,[0-9]{2}){1,8},[0-9]{3}"
    # A full-width comma also ends a clause, but no number starts with a zero.
    r"|[0-9]{1,3}(?=(?:，[0-9]{3}){0,7}，0)(?:，[0-9]{3}){1,8}"
    r")(?![0-9]|,\w)",
    re.ASCII,
)
_PERHAPS_GROUPED = re.compile(r"(?<![0-9a-z.,，#月第号-])[0-9]{1,2}(?:，[0-9]{3}){1,8}(?:\.[0-9]{1,2})?(?![0-9万])")
_LETTER_SCALE = re.compile(r"(?<![\w.])(?:([0-9]{1,3})k(?=[0-9]\b)|([0-9]{1,4}(?:\.[0-9]+)?)w(?=[0-9]?\b))", re.ASCII)


def in_plain_notation(text: str, folded: str) -> str:
    """The folded text with 1.234,50 € as 01234.50 €, and 8k5 as 8千5. Every character keeps its position."""
    if not _HINT.search(folded):
        return folded
    return _LETTER_SCALE.sub(lambda match: _with_its_scale(match, text), _SEPARATED.sub(_without_groups, folded))


def perhaps_grouped(folded: str) -> Iterator[re.Match[str]]:
    """Digits that may be one amount, as in 报销1，234元, or two numbers, as in 数量3，200元."""
    return filter(_is_beside_currency, _PERHAPS_GROUPED.finditer(folded))


def follows_currency_code(folded: str, start: int, end: int) -> bool:
    """Whether these digits and a currency's code make one whole word, as in USD1250."""
    return bool(_CODE_BEFORE.search(folded, max(start - 3, 0), start)) and not _NAME_GOES_ON.match(folded, end)


def _is_beside_currency(match: re.Match[str]) -> bool:
    start, end = match.span()
    before = _CURRENCY_BEFORE.search(match.string, max(start - 5, 0), start)
    return bool(before or _CURRENCY_AFTER.match(match.string, end))


def _without_groups(match: re.Match[str]) -> str:
    """Only a currency tells 12,50 from a list of two numbers."""
    if not (match["swiss"] or _is_beside_currency(match)):
        return match[0]
    digits = re.sub(r"[^0-9]", "", match[0])
    if decimals := match["decimals"]:
        digits = f"{digits.removesuffix(decimals)}.{decimals}"
    return digits.zfill(len(match[0]))


def _with_its_scale(match: re.Match[str], text: str) -> str:
    """Among Chinese words a w is 万, except in 65W, which is how watts are written."""
    if match[1]:
        return match[1] + "千"
    start, end = match.span()
    is_watts = text[end - 1] == "W" and match[2].isdigit() and not _is_beside_currency(match)
    return match[2] + "万" if HAN.search(text, max(start - 8, 0), end + 8) and not is_watts else match[0]
