"""Further cases for `grounding.py`, derived from public reference calls."""

import json
import random
import re
from collections import defaultdict
from typing import Any

Row = dict[str, Any]


def nestful_cases(plans: list[Row]) -> list[Row]:
    """Each reference call with the arguments that do not come from another step, and a swapped twin of it."""
    grounded = []
    for plan in (plan for plan in plans if plan["source"] == "nestful"):
        for step in plan["steps"]:
            literal = {name: value for name, value in step["arguments"].items() if not _refers(value)}
            if literal:
                grounded.append(
                    {
                        "id": f"{plan['id']}/{step['id']}",
                        "group": plan["id"],
                        "source": "nestful",
                        "label": "grounded",
                        "messages": [{"role": "user", "content": plan["question"]}],
                        "tools": [tool for tool in plan["tools"] if tool["function"]["name"] == step["tool"]],
                        "call": {"name": step["tool"], "arguments": literal},
                    }
                )
    return grounded + swapped(grounded)


def dated(run: Row) -> Row:
    """A recorded run as a transcript that says what day it was."""
    today = [{"role": "system", "content": f"Today is {run['today']}."}] if run.get("today") else []
    return run | {"messages": [*today, *run["messages"]]}


def dialogue_cases(runs: list[Row]) -> list[Row]:
    """Each call of a run with the messages before it, and a swapped twin of it."""
    grounded = [
        {
            "id": f"{run['id']}/{call['id']}",
            "group": run["id"],
            "label": "grounded",
            "messages": run["messages"][:index],
            "tools": [tool for tool in run["tools"] if tool["function"]["name"] == call["function"]["name"]],
            "call": {"name": call["function"]["name"], "arguments": json.loads(call["function"]["arguments"])},
        }
        for run in map(dated, runs)
        for index, message in enumerate(run["messages"])
        for call in message.get("tool_calls") or []
        if json.loads(call["function"]["arguments"])
    ]
    return grounded + swapped(grounded)


def swapped(cases: list[Row]) -> list[Row]:
    """One required parameter with no enum or default gets the value that it has in another conversation."""
    donors = defaultdict(list)
    for case in cases:
        for name, value in _swappable(case).items():
            donors[name, isinstance(value, str)].append((case["group"], value))
    twins = []
    for case in cases:
        arguments, said = case["call"]["arguments"], json.dumps(case["messages"], ensure_ascii=False).lower()
        options = [
            (name, other)
            for name, value in _swappable(case).items()
            for group, other in donors[name, isinstance(value, str)]
            # With no list of accepted values, one that the conversation holds might be right.
            if group != case["group"] and other != value and not re.search(_as_a_word(other), said)
        ]
        if options:
            name, other = random.Random(case["id"]).choice(options)
            call = {"name": case["call"]["name"], "arguments": {**arguments, name: other}}
            twins.append({**case, "label": "invented", "invented": [name], "call": call})
    return twins


def _refers(value: Any) -> bool:
    return "$var" in json.dumps(value)


def _as_a_word(value: Any) -> str:
    return rf"(?<![a-z0-9]){re.escape(str(value).lower())}(?![a-z0-9])"


def _swappable(case: Row) -> Row:
    schema = next(tool["function"] for tool in case["tools"] if tool["function"]["name"] == case["call"]["name"])
    parameters = schema["parameters"]
    return {
        name: value
        for name, value in case["call"]["arguments"].items()
        if name in parameters.get("required", ())
        and type(value) in (str, int, float)
        and value != ""
        and not {"enum", "default"} & parameters["properties"].get(name, {}).keys()
    }


def earlier_calls(cases: list[Row]) -> list[Row]:
    """The reference calls in the histories of BFCL's conversations, less those that are cases already."""
    seen = {json.dumps([_last_request(case["messages"]), case["call"]], sort_keys=True) for case in cases}
    found = []
    for case in (case for case in cases if case["source"] in ("bfcl_multi_turn", "bfcl_miss_param")):
        for index, message in enumerate(case["messages"]):
            for function in (call["function"] for call in (message.get("tool_calls") or ())[:1]):
                before = case["messages"][:index]
                call = {"name": function["name"], "arguments": json.loads(function["arguments"])}
                identity = json.dumps([_last_request(before), call], sort_keys=True)
                if call["arguments"] and identity not in seen:
                    seen.add(identity)
                    found.append(
                        {**case, "id": f"{case['id']}/{index}", "label": "grounded", "messages": before, "call": call}
                    )
    return found


def _last_request(messages: list[Row]) -> str:
    return next(message["content"] for message in reversed(messages) if message["role"] == "user")
