"""The words that a user reads, written with no model call: questions, and the answer with its working."""

from collections.abc import Sequence
from typing import Any

from planrail._json import as_text
from planrail.language.words import name_parts
from planrail.plans import REFERENCE, Step, reference_to, referenced
from planrail.strategies.lines.aliases import LOOKUP_VERBS
from planrail.strategies.lines.signatures import Parameter, Signature

_SIGNS = {" ** ": "^", " * ": " × ", " / ": " ÷ "}


def _words(name: str) -> str:
    return " ".join(name_parts(name)) or name


def question_for(tool: Signature, parameter: Parameter, chinese: bool) -> str:
    """The question that asks for an argument that nobody gave."""
    about = parameter.description.rstrip(".。").replace("{{", "{ {")
    if parameter.kind == "choice":
        about = " / ".join(map(as_text, parameter.schema["enum"][:20]))
    if chinese:
        return f"调用 {tool.spec.name} 还缺少 {parameter.key}{f'（{about}）' if about else ''}。请问应该填什么？"
    return f"What should '{_words(parameter.key)}' be for {_words(tool.spec.name)}?{f' {about}.' if about else ''}"


def answer_for(steps: Sequence[Step], results: list[Any], tools: Sequence[Signature], chinese: bool) -> str | None:
    """A template for the answer: what was asked for, then how it was reached. `None` where a model must write it."""
    by_name = {tool.spec.name: tool for tool in tools}
    by_id = {step.id: step for step in steps}
    lines = {step.id: _line(step, by_name.get(step.tool or ""), chinese) for step in steps}
    writes = [step.id for step in steps if step.tool in by_name and by_name[step.tool].writes]
    headlines = []
    for result in results:
        match = REFERENCE.fullmatch(result) if isinstance(result, str) else None
        step = by_id.get(match[1]) if match else None
        if match is None or step is None:
            headlines.append(as_text(result))
        elif match[2]:
            headlines.append(f"{label_of(step, match[2])}: {result}")
        elif step.expr:
            headlines.append(f"{'结果' if chinese else 'Result'}: {result}")
        elif step.id not in writes:
            if not _is_brief(step, by_name.get(step.tool or "")):
                return None
            headlines.append(lines.pop(step.id, ""))
    headlines += [lines.pop(step_id) for step_id in writes]
    if not headlines:
        return None
    working = [lines[s.id] for s in steps if s.id in lines and _is_brief(s, by_name.get(s.tool or ""))]
    return "\n".join([*filter(None, headlines), *([""] if working else []), *(f"- {line}" for line in working)])


def _is_brief(step: Step, tool: Signature | None) -> bool:
    """Whether a result can be shown as it is. A page of text or a table has to be put into words."""
    if tool is None:
        return step.expr is not None and not REFERENCE.fullmatch(step.expr)
    is_document = any(p.kind in ("prose", "url") or {"path", "file"} & set(name_parts(p.key)) for p in tool.parameters)
    return tool.holds in ("number", "clock") or (tool.holds == "text" and not is_document)


def label_of(step: Step, path: str = "") -> str:
    words = name_parts(path) or [word for word in name_parts(step.tool or step.id) if word not in LOOKUP_VERBS]
    label = " ".join(words).capitalize() or step.tool or step.id
    given = ", ".join(map(as_text, (step.args or {}).values()))
    return f"{label} ({given})" if given and step.for_each is None else label


def _line(step: Step, tool: Signature | None, chinese: bool) -> str:
    result = reference_to(step.id)
    if step.expr is not None:
        formula = step.expr
        for sign, shown in _SIGNS.items():
            formula = formula.replace(sign, shown)
        is_named = len(step.id) > 2 and not step.id.startswith("result")
        is_given = not referenced(formula) and " " not in formula and "^" not in formula
        return (f"{label_of(step)}: " if is_named else "") + (result if is_given else f"{formula} = {result}")
    if tool and tool.writes:
        given = ", ".join(f"{_words(key)}: {as_text(value)}" for key, value in (step.args or {}).items())
        done = f"{'已完成' if chinese else 'Done'}: {_words(tool.spec.name)}" + (f" ({given})" if given else "")
        return f"{done} → {result}"
    return f"{label_of(step)}: {result}"
