"""What the application and the user have laid down: `before_call` checks, `approve=` rules and "always"."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from planrail.errors import UsageError
from planrail.runtime.concurrency import maybe_await
from planrail.runtime.event_log import EventLog
from planrail.runtime.session import Family
from planrail.tools import Tool
from planrail.tools.rules import blaming, call_rule


@dataclass
class Rules:
    before_call: Sequence[Callable[..., Any]]
    log: EventLog
    family: Family
    make_run: Callable[[], Any]
    """Gives the `Run` for a rule that takes one."""

    async def objection_to(self, tool: Tool, args: dict[str, Any]) -> str | None:
        """What the first of the user's own checks that objects has to say."""
        for check in self.before_call:
            effective = tool.effective_args(args)
            if objection := await self._consult(check, f"before_call check on {tool.name}", tool.name, effective):
                return str(objection)
        return None

    async def asks_first(self, tool: Tool, args: dict[str, Any]) -> bool:
        """Whether the tool's own rule asks for approval of these arguments."""
        rule = tool.effect == "write" if tool.approve is None else tool.approve
        if not callable(rule):
            return rule
        await self.log.flush()
        return bool(await self._consult(rule, f"approve= rule for {tool.name}", tool.effective_args(args)))

    def is_always_approved(self, owner: str, tool: str) -> bool:
        """Whether the user has answered "always" for this tool, in this run or its session."""
        return any(map(self.family.is_of_session, self.family.ledger.always_approved_in(owner, tool)))

    async def _consult(self, rule: Callable[..., Any], what: str, *values: Any) -> Any:
        with blaming(rule, what):
            return await maybe_await(call_rule(rule, values, self.make_run))


def refuse_effect() -> None:
    """A rule runs any number of times for one call, so its effects could not be replayed."""
    raise UsageError(
        "An approve= rule or a before_call check may read the run, such as run.context, but cannot make effects "
        "through it. Call your own function directly."
    )
