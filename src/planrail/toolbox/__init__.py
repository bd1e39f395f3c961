"""Ready-made tools: arithmetic, the clock, questions, the web, weather, a calendar, email and files."""

from planrail.toolbox.basics import ask_user, calculate, get_current_time
from planrail.toolbox.catalog import toolbox

__all__ = ["ask_user", "calculate", "get_current_time", "toolbox"]
