"""Everything that Planrail says to people in both English and Chinese."""

from dataclasses import dataclass

from planrail._phrases import endings, export, findings, memory, programs, questions, routines, steering, terminal, undo
from planrail._text import is_chinese

_PHRASES = {
    **endings.PHRASES,
    **export.PHRASES,
    **findings.PHRASES,
    **memory.PHRASES,
    **programs.PHRASES,
    **questions.PHRASES,
    **routines.PHRASES,
    **steering.PHRASES,
    **terminal.PHRASES,
    **undo.PHRASES,
}


def phrase(key: str, chinese: bool, /, **values: object) -> str:
    return _PHRASES[key][chinese].format(**values)


@dataclass(frozen=True)
class Phrases:
    """`phrase` with the language fixed: `say = Phrases.for_task(task)`, then `say("run", run=run_id)`."""

    chinese: bool = False

    @classmethod
    def for_task(cls, task: str) -> "Phrases":
        return cls(is_chinese(task))

    def __call__(self, key: str, /, **values: object) -> str:
        return phrase(key, self.chinese, **values)
