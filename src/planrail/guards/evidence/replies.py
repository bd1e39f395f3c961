"""Whether a user's reply confirms what the model said just before."""

import re

from planrail.language.words import fold

_REFUSAL = re.compile(r"\W*(?:no\b(?! problem)|nope|not\b|don't|do not|wait|wrong|never|不(?!错)|别|错|算了|等等)")
_OPENING = re.compile(
    r"\W*(?:(?:y|yes|yeah|yep|yup|sure|ok|okay|alright|all right|correct|right|exactly|agreed?|confirm(?:ed)?|fine"
    r"|perfect|great|absolutely|please do|do it|true)\b"
    r"|好|是的|是$|对(?![于比])|可以(?!帮|给|再|告)|行|嗯|没错|没问题|确认|确定|同意)"
)
_ANYWHERE = re.compile(
    r"(?<!not )(?<!n't )\b(?:go ahead|proceed|go with|i confirm|(?:sounds|looks) (?:good|great|fine|right|ok)"
    r"|that(?:'s| is| would be| will be) (?:correct|right|fine|good|great|perfect|ok)|(?:that|this|it) works"
    r"|(?:first|second|third|last|that|this) (?:one|option)|option \w\b|let's do|(?:book|send|take|do|use) (?:it|that))"
    r"|(?<![不别])(?:就这|就按|按这|照这|就用|就选|第[一二三四1-4][个种项]|没问题)"
)


def confirms(reply: str) -> bool:
    folded = fold(reply[:2000])
    return not _REFUSAL.match(folded) and bool(_OPENING.match(folded) or _ANYWHERE.search(folded))
