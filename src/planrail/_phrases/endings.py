"""How a run ended, and why it went the way that it did."""

PHRASES = {
    "program": ("Run this program?", "是否执行这个程序？"),
    "program_write": ("Let the program make this write?", "是否允许程序执行这个写操作？"),
    "program_writes": ("Let the program make these {count} writes?", "是否允许程序执行这 {count} 个写操作？"),
    "program_rejected": ("The program was rejected, so its writes did not run.", "程序已被拒绝，其写操作没有执行。"),
    "program_declined": (
        "The user declined the program's calls of {tool}, so they did not run.",
        "用户拒绝了程序对 {tool} 的调用，因此没有执行。",
    ),
    "program_unmade": (
        "A program stopped before its call of {tool}, and no later one made it.",
        "程序在调用 {tool} 之前停止了，之后也没有再调用它。",
    ),
    "program_failed": (
        "A program of the model's failed on the way to this answer. After that a small model is often wrong.",
        "得出这个回答之前，模型的一个程序出错了。小模型在出错之后常常答错。",
    ),
    "two_answers": (
        "The model first gave another figure than the one in this answer.",
        "模型最初给出的数字与这个回答不一致。",
    ),
    "program_assumption": (
        "The program calculated with {value}, which nobody gave.",
        "程序的计算用到了 {value}，但没有人提供这个数。",
    ),
    "plan_rejected": ("The plan was rejected, so it did not run.", "计划已被拒绝，没有执行。"),
    "cancelled": ("The run was cancelled.", "运行已取消。"),
    "superseded": (
        "A newer turn withdrew this request for approval, so it did not run: {pending}",
        "新的一轮对话已撤回这个待批准的请求，因此没有执行：{pending}",
    ),
    "outcome_unknown": (
        "{call} was started, and its outcome is unknown: it may have taken effect.",
        "{call} 已经开始执行，但结果未知，可能已经生效。",
    ),
    "took_effect": ("{call} had already taken effect.", "{call} 已经生效。"),
    "repeat_not_run": (
        "The model asked for {call} again at once. It ran only the first time.",
        "模型紧接着再次请求了 {call}，但只执行了第一次。",
    ),
    "ran_as_edited": ("As you edited it, {call} ran: {result}", "已按你的修改执行 {call}：{result}"),
    "wrong_type": ("The answer does not fit the output type: {problem}", "回答不符合输出类型：{problem}"),
    "assumption": (
        "{tool} ran with {parameter} = {value}, which the model assumed.",
        "{tool} 使用了模型假设的值：{parameter} = {value}。",
    ),
    "tool_down": (
        "{tool} could not be reached, so the answer lacks its result: {why}",
        "无法使用 {tool}，回答中缺少它的结果：{why}",
    ),
    "no_prices": (
        "The cost limit could not be enforced, because the prices of {model} are unknown. Pass prices=.",
        "不知道 {model} 的价格，因此无法执行费用上限。请传入 prices=。",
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
    "skipped_needs": ("needs {name}", "依赖的 {name} 未完成"),
    "skipped_when": ("not {condition}", "不满足条件 {condition}"),
    "skipped_input": ("its input was skipped", "它的输入已被跳过"),
    "step_unexpected": ("{expect} was expected, but is not so.", "预期 {expect}，但实际并非如此。"),
    "plan_edited": ("Edited by the user.", "由用户修改。"),
    "subtask_skipped": ("it needs '{task}', which failed.", "它依赖的“{task}”失败了。"),
    "chose_answer": ("The request needs no tool.", "这个请求不需要工具。"),
    "chose_program": ("Code can work through the results.", "可以用代码处理工具的结果。"),
    "chose_plan": ("The steps are known in advance.", "所需步骤可以事先确定。"),
    "chose_react": ("The path depends on what the tools find.", "下一步取决于工具的结果。"),
    "chose_decompose": ("The request has several large parts.", "这个请求包含几个较大的部分。"),
}
