"""The form of an effect's key, such as `plan#0/step:price#0/tool:quote#0`. Keys are part of the stored format."""

from collections.abc import Iterator

_MAX_NAME_CHARS = 100
_QUESTIONS_ABOUT_A_CALL = ("approve", "value", "outcome", "earlier")


def child(scope: str, name: str, occurrence: int | str) -> str:
    return f"{scope}/{name}#{occurrence}" if scope else f"{name}#{occurrence}"


def safe_name(name: str) -> str:
    """A name that can stand in a key, whoever chose it."""
    return name[:_MAX_NAME_CHARS].replace("/", "%2F")


def successor(key: str) -> str:
    """The key that takes over from one whose effect a resume has set aside."""
    return f"{key}+"


def parent(key: str) -> str:
    return key.rpartition("/")[0]


def ancestors(key: str) -> Iterator[str]:
    """The scopes around a key, innermost first, without the run itself."""
    while key := parent(key):
        yield key


def is_inside(key: str, scope: str) -> bool:
    """Whether the key is below the scope. Every key is below the run itself, whose path is empty."""
    return not scope or key.startswith(f"{scope}/")


def is_within(key: str, scope: str) -> bool:
    return key == scope or is_inside(key, scope)


def name_of(key: str) -> str:
    return key.rpartition("/")[2].rpartition("#")[0]


def step_below(key: str, scope: str) -> tuple[str, int] | None:
    """The name and the occurrence of the scope's own effect that a key is, or lies in."""
    step = key.removeprefix(f"{scope}/").partition("/")[0] if is_inside(key, scope) else ""
    name, _, occurrence = step.rpartition("#")
    return (name, int(occurrence)) if occurrence.isdecimal() else None


def tool_of(key: str) -> str:
    """The name of the innermost tool that a key belongs to."""
    return key.rpartition("tool:")[2].partition("#")[0]


def step_of(key: str) -> str:
    """The id of the plan's step that a key belongs to, unless a program stands between the two."""
    owners = (name for name in map(name_of, ancestors(key)) if name == "code" or name.startswith("step:"))
    return next(owners, "").partition(":")[2]


def turn_of(key: str) -> str:
    """The id of the earlier turn that leads a key which a later turn cites."""
    first, slash, _ = key.partition("/")
    return first if slash and "#" not in first else ""


def scopes_named(key: str, name: str) -> Iterator[str]:
    return (scope for scope in ancestors(key) if name_of(scope) == name)


def approval(call: str, number: int) -> str:
    return child(call, "approve", number)


def is_approval(key: str) -> bool:
    return name_of(key) == "approve"


def value(call: str, number: int) -> str:
    return child(call, "value", number)


def pause(call: str, number: int) -> str:
    return child(call, "paused", number)


def outcome(call: str, attempts: int) -> str:
    """That of the question about a call's latest attempt. A crash after "retry" gets a new one."""
    return child(call, "outcome", attempts - 1)


def is_outcome(key: str) -> bool:
    return name_of(key) == "outcome"


def earlier_outcome(call: str, attempt: str) -> str:
    """That of the question which a call asks about another call's attempt."""
    return child(call, "earlier", attempt)


def earlier_attempt(key: str) -> str | None:
    """The attempt that an `earlier_outcome` key names."""
    return key.rpartition("#")[2].partition(".")[0] if name_of(key) == "earlier" else None


def follow_up(question: str, name: int | str) -> str:
    return f"{question}.{name}"


def undo(number: int) -> str:
    """The scope of one pass over the writes that are to be undone."""
    return child("", "undo", number)


def undo_of(undo_pass: str, attempt: str) -> str:
    """The scope in which a pass undoes one write."""
    return child(undo_pass, "write", attempt)


def undone_attempt(undo_call: str) -> str:
    """The attempt that a call in an `undo_of` scope reverses."""
    return parent(undo_call).rpartition("#")[2]


def undo_tool(tool: str) -> str:
    """The name under which a call of the tool is undone."""
    return f"undo:{tool}"


def is_undo_tool(name: str) -> bool:
    return name.startswith("undo:")


def is_about_its_call(key: str) -> bool:
    """Whether the runtime asks this question about the call above it, as opposed to the tool asking it."""
    return name_of(key) in _QUESTIONS_ABOUT_A_CALL


def is_read_by_code(call: str) -> bool:
    """Whether a plan's step, a program or its rehearsal made this call itself, as opposed to an agent below it."""
    if name_of(parent(call)).startswith("step:"):
        return True
    makers = (name for name in map(name_of, ancestors(call)) if name == "code" or name.startswith("tool:"))
    return next(makers, None) == "code"


def is_in_rehearsal(key: str) -> bool:
    return "/rehearsal#" in key and any(name_of(parent(each)) == "code" for each in scopes_named(key, "rehearsal"))


def is_rehearsed_read(call: str) -> bool:
    """Whether a program's rehearsal made this call itself, as opposed to an agent that it called."""
    return is_in_rehearsal(call) and name_of(parent(parent(call))) == "rehearsal"
