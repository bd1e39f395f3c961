"""Writes a run that programs did as a routine, with no model."""

import ast
from collections.abc import Sequence

from planrail.events import Event
from planrail.learning.drafts import draft_routine
from planrail.learning.leftovers import leftovers
from planrail.learning.recording import read_recording
from planrail.routines.parsing import RoutineError, RoutineFile

_HEADER = """\
# Exported from run {run}, with no check. `planrail learn {run}` has a model write a more general one, and checks it.
# Run it with: planrail run --routines THIS_FILE --routine {name} --set NAME=VALUE
"""


def export_routine(events: Sequence[Event]) -> str | None:
    """A file with one routine, or `None` if the run was not completed by programs of its own.

    A routine that still holds an id or a date of the run starts with a `raise`, which a person has to remove.
    """
    recording = read_recording(events)
    source = draft_routine(recording) if recording.is_completed else None
    if source is None:
        return None
    try:
        [routine] = RoutineFile(source).definitions()
    except RoutineError:  # Such as a program with `import *`, which no function can hold.
        return None
    lines = source.split("\n")
    if found := leftovers(routine, routine.examples[0].args, recording, ()):
        function = routine.code[-1]
        assert isinstance(function, ast.FunctionDef)
        notes = dict.fromkeys(f"    # {each.about}" for each in found)
        stop = '    raise ValueError("This routine holds values of one run. Replace them, and delete this line.")'
        lines[function.body[1].lineno - 1 : function.body[1].lineno - 1] = [*notes, stop]
    return _HEADER.format(run=events[0].run_id, name=routine.name) + "\n\n" + "\n".join(lines)
