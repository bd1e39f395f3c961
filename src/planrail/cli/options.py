"""The options that commands share, written once."""

from dataclasses import dataclass
from typing import Annotated, Any

from typer import Argument, Option

RunArgument = Annotated[str, Argument(metavar="RUN", help="A run's id, the start of one, or 'last'.")]
TaskArgument = Annotated[
    list[str] | None, Argument(metavar="[TASK]", help="What to do. '-' reads it from stdin. Optional with --plan.")
]
PlanOption = Annotated[str | None, Option(metavar="FILE", help="Run a saved plan (YAML or JSON).")]
RoutineOption = Annotated[str | None, Option(metavar="NAME", help="Run this routine, with no model.")]
ImageOption = Annotated[list[str] | None, Option("--image", metavar="FILE|URL", help="Attach a picture. Repeatable.")]
DocumentOption = Annotated[list[str] | None, Option("--document", metavar="FILE|URL", help="Attach a PDF. Repeatable.")]
ContextOption = Annotated[
    str | None, Option(metavar="JSON|@FILE", help="What tools read as run.context, such as a tenant. No model sees it.")
]
HistoryOption = Annotated[
    str | None, Option(metavar="FILE", help="Earlier turns: a JSON list of messages, or the output of --json.")
]
SessionOption = Annotated[str | None, Option(metavar="NAME", help="Remember earlier runs of this session.")]
AnswerOption = Annotated[
    list[str] | None, Option("--answer", "-a", metavar="[ID=]VALUE", help="Answer an open question. Repeatable.")
]
JsonOption = Annotated[bool, Option("--json", help="Print JSON.")]
YesOption = Annotated[
    bool, Option("--yes", "-y", help="Approve plans and writes. Never a value, an outcome or a repeated write.")
]
QuietOption = Annotated[bool, Option("--quiet", "-q", help="Show no progress.")]
AtomicOption = Annotated[
    bool, Option("--atomic", help="Undo the run's writes if it ends partial, failed or cancelled.")
]
JournalOption = Annotated[
    str | None,
    Option("--journal", metavar="FILE|URL", help="Where runs are kept: a file, ':memory:' or a postgresql:// URL."),
]
UserOption = Annotated[
    str | None,
    Option("--user", metavar="NAME", help="Act as this user: new runs are theirs, and no others are reached."),
]
SetOption = Annotated[
    list[str] | None, Option("--set", metavar="NAME=VALUE", help="Set an input of the plan or the routine. Repeatable.")
]
TemporalOption = Annotated[
    str | None, Option(metavar="HOST:PORT", help="The Temporal server. Default: TEMPORAL_ADDRESS, or localhost:7233.")
]
QueueOption = Annotated[
    str | None, Option(metavar="NAME", help="Each agent needs a queue of its own. Default: PLANRAIL_QUEUE.")
]
FleetYesOption = Annotated[
    bool, Option("--yes", "-y", help="Approve plans and writes in advance. Other questions still wait for you.")
]


@dataclass(frozen=True, kw_only=True)
class AgentOptions:
    """How to build an agent. `None` means not given. A command's parameter of this type becomes all these flags."""

    model: Annotated[
        str | None,
        Option("--model", "-m", metavar="PROVIDER:MODEL", help="Such as qwen:qwen-plus. Default: the local model."),
    ] = None
    base_url: Annotated[str | None, Option(metavar="URL", help="The model's endpoint.")] = None
    tools: Annotated[
        list[str] | None,
        Option("--tools", "-t", metavar="FILE.py", help="A file of @tool functions, or 'toolbox'. Repeatable."),
    ] = None
    mcp: Annotated[list[str] | None, Option(metavar="FILE.json", help="A file of MCP servers. Repeatable.")] = None
    routines: Annotated[str | None, Option(metavar="PATH", help="A .py file of routines, or a folder of them.")] = None
    skills: Annotated[str | None, Option(metavar="PATH", help="A folder of Agent Skills.")] = None
    memory: Annotated[
        bool | None, Option("--memory/--no-memory", help="Let the agent remember facts for the user's later runs.")
    ] = None
    agent: Annotated[
        str | None, Option(metavar="FILE.py[:NAME]", help="Use your own Agent. Other flags change it.")
    ] = None
    strategy: Annotated[
        str | None,
        Option(metavar="NAME", help="auto (default), react, plan, program, decompose, solve, or FILE.py:FUNCTION."),
    ] = None
    instructions: Annotated[str | None, Option(metavar="TEXT|@FILE", help="Standing instructions.")] = None
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="The time zone of the date and of --cron, such as Asia/Shanghai.")
    ] = None
    planner: Annotated[str | None, Option(metavar="NAME", help="tagged, builtin, or FILE.py:NAME.")] = None
    planning_model: Annotated[
        str | None, Option(metavar="PROVIDER:MODEL", help="A separate model that writes the plans.")
    ] = None
    thinking: Annotated[
        str | None, Option(metavar="LEVEL", help="Native thinking: on, off, low, medium, high, or a token budget.")
    ] = None
    temperature: Annotated[float | None, Option(metavar="NUMBER", help="The model's sampling temperature.")] = None
    max_model_calls: Annotated[int | None, Option(metavar="N", help="Stop a run after this many model calls.")] = None
    max_tool_calls: Annotated[int | None, Option(metavar="N", help="Stop a run after this many tool calls.")] = None
    max_tokens: Annotated[int | None, Option(metavar="N", help="Stop a run after this many tokens in all.")] = None
    max_seconds: Annotated[float | None, Option(metavar="N", help="Stop a run after this much time at work.")] = None
    journal: JournalOption = None
    user: UserOption = None

    def given(self) -> dict[str, Any]:
        """The options that have a value."""
        return {name: value for name, value in vars(self).items() if value not in (None, [])}
