"""What arithmetic a request calls for."""

import re

from planrail.errors import ToolError
from planrail.language.figures import figures_in
from planrail.language.words import fold
from planrail.strategies.lines import intent
from planrail.strategies.lines.givens import Givens
from planrail.tools.expressions import check_syntax

_ASKS_TO_COMPUTE = re.compile(
    r"\b(?:what|is|s|how much|calculate|compute|work out|evaluate|please)\b|[请帮我计算一下等于是多少几]"
)
_ASKS_FOR_QUANTITY = re.compile(r"\b(?:how|what|calculate|compute|find|work out)\b|多少|多[长大远久高重]|几|求|计算")
POWERS = re.compile(r"\^|\*\*|[²³]|power|square|cube|compound|area|volume|次方|平方|立方|复利|面积|体积")
_DIVIDES = re.compile(r"\b(?:half|third|quarter|fifth|split|shar|divid|between)|半|分之|平分|均摊")
_USES_FUNCTION = re.compile(
    r"\b(?:max|min\b|minimum|most|least|\w{3,}est\b|round|root|sqrt|absolute|whole|full|needed|at least)|最|整|根号"
)
_MORE = "more|higher|warmer|hotter|longer|heavier|bigger|larger|taller|older|f[au]rther|far|dearer|pricier|heavy|long"
_LESS = "less|fewer|lower|colder|cooler|shorter|lighter|smaller|younger|nearer|closer|cheaper|cold|near|light"
_COMPARISON = re.compile(rf"\bhow (?:much|many) (?:\w+ )?(?:{_MORE}|(?P<less>{_LESS}))\b[^.?!]*\bthan\b")
_COMBINES = re.compile(r"\b(?:and|than|total|all|whole|altogether|together|difference|after|left|compared?)\b")
_AVERAGE = re.compile(r"\b(?:average|avg|the mean|mean (?:of|\w+ of))\b|平均")


def formula(givens: Givens) -> str | None:
    """The formula that the request asks for, if it is that and little else."""
    request = fold(givens.request).translate(str.maketrans("×÷", "*/"))
    lead, colon, last = request.rpartition(":")
    if colon and not (figures_in(lead) or intent.ordered_writes(givens.request, givens.tools)):
        request = last
    rest = _ASKS_TO_COMPUTE.sub("", request).strip(" ?.!:='，。")
    if not re.fullmatch(r"[0-9.+*/^() -]+", rest) or not re.search(r"[\d)] ?[-+*/^]+ ?[\d(]", rest):
        return None
    try:
        check_syntax(rest)
    except ToolError:
        return None
    return rest


def is_word_problem(givens: Givens) -> bool:
    """Whether a request asks for a quantity that can come only from its own figures."""
    if givens.brief.mode == "solve":
        return True
    asks = _ASKS_FOR_QUANTITY.search(fold(givens.request))
    return not givens.tools and len(givens.figures) > 1 and bool(asks) and not formula(givens)


def wants_average(givens: Givens) -> bool:
    return bool(_AVERAGE.search(fold(givens.request)))


def may_divide(givens: Givens) -> bool:
    """Whether a small number that the request does not write may divide something."""
    return wants_average(givens) or bool(_DIVIDES.search(fold(givens.request)))


def may_use_function(givens: Givens) -> bool:
    return bool(_USES_FUNCTION.search(fold(givens.request)))


def comparison(givens: Givens) -> int:
    """1 if the request is only "how much more is A than B", -1 for "how much less", and otherwise 0."""
    found = _COMPARISON.search(fold(givens.english))
    if (
        not found
        or givens.conversions
        or intent.parts(givens) > 2
        or any(figure.value != 1 for figure in givens.figures)
    ):
        return 0
    is_plain = not re.search(r"\band\b|cent|total|worth|value", fold(givens.english))
    return (-1 if found["less"] else 1) * is_plain


def is_called_for(givens: Givens) -> bool:
    """Whether anything in the request hints at arithmetic, or at more than one result."""
    hinted = _COMBINES.search(fold(givens.english)) or may_divide(givens)
    return bool(givens.figures or givens.conversions or hinted)
