"""Slips that have only one sensible reading, put right with no model call."""

import re
from dataclasses import dataclass, replace

from planrail.guards.language.words import name_parts
from planrail.strategies.lines import intent
from planrail.strategies.lines.aliases import topic
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.signatures import Parameter, Signature
from planrail.types.codec import dumps
from planrail.types.plans import Plan, Step
from planrail.types.references import REFERENCE, referenced


@dataclass(frozen=True)
class Bridge:
    """The lookup that a plan skipped: it passed a record's key where one of the record's fields was wanted."""

    tool: Signature
    key: str
    field: str

    def __str__(self) -> str:
        return f"{self.tool.name}({dumps(self.key)}).{self.field}"

    def inserted(self, plan: Plan, step: Step, parameter: Parameter, givens: Givens) -> Plan:
        lookup = Step(
            "_".join([step.id, *topic(self.tool)]), self.tool.spec.name, {self.tool.parameters[0].key: self.key}
        )
        done = [report.step for report in givens.brief.progress if report.state == "done"]
        position = [each.id for each in plan.steps].index(step.id)
        earlier = [s for s in (*done, *plan.steps[:position]) if (s.tool, s.args) == (lookup.tool, lookup.args)]
        value = "{{" + f"{(earlier or [lookup])[0].id}.{self.field}" + "}}"
        mended = replace(plan.steps[position], args={**(plan.steps[position].args or {}), parameter.key: value})
        added = (mended,) if earlier else (lookup, mended)
        return replace(plan, steps=(*plan.steps[:position], *added, *plan.steps[position + 1 :]))


def bridges(value: str, tool: Signature, parameter: Parameter, givens: Givens) -> list[Bridge]:
    """The fields, of records that `value` could be the key of, that the parameter's name or description speaks of."""
    about = set(name_parts(f"{parameter.key} {parameter.description}"))
    found = [
        Bridge(source, value, field)
        for source in givens.tools
        if source is not tool and not source.writes and sum(p.required for p in source.parameters) == 1
        if source.parameters[0].kind == ("code" if value in givens.shaped("code") else "name")
        for field in source.fields
        if about.issuperset(name_parts(field))
    ]
    return [bridge for bridge in found if bridge.field == parameter.key] or found


def mend(plan: Plan, givens: Givens) -> Plan:
    tools = {tool.spec.name: tool for tool in givens.tools}
    for step in plan.steps:
        for parameter in tool.parameters if (tool := tools.get(step.tool or "")) else ():
            value = (step.args or {}).get(parameter.key)
            # A name may hold digits too, so the request must call it what the record is: "ticket T-9".
            if tool and parameter.kind == "name" and value in givens.shaped("code"):
                said = set(name_parts(givens.request))
                sure = [b for b in bridges(value, tool, parameter, givens) if said.issuperset(topic(b.tool)[-1:])]
                if len(sure) == 1:
                    plan = sure[0].inserted(plan, step, parameter, givens)
    plan = _without_names(plan, givens)
    if level := intent.target(givens):
        plan = _closing_the_gap(plan, level, givens)
    return _averaged(plan) if intent.wants_average(givens) else plan


def _without_names(plan: Plan, givens: Givens) -> Plan:
    """A model copies every field of a record into its sum or product, also one that a tool takes as a name."""
    names = {
        p.key for tool in givens.tools for p in tool.parameters if p.kind == "name" and p.schema.get("type") == "string"
    }
    names |= {field for fields in givens.text_fields.values() for field in fields}
    name = r"\{\{\w+\.(?:" + "|".join(map(re.escape, names)) + r")\}\}"
    stray = re.compile(rf"(?:^|(?<=\()){name} [+*] | [+*] {name}(?=$|\)| [+*-] )")
    steps = [replace(step, expr=stray.sub("", step.expr)) if step.expr else step for step in plan.steps]
    return replace(plan, steps=tuple(steps))


def _closing_the_gap(plan: Plan, level: str, givens: Givens) -> Plan:
    """A write's amount is the level less what was looked up, and the write is skipped if that is nothing."""
    writes = {tool.spec.name for tool in givens.tools if tool.writes}
    lookups = {tool.spec.name for tool in intent.level_lookups(givens)}
    steps = {step.id: step for step in plan.steps}
    for write in (step for step in plan.steps if step.tool in writes):
        for gap in (steps[name] for name in referenced(write.args) if name in steps and steps[name].expr):
            sources = [name for name in _origins(gap, steps) if steps[name].tool in lookups]
            if len(sources) == 1 and (gap.expr or "").startswith(f"{level} - "):
                steps[gap.id] = replace(gap, expr=f"{level} - " + "{{" + sources[0] + "}}")
            steps[write.id] = replace(write, when=write.when or "{{" + gap.id + "}} > 0")
    return replace(plan, steps=tuple(steps.values()))


def _origins(step: Step, steps: dict[str, Step]) -> set[str]:
    """The steps, other than arithmetic, that a formula rests on."""
    used = [steps[name] for name in referenced(step.expr) if name in steps]
    return {name for each in used for name in (_origins(each, steps) if each.expr else [each.id])}


def _averaged(plan: Plan) -> Plan:
    """The request wants an average, and the plan's only arithmetic adds its lookups up."""
    formulas = [step for step in plan.steps if step.expr]
    if len(formulas) != 1:
        return plan
    [step] = formulas
    if not re.fullmatch(r"R(?: \+ R)+(?: / \d+)?", REFERENCE.sub("R", step.expr or "")):
        return plan
    total = (step.expr or "").partition(" / ")[0]
    mended = replace(step, expr=f"({total}) / {len(REFERENCE.findall(total))}")
    return replace(plan, steps=tuple(mended if each is step else each for each in plan.steps))
