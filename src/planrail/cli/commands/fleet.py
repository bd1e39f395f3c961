"""The commands of a fleet: `worker`, `submit`, `watch`, `answer` and those for schedules."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from planrail.cli.exits import exit_status, note
from planrail.cli.options import (
    AgentOptions,
    AnswerOption,
    AtomicOption,
    ContextOption,
    DocumentOption,
    FleetYesOption,
    HistoryOption,
    ImageOption,
    JournalOption,
    JsonOption,
    PlanOption,
    QueueOption,
    QuietOption,
    RoutineOption,
    RunArgument,
    SessionOption,
    SetOption,
    TaskArgument,
    TemporalOption,
    UserOption,
)
from planrail.errors import UsageError

if TYPE_CHECKING:
    from planrail.journal import Journal


WatchOption = Annotated[bool, Option("--watch", "-w", help="Then follow the run, as `planrail watch` does.")]


def worker(
    options: AgentOptions,
    temporal: TemporalOption = None,
    queue: QueueOption = None,
    concurrency: Annotated[int, Option(metavar="N", help="How many runs to drive at once.")] = 100,
    drain: Annotated[float, Option(metavar="SECONDS", help="How long runs may go on after SIGTERM.")] = 25,
) -> None:
    """Serve an agent's runs as one worker of a fleet.

    On SIGTERM or Ctrl-C it takes no new runs, lets its own finish, and hands back those that take too long.
    """
    import asyncio
    import logging
    import signal
    from contextlib import suppress

    from planrail.cli.loading import build_fleet

    fleet = build_fleet(options, temporal, queue)

    class Notes(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            note(record.getMessage())

    logging.getLogger("planrail.fleet").setLevel(logging.INFO)
    for name in ("planrail.fleet", "temporalio"):
        logging.getLogger(name).addHandler(Notes())

    async def work() -> None:
        stop = asyncio.Event()

        def begin_draining(number: int) -> None:
            note(f"Draining for up to {drain:g} seconds. The same signal again stops the worker at once.")
            stop.set()
            signal.signal(number, signal.SIG_DFL)

        for number in (signal.SIGTERM, signal.SIGINT):
            with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task, which drains too.
                asyncio.get_running_loop().add_signal_handler(number, begin_draining, number)
        await fleet.work(stop=stop, concurrency=concurrency, drain_seconds=drain)

    asyncio.run(work())


def submit(
    options: AgentOptions,
    words: TaskArgument = None,
    plan: PlanOption = None,
    routine: RoutineOption = None,
    inputs: SetOption = None,
    yes: FleetYesOption = False,
    atomic: AtomicOption = False,
    session: SessionOption = None,
    run_id: Annotated[str | None, Option("--id", metavar="ID", help="The run's id. Makes a retry harmless.")] = None,
    context: ContextOption = None,
    history: HistoryOption = None,
    images: ImageOption = None,
    documents: DocumentOption = None,
    follow: WatchOption = False,
    as_json: JsonOption = False,
    temporal: TemporalOption = None,
    queue: QueueOption = None,
) -> None:
    """Queue a task for the fleet, and print the run's id."""
    import asyncio

    from planrail.cli.display.screen import print_json
    from planrail.cli.inputs import naming_lines, read_context, read_history
    from planrail.cli.loading import build_fleet
    from planrail.cli.settings import acting_user, launch_record, load_settings
    from planrail.cli.work import read_work

    fleet = build_fleet(options, temporal, queue)
    task, saved = read_work(fleet.agent, words or [], plan, routine, inputs or [])
    launch = launch_record(load_settings(options))
    with naming_lines(plan):
        submitting = fleet.submit(
            task,
            id=run_id,
            session=session,
            user=acting_user(options.user),
            plan=saved,
            context=read_context(context),
            history=read_history(history),
            images=images or (),
            documents=documents or (),
            approve=yes,
            atomic=atomic,
            launch=launch,
        )
        started = asyncio.run(submitting)
    if follow:
        note(f"Submitted run {started}.")
        _watch(fleet.agent.journal, started, options.journal, options.user, as_json=as_json)
    elif as_json:
        print_json({"id": started})
    else:
        print(started)


def watch(
    run: RunArgument,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    journal: JournalOption = None,
    user: UserOption = None,
) -> None:
    """Follow a run in another process until it ends or asks.

    Ctrl-C stops the watching, not the run.
    """
    from planrail.cli.loading import build_journal

    _watch(build_journal(journal), run, journal, user, as_json=as_json, quiet=quiet)


