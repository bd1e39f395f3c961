"""What each provider, and each family of its models, accepts."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from planrail.messages import Thinking
from planrail.models import thinking

Api = Literal["chat", "responses", "messages"]
When = Literal["always", "unless_thinking", "never"]


@dataclass(frozen=True, kw_only=True)
class Quirks:
    """How to write a request for one model. The defaults suit a plain Chat Completions server."""

    api: Api = "chat"
    context_tokens: int = 128_000
    streams: bool = True
    stream_options: bool = True
    limit_field: str = "max_tokens"
    output_cap: int | None = None
    temperature: When = "always"
    takes_system: bool = True
    takes_grammar: bool = False
    marks_cache: bool = False
    """Whether a prompt is cached only on request."""

    thinking_switch: Callable[[Thinking], thinking.Fields] = thinking.reasoning_effort
    thinks: Literal["on_request", "by_default", "always"] = "on_request"
    thinks_beside_tools: bool = True
    """False where Chat Completions takes tools only with thinking turned off."""
    budget_cap: int | None = None
    summarizes_reasoning: bool = True

    replays: bool = True
    """Whether reasoning and other vendor fields go back with an assistant turn."""
    needs_reasoning_content: bool = False
    needs_thought_signature: bool = False
    binds_thinking: bool = False
    """Whether a thinking block is valid only after the very prefix that produced it."""

    native_tools: bool = True
    forces_tool: When = "always"
    forces_by_name: bool = True
    reserved_names: tuple[str, ...] = ()
    plain_ids: bool = False
    plain_schemas: bool = False
    """Whether tool schemas are cut down to the few keywords that every endpoint takes."""
    reply_format: Literal["json_schema", "json_object", None] = "json_schema"
    formats_reply: When = "always"


@dataclass(frozen=True, kw_only=True)
class Provider:
    url: str = ""
    url_variable: str = ""
    key_variables: tuple[str, ...] = ()
    needs_key: bool = True
    apis: tuple[Api, ...] = ("chat", "responses")
    quirks: Quirks = Quirks()
    families: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Changes to `quirks` for the models whose names match a pattern. Later ones win."""
    throttle_words: str = ""
    """A pattern that marks a refusal as a passing throttle, although it reads like an empty account."""
    key_hint: str = ""

    def quirks_of(self, model: str) -> Quirks:
        quirks = self.quirks
        for pattern, changes in self.families.items():
            if re.search(pattern, model.lower()):
                quirks = replace(quirks, **changes)
        return quirks


