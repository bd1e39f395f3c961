"""The wording of findings, in the conversation's language."""

from planrail._json import as_text
from planrail._text import clip

_WORDING = {
    "untraced": (
        "{tool} was called with {parameter} = {value}, which neither the user nor a tool gave.",
        "调用 {tool} 时，{parameter} = {value} 既不是用户提供的，也不来自工具结果。",
    ),
    "assumed": (
        "{tool} was called with {parameter} = {value}, which is the model's assumption.",
        "调用 {tool} 时，{parameter} = {value} 是模型自行假设的。",
    ),
    "unsupported_figure": (
        "The answer gives {value}, which follows neither from the request nor from any result.",
        "回答中的 {value} 无法从请求或任何工具结果得出。",
    ),
    "false_claim": (
        'The answer says "{value}", but no call of {tool} succeeded.',
        "回答称“{value}”，但 {tool} 并没有成功执行。",
    ),
    "partly_false_claim": (
        'The answer says "{value}", but one of those calls of {tool} did not succeed.',
        "回答称“{value}”，但其中有一次 {tool} 调用并没有成功。",
    ),
    "repeated_call": (
        "{tool} was called again with the same arguments, although nothing had changed.",
        "在情况没有变化时，再次以相同参数调用了 {tool}。",
    ),
    "repeated_failure": (
        "{tool} was called again with the arguments that had already failed.",
        "再次以已经失败过的参数调用了 {tool}。",
    ),
    "broken_arguments": (
        "The arguments of {tool} are not a JSON object, so they were not checked: {value}",
        "{tool} 的参数不是 JSON 对象，因此未作检查：{value}",
    ),
}


def describe(situation: str, *, chinese: bool, tool: str | None = None, parameter: str = "", value: object = "") -> str:
    return _WORDING[situation][chinese].format(tool=tool, parameter=parameter, value=clip(as_text(value), 120))
