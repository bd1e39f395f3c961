"""Choosing, running and learning routines."""

PHRASES = {
    "routine_done": ("Done: {sentence}", "已完成：{sentence}"),
    "routine_failed": ("The routine {name} stopped: {why}", "例程 {name} 已中止：{why}"),
    "routine_wrote_first": (
        "Before that it made some of its writes ({count}).",
        "此前它已完成部分写操作（{count} 次）。",
    ),
    "routines_not_loaded": (
        "Warning: {problem} The run goes on with the routines that it has stored.",
        "警告：{problem} 该运行将使用它已保存的例程继续。",
    ),
    "routine_meant": (
        "Is this what you mean?\n  {sentence}\nAnswer yes or no, or say what is different.",
        "你的意思是下面这件事吗？\n  {sentence}\n请回答“是”或“否”，或说明哪里不同。",
    ),
    "routine_checked": (
        "Replayed on the run's results, it made exactly the run's writes ({count}). It holds no id or date of the run.",
        "用该次运行的结果重放时，它的写操作与该次运行完全一致（{count} 次），且不含该次运行的编号或日期。",
    ),
    "routine_checked_no_write": (
        "Replayed on the run's results, it made no write, as the run made none. It holds no id or date of the run.",
        "用该次运行的结果重放时，它和该次运行一样没有写操作，且不含该次运行的编号或日期。",
    ),
    "routine_unreached": (
        "The replay never reached these branches, so only your reading checks them:",
        "重放没有经过以下分支，只能靠你阅读来把关：",
    ),
    "routine_replaces": ("It replaces {name}, with these changes:", "它将替换 {name}，改动如下："),
    "routine_unchanged": ("It is {name} as you have it.", "它与现有的 {name} 相同。"),
    "routine_has_no_place": (
        "It was not saved. Put it in a file, or learn it again with --routines PATH.",
        "未保存。请把它放进文件，或加上 --routines PATH 重新学习。",
    ),
    "prompt_save_routine": ("Save it in {file}? [y]es, [n]o: ", "是否保存到 {file}？[y]是 [n]否："),
    "routine_not_saved": ("It was not saved.", "未保存。"),
    "routine_not_asked": (
        "It was not saved, since nobody was there to read it. Run this in a terminal, or add --yes.",
        "没有人确认，因此未保存。请在终端中运行，或加上 --yes。",
    ),
    "routine_saved": ("Saved {name} in {file}.", "已把 {name} 保存到 {file}。"),
}