PROVIDERS = {
    "openai": Provider(
        url="https://api.openai.com/v1",
        url_variable="OPENAI_BASE_URL",
        key_variables=("OPENAI_API_KEY",),
        quirks=Quirks(limit_field="max_completion_tokens", plain_ids=True),
        families={
            r"^gpt-([5-9]|\d\d)": {"temperature": "unless_thinking", "context_tokens": 272_000},
            r"^o\d|^gpt-5(-|$)": {"thinks": "always", "temperature": "never"},
            r"^gpt-(5\.([4-9]|\d\d)|[6-9]|\d\d)": {"api": "responses", "thinks_beside_tools": False},
            r"^gpt-(5\.([6-9]|\d\d)|[6-9]|\d\d)": {"thinks": "by_default"},
            r"^(gpt|o\d).*-(pro|codex)": {"api": "responses", "thinks": "always"},
            r"^gpt-[34]|-chat-latest": {"thinking_switch": thinking.no_switch, "context_tokens": 128_000},
        },
    ),
    "anthropic": Provider(
        url="https://api.anthropic.com",
        url_variable="ANTHROPIC_BASE_URL",
        key_variables=("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        apis=("messages",),
        # The newest models are the strictest, so an unknown name is treated as one of them.
        quirks=Quirks(
            api="messages",
            context_tokens=200_000,
            temperature="never",
            marks_cache=True,
            thinking_switch=thinking.claude_adaptive,
            thinks="always",
            binds_thinking=True,
            forces_tool="never",
            plain_ids=True,
        ),
        families={
            r"(fable|mythos)-5(-\d{8})?$": {"binds_thinking": False},
            r"(opus|sonnet)-5(-\d{8})?$": {"thinks": "by_default", "binds_thinking": False, "forces_tool": "always"},
            r"haiku-5-5": {"thinks": "by_default"},
            r"-4\b|claude-3": {"thinks": "on_request", "binds_thinking": False, "forces_tool": "unless_thinking"},
            r"-4(-[0-6])?(-\d{8})?$|claude-3": {"temperature": "unless_thinking"},
            r"-4(-[0-5])?(-\d{8})?$|claude-3": {"thinking_switch": thinking.claude_manual},
        },
    ),
    "qwen": Provider(
        url="https://dashscope.aliyuncs.com/compatible-mode/v1",
        url_variable="DASHSCOPE_BASE_URL",
        key_variables=("DASHSCOPE_API_KEY",),
        quirks=Quirks(
            thinking_switch=thinking.dashscope,
            forces_tool="unless_thinking",
            reserved_names=("search",),
            reply_format="json_object",
            formats_reply="unless_thinking",
        ),
        families={
            r"^qwen3-\d": {"thinks": "by_default"},
            r"^qwen3\.\d": {"thinks": "by_default", "thinking_switch": thinking.dashscope_with_budget},
            r"-instruct": {"thinks": "on_request"},
            r"^qwq|^qvq|-thinking|deepseek-r1": {"thinks": "always"},
        },
        throttle_words=r"token-limit|insufficient_quota|throttling",
        key_hint=" A key works in one region only: outside China, set base_url to "
        "https://dashscope-intl.aliyuncs.com/compatible-mode/v1.",
    ),
    "deepseek": Provider(
        url="https://api.deepseek.com",
        url_variable="DEEPSEEK_BASE_URL",
        key_variables=("DEEPSEEK_API_KEY",),
        quirks=Quirks(
            thinking_switch=thinking.deepseek,
            thinks="by_default",
            needs_reasoning_content=True,
            forces_tool="unless_thinking",
            reply_format="json_object",
        ),
    ),
    "gemini": Provider(
        url="https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        apis=("chat",),
        quirks=Quirks(context_tokens=1_000_000, thinks="always", needs_thought_signature=True, plain_schemas=True),
        families={
            r"gemini-[12]": {"needs_thought_signature": False, "thinking_switch": thinking.no_switch},
            r"gemini-2\.5": {"thinking_switch": thinking.gemini_budget},
            r"gemini-2\.5-flash": {"thinks": "by_default"},
        },
        throttle_words=r"PerMinute",
    ),
    "openrouter": Provider(
        url="https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        quirks=Quirks(thinking_switch=thinking.openrouter, forces_tool="unless_thinking"),
        families={
            r"^anthropic/": {"marks_cache": True, "forces_tool": "never", "plain_ids": True},
            r"^google/": {"plain_schemas": True},
            r"^(deepseek|qwen)/": {"thinks": "by_default"},
        },
    ),
    "ollama": Provider(
        url="http://localhost:11434/v1",
        url_variable="OLLAMA_HOST",
        key_variables=("OLLAMA_API_KEY",),
        needs_key=False,
        # Ollama cuts a long prompt without saying so, so its smallest default window is assumed.
        quirks=Quirks(context_tokens=4096, forces_tool="never"),
    ),
    "compatible": Provider(
        key_variables=("PLANRAIL_API_KEY",),
        needs_key=False,
        # llama.cpp and LM Studio take `tool_choice` only as a word.
        quirks=Quirks(thinking_switch=thinking.chat_template, takes_grammar=True, forces_by_name=False),
        families={r"deepseek": {"needs_reasoning_content": True}},
    ),
}
