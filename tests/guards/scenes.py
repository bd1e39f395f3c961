"""Short ways to set up evidence and read a verdict."""

from datetime import datetime

from planrail.guards.evidence import Evidence
from planrail.guards.provenance import trace_call
from planrail.messages import ToolSpec

NOW = datetime(2026, 3, 4, 9, 41)  # A Wednesday.


def heard(request, *results):
    """Evidence of one request and of results, each `(tool, args, value)`."""
    evidence = Evidence(NOW)
    evidence.add_user(request)
    for index, (tool, args, value) in enumerate(results):
        evidence.add_result(f"call{index}", tool, args, value)
    return evidence


def doubts(evidence, args, *, effect="write", tool="act", **spec):
    """The parameters that would be stopped or reported, with which of the two."""
    sources = trace_call(evidence, ToolSpec(tool, effect=effect, **spec), args)
    return {source.parameter: source.origin for source in sources if source.origin in ("untraced", "assumed")}
