"""The list of commands."""

import inspect
from collections.abc import Callable
from dataclasses import fields
from functools import wraps
from typing import Annotated, Any

import typer

from planrail.cli.commands import diagnostics, fleet, history, memory, routines, run, servers, steer, undo
from planrail.cli.options import AgentOptions

_COMMANDS = (
    *(run.run, run.chat, run.resume, steer.steer, run.fork, run.cancel, undo.undo),
    *(history.runs, history.show, history.export, history.delete),
    *(routines.learn, routines.routines, memory.memory),
    *(diagnostics.tools, diagnostics.doctor, diagnostics.audit),
    *(servers.serve, servers.mcp, servers.a2a, servers.ag_ui),
    *(fleet.worker, fleet.submit, fleet.watch, fleet.answer, fleet.schedule, fleet.schedules, fleet.unschedule),
)
_FOR_NO_USER = (routines.routines, diagnostics.tools, diagnostics.doctor, diagnostics.audit, fleet.worker)
"""These do the same for everyone, so `--user` would only mislead."""


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"planrail {version('planrail')}")
        raise typer.Exit


def _planrail(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version and exit.")
    ] = False,
) -> None:
    """Run LLM agents that plan. Try: planrail run "What is (3 + 5) * 2^3?" """


def _expand_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a command for typer: load `.env` first, and spread an `AgentOptions` parameter into its flags."""
    own = inspect.signature(command, eval_str=True).parameters
    holder = next((name for name, parameter in own.items() if parameter.annotation is AgentOptions), None)
    left_out = {*own, "user"} if command in _FOR_NO_USER else own
    shared = [field for field in fields(AgentOptions) if holder and field.name not in left_out]
    keyword = inspect.Parameter.KEYWORD_ONLY
    parameters = [parameter.replace(kind=keyword) for name, parameter in own.items() if name != holder]
    parameters += [inspect.Parameter(field.name, keyword, default=None, annotation=field.type) for field in shared]

    @wraps(command)
    def expanded(**values: Any) -> Any:
        from planrail.cli.settings import load_env_file

        load_env_file()
        if holder:
            values[holder] = AgentOptions(**{field.name: values.pop(field.name) for field in shared})
        return command(**values)

    vars(expanded)["__signature__"] = inspect.Signature(parameters)
    expanded.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return expanded


def build_app() -> typer.Typer:
    # Help is plain text, because importing rich would double the time that it takes.
    app = typer.Typer(
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        epilog="Exit status: 0 completed; 1 partial, failed or cancelled; 2 wrong usage; 3 waiting for an answer.",
    )
    app.callback()(_planrail)
    for command in _COMMANDS:
        app.command()(_expand_options(command))
    return app
