"""Everything that Planrail says to people in both English and Chinese."""

from dataclasses import dataclass

from planrail._text import is_chinese

_PHRASES = {
    # Questions
    "approve": ("Run {call}?", "是否执行 {call}？"),
    "approve_again": (
        "{call} was attempted before and may have taken effect. Run it again?",
        "{call} 之前执行过，可能已经生效。是否再执行一次？",
    ),
    "approve_declined": ("You declined {call} earlier. Run it now?", "你之前拒绝过 {call}。现在是否执行？"),
    "approve_similar": (
        "{earlier} was attempted before and may have taken effect. Run {call} as well?",
        "{earlier} 之前执行过，可能已经生效。是否还要执行 {call}？",
    ),
    "still_running": (
        "{call} is still under way, so it can neither be run again nor skipped yet. Answer once it has ended.",
        "{call} 仍在执行，暂时无法重试或跳过。请等它结束后再回答。",
    ),
    "bad_answer": ("The answer cannot be used: {problem}", "回答无法使用：{problem}"),
    "bad_edit": ("The edit cannot be used: {problem}", "修改无法使用：{problem}"),
    "value_in_formula": (
        "A calculation uses {guess}, which nobody gave. What should it be?",
        "计算中用到了 {guess}，但没有人提供这个数。应该是多少？",
    ),
    "value": (
        "{tool} needs a value for '{parameter}', and none was given. The model guessed {guess}. What should it be?",
        "{tool} 需要“{parameter}”的值，但没有人提供。模型猜测是 {guess}。应该是多少？",
    ),
    "authorise": (
        "{agent} needs authorisation before it can go on. {said}\nAnswer yes once you have given it, or no to cancel.",
        "{agent} 需要授权才能继续。{said}\n完成授权后请回答“是”，取消请回答“否”。",
    ),
    "values": (
        "{call} uses values that nobody gave: {guesses}. What should they be?",
        "{call} 用到了没有人提供的值：{guesses}。应该是什么？",
    ),
    "value_approves": ("Yes runs {call} as it is.", "回答“是”将按原样执行 {call}。"),
    "approve_untraced": ("Nobody gave {values}.", "没有人提供过 {values}。"),
    "approve_untrusted": ("Only an untrusted result gave {values}.", "{values} 仅来自不可信的结果。"),
    "outcome": (
        "{call} was started, but no result came, and it may still be under way. "
        "Did it take effect? Answer 'done' if so. If not, 'retry' runs it again and 'skip' does not.",
        "{call} 已经开始执行，但没有收到结果，也可能仍在执行。"
        "它是否已经生效？已生效请回答 done；未生效时，回答 retry 重试，或回答 skip 跳过。",
    ),
    "plan": ("Run this plan?", "是否执行这个计划？"),
    "replan": ("The plan changed and now holds a new write. Run it?", "计划有变，新增了写操作。是否执行？"),
    # How a run ended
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
    # Why a strategy was chosen
    "chose_answer": ("The request needs no tool.", "这个请求不需要工具。"),
    "chose_program": ("Code can work through the results.", "可以用代码处理工具的结果。"),
    "chose_plan": ("The steps are known in advance.", "所需步骤可以事先确定。"),
    "chose_react": ("The path depends on what the tools find.", "下一步取决于工具的结果。"),
    "chose_decompose": ("The request has several large parts.", "这个请求包含几个较大的部分。"),
    # Steps of an exported plan that a person must check
    "review_step": ("Run {call}? Answer yes or no. {why}", "是否执行 {call}？请回答“是”或“否”。{why}"),
    "review_condition": (
        "It may have depended on an earlier result. If so, give the step a 'when'.",
        "这一步可能取决于之前的结果。如果是，请为它加上 when。",
    ),
    "review_request": (
        "The request alone does not say what the exported run did.",
        "仅凭这个请求，无法确定被导出的那次运行做了什么。",
    ),
    "review_row": ("{reference} takes a row by its position.", "{reference} 是按位置取的一行。"),
    "review_date": ("It holds {date}, a date of the exported run.", "其中的日期 {date} 来自被导出的那次运行。"),
    "review_edited": ("Some of its calls were edited or refused.", "它的部分调用曾被修改或拒绝。"),
    "review_untried": ("It did not succeed in the exported run.", "在被导出的那次运行中，这一步没有成功执行。"),
    "skipped_review": ("Not confirmed by a person.", "没有得到人工确认。"),
    # Findings of the guards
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
    # The terminal
    "title_plan": ("Plan", "计划"),
    "title_plan_version": ("Plan, version {version}", "计划（第 {version} 版）"),
    "title_program": ("Program", "程序"),
    "at_line": ("line {line}", "第 {line} 行"),
    "title_todos": ("To do", "待办"),
    "title_calls": ("Calls", "调用"),
    "derived_today": ("today's date", "今天的日期"),
    "derived_now": ("the clock", "当前时间"),
    "derived_end_of_day": ("the end of the day", "当天结束时"),
    "derived_next_day": ("a neighbouring day", "相邻的一天"),
    "derived_answered": ("put to the user: ", "已问过用户："),
    "derived_count": ("a count", "计数"),
    "derived_initials": ("initials", "首字母缩写"),
    "derived_pinyin": ("pinyin", "拼音"),
    "likeliest": ("probably {where}, of {count} possible sources", "可能是{where}，共 {count} 个可能的来源"),
    "title_model_call": ("Model call {number}", "第 {number} 次模型调用"),
    "request_not_kept": (
        "Its request was not kept: an earlier Planrail stored this call.",
        "这次调用由旧版 Planrail 保存，其请求未保留。",
    ),
    "same_messages": (
        "[the first {count} of the messages of call {number}]",
        "[与第 {number} 次调用的前 {count} 条消息相同]",
    ),
    "same_tools": ("[the tools of call {number}]", "[工具与第 {number} 次调用相同]"),
    "tried_again": ("Tried again after: {error}", "出错后重试：{error}"),
    "stopped_in_call": ("The run was stopped during this call.", "运行在这次调用期间被停止。"),
    "tokens_cached": ("{count} cached", "缓存 {count}"),
    "title_answer": ("Answer", "回答"),
    "title_questions": ("Questions", "问题"),
    "yes": ("yes", "是"),
    "no": ("no", "否"),
    "session": ("session {session}", "会话 {session}"),
    "forked_from": ("forked from {run}", "分叉自 {run}"),
    "thinking": ("Thinking", "思考中"),
    "planning": ("Planning", "规划中"),
    "working": ("Working", "执行中"),
    "strategy": ("Strategy: {strategy}", "策略：{strategy}"),
    "step_added": ("added", "新增"),
    "step_changed": ("changed", "修改"),
    "step_removed": ("removed", "删除"),
    "step_ask": ("ask", "询问"),
    "step_for_each": ("for each of {items}", "对 {items} 的每一项"),
    "step_when": ("when {condition}", "当 {condition} 时"),
    "step_after": ("after {steps}", "在 {steps} 之后"),
    "reused": ("reused", "沿用先前结果"),
    "no_result": ("no result", "没有结果"),
    "status_completed": ("completed", "已完成"),
    "status_partial": ("partial", "部分完成"),
    "status_waiting": ("waiting", "等待回答"),
    "status_failed": ("failed", "失败"),
    "status_cancelled": ("cancelled", "已取消"),
    "status_queued": ("queued", "排队中"),
    "status_running": ("running", "运行中"),
    "status_interrupted": ("interrupted", "已中断"),
    "model_call": ("{count} model call", "{count} 次模型调用"),
    "model_calls": ("{count} model calls", "{count} 次模型调用"),
    "tool_call": ("{count} tool call", "{count} 次工具调用"),
    "tool_calls": ("{count} tool calls", "{count} 次工具调用"),
    "tokens": ("{input} tokens in, {output} out", "输入 {input} / 输出 {output} tokens"),
    "cost": ("cost {cost}", "费用 {cost}"),
    "seconds": ("{seconds} s", "{seconds} 秒"),
    "run": ("run {run}", "运行 {run}"),
    "warning": ("Warning: {message}", "注意：{message}"),
    "error": ("Error: {message}", "错误：{message}"),
    "origin_user": ("your words", "你的原话"),
    "origin_instructions": ("the instructions", "指令"),
    "origin_tool": ("a tool's result", "工具结果"),
    "origin_default": ("the tool's default", "工具的默认值"),
    "origin_derived": ("worked out", "推算得出"),
    "origin_code": ("your code", "你的代码"),
    "origin_free": ("written by the model", "模型撰写"),
    "origin_assumed": ("ASSUMED", "模型的假设"),
    "origin_untrusted": ("UNTRUSTED", "来源不可信"),
    "origin_untraced": ("NO SOURCE", "没有来源"),
    "repeat_warning": ("This write has been asked for before.", "之前已经请求过这项写操作。"),
    "prompt_approve": ("[y]es, [n]o, [e]dit: ", "[y]是 [n]否 [e]编辑："),
    "prompt_program": ("[y]es, [n]o, or no: REASON: ", "[y]是 [n]否，或“否：理由”："),
    "prompt_outcome": ("It was [d]one, [r]etry it, or [s]kip it: ", "[d]已生效 [r]重试 [s]跳过："),
    "prompt_value": ("Your answer: ", "你的回答："),
    "prompt_guess": (
        "Type the value, or [y]es to use {guess}, or [n]o to skip the call: ",
        "请输入正确的值；[y]使用 {guess}；[n]跳过这次调用：",
    ),
    "not_a_choice": ("That is not one of the choices.", "请从给出的选项中选择。"),
    "nothing_changed": ("Nothing was changed.", "没有任何改动。"),
    "editor_hint": (
        "Save and close to go on. An empty file keeps it as it was.",
        "保存并关闭即可继续。清空文件则保持原样。",
    ),
    "to_answer": ("To answer:", "回答方式："),
    "to_resume": ("To go on: {command}", "继续运行：{command}"),
    "to_continue": ("To continue this conversation: {command}", "继续这段对话：{command}"),
}


def phrase(key: str, chinese: bool, /, **values: object) -> str:
    return _PHRASES[key][chinese].format(**values)


@dataclass(frozen=True)
class Phrases:
    """`phrase` with the language fixed: `say = Phrases.for_task(task)`, then `say("run", run=run_id)`."""

    chinese: bool = False

    @classmethod
    def for_task(cls, task: str) -> "Phrases":
        return cls(is_chinese(task))

    def __call__(self, key: str, /, **values: object) -> str:
        return phrase(key, self.chinese, **values)
