"""Where each argument of a call came from."""

from typing import Any

from planrail._json import as_text
from planrail.guards.evidence.passages import FREE, UNTRACED, Cite
from planrail.guards.evidence.store import Evidence
from planrail.guards.grounding.choices import trace_choice
from planrail.guards.grounding.expressions import trace_expression as trace_expression
from planrail.guards.grounding.identifiers import JOINERS
from planrail.guards.grounding.parameters import Argument, arguments_of
from planrail.guards.grounding.proposal import Proposal
from planrail.guards.grounding.quantities import find_stated, trace_number
from planrail.guards.grounding.roles import Role
from planrail.guards.grounding.strings import trace_string
from planrail.language.words import fold
from planrail.messages import ToolSpec
from planrail.plans import REFERENCE
from planrail.results import Source


def trace_call(evidence: Evidence, spec: ToolSpec, args: dict[str, Any]) -> list[Source]:
    """One source for each scalar, and for each number of an expression.

    "untraced" stops the call. "assumed" is a harmless guess, which may run and is reported.
    """
    proposal = Proposal(evidence, spec, args)
    sources = []
    for argument in arguments_of(spec, args):
        is_expression = argument.role is Role.EXPRESSION and isinstance(argument.value, str)
        if is_expression and not argument.is_among(spec.free):
            sources += trace_expression(evidence, argument.value, parameter=argument.path)
        else:
            cite = _trace(proposal, argument)
            if cite.origin in ("derived", "assumed", "untraced") and evidence.read_results():
                proposal = Proposal(evidence, spec, args)
                cite = _trace(proposal, argument)
            sources.append(Source(argument.value, cite.origin, argument.path, cite.key, cite.quote))
    return sources


def _trace(proposal: Proposal, argument: Argument) -> Cite:
    value, evidence = argument.value, proposal.evidence
    if argument.is_among(proposal.spec.free) or value is None or isinstance(value, bool):
        return FREE
    if argument.is_default:
        return Cite("default")
    is_number = isinstance(value, int | float)
    text = as_text(value) if is_number else REFERENCE.sub(" ", str(value)).strip()
    if not text:
        return Cite("code") if value.strip() else FREE
    if argument.is_among(proposal.spec.strict):
        exact = find_stated(evidence, value) if is_number else evidence.passages.find(fold(text), joiners=JOINERS)
        return exact or UNTRACED
    if value in argument.choices:
        return trace_choice(proposal, argument, text, argument.choices)
    cite = trace_number(proposal, argument, value) if is_number else trace_string(proposal, argument, text)
    return Cite("default") if not cite.is_sound and argument.is_prescribed(text) else cite
