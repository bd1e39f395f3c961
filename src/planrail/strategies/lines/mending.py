"""Slips that have only one sensible reading, put right with no model call."""

import re
from dataclasses import dataclass, replace

from planrail._json import as_text, dumps, map_strings
from planrail.language.words import name_parts
from planrail.plans import REFERENCE, Plan, Step, reference_to, referenced
from planrail.strategies.lines import arithmetic, intent, lookups
from planrail.strategies.lines.aliases import topic
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.relevance import cue_for, rivals
from planrail.strategies.lines.signatures import Parameter, Signature, field_for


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
        value = reference_to((earlier or [lookup])[0].id, f".{self.field}")
        mended = replace(plan.steps[position], args={**(plan.steps[position].args or {}), parameter.key: value})
        added = (mended,) if earlier else (lookup, mended)
        return replace(plan, steps=(*plan.steps[:position], *added, *plan.steps[position + 1 :]))


def bridges(value: str, tool: Signature, parameter: Parameter, givens: Givens) -> list[Bridge]:
    """The fields, of records that `value` could be the key of, that the parameter's name or description speaks of."""
    about = set(name_parts(f"{parameter.key} {parameter.description}"))
    found = [
        Bridge(source, value, field)
        for source in givens.tools
        if source is not tool and not source.writes and len(source.required) == 1
        if source.parameters[0].kind == ("code" if value in givens.shaped("code") else "name")
        for field in source.fields
        if about.issuperset(name_parts(field))
    ]
    return [bridge for bridge in found if bridge.field == field_for(parameter.key, bridge.tool)] or found


def with_chinese_names(plan: Plan, givens: Givens) -> Plan:
    """The plan with the user's own words where the model wrote their English."""
    tools = {tool.spec.name: tool for tool in givens.tools}
    steps = []
    for step in plan.steps:
        named = [p.key for p in tools[step.tool].parameters if p.kind in ("name", "code", "list")] if step.tool else []
        args = {
            key: map_strings(value, lambda text: givens.chinese_names.get(text, text)) if key in named else value
            for key, value in (step.args or {}).items()
        }
        steps.append(replace(step, args=args) if args else step)
    return replace(plan, steps=tuple(steps))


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
    plan = _without_squares(_without_names(plan, givens), givens)
    plan = _quoting_its_lookup(plan, givens)
    if direction := arithmetic.comparison(givens):
        plan = _compared(plan, direction, givens)
    if level := lookups.target(givens):
        plan = _closing_the_gap(plan, level, givens)
    return _averaged(plan) if arithmetic.wants_average(givens) else plan


def _without_names(plan: Plan, givens: Givens) -> Plan:
    """A model copies every field of a record into its sum or product, also one that a tool takes as a name."""
    names = givens.name_fields | {field for fields in givens.text_fields.values() for field in fields}
    name = r"\{\{\w+\.(?:" + "|".join(map(re.escape, names)) + r")\}\}"
    stray = re.compile(rf"(?:^|(?<=\()){name} [+*] | [+*] {name}(?=$|\)| [+*-] )")
    steps = [replace(step, expr=stray.sub("", step.expr)) if step.expr else step for step in plan.steps]
    return replace(plan, steps=tuple(steps))


def _without_squares(plan: Plan, givens: Givens) -> Plan:
    """A lookup times itself stands for the other quantity that the request asks of the same thing, or for nothing."""
    if arithmetic.POWERS.search(givens.request.lower()):
        return plan
    steps = {step.id: step for step in plan.steps}
    mended: list[Step] = []
    for step in plan.steps:
        square = re.search(r"(\{\{(\w+)\}\})(?: \* \1)+", step.expr or "")
        lookup = steps.get(square[2]) if square else None
        tool = next((tool for tool in givens.tools if lookup and tool.spec.name == lookup.tool), None)
        if square and lookup and tool:
            others = [other for other in rivals(tool, givens.tools) if cue_for(other, givens.request, givens.tools)]
            added = [Step(f"{lookup.id}_by", other.spec.name, lookup.args) for other in others[:1]]
            product = " * ".join([square[1], *(reference_to(each.id) for each in added)])
            mended += [each for each in added if each not in mended]
            step = replace(step, expr=(step.expr or "").replace(square[0], product))
        mended.append(step)
    return replace(plan, steps=tuple(mended))


def _quoting_its_lookup(plan: Plan, givens: Givens) -> Plan:
    """A figure that was looked up for a message, and is then used nowhere, ends the message."""
    named = {tool.spec.name for tool in lookups.named_lookups(givens)}
    used = referenced([plan.output, *([step.args, step.expr, step.when] for step in plan.steps)])
    figures = [step.id for step in plan.steps if step.tool in named]
    texts = {tool.spec.name: p.key for tool in givens.tools if tool.writes for p in tool.required if p.kind == "prose"}
    messages = [step for step in plan.steps if step.tool in texts]
    if len(figures) != 1 or figures[0] in used or len(messages) != 1 or intent.has_stages(givens):
        return plan
    [message] = messages
    args, key = message.args or {}, texts[message.tool or ""]
    return _with(plan, replace(message, args={**args, key: f"{args[key]} {reference_to(figures[0])}"}))


def _with(plan: Plan, mended: Step) -> Plan:
    return replace(plan, steps=tuple(mended if step.id == mended.id else step for step in plan.steps))


def _compared(plan: Plan, direction: int, givens: Givens) -> Plan:
    """A difference is taken in the order that the request compares in."""
    formulas = [step for step in plan.steps if step.expr]
    terms = (formulas[0].expr or "").split(" - ") if len(formulas) == 1 else []
    # Without its last letter, a name is also found in its plural.
    names = {step.id: as_text(next(iter(step.args.values()))).lower()[:-1] for step in plan.steps if step.args}
    places = [givens.request.lower().find(names.get(source, "\0")) for source in referenced(terms)]
    if len(terms) != 2 or len(set(places)) != 2 or min(places) < 0 or (places[0] < places[1]) == (direction > 0):
        return plan
    return _with(plan, replace(formulas[0], expr=" - ".join(reversed(terms))))


def _closing_the_gap(plan: Plan, level: str, givens: Givens) -> Plan:
    """A write's amount is the level less what was looked up, and the write is skipped if that is nothing."""
    writes = {tool.spec.name for tool in givens.tools if tool.writes}
    levels = {tool.spec.name for tool in lookups.level_lookups(givens)}
    steps = {step.id: step for step in plan.steps}
    for write in (step for step in plan.steps if step.tool in writes):
        for gap in (steps[name] for name in referenced(write.args) if name in steps and steps[name].expr):
            sources = [name for name in _origins(gap, steps) if steps[name].tool in levels]
            if len(sources) == 1 and (gap.expr or "").startswith(f"{level} - "):
                steps[gap.id] = replace(gap, expr=f"{level} - {reference_to(sources[0])}")
            steps[write.id] = replace(write, when=write.when or f"{reference_to(gap.id)} > 0")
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
    return _with(plan, replace(step, expr=f"({total}) / {len(REFERENCE.findall(total))}"))
