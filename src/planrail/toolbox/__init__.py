"""Ready-made tools: arithmetic, the clock, questions, the web, weather, a calendar, email and files."""

from planrail.toolbox.assembly import toolbox
from planrail.toolbox.basics import ask_user, calculate, get_current_time

__all__ = ["ask_user", "calculate", "get_current_time", "toolbox"]
