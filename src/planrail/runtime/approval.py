"""Who must agree before a call runs, and which earlier attempts they must be told of."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import Any

from planrail._json import digest, scalars_in, to_data
from planrail.conversation import describe_call, result_value
from planrail.errors import ToolError
from planrail.events import QuestionAnswered, QuestionAsked, ToolFinished
from planrail.journal.ledger import Write, canonical, fingerprint
from planrail.results import Source, marked_values
from planrail.runtime.concurrency import maybe_await
from planrail.runtime.questions import ask_until_usable
from planrail.runtime.scope import Scope
from planrail.runtime.unknown_outcomes import may_yet_happen
from planrail.runtime.value_checks import listed, with_answer
from planrail.tools import Tool

_CHOSEN_BY_THE_MODEL = ("free", "assumed", "default", "untraced")


class Approval:
    """The consent for one call. An edit changes `record.args` and `sources`."""

    def __init__(self, scope: Scope, tool: Tool, record: ToolFinished, sources: list[Source], *, by_code: bool) -> None:
        self.sources = sources
        self._scope, self._tool, self._record, self._by_code = scope, tool, record, by_code
        state = scope.state
        started_at = max((intent.seq for intent in state.intents(record.key)), default=0)
        asked = [each for each in state.questions_under(record.key) if each.question.kind == "approve"]
        used = [each.question for each in asked if each.seq < started_at]
        self._told = {name for question in used for name in question.data.get("earlier", ())}
        self._number = len(used)

    def unmentioned_attempts(self) -> list[Write]:
        """The earlier attempts that this call would repeat and that the user has not been shown yet."""
        earlier = earlier_attempts(self._scope, self._record, self.sources, by_code=self._by_code)
        return [write for write in earlier if write.id not in self._told]

    async def obtain(self, *, granted: bool) -> None:
        """Return once the call may run, or raise `ToolError`. `granted` leaves only a repeat to ask about."""
        state, record = self._scope.state, self._record
        wanted = not granted and (needs_a_person(self.sources) or await is_wanted(self._scope, self._tool, record.args))
        while (
            wanted
            or self.unmentioned_attempts()
            or any(each.key == self._key() for each in state.questions_under(record.key))
        ):
            wanted = not await self._ask()
            if record.effect == "write":
                await state.family.catch_up()

    async def run_checks(self) -> None:
        await check_call(self._scope, self._record.tool, self._record.args)

    def _key(self) -> str:
        return f"{self._record.key}/approve#{self._number}"

    def _next_key(self) -> str:
        key, self._number = self._key(), self._number + 1
        return key

    async def _ask(self) -> bool:
        """Ask once, and return whether the answer was consent.

        A bare value only fills a gap, so the call is shown again.
        """
        state, record, earlier = self._scope.state, self._record, self.unmentioned_attempts()
        data = {"tool": record.tool, "args": record.args, "repeat": bool(earlier)}
        data |= {"sources": [to_data(each) for each in self.sources], "parameters": self._tool.spec.parameters}
        if earlier:
            data["earlier"] = [write.id for write in earlier]
        keys = (self._next_key() for _ in count())
        text = " ".join([self._text(earlier), *self._warnings()])
        answered, edited = await ask_until_usable(self._scope, keys, "approve", text, data, self._edited)
        if answered.answer is False:
            raise refusal(answered)
        shown = state.view.asked[answered.question_id].data  # On a resume, what was known when it was asked.
        self._told.update(shown.get("earlier", data.get("earlier", ()) if shown.get("repeat") else ()))
        if changed := [name for name in edited | record.args if edited.get(name) != record.args.get(name)]:
            set_args(record, self._tool, edited)
            await self.run_checks()
            kept = [source for source in self.sources if _argument(source) not in changed]
            self.sources = [
                *kept,
                *(Source(edited[name], "user", name, answered.key) for name in changed if name in edited),
            ]
        return isinstance(answered.answer, bool | dict)

    def _edited(self, answer: Any) -> dict[str, Any]:
        state, args = self._scope.state, self._record.args
        if isinstance(answer, bool):
            return args
        key = f"{self._record.key}/approve#{self._number - 1}"
        asked = state.stored(QuestionAsked, key)
        marked = [Source(value, "untraced", path) for _, path, value in marked_values(asked.question)] if asked else []
        return self._tool.validate(
            with_answer(args, marked, answer, state.knowledge.answered_at.get(key) or state.now)[0]
        )

    def _warnings(self) -> Iterator[str]:
        for origin in ("untraced", "untrusted"):
            if marked := [source for source in self.sources if source.origin == origin]:
                yield self._scope.state.say(f"approve_{origin}", values=listed(marked))

    def _text(self, earlier: Sequence[Write]) -> str:
        say, call = self._scope.state.say, describe_call(self._record.tool, self._record.args)
        tried = [write for write in earlier if write.state != "refused"]
        if not tried:
            return say("approve_declined" if earlier else "approve", call=call)
        if any(write.fingerprint == self._record.fingerprint for write in tried):
            return say("approve_again", call=call)
        return say("approve_similar", call=call, earlier=describe_call(tried[-1].tool, tried[-1].args))


async def check_call(scope: Scope, tool: str, args: dict[str, Any]) -> None:
    """Raises `ToolError` if one of the user's own checks objects."""
    for check in scope.setup.guards.before_call:
        if objection := await maybe_await(check(tool, dict(args))):
            raise ToolError(str(objection), code="blocked")


