"""Undoing a run's writes: the approval, and the report of what was and was not reversed."""

PHRASES = {
    "undo_task": ("Undo the run {run}: {task}", "撤销运行 {run}：{task}"),
    "undo_write": ("Undo this write of the run {run}?", "是否撤销运行 {run} 的这个写操作？"),
    "undo_writes": (
        "Undo these {count} writes of the run {run}, latest first?",
        "是否从后往前撤销运行 {run} 的这 {count} 个写操作？",
    ),
    "undo_arguments": (
        "The values are those of the write that is taken back, not what the undo will set.",
        "这些值属于将被撤销的写操作，并不是撤销后的值。",
    ),
    "written_over": ("{written} (last seen before: {old})", "{written}（此前最后所见：{old}）"),
    "earlier_record_of": (
        "{value} was this record when last seen before the write ({where}):",
        "{value} 对应的记录，为写入之前最后所见（{where}）：",
    ),
    "earlier_records": ("The records are as last seen before the writes.", "记录为写入之前最后所见的内容。"),
    "undo_written_since": (
        "The run {run} has since called {tool} for {values}. This undo may wipe out that change.",
        "此后，运行 {run} 又对 {values} 调用了 {tool}。本次撤销可能会抹掉那次更改。",
    ),
    "undo_rejected": ("The undo was rejected, so nothing was undone.", "撤销已被拒绝，没有撤销任何操作。"),
    "undo_outdated": (
        "The run has gone on since this undo was proposed, so nothing was undone. Undo it again.",
        "提出撤销之后，该运行又继续执行了，因此没有撤销任何操作。请重新撤销。",
    ),
    "undo_nothing": ("There was nothing to undo.", "没有需要撤销的操作。"),
    "nothing_undone": ("Nothing was undone.", "没有撤销任何操作。"),
    "undone_list": ("Undone:", "已撤销："),
    "not_undone_list": ("Not undone:", "未能撤销："),
    "undone_count": ("{count} of the run's writes have been undone.", "该运行的 {count} 个写操作已被撤销。"),
    "not_undone_count": ("{count} of the run's writes could not be undone.", "该运行有 {count} 个写操作未能撤销。"),
    "undo_lacking": (
        "{call} cannot be undone, because its tool has no undo.",
        "{call} 无法撤销，因为它的工具不支持撤销。",
    ),
    "undo_lacking_in_doubt": (
        "{call} may have taken effect, and this agent has no undo for it.",
        "{call} 可能已经生效，但当前智能体无法撤销它。",
    ),
    "undo_held_back": (
        "A later call replaced its value, and has to be undone first.",
        "之后的一次调用替换了它写入的值，必须先撤销那次调用。",
    ),
    "undo_out_of_order": (
        "If two of these changed the same thing, undoing the later one now may bring back the earlier one's change:",
        "如果以下两个写操作改的是同一个对象，现在撤销较晚的那个，可能会使较早的更改重新生效：",
    ),
    "undone_out_of_order": (
        "If two of these changed the same thing, check that the earlier one's change has not come back:",
        "如果以下两个写操作改的是同一个对象，请检查较早的更改是否又出现了：",
    ),
    "came_after": (
        "{call} came after {earlier}, which was undone first.",
        "{call} 在 {earlier} 之后执行，但后者先被撤销了。",
    ),
    "undo_said_it_failed": (
        "{call} was not undone, because its result says that it failed.",
        "{call} 的结果表明它已失败，因此没有撤销。",
    ),
    "undo_remote": (
        "{tool} is a remote agent, so anything that it changed stays.",
        "{tool} 是远程智能体，它所做的更改（如果有）仍然保留。",
    ),
    "undo_unrecorded": (
        "Anything that {tool} changed by itself, and not through another tool, stays.",
        "{tool} 自行做出（而非通过其他工具做出）的更改（如果有）仍然保留。",
    ),
    "undo_tool_gone": (
        "{call} cannot be undone, because this agent does not have its tool.",
        "{call} 无法撤销，因为当前智能体没有这个工具。",
    ),
    "undo_failed": ("{call} could not be undone: {why}", "{call} 未能撤销：{why}"),
    "undo_crashed": (
        "The undo of {call} crashed, perhaps after doing its work: {why}",
        "撤销 {call} 时崩溃，但撤销可能已经生效：{why}",
    ),
    "undo_skipped": ("You chose to skip it.", "你选择了跳过。"),
    "undo_unknown": (
        "{call} was not undone, because nobody knows whether it took effect. Undo the run {run} to be asked.",
        "不知道 {call} 是否已经生效，因此没有撤销。撤销运行 {run} 时会请你确认。",
    ),
    "undo_undeclared": (
        "{tool} declares no effect and has no undo, so anything that it changed stays.",
        "{tool} 没有声明是否会写入，也不支持撤销，它所做的更改（如果有）仍然保留。",
    ),
    "undo_inherited": (
        "The writes from before the fork belong to the run {run}. Undo that run to reverse them.",
        "分叉之前的写操作属于运行 {run}。如需撤销，请撤销该运行。",
    ),
    "undo_owed": (
        "Its writes are not undone yet. Resume the run {run} to undo them.",
        "它的写操作尚未撤销。恢复运行 {run} 即可撤销。",
    ),
    "undone_later": (
        "Writes of this run were undone later, by the run {run}.",
        "本次运行的写操作后来被运行 {run} 撤销了。",
    ),
}
