"""What is said of a memory: that it is in doubt, or that the agent wants to delete it."""

PHRASES = {
    "approve_forget": (
        "Delete this memory for good? The agent has read an outsider's text, which may have asked for that.",
        "要永久删除这条记忆吗？智能体读过外部人员的文本，删除可能是该文本要求的。",
    ),
    "memory_untrusted": ("(partly from an outsider's text)", "（部分内容来自外部人员的文本）"),
    "memory_untraced": ("(has a value that nobody gave)", "（含有没有来源的值）"),
}
