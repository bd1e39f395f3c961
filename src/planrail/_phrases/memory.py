"""What a list of memories says of one that is in doubt."""

PHRASES = {
    "memory_untrusted": ("(partly from an outsider's text)", "（部分内容来自外部人员的文本）"),
    "memory_untraced": ("(has a value that nobody gave)", "（含有没有来源的值）"),
}
