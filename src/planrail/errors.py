"""Errors. Each message names the cause and the next step, so a command can print it as it is."""

__all__ = [
    "ContextOverflow",
    "Incomplete",
    "JournalError",
    "ModelError",
    "NoProgress",
    "PlanError",
    "PlanrailError",
    "Rejected",
    "ReplayError",
    "RunConflict",
    "RunNotFound",
    "ToolError",
    "UsageError",
]


class PlanrailError(Exception):
    """The parent of every error that Planrail raises on purpose."""


class UsageError(PlanrailError, ValueError):
    """A wrong argument, setting or input file."""


class PlanError(UsageError):
    """A plan that cannot be read or cannot run. `step` is the index of the step at fault, if there is one."""

    def __init__(self, message: str, *, step: int | None = None) -> None:
        super().__init__(message)
        self.step = step


class Incomplete(PlanrailError):
    """Raised by a strategy that did only part of its task. Uncaught, it ends the run as `partial`.

    `output` is what to tell the user. Without one, the runtime writes a report of the calls so far.
    If `output` holds a report for the developer too, `answer` is the part of it that an end user may be shown.
    """

    def __init__(self, reason: str, *, output: str | None = None, answer: str | None = None) -> None:
        super().__init__(reason)
        self.output = output
        self.answer = (output or "") if answer is None else answer


class NoProgress(Incomplete):
    """The model went round in circles."""


class Rejected(Incomplete):
    """The user said no, so looking for another way to the same end would be wrong."""


class ToolError(PlanrailError):
    """A failure that a tool reports to the model as `{"error": code, "message": message}`.

    Set `transient=True` when the service is at fault and not the arguments: a read is then retried,
    and the failure counts towards shutting the tool off.
    """

    def __init__(self, message: str, *, code: str = "tool_error", transient: bool = False) -> None:
        super().__init__(message)
        self.message = message
        self.code = code
        self.transient = transient


class ToolsUnavailable(PlanrailError):
    """A server that lists the agent's tools is down, so the attempt could not begin its work."""


class ModelError(PlanrailError):
    """A model call that failed after its retries."""


class ContextOverflow(ModelError):
    """The request does not fit the model's context window."""

    window: int | None = None
    """The size of the window in tokens, where it is known."""


class JournalError(PlanrailError):
    """The journal cannot be read or written."""


class RunNotFound(JournalError, LookupError):
    """The journal holds no run with this id."""


class RunConflict(JournalError):
    """The run exists already, is being driven by another process, or was taken over by one."""


class ReplayError(PlanrailError):
    """The code no longer does what the journal recorded."""


class Waiting(BaseException):
    """A question has no answer yet. It is not an `Exception`, so that a strategy's `except` cannot hide it."""


class Stopped(BaseException):
    """The run must end now, for `reason`; `remedy` says what would let it go on. Not an `Exception` either."""

    def __init__(self, reason: str, remedy: str = "", *, cancelled: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedy = remedy
        self.cancelled = cancelled
