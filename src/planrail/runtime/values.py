"""Enforces provenance: a value that traces to nothing is sent back to the model, or put to the user."""

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import replace
from typing import Any, Literal

from planrail._json import as_text, dumps
from planrail._text import clip
from planrail.errors import ToolError
from planrail.language.dates import dates_in
from planrail.language.numbers import numbers_in
from planrail.results import Finding, Source
from planrail.runtime.questions import ask
from planrail.runtime.scope import Scope

Author = Literal["model", "plan", "code"]
"""Who wrote a call: a model in a conversation, a model's plan, or the user, in a program or a plan of their own."""

Trace = Callable[[dict[str, Any]], list[Source]]

_ISO_MOMENT = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d)?")


class ValueCheck:
    """The provenance of one call's arguments. Its questions are keyed under the call."""

    def __init__(
        self, scope: Scope, key: str, tool: str, author: Author, trace: Trace, *, lenient: bool = False
    ) -> None:
        """With `lenient`, a guess is only reported."""
        self._lenient = lenient
        self._scope, self._key, self._tool, self._author, self._trace = scope, key, tool, author, trace

    async def settle(self, args: dict[str, Any]) -> tuple[dict[str, Any], list[Source]]:
        """The arguments with the user's corrections, and their sources. Raises `ToolError` if the call must not run."""
        state = self._scope.state
        given: dict[tuple[str, str], Source] = {}
        # Questions that were asked stand, even if later evidence would now let the guess pass.
        asked = [event.question.data for event in state.questions_under(self._key) if event.question.kind == "value"]
        guesses = [Source(data["guess"], "untraced", data["parameter"]) for data in asked if "guess" in data]
        for number in range(len(guesses) + 50):
            if number >= len(guesses):
                sources = [given.get(_identity(source), source) for source in self._sources(args)]
                untraced = [source for source in sources if source.origin == "untraced"]
                if not untraced:
                    await self._report_assumptions(sources)
                    return args, sources
                if self._author == "model" and not guesses and not state.knowledge.insists(self._tool):
                    raise ToolError(_warning(untraced), code="untraced_argument")
                guesses.append(untraced[0])
            args, source = await self._ask_for(guesses[number], args, number)
            given[_identity(source)] = source
        raise ToolError("Too many of the arguments trace to nothing.", code="untraced_argument")

    def _sources(self, args: dict[str, Any]) -> list[Source]:
        policy, knowledge = self._scope.setup.guards.provenance, self._scope.state.knowledge

        def judged(source: Source) -> Source:
            if source.origin not in ("untraced", "assumed"):
                return source
            if self._author == "code" and source.value not in knowledge.model_words:
                return replace(source, origin="code")
            return replace(source, origin="assumed") if policy == "report" or self._lenient else source

        return [] if policy == "off" else [judged(source) for source in self._trace(args)]

    async def _report_assumptions(self, sources: list[Source]) -> None:
        state = self._scope.state
        for source in sources:
            if source.origin == "assumed":
                text = state.say("assumption", tool=self._tool, parameter=source.parameter, value=_shown(source.value))
                await state.report(self._key, Finding("assumption", text, self._tool, source.parameter, source.value))

    async def _ask_for(self, guess: Source, args: dict[str, Any], number: int) -> tuple[dict[str, Any], Source]:
        scope = self._scope
        phrase = "value_in_formula" if guess.parameter == "expression" else "value"
        text = scope.state.say(phrase, tool=self._tool, parameter=guess.parameter, guess=_shown(guess.value))
        data = {"tool": self._tool, "args": args, "parameter": guess.parameter, "guess": guess.value}
        answered = await ask(scope, f"{self._key}/value#{number}", "value", text, data)
        if answered.answer is False:
            raise ToolError(f"The user gave no value for '{guess.parameter}' and declined the call.", code="refused")
        value = guess.value if answered.answer is True else self._in_form_of(guess.value, answered.answer)
        source = Source(value, "user", guess.parameter, answered.key, clip(as_text(answered.answer), 80))
        return _with_value(args, guess, value), source

    def _in_form_of(self, guess: Any, answer: Any) -> Any:
        """People answer "tomorrow at 3pm" or "fifty" where the tool takes a timestamp or a number."""
        if not isinstance(answer, str):
            return answer
        if isinstance(guess, int | float) and len(numbers := numbers_in(answer)) == 1:
            return int(numbers[0]) if numbers[0] == int(numbers[0]) else float(numbers[0])
        form = _ISO_MOMENT.match(guess) if isinstance(guess, str) else None
        if form and not _ISO_MOMENT.match(answer):
            moments = dates_in(answer, self._scope.state.knowledge.evidence.now or self._scope.state.now)
            if len(moments) == 1 and moments[0].has_date and (moments[0].has_time or not form[1]):
                return (
                    moments[0].when.strftime(f"%Y-%m-%d{form[1]}%H:%M" if form[1] else "%Y-%m-%d") + guess[form.end() :]
                )
        return answer


def _identity(source: Source) -> tuple[str, str]:
    return source.parameter, as_text(source.value)


def _shown(value: Any) -> str:
    return clip(dumps(value), 120)


def _warning(untraced: list[Source]) -> str:
    values = ", ".join(f"{source.parameter}={_shown(source.value)}" for source in untraced[:10])
    return (
        f"The call did not run. Neither the user nor any tool result gave {values}. "
        "Look the value up with a tool, leave it out if it is optional, or ask the user. Do not guess."
    )


def _with_value(args: dict[str, Any], guess: Source, value: Any) -> dict[str, Any]:
    """A copy of the arguments with `value` where the guess stood, be that a whole argument or a part of its text."""
    changed = deepcopy(args)
    holder: Any = changed
    dotted = [int(index) if index else name for name, index in re.findall(r"([^.\[]+)|\[(\d+)\]", guess.parameter)]
    *path, last = [guess.parameter] if guess.parameter in args else dotted
    for part in path:
        holder = holder[part]
    old, whole = re.escape(as_text(guess.value)), holder[last]
    if isinstance(whole, str) and whole != as_text(guess.value):
        zeros = "0*" if "." in as_text(guess.value) else r"(?:\.0+)?"
        text, count = re.subn(rf"(?<![\w.]){old}{zeros}(?!\w|\.\d)", lambda _: as_text(value), whole, flags=re.ASCII)
        value = text if count or value == guess.value else value
    holder[last] = value
    return changed
