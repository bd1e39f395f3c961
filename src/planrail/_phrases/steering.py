"""Steering: words that the user adds to a run under way."""

PHRASES = {
    "steer_stopped": (
        "The run stopped, because you sent a new message.",
        "你发来了新消息，运行因此停止。",
    ),
    "steer_unread": ("No model read your message in this run: {text}", "本次运行中没有模型读到你的消息：{text}"),
    "stopped_by_a_turn": ("A newer turn stopped this run.", "新的一轮对话已停止本次运行。"),
    "approve_superseded": ("You have sent a newer message since this task.", "这项任务之后，你又发来了新消息。"),
    "approve_defaults": (
        "The tool has changed since you were asked, and would now use {values}.",
        "询问你之后该工具已更改，现在会使用 {values}。",
    ),
    "skipped_steered": ("you sent a new message", "你发来了新消息"),
    "steer_said": ("You added: {text}", "你补充说：{text}"),
    "steer_withdrew": (
        "The question is withdrawn, because you sent a new message.",
        "你发来了新消息，该问题已撤回。",
    ),
    "steer_stored": ("Added your message to run {run}.", "已将你的消息加入运行 {run}。"),
    "steer_waits": (
        "The run still waits for an answer, and reads your message after that.",
        "该运行仍在等待回答，之后才会读到你的消息。",
    ),
    "steer_hint": ("Enter sends it to the agent", "按回车发给智能体"),
    "title_steers": ("Added while it ran", "运行中补充的消息"),
    "withdrawn": ("withdrawn", "已撤回"),
    "steer_resume": ("No process is driving it. To go on: {command}", "目前没有进程在执行它。如要继续：{command}"),
}
