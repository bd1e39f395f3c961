"""What a program has printed and done, as the model is told."""

from collections import deque
from typing import Any

from planrail._json import as_text, dumps
from planrail._text import clip
from planrail.conversation import describe_call
from planrail.events import ToolFinished
from planrail.journal.ledger import reports_failure
from planrail.runtime.context_window import chars_for
from planrail.sandbox.compiler import ProgramError

VARIABLE_CHARS = 600
MAX_VARIABLES = 8
MAX_LISTED_WRITES = 20

_KEPT_AT_EACH_END = 50_000
_PRINTED_TOKENS = 4_000
_SAMPLE_CHARS = 300


class Output:
    """Of a long output only the two ends are kept. The model gets at the rest through the program's variables."""

    def __init__(self) -> None:
        self._start: list[str] = []
        self._end: deque[str] = deque(maxlen=_KEPT_AT_EACH_END)
        self._length = 0
        self._done: list[str] = []
        self._samples: dict[str, Any] = {}
        """The latest result of each tool that it read from."""

    @property
    def printed(self) -> str:
        left_out = self._length - 2 * _KEPT_AT_EACH_END
        gap = f"\n[{left_out} characters are left out.]\n" if left_out > 0 else ""
        return "".join([*self._start, gap, *self._end])

    def print(self, text: str) -> None:
        room = max(_KEPT_AT_EACH_END - self._length, 0)
        if room:
            self._start.append(text[:room])
        self._end.extend(text[room:][-_KEPT_AT_EACH_END:])
        self._length += len(text)

    def replace_printed(self, text: str) -> None:
        self._start.clear()
        self._end.clear()
        self._length = 0
        self.print(text)

    def note_call(self, function: str, finished: ToolFinished) -> None:
        if finished.effect == "write":
            outcome = "Failed" if reports_failure(finished.args, finished.value) else "Done"
            self._done.append(f"{outcome}: {describe_call(finished.tool, finished.args)} {finished.message}".strip())
            return
        self._samples[function] = finished.value
        if finished.reused and finished.effect is None:
            self._done.append(f"{describe_call(finished.tool, finished.args)}: {finished.message}")

    def for_model(self, error: ProgramError | None, line: int | None, result_tokens: int) -> str:
        """`line` is the error's in this program, which may have called the function of another."""
        printed = self.printed
        lines = [self._both_ends(printed.rstrip("\n"), result_tokens), *self._done[:MAX_LISTED_WRITES]]
        if (more := len(self._done) - MAX_LISTED_WRITES) > 0:
            lines.append(f"Done: {more} more writes")
        if error and error.code == "mistake":  # Often it guessed a field's name.
            unseen = [each for each in self._samples.items() if f"= {as_text(each[1])}\n" not in printed]
            lines += [f"{name} returned {clip(dumps(value), _SAMPLE_CHARS)}" for name, value in unseen[-MAX_VARIABLES:]]
        if error:
            lines.append(f"Error in line {line}: {error}" if line else str(error))
        return "\n".join(filter(None, lines))

    def _both_ends(self, printed: str, result_tokens: int) -> str:
        room = chars_for(printed, min(_PRINTED_TOKENS, result_tokens))
        if len(printed) <= max(room, VARIABLE_CHARS):
            return printed
        note = f"[{self._length - room} characters are left out. Work on the variables, and print less.]"
        return f"{printed[: room * 2 // 3]}\n{note}\n{printed[-(room // 3) :]}"
