"""The commands that run an agent here: `run`, `chat`, `resume`, `fork` and `cancel`."""

from typing import TYPE_CHECKING, Annotated, Any

from typer import Exit, Option

from planrail.cli.exits import exit_status, note
from planrail.cli.options import (
    AgentOptions,
    AnswerOption,
    AtomicOption,
    ContextOption,
    DocumentOption,
    HistoryOption,
    ImageOption,
    JsonOption,
    PlanOption,
    QuietOption,
    RoutineOption,
    RunArgument,
    SessionOption,
    SetOption,
    TaskArgument,
    YesOption,
)
from planrail.errors import UsageError

if TYPE_CHECKING:
    from planrail.agent import Agent
    from planrail.journal.view import RunView


def run(
    options: AgentOptions,
    words: TaskArgument = None,
    plan: PlanOption = None,
    routine: RoutineOption = None,
    inputs: SetOption = None,
    yes: YesOption = False,
    review: Annotated[bool, Option("--review", help="Ask before any plan runs, not only one that writes.")] = False,
    atomic: AtomicOption = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
    session: SessionOption = None,
    run_id: Annotated[str | None, Option("--id", metavar="ID", help="Choose the run's id.")] = None,
    context: ContextOption = None,
    history: HistoryOption = None,
    images: ImageOption = None,
    documents: DocumentOption = None,
) -> None:
    """Do one task, or run a saved plan or a routine."""
    import asyncio

    from planrail.cli.display.reports import resume_command
    from planrail.cli.inputs import naming_lines, read_context, read_history
    from planrail.cli.loading import build_agent
    from planrail.cli.settings import acting_user, launch_record, load_settings
    from planrail.cli.terminal import Terminal
    from planrail.cli.work import read_work

    agent = build_agent(options)
    task, saved = read_work(agent, words or [], plan, routine, inputs or [])

    async def submit_and_drive() -> int:
        launch = launch_record(load_settings(options))
        started = await agent.submit(
            task,
            id=run_id,
            session=session,
            user=acting_user(options.user),
            plan=saved,
            context=read_context(context),
            history=read_history(history),
            images=images or (),
            documents=documents or (),
            review_plan=review,
            atomic=atomic,
            launch=launch,
        )
        terminal = Terminal(yes=yes, as_json=as_json, quiet=quiet)
        return exit_status((await terminal.drive(agent, started, resume_command(started, options))).status)

    with naming_lines(plan):
        raise Exit(asyncio.run(submit_and_drive()))


def chat(
    options: AgentOptions,
    session: Annotated[
        str | None, Option(metavar="NAME", help="Start or continue the conversation of this name.")
    ] = None,
    latest: Annotated[bool, Option("--continue", "-c", help="Continue the latest conversation.")] = False,
    context: ContextOption = None,
    yes: YesOption = False,
    quiet: QuietOption = False,
) -> None:
    """Talk with an agent that remembers the conversation.

    Type a request to run it. /plan TASK writes a plan and waits for y, n or edit. /help lists the rest.
    """
    from planrail.cli.chat import Conversation, chat_loop
    from planrail.cli.inputs import read_context

    conversation = Conversation(options, context=read_context(context), yes=yes, quiet=quiet)
    raise Exit(chat_loop(conversation, session, latest=latest))


def resume(
    options: AgentOptions,
    run: RunArgument,
    answers: AnswerOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
) -> None:
    """Go on with a run that waits, failed or was stopped.

    The agent is built as it was when the run began, except for what flags change.
    """
    import asyncio

    from planrail._phrases import Phrases
    from planrail.cli.display.reports import report, resume_command
    from planrail.cli.inputs import answers_from_flags
    from planrail.cli.stored_runs import open_run, rebuild_agent
    from planrail.cli.terminal import Terminal
    from planrail.runtime.session import stored_result

    async def go_on() -> int:
        journal, view = await open_run(options, run)
        given = answers_from_flags(view, answers or ())
        if view.status == "completed":
            result = await stored_result(journal, await journal.events(view.id))
            report(result, as_json, say=Phrases.for_task(view.started.task), quiet=quiet)
            return 0
        command = resume_command(view.id, options, kept=list(options.given()))
        agent, _ = rebuild_agent(options, view, journal)
        terminal = Terminal(yes=yes, as_json=as_json, quiet=quiet)
        return exit_status((await terminal.drive(agent, view.id, command, answers=given or None)).status)

    raise Exit(asyncio.run(go_on()))


