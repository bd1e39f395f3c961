"""Findings of the guards."""

PHRASES = {
    "plan_said_no": ("A plan was rejected, so it did not make {call}.", "计划被拒绝，因此没有执行 {call}。"),
    "agent_gone": (
        "The agent {agent} was removed while it had this request. Calls that it had not yet started were not made.",
        "智能体 {agent} 在处理此请求期间已被移除，它尚未开始的调用均未执行。",
    ),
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
    "unsupported_in_call": (
        "{tool} was given {value} in '{parameter}', which follows neither from the request nor from any result.",
        "传给 {tool} 的“{parameter}”中含有 {value}，它无法从请求或任何工具结果得出。",
    ),
    "failed_write": ("{call} did not succeed: {why}", "{call} 没有成功：{why}"),
    "crashed_write": (
        "{call} crashed, perhaps after doing its work: {why}",
        "{call} 中途出错，操作可能已经生效：{why}",
    ),
    "refused_write": ("{call} was declined, and did not run.", "{call} 已被拒绝，没有执行。"),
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
