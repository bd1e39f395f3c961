"""What the application and the user have laid down: `before_call` checks, `approve=` rules and "always"."""

from collections.abc import Callable
from typing import Any

from planrail import _keys
from planrail.errors import UsageError
from planrail.runtime.concurrency import maybe_await
from planrail.runtime.scope import Scope
from planrail.tools import Tool
from planrail.tools.rules import call_rule


async def objection_to(scope: Scope, tool: str, args: dict[str, Any]) -> str | None:
    """What the first of the user's own checks that objects has to say."""
    for check in scope.setup.guards.before_call:
        if objection := await _consult(scope, check, tool, dict(args)):
            return str(objection)
    return None


async def asks_first(scope: Scope, tool: Tool, args: dict[str, Any]) -> bool:
    """Whether the tool's own rule asks for approval of these arguments."""
    rule = tool.effect == "write" if tool.approve is None else tool.approve
    if not callable(rule):
        return rule
    await scope.log.flush()
    return bool(await _consult(scope, rule, dict(args)))


def is_always_approved(scope: Scope, owner: str, tool: str) -> bool:
    """Whether the user has answered "always" for this tool, in this run or its session."""
    return any(map(scope.family.is_of_session, scope.ledger.always_approved_in(owner, tool)))


async def _consult(scope: Scope, rule: Callable[..., Any], *values: Any) -> Any:
    def make_run() -> Any:
        inner = scope.at(_keys.child(scope.path, "rule", 0))
        inner.on_effect = _refuse_effect
        return scope.setup.make_run(inner)

    return await maybe_await(call_rule(rule, values, make_run))


def _refuse_effect() -> None:
    """A rule runs any number of times for one call, so its effects could not be replayed."""
    raise UsageError(
        "An approve= rule or a before_call check may read the run, such as run.context, but cannot make effects "
        "through it. Call your own function directly."
    )
