"""Undo as the work of a run: of an atomic run that fell short, or of the run that `Agent.undo` starts."""

from dataclasses import replace

from planrail import _keys
from planrail import events as ev
from planrail._phrases import Phrases
from planrail._text import clip
from planrail.errors import RunConflict, RunNotFound, UsageError
from planrail.journal import Journal
from planrail.journal.ledger import note_side_effects
from planrail.journal.undoing import undo_run_id, unfinished_undo
from planrail.language.zones import clock_reading
from planrail.results import Finding, Status
from planrail.runtime.conclusion import Outcome
from planrail.runtime.scope import Scope
from planrail.runtime.undo.overlaps import ToolsByOwner
from planrail.runtime.undo.reversal import Undo, UndoReport


async def run_that_undoes(journal: Journal, run_id: str) -> str:
    """The id of the run to drive in order to undo this one. It is stored now, if it is new."""
    started = await journal.store.started(run_id)
    if started.undoes:
        raise UsageError(
            f"The run {run_id!r} is itself an undo, and cannot be undone. To make the writes again, start a new run. "
            f"To go on with the undo, undo the run {started.undoes!r}."
        )
    if (await journal.summary(run_id)).status == "running":
        raise RunConflict(f"The run {run_id!r} is still at work. Wait for it, or stop it: `planrail cancel {run_id}`.")
    if unfinished_undo(await journal.store.of_kinds(run_id, ev.UndoStarted, ev.UndoEnded)):
        return run_id
    undoing = ev.RunStarted(
        run_id=undo_run_id(started),
        task=Phrases.for_task(started.task)("undo_task", run=run_id, task=clip(started.task, 200)),
        now=clock_reading(started.timezone),
        timezone=started.timezone,
        agent=started.agent,
        model=started.model,
        strategy="undo",
        undoes=run_id,
        user=started.user,
        context=started.context,
        context_type=started.context_type,
        key_scheme=started.key_scheme,
        launch={name: value for name, value in started.launch.items() if name != "fleet"},
    )
    try:
        await journal.store.create(undoing, relative=run_id)
    except RunConflict:  # An earlier undo has stored it.
        await _reopen(journal, undoing.run_id)
    return undoing.run_id


async def _reopen(journal: Journal, undoing: str) -> None:
    """An undo that found nothing to do has completed, and yet its run may have written since."""
    if (await journal.summary(undoing)).status != "completed":
        return
    attempt = await journal.store.claim(undoing)
    try:
        await attempt.append(ev.UndoStarted(key=_current_pass(attempt.events)))
    finally:
        await attempt.release()


def _current_pass(events: list[ev.Event]) -> str:
    return _keys.undo(sum(isinstance(event, ev.UndoEnded) for event in events))


async def undo_other_run(scope: Scope, tools: ToolsByOwner) -> Outcome:
    """Go on with the pass that is unfinished, or begin another, over what the earlier ones left."""
    assert scope.started.undoes is not None
    events = await scope.journal.events(scope.started.undoes)
    assert isinstance(events[0], ev.RunStarted)
    if undo_run_id(events[0]) != scope.started.run_id:  # Its id has been used again, perhaps by another user.
        raise RunNotFound(f"The run {scope.started.undoes!r} has been deleted, so its writes cannot be undone.")
    while True:
        key = _current_pass(scope.log.events)
        await scope.log.append_once(ev.UndoStarted(key=key))
        undo = Undo(scope.at(key), events, tools)
        if not await undo.is_outdated():
            break
        await scope.log.append(ev.UndoEnded(key=key))
    report = await undo.run()
    scope.log.defer(ev.UndoEnded(key=key))
    findings = [*report.left, *report.notes]
    if report.was_rejected:
        return Outcome(None, findings, shortfall=report.refusal, status_if_short="cancelled")
    shortfall = report.refusal or (scope.say("not_undone_count", count=len(report.left)) if report.left else None)
    status: Status = "partial" if report.undone else "failed"
    return Outcome(report.text(scope.say), findings, shortfall=shortfall, status_if_short=status)


async def roll_back(scope: Scope, events: list[ev.Event], begun: ev.UndoStarted, tools: ToolsByOwner) -> ev.RunEnded:
    """Undo an atomic run's own writes, and give the ending that it had come to, with what became of them."""
    assert begun.ending is not None
    report = await Undo(scope.at(begun.key), events, tools).run()
    ended = replace(begun.ending, time=0.0, findings=[*begun.ending.findings, *_findings(scope.say, report)])
    writes = [write for write in scope.ledger.of_run(scope.started.run_id) if not _keys.is_undo_tool(write.tool)]
    note_side_effects(ended, writes, scope.say.chinese)
    if isinstance(ended.output, str) and scope.started.output_schema is None:
        ended.output = f"{ended.output}\n\n{report.text(scope.say)}"
    else:
        ended.error = f"{ended.error}\n\n{report.text(scope.say)}"
    return ended


def _findings(say: Phrases, report: UndoReport) -> list[Finding]:
    undone = [Finding("undone", say("undone_count", count=len(report.undone)))] if report.undone else []
    return [*undone, *report.left, *report.notes] or [Finding("undone", report.text(say))]
