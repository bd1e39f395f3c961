"""The check on a proposed routine: it loads, it holds nothing of the run, and it does again what the run did."""

from dataclasses import dataclass, field

from planrail._json import digest
from planrail._text import clip
from planrail.learning.leftovers import leftovers
from planrail.learning.recording import Recording
from planrail.learning.replay import replay
from planrail.routines.checks import check_library
from planrail.routines.definition import Definition, Example
from planrail.routines.library import Library
from planrail.routines.parsing import RoutineError, RoutineFile
from planrail.tools.registry import Registry

_MAX_REPLAYS = 8
_MAX_PROBLEMS = 8


@dataclass(frozen=True)
class DraftReview:
    problems: list[str]
    routine: Definition | None = None
    unreached: list[int] = field(default_factory=list)


async def review(source: str, recording: Recording, tools: Registry, library: Library) -> DraftReview:
    try:
        written = RoutineFile(source).definitions()
        if len(written) != 1:
            return DraftReview(
                [f"The block holds {len(written)} routines. Write one, and start each helper's name with _."]
            )
        [routine] = RoutineFile(written[0].source).definitions()  # So that lines count as they do in what is saved.
        extended = library.replacing([routine])
        callers = [each for each in extended if routine.name in each.needs]
        check_library(extended, [each.spec for each in tools], only=[*written, *callers])
    except RoutineError as error:
        return DraftReview([str(error)])
    if not routine.examples:
        return DraftReview(["It has no example. Add `Examples:`, with this run's request and its call."], routine)
    failures = []
    for example in _candidates(routine, recording.task):
        replayed = await replay(routine, example.args, recording, tools, extended)
        problems = [*replayed.problems, *map(str, leftovers(routine, example.args, recording, (t.spec for t in tools)))]
        problems += [*_unused_parameters(routine), *_lost_examples(routine, library)]
        if not problems:
            return DraftReview([], routine, replayed.unreached)
        failures.append(list(dict.fromkeys(problems))[:_MAX_PROBLEMS])
    return DraftReview(failures[0], routine)


def _candidates(routine: Definition, task: str) -> list[Example]:
    """The example that is the run's request or, if the model has reworded that, those that may be."""
    exact = [each for each in routine.examples if each.request.split() == task.split()]
    return list({digest(each.args): each for each in exact or routine.examples}.values())[:_MAX_REPLAYS]


def _unused_parameters(routine: Definition) -> list[str]:
    return [f"The code never uses the parameter {name}." for name in routine.unused_parameters]


def _lost_examples(routine: Definition, library: Library) -> list[str]:
    """A routine that replaces another must still be for the requests that the other was for."""
    kept = {each.request for each in routine.examples}
    old = library[routine.name].examples if routine.name in library else ()
    return [
        f"{routine.name} exists, and this drops its example {clip(each.request, 200)!r}. "
        "Keep that, or choose another name for another kind of request."
        for each in old
        if each.request not in kept
    ]
