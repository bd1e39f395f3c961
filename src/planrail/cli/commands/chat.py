"""`planrail chat`."""

from typing import Annotated

from typer import Exit, Option

from planrail.cli.options import AgentOptions, QuietOption, YesOption


def chat(
    options: AgentOptions,
    session: Annotated[
        str | None, Option(metavar="NAME", help="Start or continue the conversation of this name.")
    ] = None,
    latest: Annotated[bool, Option("--continue", "-c", help="Continue the latest conversation.")] = False,
    yes: YesOption = False,
    quiet: QuietOption = False,
) -> None:
    """Talk with an agent that remembers the conversation.

    Plain input runs as ReAct. /plan TASK writes a plan and waits for y, n or edit. /help lists the rest.
    """
    from planrail.cli.chat.conversation import Conversation
    from planrail.cli.chat.loop import hold

    raise Exit(hold(Conversation(options, yes=yes, quiet=quiet), session, latest=latest))


commands = [chat]
