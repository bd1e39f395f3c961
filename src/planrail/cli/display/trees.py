"""Plans, subtasks and to-do lists as trees."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich.text import Text
from rich.tree import Tree

from planrail._phrases import Phrases
from planrail.cli.display.lines import BRIEF, call_line, marked, step_line
from planrail.cli.display.screen import one_line, text
from planrail.events import enclosing
from planrail.journal.view import PlanView, RunView
from planrail.plans import fill_in


def proposed_plan(plan: Mapping[str, Any], diff: Mapping[str, Sequence[str]], say: Phrases, reason: str = "") -> Tree:
    """A plan in full, before it runs, with what changed since the version before."""
    tree = Tree(_plan_title(plan, 1, reason, say), guide_style="dim")
    for name, value in plan.get("inputs", {}).items():
        tree.add(text(f"{name} = {json.dumps(value, ensure_ascii=False)}", "dim"))
    for step in plan.get("steps", ()):
        tree.add(step_line(step, "waiting", "", say, whole=True) + _change(step.get("id"), diff, say))
    _add_removed(tree, diff, say)
    return tree


def run_trees(view: RunView, say: Phrases) -> list[Tree]:
    """The plans, subtasks and to-do list of a run, each nested in the scope that started it."""
    roots: list[Tree] = []
    scopes: dict[str, Tree] = {}
    loose: list[tuple[str, Tree]] = []
    for scope, subtask in view.subtasks.items():
        detail = text(subtask.detail and f"→ {one_line(subtask.detail, BRIEF)}", "dim")
        node = Tree(marked(subtask.state, text(one_line(subtask.task, BRIEF)), detail), guide_style="dim")
        if subtask.parent in scopes:
            scopes[subtask.parent].children.append(node)
        else:
            loose.append((scope.rpartition("/")[0], node))
        scopes[scope] = node
    loose += [(plan.id, _plan_tree(plan, scopes, say)) for plan in view.plans.values()]
    for key, node in loose:
        around = enclosing(key, scopes)
        (scopes[around].children if around else roots).append(node)
    spoken_for = single_call_scopes(view)
    for call in view.calls.values():
        around = enclosing(call.key, scopes)
        if around and around not in spoken_for:
            scopes[around].add(call_line(call, say))
    if view.todos:
        roots.append(todo_list(view.todos, say))
    return roots


def todo_list(items: Iterable[Mapping[str, str]], say: Phrases) -> Tree:
    tree = Tree(text(say("title_todos"), "bold"), guide_style="dim")
    for item in items:
        tree.add(marked(item.get("state", ""), text(one_line(item.get("text", ""), BRIEF))))
    return tree


def single_call_scopes(view: RunView) -> set[str]:
    """The scopes of steps whose own line already shows their call."""
    steps = (step for plan in view.plans.values() for step in plan.steps.values())
    return {step.scope for step in steps if "args" in step.step and "for_each" not in step.step}


def _plan_tree(plan: PlanView, scopes: dict[str, Tree], say: Phrases) -> Tree:
    latest = plan.versions[-1] if plan.versions else None
    version, reason, diff = (latest.version, latest.reason, latest.diff) if latest else (1, "", {})
    tree = Tree(_plan_title(plan.plan, version, reason, say), guide_style="dim")
    for name, step in plan.steps.items():
        node = tree.add(step_line({"id": name, **step.step}, step.state, step.detail, say) + _change(name, diff, say))
        if step.scope:
            scopes[step.scope] = node
    _add_removed(tree, {"removed": [name for name in diff.get("removed", ()) if name not in plan.steps]}, say)
    return tree


def _plan_title(plan: Mapping[str, Any], version: int, reason: str, say: Phrases) -> Text:
    title = text(say("title_plan_version", version=version) if version > 1 else say("title_plan"), "bold")
    goal = one_line(fill_in(plan.get("goal", ""), plan.get("inputs", {})), 200)
    return Text.assemble(title, text(goal and f": {goal}"), text(reason and f" ({one_line(reason, 200)})", "yellow"))


def _change(step: str | None, diff: Mapping[str, Sequence[str]], say: Phrases) -> Text:
    kinds = [kind for kind in ("added", "changed", "removed") if step in diff.get(kind, ())]
    return text(f" ({say(f'step_{kinds[0]}')})" if kinds else "", "yellow")


def _add_removed(tree: Tree, diff: Mapping[str, Sequence[str]], say: Phrases) -> None:
    for name in diff.get("removed", ()):
        tree.add(marked("skipped", text(f"{name} ({say('step_removed')})", "dim")))
