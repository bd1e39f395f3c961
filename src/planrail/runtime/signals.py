"""Ways in which work stops early. `Waiting` and `Stopped` are no `Exception`s, so a strategy cannot hide them."""

from planrail.errors import Rejected as Rejected


class Waiting(BaseException):
    """A question has no answer yet."""


class Stopped(BaseException):
    """The run must end now: `reason` says where it stuck, `remedy` what is needed."""

    def __init__(self, reason: str, remedy: str = "", *, cancelled: bool = False) -> None:
        super().__init__(reason)
        self.reason = reason
        self.remedy = remedy
        self.cancelled = cancelled
