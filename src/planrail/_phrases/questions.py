"""What a person is asked."""

PHRASES = {
    "approve": ("Run {call}?", "是否执行 {call}？"),
    "approve_again": (
        "{call} was attempted before and may have taken effect. Run it again?",
        "{call} 之前执行过，可能已经生效。是否再执行一次？",
    ),
    "approve_done": ("{call} has already run. Run it again?", "{call} 已经执行过。是否再执行一次？"),
    "approve_similar_done": (
        "{earlier} has already run. Run {call} as well?",
        "{earlier} 已经执行过。是否还要执行 {call}？",
    ),
    "approve_declined": ("You declined {call} earlier. Run it now?", "你之前拒绝过 {call}。现在是否执行？"),
    "approve_similar": (
        "{earlier} was attempted before and may have taken effect. Run {call} as well?",
        "{earlier} 之前执行过，可能已经生效。是否还要执行 {call}？",
    ),
    "branch_failed": (
        "The branch '{name}', which ran beside this, has failed: {why}",
        "与此并行的分支“{name}”已经失败：{why}",
    ),
    "still_running": (
        "{call} is still under way, so it can neither be run again nor skipped yet. Answer once it has ended.",
        "{call} 仍在执行，暂时无法重试或跳过。请等它结束后再回答。",
    ),
    "bad_answer": ("The answer cannot be used: {problem}", "回答无法使用：{problem}"),
    "not_an_answer": (
        '{given} does not answer the question. Answer yes, no, or "no: the reason".',
        "{given} 不是对该问题的回答。请回答“是”、“否”或“否：原因”。",
    ),
    "misfit": (
        "{given} does not answer the question {id}. Give {wanted}. {why}",
        "{given} 不是对问题 {id} 的回答。请回答{wanted}。{why}",
    ),
    "wanted_for_call": (
        "yes, no, always, 'no: REASON', or a JSON object of changed arguments "
        '(in Python: True, False, "always", a Reject or a mapping of the arguments to change)',
        "“是”、“否”、“总是”、“否：原因”，或用 JSON 对象给出要修改的参数"
        '（在 Python 中：True、False、"always"、Reject 或要修改的参数的字典）',
    ),
    "wanted_for_plan": (
        "yes, no, 'no: REASON', or an edited plan (in Python: True, False, a Reject or an edited plan)",
        "“是”、“否”、“否：原因”，或给出修改后的计划（在 Python 中：True、False、Reject 或修改后的计划）",
    ),
    "wanted_for_batch": (
        "yes, no, or 'no: REASON' (in Python: True, False or a Reject that says what to change)",
        "“是”、“否”或“否：原因”（在 Python 中：True、False 或说明如何修改的 Reject）",
    ),
    "wanted_for_outcome": ("done, retry or skip", "“已生效”、“重试”或“跳过”"),
    "wanted_value": ("the value that it asks for", "它所询问的值"),
    "misfit_empty": (
        "An empty object is no answer. To accept it as it is, say yes.",
        "空对象不算回答。如要原样接受，请回答“是”。",
    ),
    "misfit_batch": ("These writes cannot be edited.", "这些写操作不能修改。"),
    "misfit_program": ("A program cannot be edited.", "程序不能修改。"),
    "misfit_reason": ("Give the reason as text.", "请用文字给出原因。"),
    "yes_or_no": ("Answer yes or no.", "请回答“是”或“否”。"),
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
    "cannot_be_undone": ("{tools} cannot be undone.", "{tools} 无法撤销。"),
    "also_released": ("Approving also lets these writes go ahead:", "批准后，以下写操作也会随之执行："),
    "rows_repeat": ("The same write is made again: {rows}.", "有重复的写操作：{rows}。"),
    "same_as_row": ("row {number} repeats row {first}", "第 {number} 项与第 {first} 项相同"),
    "row": ("row {number}", "第 {number} 项"),
    "comma": (", ", "，"),
    "and_more": (" and {count} more", "，另有 {count} 项"),
    "more_fields": ("{count} more fields", "另有 {count} 个字段"),
    "record_of": ("{value} is this record ({where}):", "{value} 对应的记录（{where}）："),
    "maybe_record_of": (
        "{value} may mean something else. It stands in this record ({where}):",
        "{value} 可能另有所指，它只是出现在这条记录中（{where}）：",
    ),
    "maybe_this_record": ("may mean something else ({where})", "可能另有所指（{where}）"),
    "held_as": ("as {field}", "字段 {field}"),
    "rival_record": ("{value} could be this, from {tool}:", "{value} 可能是 {tool} 中的这一条："),
    "in_earlier_turn": ("in an earlier turn", "来自之前的对话"),
    "by_default": ("By default:", "默认值："),
    "in_every_call": ("In every call:", "每次调用都是："),
    "in_every_record": ("In every record:", "每条记录都是："),
    "outcome": (
        "{call} was started, but no result came, and it may still be under way. "
        "Did it take effect? Answer 'done' if so. If not, 'retry' runs it again and 'skip' does not.",
        "{call} 已经开始执行，但没有收到结果，也可能仍在执行。"
        "它是否已经生效？已生效请回答 done；未生效时，回答 retry 重试，或回答 skip 跳过。",
    ),
    "outcome_of_crash": (
        "{call} crashed, perhaps after doing its work. Did it take effect? Answer 'done' if so, and 'skip' if not.",
        "{call} 执行时崩溃，但可能已经生效。已生效请回答 done，未生效请回答 skip。",
    ),
    "outcome_of_crashed_undo": (
        "{call} crashed, perhaps after doing its work. Did it take effect? Answer 'done' if so. "
        "If not, 'retry' runs it again and 'skip' does not.",
        "{call} 执行时崩溃，但可能已经生效。已生效请回答 done；未生效时，回答 retry 重新执行，回答 skip 则不再执行。",
    ),
    "step_writes": ("Let the step {step} make these {count} writes?", "是否让步骤 {step} 执行这 {count} 个写操作？"),
    "fork_title": ("Fork {id}: {title}", "分叉 {id}：{title}"),
    "plan": ("Run this plan?", "是否执行这个计划？"),
    "replan": ("The plan changed and now holds a new write. Run it?", "计划有变，新增了写操作。是否执行？"),
}
