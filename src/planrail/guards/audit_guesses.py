"""What `audit` has to guess, because a transcript has no clock, no declared effects and no typed failures.

A live run knows all three, so its guards use nothing here. Only a run that was stored with such a guess at its date
goes on with it.
"""

import re
from datetime import datetime
from functools import lru_cache
from itertools import islice
from typing import Any

from planrail._json import scalars_in
from planrail._text import clip
from planrail.guards.evidence import Evidence
from planrail.guards.index import MAX_INDEXED
from planrail.guards.passages import Cite, Passage
from planrail.journal.ledger import reports_failure
from planrail.language.dates import NO_CLOCK, dates_in, stated_clock
from planrail.language.words import fold, name_parts, word_set
from planrail.messages import Effect, ToolCall

_READING_VERBS = word_set("check fetch find get list look lookup query read search show view")
_WRITING_VERBS = word_set(
    "add append book buy cancel charge comment compose create delete draft draw edit email export generate insert "
    "invite log make mkdir modify move new note notify order pay place post publish purchase record refund remind "
    "remove rename reply report reserve save say schedule sell send set speak submit tell touch transfer tweet update "
    "write"
)
_ERROR_TEXT = re.compile(r"\W*(?:\w*(?:error|exception)|failed|错误|失败) ?[:：]", re.IGNORECASE)
_CLOCK_TOOL = re.compile(
    r"(?:(?:get|check|read|tell|fetch|show|look ?up|what is|whats) )?(?:the )?(?:current |local |system |todays )*"
    r"(?:time|date|datetime|today|now|(?:\w+ )?clock)(?: and)?(?: \w*(?:time|date|now))?"
)
_CLOCK_DIGITS = re.compile(r"(?<![+0-9:-])[0-9]+(?:[-/:.T][0-9]+)*")


def guess_effect(tool: str) -> Effect:
    """By the first verb in the tool's name."""
    verbs = (word for word in name_parts(tool) if word in _READING_VERBS or word in _WRITING_VERBS)
    return "write" if next(verbs, "") in _WRITING_VERBS else "read"


def seems_failed(call: ToolCall, value: Any) -> bool:
    """Frameworks log an exception as text, such as "Error: no such order"."""
    return bool(_ERROR_TEXT.match(value[:60])) if isinstance(value, str) else reports_failure(call.args, value)


@lru_cache(maxsize=1024)
def is_clock(tool: str) -> bool:
    """Whether a tool's name says that it tells the time."""
    return bool(_CLOCK_TOOL.fullmatch(" ".join(name_parts(tool.rpartition("__")[2]))))


def set_clock_from_request(evidence: Evidence, text: str) -> None:
    if stated := stated_clock(text[:MAX_INDEXED]):
        evidence.timeline.correct_clock(stated)


def set_clock_from_result(evidence: Evidence, key: str, call: ToolCall, value: Any) -> bool:
    """Says whether the result was a clock's reading. An answer may report that time, but it supports no call."""
    # Asked about something, as `get_date(invoice=...)` is, a tool gives that thing's date.
    if not is_clock(call.name) or (call.args and "current" not in name_parts(call.name)):
        return False
    text = clip(" ; ".join(map(str, islice(scalars_in(value), 20))), 400)
    moments = dates_in(text, evidence.now or NO_CLOCK)
    day = next((moment.when for moment in moments if moment.has_date and moment.stated == "fully"), None)
    clock = next((moment.times[0] for moment in moments if moment.times), None)
    if not day and not clock:
        return False
    if now := day or evidence.now:
        evidence.timeline.correct_clock(datetime.combine(now.date(), clock or now.time()))
    cite = Cite("tool", key, f"{call.name}: ")
    evidence.result_count += 1
    evidence.timeline.reported.add(moments, cite, has_clock=True)
    zone = _CLOCK_DIGITS.sub(" ", text)
    evidence.passages.add(Passage(zone, fold(zone), cite))
    evidence.sent.update(dict.fromkeys(re.findall(r"[0-9]+", text), cite.saying(cite.quote + text)))
    return True