async def is_wanted(scope: Scope, tool: Tool, args: dict[str, Any]) -> bool:
    """Whether the tool's own rule asks for approval of these arguments."""
    rule = tool.effect == "write" if tool.approve is None else tool.approve
    if not callable(rule):
        return rule
    await scope.state.flush()
    return bool(await maybe_await(rule(dict(args))))


def needs_a_person(sources: Sequence[Source]) -> bool:
    return any(source.origin in ("untraced", "untrusted") for source in sources)


def refusal(answered: QuestionAnswered) -> ToolError:
    why = (
        f'Do not send it again as it is. They said: "{answered.reason}"' if answered.reason else "Do not try it again."
    )
    return ToolError(f"The user declined this call, so it did not run. {why}", code="refused")


def set_args(record: ToolFinished, tool: Tool, args: dict[str, Any]) -> None:
    record.args, record.fingerprint = args, fingerprint(tool.name, without_defaults(tool, args), record.owner)


def without_defaults(tool: Tool, args: dict[str, Any]) -> dict[str, Any]:
    declared = tool.spec.parameters.get("properties") or {}
    defaults = {
        name: each["default"] for name, each in declared.items() if isinstance(each, dict) and "default" in each
    }
    return {name: value for name, value in args.items() if value is not None and (name, value) not in defaults.items()}


def earlier_attempts(scope: Scope, call: ToolFinished, sources: Sequence[Source], *, by_code: bool) -> list[Write]:
    """The writes of this run's family that the call would repeat, or that a person has declined."""
    state, own, tool = scope.state, scope.state.started, scope.setup.find_tool(call.tool)
    # Its author has said both that a second time does no harm and that nobody need be asked.
    is_harmless = tool is not None and tool.idempotent and tool.approve is False

    def is_repeated(write: Write) -> bool:
        is_own = write.run_id == own.run_id
        # Two nested agents may have been given one tool.
        is_twin = (
            write.owner != call.owner and write.tool == call.tool and canonical(write.args) == canonical(call.args)
        )
        if (is_own and write.key == call.key) or not (is_twin or is_same_tool(scope, write, call)):
            return False
        is_same = is_twin or write.fingerprint == call.fingerprint or is_renamed(write, call)
        if not (write.may_have_happened or may_yet_happen(write)):
            return is_same and write.state == "refused"
        if (write.effect != "write" or (is_harmless and is_own and write.state != "running")) and not write.doubted:
            return False
        if is_own and write.key in state.retries.keys and write.error == "unavailable" and not write.doubted:
            return False  # The service turned it away, and the user resumed the run to try again.
        if is_same:
            return True
        in_one_reply = not write.seen and write.key.rpartition("/")[0] == call.key.rpartition("/")[0]
        if write.id in state.ledger.waived or (is_own and (by_code or (in_one_reply and write.tool == call.tool))):
            return False
        # A model words a call anew when it retries, or when it never saw the first one succeed.
        may_retry = write.doubted or write.error == "crashed" or _is_out_of_sight(scope, write, call)
        return may_retry and _is_reworded(write, call, sources)

    return [*_imported_attempts(scope, call), *filter(is_repeated, state.ledger)] if call.effect != "read" else []