def answer(
    run: RunArgument,
    values: Annotated[list[str] | None, Argument(metavar="[ID=]VALUE...", help="One for each question.")] = None,
    flagged: AnswerOption = None,
    follow: WatchOption = False,
    as_json: JsonOption = False,
    temporal: TemporalOption = None,
    journal: JournalOption = None,
    user: UserOption = None,
) -> None:
    """Answer a waiting run, and let the fleet go on with it."""
    import asyncio

    from planrail.cli.inputs import answers_from_flags
    from planrail.cli.loading import build_journal, find_run
    from planrail.fleet.fleet import notify_workflow, open_temporal
    from planrail.fleet.jobs import Submission
    from planrail.journal import RunView
    from planrail.journal.questions import checked_answers

    store = build_journal(journal)

    async def store_answers() -> str:
        events = await store.events(await find_run(store, run, user))
        view = RunView.fold(events)
        if not view.questions:
            raise UsageError(f"Run {view.id} has no open question. See where it stands: planrail show {view.id}")
        if not (given := answers_from_flags(view, [*(values or ()), *(flagged or ())])):
            raise UsageError(f"There is no answer. See the questions with: planrail watch {view.id}")
        await store.answer(view.id, checked_answers(events, given))
        if left := [question.id for question in view.questions if question.id not in given]:
            note(f"Answered. Run {view.id} goes on once these are answered too: {', '.join(left)}")
        elif submission := Submission.of(view):
            await notify_workflow(open_temporal(temporal), view.id, submission)
            note(f"Answered. Run {view.id} is queued.")
        else:
            note(f"Answered. The run was not submitted to a fleet, so go on with: planrail resume {view.id}")
        return view.id

    run_id = asyncio.run(store_answers())
    if follow:
        _watch(store, run_id, journal, user, as_json=as_json)


def _watch(
    journal: "Journal", run: str, flag: str | None, user: str | None, *, as_json: bool, quiet: bool = False
) -> None:
    import asyncio

    from planrail.cli.display.progress import LiveDisplay
    from planrail.cli.display.reports import report, resume_command
    from planrail.cli.loading import find_run
    from planrail.fleet.fleet import follow
    from planrail.fleet.jobs import Submission
    from planrail.results import Result
    from planrail.runtime.session import stored_result

    async def draw_run() -> tuple[LiveDisplay, Result]:
        summary = await journal.summary(await find_run(journal, run, user))
        if summary.status in ("queued", "interrupted") and not quiet:
            note(f"Run {summary.id} is {summary.status}: waiting for a worker or `planrail resume` to take it.")
        events = []
        with LiveDisplay(quiet=quiet) as progress:
            async for event in follow(journal, summary.id, summary.user):
                events.append(event)
                progress.on_event(event)
        return progress, await stored_result(journal, events)

    progress, result = asyncio.run(draw_run())
    command = resume_command(result.id, AgentOptions(journal=flag))
    if command and result.questions and Submission.of(progress.view):
        command = command.replace("resume", "answer", 1)
    report(result, as_json, say=progress.say, resume=command, quiet=quiet)
    raise Exit(exit_status(result.status))


def schedule(
    options: AgentOptions,
    name: Annotated[str, Argument(help="The schedule's name. One of the same name is replaced.")],
    plan: PlanOption = None,
    routine: RoutineOption = None,
    cron: Annotated[str | None, Option(metavar="'0 9 * * *'", help="When to run, as a cron expression.")] = None,
    every: Annotated[str | None, Option(metavar="TIME", help="How often to run, such as 15m, 12h or 1d.")] = None,
    inputs: SetOption = None,
    context: ContextOption = None,
    yes: FleetYesOption = False,
    temporal: TemporalOption = None,
    queue: QueueOption = None,
) -> None:
    """Have the fleet run a saved plan or a routine at set times."""
    import asyncio

    from planrail.cli.inputs import naming_lines, read_context, read_duration
    from planrail.cli.loading import build_fleet
    from planrail.cli.settings import acting_user
    from planrail.cli.work import read_work

    if not (plan or routine):
        raise UsageError("There is nothing to run. Add --plan FILE or --routine NAME.")
    interval = read_duration(every) if every else None
    fleet = build_fleet(options, temporal, queue)
    task, saved = read_work(fleet.agent, [], plan, routine, inputs or [])
    assert saved
    user = acting_user(options.user)
    with naming_lines(plan):
        scheduling = fleet.schedule(
            name,
            saved,
            cron=cron,
            every=interval,
            task=task,
            user=user,
            context=read_context(context),
            approve=yes,
        )
        asyncio.run(scheduling)
    pattern = f"{name}-CODE-TIME" if user else f"{name}-TIME"
    note(f"Scheduled '{name}' on the queue '{fleet.queue}'. Its runs will be named {pattern}.")


def schedules(as_json: JsonOption = False, temporal: TemporalOption = None, user: UserOption = None) -> None:
    """List the fleet's schedules."""
    import asyncio

    from planrail._json import to_data
    from planrail._text import printable
    from planrail.cli.display.screen import one_line, print_json
    from planrail.cli.loading import whose_runs
    from planrail.fleet.fleet import open_temporal

    found = asyncio.run(open_temporal(temporal).schedules(whose_runs(user)))
    if as_json:
        print_json([to_data(entry) for entry in found])
        return
    if not found:
        note("No schedules. Add one with: planrail schedule NAME --plan FILE --cron '0 9 * * *'")
    for entry in found:
        upcoming = f"{entry.next_time.astimezone():%Y-%m-%d %H:%M:%S %Z}" if entry.next_time else "never"
        owner = f"\tuser: {one_line(entry.user, 40)}" if entry.user else ""
        print(printable(f"{entry.name}\t{entry.when}\tnext: {upcoming}\t{one_line(entry.task, 80)}{owner}"))


def unschedule(
    name: Annotated[str, Argument(help="The schedule's name.")],
    temporal: TemporalOption = None,
    user: UserOption = None,
) -> None:
    """Delete a schedule. Its runs stay."""
    import asyncio

    from planrail.cli.settings import acting_user
    from planrail.fleet.fleet import open_temporal

    asyncio.run(open_temporal(temporal).unschedule(name, acting_user(user)))
    note(f"Deleted the schedule '{name}'.")
