"""What several strategies, and the runtime itself, say to a model. The other prompts stand beside their users."""

from datetime import datetime

from planrail._text import is_chinese

FACTS = (
    "Take facts, such as ids, prices and addresses, from the user or a tool. What you are asked to design, choose or "
    "write is yours to decide."
)
RULES = (
    f"{FACTS} If a fact is missing and no tool can find it, ask the user. If something failed, say so plainly. "
    "Reply in the user's language."
)
ANSWER = f"Answer the user's request from the results given. {RULES}"
GO_ON = "Go on: call a tool, or give your final answer in plain words."


def date_note(now: datetime) -> str:
    return f"(Now: {now:%Y-%m-%d %H:%M, %A})"


def without_date_note(request: str) -> str:
    """What stands before the date in a request as it was sent."""
    return request.partition("\n\n(Now: ")[0]


def in_language_of(request: str) -> str:
    """For a Chinese task, a note to answer in Chinese. A model tends to follow the language that it read last."""
    return "\n\n请用中文回答。" if is_chinese(request) else ""
