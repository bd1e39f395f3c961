"""The runs of words in a text that could name something."""

import re
from collections.abc import Iterator

from planrail.language.words import FILLER, HAN, word_set
from planrail.strategies.lines.glossary import blanked, words_in

LISTED_CHOICES = re.compile(r"[:：]\s*\[?((?:[^,，、:：;；\n]{1,60}[,，、]\s*)+[^,，、:：;；\n]{1,60})")
"""The part of an error that lists all the names there are."""
JOINT = re.compile(r".[比和与跟].{2}|..[比和与跟]$|多少|[0-9][个只次件张位台份本杯瓶箱辆间条支朵盒袋天晚]")
"""Marks of Chinese words that run past one name: a conjunction, a question or a count."""

_WORD = re.compile(r"[^\s\u3000-\u303f\u4e00-\u9fff\uff00-\uff20,;!?\"“”()\[\]{}\\]+")
_QUOTED = re.compile(r"\"([^\"\n]+)\"|“([^”\n]+)”|「([^」\n]+)」|《([^》\n]+)》|(?<!\w)'([^'\n]+)'(?!\w)")
_NAMES_NOTHING = FILLER | word_set(
    "us more much many there when where why tell give show check let need want get just also now saying someone "
    "something somebody anything one know come"
)
_PARTICLES = frozenset("的了吗呢吧我你请帮把是")


def phrases_in(text: str) -> Iterator[str]:
    """What is quoted, then the English runs, also in the singular and in lower case, then the Chinese ones."""
    for quoted in _QUOTED.finditer(text):
        yield next(filter(None, quoted.groups()))
    yield from _spaced_phrases(text)
    yield from _chinese_phrases(text)


def singulars(phrase: str) -> list[str]:
    endings = ((r"ies$", "y"), (r"(?<=[sxzho])es$", ""), (r"ves$", "f"), (r"(?<=[a-rt-z])s$", ""))
    return [phrase, *(re.sub(plural, singular, phrase) for plural, singular in endings)]


def _spaced_phrases(text: str) -> Iterator[str]:
    words = list(_WORD.finditer(text))
    for first, opening in enumerate(words):
        for last in range(first, min(first + 5, len(words))):
            if last > first and (text[words[last - 1].end() : words[last].start()] != " "):
                break
            if words[last][0] in ("is", "are", "was", "then", "plus"):
                break
            phrase = re.sub(r"(?:['’]s?|[.:])+$", "", text[opening.start() : words[last].end()]).lstrip("'‘#")
            if re.match(r"\d{1,3} [a-z]", phrase):  # A count and what is counted.
                break
            edges = (phrase.split() or [""])[0], phrase.rpartition(" ")[2]
            capital = (
                opening.start() > 0 and phrase[:1].isupper() and (last > first or phrase.isupper() != (phrase == "I"))
            )
            if phrase and (capital or not _NAMES_NOTHING.intersection(edge.lower() for edge in edges)):
                # A capital at the start of a sentence, or on a plural, may be no part of the name.
                for form in singulars(phrase):
                    yield from (form, form.lower()) if opening.start() == 0 else (form,)


def _chinese_phrases(text: str) -> Iterator[str]:
    """Any run of characters may be a name, unless it takes in part of a word such as 多少钱."""
    words = words_in(text)
    grammar = [word for word in words if word.is_grammar and len(word.text) > 1 and not word.english[:1].isdigit()]
    text = blanked(text, [(word.start, word.end) for word in grammar])
    for run in re.findall(r"[\u4e00-\u9fffA-Za-z0-9-]+", text):
        pieces = re.findall(r"[A-Za-z0-9-]+|.", run) if HAN.search(run) else [run] * bool(words)
        for first in range(len(pieces)):
            for last in range(first, min(first + 10, len(pieces))):
                phrase = "".join(pieces[first : last + 1])
                if not (_PARTICLES & {pieces[first], pieces[last]} or JOINT.search(phrase)):
                    yield phrase
