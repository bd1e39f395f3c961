"""Steps of an exported plan that a person must check."""

PHRASES = {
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
}
