"""One thinking setting, as each endpoint spells it."""

from typing import Any

from planrail.messages import Thinking

Fields = dict[str, Any]

_BUDGETS = {"low": 2048, "medium": 8192, "high": 24576}
_SMALLEST_CLAUDE_BUDGET = 1024


def _effort(thinking: Thinking) -> str | None:
    """For an endpoint without budgets, a budget becomes the least effort that covers it."""
    if thinking.effort or not thinking.budget:
        return thinking.effort
    return next((effort for effort, budget in _BUDGETS.items() if thinking.budget <= budget), "high")


def _budget(thinking: Thinking) -> int | None:
    return thinking.budget or _BUDGETS.get(thinking.effort or "")


def is_below(thinking: Thinking, effort: str) -> bool:
    return _BUDGETS[_effort(thinking) or "medium"] < _BUDGETS[effort]


def no_switch(thinking: Thinking) -> Fields:
    return {}


def reasoning_effort(thinking: Thinking) -> Fields:
    return {"reasoning_effort": (_effort(thinking) or "medium") if thinking.enabled else "none"}


def dashscope(thinking: Thinking) -> Fields:
    budget = _budget(thinking) if thinking.enabled else None
    return {"enable_thinking": thinking.enabled} | ({"thinking_budget": budget} if budget else {})


def dashscope_with_budget(thinking: Thinking) -> Fields:
    return ({"thinking_budget": _BUDGETS["high"]} if thinking.enabled else {}) | dashscope(thinking)


def deepseek(thinking: Thinking) -> Fields:
    if not thinking.enabled:
        return {"thinking": {"type": "disabled"}}
    effort = _effort(thinking)
    return {"thinking": {"type": "enabled"}} | (
        {"reasoning_effort": effort.replace("medium", "high")} if effort else {}
    )


def gemini_budget(thinking: Thinking) -> Fields:
    if not (thinking.enabled and thinking.budget):
        return reasoning_effort(thinking)
    # `extra_body` is a literal key here, and must not stand beside `reasoning_effort`.
    return {"extra_body": {"google": {"thinking_config": {"thinking_budget": thinking.budget}}}}


def openrouter(thinking: Thinking) -> Fields:
    if thinking.enabled and thinking.budget:
        return {"reasoning": {"max_tokens": thinking.budget}}
    if thinking.enabled and thinking.effort:
        return {"reasoning": {"effort": thinking.effort}}
    return {"reasoning": {"enabled": thinking.enabled}}


def chat_template(thinking: Thinking) -> Fields:
    """vLLM, SGLang and llama.cpp. Templates differ in the name of the switch and ignore the other."""
    fields: Fields = {"chat_template_kwargs": {"enable_thinking": thinking.enabled, "thinking": thinking.enabled}}
    if thinking.enabled and thinking.effort:
        fields["reasoning_effort"] = thinking.effort
    if thinking.enabled and thinking.budget:
        fields["thinking_token_budget"] = thinking.budget
    return fields


def claude_adaptive(thinking: Thinking) -> Fields:
    if not thinking.enabled:
        return {"thinking": {"type": "disabled"}}
    effort = _effort(thinking)
    switch = {"thinking": {"type": "adaptive", "display": "summarized"}}
    return switch | ({"output_config": {"effort": effort}} if effort else {})


def claude_manual(thinking: Thinking) -> Fields:
    if not thinking.enabled:
        return {"thinking": {"type": "disabled"}}
    budget = max(_budget(thinking) or _BUDGETS["medium"], _SMALLEST_CLAUDE_BUDGET)
    return {"thinking": {"type": "enabled", "budget_tokens": budget}}