def fork(
    options: AgentOptions,
    run: RunArgument,
    at: Annotated[
        str | None,
        Option("--at", metavar="STEP", help="A step's id, or a call's number in `planrail show`."),
    ] = None,
    result: Annotated[
        str | None, Option(metavar="JSON|TEXT", help="Go on as if the call at --at had returned this.")
    ] = None,
    run_id: Annotated[str | None, Option("--id", metavar="ID", help="Choose the new run's id.")] = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
    quiet: QuietOption = False,
) -> None:
    """Run again from a step, with another model or an edited result.

    The new run reuses everything before that step, and asks afresh before it writes.
    """
    import asyncio

    from planrail.cli.display.reports import resume_command
    from planrail.cli.inputs import read_value
    from planrail.cli.stored_runs import open_run, rebuild_agent
    from planrail.cli.terminal import Terminal

    if result is not None and at is None:
        raise UsageError("--result replaces the result of one call. Add --at with its step's id or its number.")

    async def fork_and_drive() -> int:
        journal, view = await open_run(options, run)
        agent, launch = rebuild_agent(options, view, journal)
        edit: dict[str, Any] = {} if result is None else {"result": read_value(result)}
        forked = await journal.fork(view.id, at=_fork_point(view, at), id=run_id, launch=launch, **edit)
        terminal = Terminal(yes=yes, as_json=as_json, quiet=quiet)
        return exit_status((await terminal.drive(agent, forked, resume_command(forked, options))).status)

    raise Exit(asyncio.run(fork_and_drive()))


def cancel(options: AgentOptions, run: RunArgument) -> None:
    """Stop a run, also one in another process.

    It can be resumed, unless it is atomic: then its writes are undone.
    """
    import asyncio

    from planrail.cli.stored_runs import open_run, rebuild_agent
    from planrail.results import OVER

    async def stop() -> int:
        journal, view = await open_run(options, run)
        status = (await journal.summary(view.id)).status
        if status in OVER and not await journal.store.owes_rollback(view.id):
            note(f"Run {view.id} is over ({status}), so there is nothing to cancel.")
            return 0
        await journal.cancel(view.id)
        status = (await journal.summary(view.id)).status
        if status != "cancelled":
            note(f"Told the process that drives run {view.id} to stop.")
            return 0
        note(f"Cancelled run {view.id}.")
        if not await journal.store.owes_rollback(view.id):
            return 0
        note("Undoing its writes.")
        return await _roll_back(rebuild_agent(options, view, journal)[0], view.id, options)

    raise Exit(asyncio.run(stop()))


async def _roll_back(agent: "Agent", run_id: str, options: AgentOptions) -> int:
    """The cancel has succeeded only if no write is left."""
    from planrail.cli.display.reports import resume_command
    from planrail.cli.terminal import Terminal

    result = await Terminal().drive(agent, run_id, resume_command(run_id, options, kept=list(options.given())))
    is_clean = result.status == "cancelled" and all(finding.kind != "not_undone" for finding in result.findings)
    return 0 if is_clean else exit_status(result.status)


def _fork_point(view: "RunView", at: str | None) -> str | None:
    """A call's number, such as `2` or `#2`, as its key. A step of the same name comes first."""
    if at is None or any(at in plan.steps for plan in view.plans.values()) or not at.removeprefix("#").isdecimal():
        return at
    keys = list(view.calls)
    number = int(at.removeprefix("#"))
    if not 1 <= number <= len(keys):
        raise UsageError(f"Run {view.id} has no call {number}: it made {len(keys)}. See `planrail show {view.id}`.")
    return keys[number - 1]
