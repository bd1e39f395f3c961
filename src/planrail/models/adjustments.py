"""Refusals that say how to change a request. They cover the servers and models that `providers` does not know."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from planrail.models import thinking

NUMBER = object()
"""Stands for the number that an adjustment's pattern captures."""

_REFUSED = (
    r"(not (currently |yet )?(support|allow|permit|enabled|available|implemented|recognized)|n't support"
    r"|unsupported|unknown|unrecognized|unexpected|extra (input|field)|不支持)"
)


@dataclass(frozen=True)
class Adjustment:
    pattern: str
    changes: dict[str, Any]
    lasting: bool = True
    """False where the fault lies in this one request rather than in the model."""


def _refusal_of(field: str) -> str:
    return rf"{_REFUSED}.{{0,60}}\b({field})\b|\b({field})\b.{{0,60}}{_REFUSED}"


_FORMAT = r"response_format|json_schema|json_object|json mode|output_config\.format|text\.format|structured output"
_SWITCHES = r"chat_template_kwargs|thinking_token_budget|reasoning[_.]effort|enable_thinking|thinking|reasoning"

# Order matters: the first adjustment that changes the request is tried first.
_ADJUSTMENTS = (
    Adjustment(
        r"variant .image_url|image input is not supported|(for|support) image input|not a multimodal model"
        r"|image_url is only supported",
        {"sees_images": False},
    ),
    Adjustment(r"image|vision|multi.?modal", {"sees_images": False}, lasting=False),
    Adjustment(r"stream_options|include_usage", {"stream_options": False}),
    Adjustment(r"tools.*reasoning.*/v1/responses|only (supported|available) in /?v1/responses", {"api": "responses"}),
    Adjustment(
        r"tools.*reasoning.*/v1/responses", {"thinks_beside_tools": False, "thinking_switch": thinking.reasoning_effort}
    ),
    Adjustment(r"max_tokens.*use .?max_completion_tokens", {"limit_field": "max_completion_tokens"}),
    Adjustment(_refusal_of("max_completion_tokens"), {"limit_field": "max_tokens"}),
    Adjustment(r"max_tokens(?:.{0,30}\[1, ?|: \d+ > |.{0,60}at most )(\d+)", {"output_cap": NUMBER}),
    Adjustment(r"thinking_budget.{0,80}?(?:greater than |\[\d+, ?)(\d+)", {"budget_cap": NUMBER}),
    Adjustment(_refusal_of("temperature") + r"|temperature.{0,40}(deprecated|only)", {"temperature": "never"}),
    Adjustment(
        r"tool.choice.*thinking|thinking.*tool.choice", {"forces_tool": "unless_thinking", "thinks": "by_default"}
    ),
    Adjustment(r"tool.choice", {"forces_tool": "never"}),
    Adjustment(
        r"reasoning_content.*(passed back|is missing)|missing.{0,20}reasoning_content",
        {"needs_reasoning_content": True},
    ),
    Adjustment(r"missing.{0,20}thought.?signature", {"needs_thought_signature": True}),
    Adjustment(r"expected .?thinking.? or .?redacted", {"thinking_switch": thinking.no_switch}, lasting=False),
    Adjustment(
        r"signature|blocks.*cannot be modified|encrypted.content|item .*reasoning", {"replays": False}, lasting=False
    ),
    Adjustment(
        rf"^(?=.*(messages|reasoning_content))(?=.*{_REFUSED})", {"replays": False, "needs_reasoning_content": False}
    ),
    Adjustment(_refusal_of("system (role|message|prompt)s?|developer instruction"), {"takes_system": False}),
    Adjustment(r"reasoning.summar", {"summarizes_reasoning": False}),
    Adjustment(r"thinking.type.enabled.*not supported", {"thinking_switch": thinking.claude_adaptive}),
    Adjustment(r"adaptive thinking is not supported", {"thinking_switch": thinking.claude_manual}),
    Adjustment(
        r"thinking.type.disabled|restricted to true|reasoning is mandatory|support:? .none.|.none. is not supported",
        {"thinks": "always"},
    ),
    Adjustment(r".low. is not supported|support:? .low.", {"least_effort": "medium"}),
    Adjustment(rf"invalid (json )?schema.*({_FORMAT})|format\.schema", {"reply_format": None}, lasting=False),
    Adjustment(rf"({_FORMAT}).*thinking", {"formats_reply": "unless_thinking", "thinks": "by_default"}),
    Adjustment(_FORMAT, {"reply_format": "json_object"}),
    Adjustment(_FORMAT, {"reply_format": None}),
    Adjustment(_refusal_of("cache_control"), {"marks_cache": False}),
    Adjustment(
        r"\$ref|\$defs|additional_?properties|any_?of|one_?of|function_declarations|invalid schema|schema conversion",
        {"plain_schemas": True},
    ),
    Adjustment(_refusal_of("stream|streaming") + r"|verified to stream", {"streams": False}),
    Adjustment(_refusal_of(_SWITCHES), {"thinking_switch": thinking.no_switch}),
    Adjustment(
        _refusal_of(r"tools(?![.\[]\d)|tool.(use|calls?|calling)|function.call(s|ing)?|functions")
        + r"|--jinja|enable-auto-tool-choice|no endpoints found that support tool|不支持.{0,8}(工具|函数)",
        {"native_tools": False},
    ),
)


def adjustments_for(refusal: str) -> Iterator[Adjustment]:
    """The adjustments that fit a refusal's words, most likely first."""
    for adjustment in _ADJUSTMENTS:
        if match := re.search(adjustment.pattern, refusal[:2000], re.IGNORECASE | re.DOTALL):
            changes = {name: int(match[1]) if value is NUMBER else value for name, value in adjustment.changes.items()}
            yield Adjustment(adjustment.pattern, changes, adjustment.lasting)
