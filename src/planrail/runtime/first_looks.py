"""Reads what stored runs hold of a first look: reads that the runtime once made before a small model's first program.

Those programs use the results as variables, so a waiting run needs them, under the same names, to finish.
A tool that was then taken for a clock, by its name, got no variable.
"""

from typing import Any

from planrail import _keys
from planrail.guards.audit_guesses import is_clock
from planrail.runtime.run import Run, scope_of
from planrail.sandbox.stubs import functions_of


def stored_variables(run: Run, functions: list[str]) -> dict[str, Any]:
    """Empty for any run that began without a first look."""
    scope = scope_of(run)
    names = {spec.name: name for name, spec in functions_of(run.tools).items()}
    calls = scope.view.calls.values()
    listed = [call for call in calls if _keys.is_inside(call.key, _keys.child(scope.path, "first_look", 0))]
    searched = [call for call in calls if _keys.is_inside(call.key, _keys.child(scope.path, "first_look", 1))]
    searches = [names.get(call.tool, call.tool) for call in searched]
    clocks = [call.tool for call in listed if is_clock(call.tool)]
    others = [name for name in functions if name not in clocks]

    variables = {}
    for call in listed:
        if call.state == "done" and call.tool not in clocks:
            variables[_variable(names.get(call.tool, call.tool), others)] = call.value
    for name, call in zip(searches, searched, strict=True):
        if call.value:
            variables[f"found_{_variable(name, searches)}"] = call.value
    return variables


def _variable(function: str, functions: list[str]) -> str:
    """`list_orders` gives `orders`, if no other function could."""
    short = function.partition("_")[2]
    is_free = short.isidentifier() and sum(short in (name, name.partition("_")[2]) for name in functions) == 1
    return short if is_free else f"{function}_result"
