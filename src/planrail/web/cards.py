"""Open questions as the API lists them, and as the page's cards draw them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from planrail import _keys
from planrail._json import to_data
from planrail._phrases import Phrases
from planrail.conversation import describe_call
from planrail.events import Event, ProgramStarted, QuestionAsked, enclosing
from planrail.journal.questions import version_of
from planrail.questions.details import ALERT
from planrail.questions.kinds import (
    BatchApproval,
    CallApproval,
    Guess,
    ShownCall,
    Subject,
    also_in,
    calls_in,
    split_text,
    subject_of,
)
from planrail.questions.rendering import offers_always
from planrail.questions.table import write_rows
from planrail.results import Question
from planrail.runtime.endings import undo_section

_IN_THE_ROWS = ("calls", "also", "staying", "sources", "targets", "old", "defaults")


@dataclass
class Posed:
    """One asking of a question. Each form of it is made once, since it may list thousands of writes."""

    asked: QuestionAsked
    programs: Mapping[str, ProgramStarted] = field(default_factory=dict)
    """The run's programs, by key. Only the card needs them."""

    @cached_property
    def version(self) -> str:
        return version_of(self.asked)

    @cached_property
    def listed(self) -> dict[str, Any]:
        """The public form."""
        return {**to_data(self.asked.question), "version": self.version}

    @cached_property
    def card(self) -> dict[str, Any]:
        question = self.asked.question
        subject = subject_of(question)
        say = Phrases.for_task(question.text)
        lead, cautions = _words(question, subject)
        program = self.programs.get(enclosing(self.asked.key, self.programs))
        return {
            "id": question.id,
            "kind": question.kind,
            "version": self.version,
            "words": lead,
            "cautions": cautions,
            "data": _without_calls(question, subject),
            "rows": _table_rows(_shown_calls(subject), say),
            "also": _table_rows(also_in(subject), say),
            "staying": _table_rows(subject.staying if isinstance(subject, BatchApproval) else [], say),
            "routines": routine_places(program) if program else [],
            "offers_always": offers_always(question),
        }


def programs_in(events: Iterable[Event]) -> dict[str, ProgramStarted]:
    return {event.key: event for event in events if isinstance(event, ProgramStarted)}


def routine_places(program: ProgramStarted) -> list[dict[str, Any]]:
    """Where each routine starts in a program's source, and where its lines are in its own file."""
    return [
        {"name": name, "start": start, "file": program.files.get(name), "lines": program.file_lines.get(name)}
        for name, start in program.routines.items()
    ]


def _table_rows(calls: list[ShownCall], say: Phrases) -> list[dict[str, Any]]:
    return [to_data(row, defaults=False) for row in write_rows(calls, say)]


def _shown_calls(subject: Subject) -> list[ShownCall]:
    if isinstance(subject, Guess) and not subject.call.sources:
        return [ShownCall(subject.call.tool, subject.call.args, subject.guesses)]
    return [call for call in calls_in(subject) if call.tool]


def _without_calls(question: Question, subject: Subject) -> dict[str, Any]:
    if not _shown_calls(subject):
        return question.data
    return {name: value for name, value in question.data.items() if name not in _IN_THE_ROWS}


def _words(question: Question, subject: Subject) -> tuple[str, list[str]]:
    """What the question says that its card's title and table do not, and what it warns of."""
    words, _ = split_text(question)
    if error := question.data.get("error"):  # The card shows it apart.
        words = words.partition(str(error))[2].partition("\n")[2] or words
    if isinstance(subject, BatchApproval) and subject.program is not None:
        # The routines' sentences, the question itself, and a line for each gap.
        lines = words.split("\n")
        gaps = question.data.get("incomplete")
        at = max(len(lines) - 1 - (len(gaps) if isinstance(gaps, list) else 0), 0)
        return "\n".join(lines[:at]), lines[at + 1 :]
    cautions = []
    is_undo = any(_keys.is_undo_tool(call.tool) for call in calls_in(subject))
    if isinstance(subject, BatchApproval) and is_undo:
        _, *lines = words.split("\n")
        cautions = [line.removeprefix(ALERT) for line in lines if line.startswith(ALERT)]
        words = "\n".join(line for line in lines if not line.startswith(ALERT))
    for say in (Phrases(chinese=False), Phrases(chinese=True)):
        if isinstance(subject, BatchApproval) and subject.staying:
            lacking = [say("undo_lacking", call=describe_call(call.tool, call.args)) for call in subject.staying]
            words = words.replace(undo_section(say, "not_undone_list", lacking), "")
        elif isinstance(subject, CallApproval):
            words = words.replace(say("approve", call=describe_call(subject.call.tool, subject.call.args)), "")
        elif words == say("plan"):
            words = ""
    return words.strip(), cautions
