"""What the runtime says to people, in English and Chinese."""

_PHRASES = {
    "approve": ("Run {call}?", "是否执行 {call}？"),
    "approve_again": (
        "{call} was attempted before and may have taken effect. Run it again?",
        "{call} 之前执行过，可能已经生效。是否再执行一次？",
    ),
    "approve_declined": ("You declined {call} earlier. Run it now?", "你之前拒绝过 {call}。现在是否执行？"),
    "bad_edit": ("The edit cannot be used: {problem}", "修改无法使用：{problem}"),
    "value_in_formula": (
        "A calculation uses {guess}, which nobody gave. What should it be?",
        "计算中用到了 {guess}，但没有人提供这个数。应该是多少？",
    ),
    "value": (
        "{tool} needs a value for '{parameter}', and none was given. The model guessed {guess}. What should it be?",
        "{tool} 需要“{parameter}”的值，但没有人提供。模型猜测是 {guess}。应该是多少？",
    ),
    "outcome": (
        "{call} was started, but no result came, and it may still be under way. "
        "Did it take effect? Answer 'done' if so, or 'retry'.",
        "{call} 已经开始执行，但没有收到结果，也可能仍在执行。"
        "它是否已经生效？已生效请回答 done，需要重试请回答 retry。",
    ),
    "plan": ("Run this plan?", "是否执行这个计划？"),
    "replan": ("The plan changed and now holds a new write. Run it?", "计划有变，新增了写操作。是否执行？"),
    "plan_rejected": ("The plan was rejected, so it did not run.", "计划已被拒绝，没有执行。"),
    "cancelled": ("The run was cancelled.", "运行已取消。"),
    "assumption": (
        "{tool} ran with {parameter} = {value}, which the model assumed.",
        "{tool} 使用了模型假设的值：{parameter} = {value}。",
    ),
    "tool_down": (
        "{tool} could not be reached, so the answer lacks its result: {why}",
        "无法使用 {tool}，回答中缺少它的结果：{why}",
    ),
    "no_prices": (
        "The cost limit could not be enforced, because {model} was given no prices.",
        "没有为 {model} 设置价格，因此无法执行费用上限。",
    ),
    "truncated": (
        "The answer was cut off by the model's output limit. Raise max_tokens.",
        "回答因模型的输出上限被截断。请调高 max_tokens。",
    ),
    "limit": ("The limit {name}={value} was reached.", "已达到上限 {name}={value}。"),
    "limit_remedy": (
        "a higher limit ({name}) and a resume of this run, or a smaller task.",
        "调高上限（{name}）后恢复本次运行，或缩小任务。",
    ),
    "no_progress": (
        "The model made no progress in {turns} turns in a row, so its loop was stopped.",
        "模型连续 {turns} 轮没有进展，循环已被终止。",
    ),
    "no_progress_remedy": (
        "a more specific request, a tool that can do what is missing, or a stronger model.",
        "更具体的请求、能完成缺失部分的工具，或更强的模型。",
    ),
    "resume_remedy": ("the cause above fixed, and a resume of this run.", "解决上述问题后恢复本次运行。"),
    "unfinished": ("I could not finish this task.", "未能完成这个任务。"),
    "tried": ("Tried:", "已尝试："),
    "found": ("Found:", "已得到："),
    "stuck": ("Stuck:", "卡在："),
    "needed": ("Needed:", "需要："),
    "nothing": ("nothing", "无"),
    "more": ("and {count} earlier calls", "以及之前的 {count} 次调用"),
    "call_failed": ("{call} failed: {why}", "{call} 失败：{why}"),
    "call_unknown": ("{call}, which may have taken effect", "{call}（可能已经生效）"),
    "step_failed": ("Step '{step}' failed: {why}", "步骤“{step}”失败：{why}"),
    "step_skipped": ("Skipped as a result: {steps}.", "因此跳过：{steps}。"),
    "step_remedy": (
        "the cause above fixed, or another way to get what that step was for.",
        "解决上述问题，或换一种方式完成该步骤。",
    ),
    "subtask_failed": ("The subtask '{task}' failed: {why}", "子任务“{task}”失败：{why}"),
    "subtask_skipped": ("it needs '{task}', which failed.", "它依赖的“{task}”失败了。"),
    "chose_answer": ("The request needs no tool.", "这个请求不需要工具。"),
    "chose_plan": ("The steps are known in advance.", "所需步骤可以事先确定。"),
    "chose_react": ("The path depends on what the tools find.", "下一步取决于工具的结果。"),
    "chose_decompose": ("The request has several large parts.", "这个请求包含几个较大的部分。"),
    "wrong_type": ("The answer does not fit the output type: {problem}", "回答不符合输出类型：{problem}"),
}


def phrase(key: str, chinese: bool, /, **values: object) -> str:
    return _PHRASES[key][chinese].format(**values)
