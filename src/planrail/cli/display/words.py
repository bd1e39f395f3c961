"""What the terminal says around a run, in the language of the request."""

from dataclasses import dataclass

from planrail._text import is_chinese

_CHINESE = {
    "Plan": "计划",
    "Plan, version {}": "计划（第 {} 版）",
    "To do": "待办",
    "Calls": "调用",
    "Answer": "回答",
    "Questions": "问题",
    "yes": "是",
    "no": "否",
    "session {}": "会话 {}",
    "forked from {}": "分叉自 {}",
    "Thinking": "思考中",
    "Planning": "规划中",
    "Working": "执行中",
    "Strategy: {}": "策略：{}",
    "added": "新增",
    "changed": "修改",
    "removed": "删除",
    "ask": "询问",
    "for each of {}": "对 {} 的每一项",
    "when {}": "当 {} 时",
    "after {}": "在 {} 之后",
    "reused": "沿用先前结果",
    "no result": "没有结果",
    "completed": "已完成",
    "partial": "部分完成",
    "waiting": "等待回答",
    "failed": "失败",
    "cancelled": "已取消",
    "queued": "排队中",
    "running": "运行中",
    "interrupted": "已中断",
    "{} model call": "{} 次模型调用",
    "{} model calls": "{} 次模型调用",
    "{} tool call": "{} 次工具调用",
    "{} tool calls": "{} 次工具调用",
    "{} tokens in, {} out": "输入 {} / 输出 {} tokens",
    "cost {}": "费用 {}",
    "{} s": "{} 秒",
    "run {}": "运行 {}",
    "Warning: {}": "注意：{}",
    "Error: {}": "错误：{}",
    "your words": "你的原话",
    "the instructions": "指令",
    "a tool's result": "工具结果",
    "the tool's default": "工具的默认值",
    "worked out": "推算得出",
    "your code": "你的代码",
    "written by the model": "模型撰写",
    "ASSUMED": "模型的假设",
    "NO SOURCE": "没有来源",
    "This write has been asked for before.": "之前已经请求过这项写操作。",
    "[y]es, [n]o, [e]dit: ": "[y]是 [n]否 [e]编辑：",
    "It was [d]one, or [r]etry it: ": "[d]已生效 [r]重试：",
    "Your answer: ": "你的回答：",
    "Type the value, or [y]es to use {}, or [n]o to skip the call: ": "请输入正确的值；[y]使用 {}；[n]跳过这次调用：",
    "That is not one of the choices.": "请从给出的选项中选择。",
    "Nothing was changed.": "没有任何改动。",
    "Save and close to go on. An empty file keeps it as it was.": "保存并关闭即可继续。清空文件则保持原样。",
    "To answer:": "回答方式：",
    "To go on: {}": "继续运行：{}",
    "To continue this conversation: {}": "继续这段对话：{}",
}


@dataclass(frozen=True)
class Words:
    """Call it with an English template and its values."""

    chinese: bool = False

    @classmethod
    def for_task(cls, task: str) -> "Words":
        return cls(is_chinese(task))

    def __call__(self, template: str, *values: object) -> str:
        return (_CHINESE.get(template, template) if self.chinese else template).format(*values)