def _imported_attempts(scope: Scope, call: ToolFinished) -> Iterator[Write]:
    """The same write in a `history=`. It counts as it would in an earlier turn of a session."""
    tool = scope.setup.find_tool(call.tool)
    for name, (earlier, result) in scope.state.knowledge.imported.items():
        if tool is None or call.effect != "write" or earlier.name != call.tool:
            continue
        try:
            args = tool.validate(earlier.args)
        except ToolError:
            continue
        if fingerprint(tool.name, without_defaults(tool, args), call.owner) == call.fingerprint:
            said = result_value(result.content) if result and result.is_error else None
            was_declined = isinstance(said, dict) and said.get("error") == "refused"
            yield Write(
                run_id="",
                key="",
                id=name,
                tool=tool.name,
                args=args,
                effect="write",
                owner=call.owner,
                fingerprint=call.fingerprint,
                state="refused" if was_declined else "done",
            )


def _is_out_of_sight(scope: Scope, write: Write, call: ToolFinished) -> bool:
    """Whether the model that makes the call may never have been shown the write."""
    own, retries = scope.state.started, scope.state.retries
    if write.run_id != own.run_id:
        return write.run_id not in own.earlier or write.time > own.time or write.state == "running"
    if write.tool != call.tool or (write.seen and retries.keys and write.time < retries.time):
        return True
    # Subtasks often make like calls that differ only in text, a file each, so it takes a given number in common.
    is_of_another_task = bool(scope.nesting) and not write.key.startswith(f"{scope.nesting[-1]}/")
    return is_of_another_task and any(
        type(source.value) in (int, float) and source.origin not in _CHOSEN_BY_THE_MODEL for source in write.sources
    )


def is_same_tool(scope: Scope, write: Write, call: ToolFinished) -> bool:
    """Whether both calls are of one tool. A name that the agent no longer has may be this tool's old name."""
    return write.owner == call.owner and (write.tool == call.tool or scope.setup.find_tool(write.tool) is None)


def is_renamed(write: Write, call: ToolFinished) -> bool:
    """Whether the values are the same, whatever the tool and its parameters are now called."""
    old, new = (sorted(digest(canonical(each)) for each in args.values()) for args in (write.args, call.args))
    return write.tool != call.tool and old == new


def _is_reworded(write: Write, call: ToolFinished, sources: Sequence[Source]) -> bool:
    """Whether the two differ only in text that the model chose, as opposed to a number or a value from the evidence."""
    if write.tool != call.tool and write.args.keys().isdisjoint(call.args):
        return False
    for name in write.args | call.args:
        old, new = (list(scalars_in(args.get(name))) for args in (write.args, call.args))
        if canonical(write.args.get(name)) == canonical(call.args.get(name)):
            continue
        if not (old or new) or not all(isinstance(each, str) for each in [*old, *new]):
            return False
        if str(old).casefold() != str(new).casefold() and _is_given(name, write.sources) and _is_given(name, sources):
            return False
    return True


def _is_given(name: str, sources: Sequence[Source]) -> bool:
    return any(_argument(source) == name and source.origin not in _CHOSEN_BY_THE_MODEL for source in sources)


def _argument(source: Source) -> str:
    return source.parameter.split(".")[0].split("[")[0]
