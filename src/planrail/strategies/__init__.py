"""The built-in ways of planning. Each is an `async def strategy(run, task)` that uses only the public `Run`."""

# Each function takes the place of its module's name here. Import a module's other names from it directly.
from planrail.strategies.auto import auto
from planrail.strategies.decompose import decompose
from planrail.strategies.plan import plan
from planrail.strategies.program import program
from planrail.strategies.react import react
from planrail.strategies.route import route
from planrail.strategies.solve import solve
from planrail.strategies.todos import update_todos

__all__ = ["auto", "decompose", "plan", "program", "react", "route", "solve", "update_todos"]
