"""An unquoted `1.10` in a saved plan is a number or a version. The type of the parameter that gets it says which."""

from dataclasses import replace
from typing import Any

from planrail._schema import Schema, alternatives, types_of
from planrail.plans import Plan, Spelled, referenced
from planrail.tools.registry import Registry


def as_meant(plan: Plan, tools: Registry) -> Plan:
    """An input is text if a tool takes it as text, and none takes it untyped."""
    uses: dict[str, set[str]] = {}

    def settle(value: Any, node: Any, root: Schema) -> Any:
        schemas = alternatives(node, root)
        if isinstance(value, list):
            return [settle(item, {"anyOf": [each.get("items") for each in schemas]}, root) for item in value]
        if isinstance(value, dict):
            return {name: settle(item, _field(schemas, name), root) for name, item in value.items()}
        kinds = {kind for each in schemas for kind in types_of(each)}
        use = "number" if "number" in kinds else "text" if "string" in kinds else "untyped"
        for name in referenced(value):
            uses.setdefault(name, set()).add(use)
        return (value.text if use == "text" else float(value)) if isinstance(value, Spelled) else value

    steps = []
    for step in plan.steps:
        schema = tool.spec.parameters if (tool := tools.get(step.tool or "")) else {}
        steps.append(replace(step, args=settle(step.args, schema, schema)))
    texts = {name for name, own in uses.items() if "text" in own and "untyped" not in own}
    inputs = {
        name: value.text if name in texts and isinstance(value, Spelled) else value
        for name, value in plan.inputs.items()
    }
    return replace(plan, steps=tuple(steps), inputs=inputs)


def _field(schemas: tuple[Schema, ...], name: str) -> Schema:
    return {"anyOf": [(each.get("properties") or {}).get(name, each.get("additionalProperties")) for each in schemas]}
