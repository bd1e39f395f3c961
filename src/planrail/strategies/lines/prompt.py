"""What the model reads. Everything before the request is the same from call to call, so the engine reads it once.

There are two such prefixes: a plain question is shown no writes.
"""

from dataclasses import replace

from planrail._json import as_text, dumps
from planrail._text import clip
from planrail.messages import Message
from planrail.strategies.lines import intent, writes
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.signatures import Signature
from planrail.strategies.notation import StepReport

Examples = list[tuple[str, str]]

RULES = """\
Turn each request into a short Python program. Call only the functions that it needs. \
Write ask() for a value that the request does not give."""

GREETING: Examples = [("Hello!", 'say("Hello! How can I help?")')]
WRITES: Examples = [
    ("帮我在全聚德订个位子。", 'reserve(restaurant="全聚德", guests=ask())'),
    (
        "Let the plumber know the level of the cistern.",
        'level = get_level("cistern")\npager = get_pager("plumber")\n'
        'page(to=pager, text=f"The cistern is at {level}.")',
    ),
    ("Pay my car loan down to 500.", 'debt = get_debt("car")\npay(loan="car", amount=debt - 500)'),
]
TEXTS: Examples = [("What is new about the comet?", 'explain(search_news("comet"))')]
RECORDS: Examples = [
    ("How old is the captain of ship S-58?", 'ship = get_ship("S-58")\nanswer(get_age(ship.captain))'),
    ("What is the duty on ship S-7?", 'ship = get_ship("S-7")\nanswer(ship.tons * get_duty(ship.goods))'),
]
LOOKUPS: Examples = [
    ("We drained 70 litres from the cistern. Where does that leave it?", 'answer(get_level("cistern") - 70)'),
    ("How long are the Nile and the Rhine together?", 'answer(get_length("Nile") + get_length("Rhine"))'),
    ("How much are 6 months in a studio, with 15% off?", 'answer(6 * get_rent("studio") * (1 - 0.15))'),
    ("My niece is asking how high Etna is.", 'answer(get_height("Etna"))'),
]

SOLVE_RULES = "Solve each problem step by step, and end with the answer."
PROBLEMS: Examples = [
    (
        "A ferry has 80 seats. 15% are kept for the crew, and a quarter of the others are sold. "
        "How many are still free?",
        "The crew has 80 * 0.15 = 12 seats, which leaves 80 - 12 = 68. Of those 68 / 4 = 17 are sold, "
        "so 68 - 17 = 51 are free.\nThe answer is 51.",
    ),
    (
        "Ivo swims 12 laps a day. Mara swims twice as many, and Teo swims 5 fewer than Mara. "
        "How many laps do they swim in a week?",
        "Mara swims 2 * 12 = 24 laps and Teo swims 24 - 5 = 19. Together they swim 12 + 24 + 19 = 55 a day, "
        "and 55 * 7 = 385 in a week.\nThe answer is 385.",
    ),
    (
        "Noor buys 3 maps at $4 each and a compass for $9. She pays with $30. What percentage of it does she get back?",
        "The maps cost 3 * 4 = $12, and with the compass 12 + 9 = $21. She gets 30 - 21 = $9 back, "
        "which is 9 / 30 * 100 = 30%.\nThe answer is 30.",
    ),
]


def problem_messages(givens: Givens) -> list[Message]:
    """Asks for a word problem's solution, in words."""
    messages = [Message("system", "\n\n".join(filter(None, [SOLVE_RULES, givens.brief.instructions])))]
    for problem, solution in PROBLEMS:
        messages += [Message("user", problem), Message("assistant", solution)]
    messages[-2] = replace(messages[-2], extra={"fixed_until": len(messages[-2].content)})
    return [*messages, Message("user", _request(givens, [])), *_second_try(givens, "Solve it again.")]


def plan_messages(givens: Givens) -> list[Message]:
    tools = [tool for tool in givens.tools if not tool.writes or intent.most_writes(givens)]
    fixed = ["Functions:\n" + "\n".join(map(str, tools))] if tools else []
    opening = "".join(f"{part}\n\n" for part in [*fixed, givens.brief.instructions] if part) + "Request:"
    messages = [Message("system", RULES)]
    for request, program in _examples(tools):
        messages += [Message("user", f"Request: {request}"), Message("assistant", program)]
    asked = Message("user", f"{opening} {_request(givens, givens.conversions)}", extra={"fixed_until": len(opening)})
    return [*messages, asked, *_second_try(givens, "Write the program again.")]


def _second_try(givens: Givens, demand: str) -> list[Message]:
    if not givens.brief.rejections:
        return []
    rejection = givens.brief.rejections[-1]
    return [Message("assistant", clip(rejection.reply, 600)), Message("user", " ".join([*rejection.problems, demand]))]


def _examples(tools: list[Signature]) -> Examples:
    """Only those that these tools have a use for, since each is read with every request."""
    reads = [tool for tool in tools if not tool.writes]
    has_records = any(tool.holds in ("record", "list", "anything") for tool in reads)
    has_texts = any(
        t.holds in ("list", "anything") or any(p.kind in ("prose", "url") for p in t.parameters) for t in reads
    )
    has_writes = any(tool.writes for tool in tools)
    return [*GREETING, *WRITES * has_writes, *TEXTS * has_texts, *RECORDS * has_records, *LOOKUPS]


def _request(givens: Givens, rules: list[str]) -> str:
    brief = givens.brief
    turns = [message for message in brief.history if message.role in ("user", "assistant") and message.content][-4:]
    earlier = " ".join(f"{turn.role}: {clip(' '.join(turn.content.split()), 200)}" for turn in turns)
    notes = [*rules, *filter(None, map(_report, brief.progress))]
    if len(likely := writes.likely_writes(givens)) == 1 and writes.must_write(givens):
        notes.append(f"Use {likely[0].name}.")
    if givens.english != givens.request and not writes.must_write(givens):
        notes.insert(0, f"In English: {givens.english}")
    lines = [brief.task, *(f"({note})" for note in notes)]
    if brief.context:
        lines.append(f"(It is part of this: {clip(brief.context, 1500)})")
    if earlier:
        lines.insert(0, f"(Earlier, {earlier})\nNow:")
    return "\n".join(lines)


def show_call(tool: str, args: dict[str, object]) -> str:
    shown = [dumps(value) if len(args) == 1 else f"{name}={dumps(value)}" for name, value in args.items()]
    return f"{tool}({clip(', '.join(shown), 200)})"


def _report(report: StepReport) -> str:
    step = report.step
    what = show_call(step.tool, step.args or {}) if step.tool else step.ask or step.expr
    if report.state == "failed":
        return f"{what} fails: {clip(report.error, 300)}"
    return f"{what} gives {clip(as_text(report.value), 300)}" if report.state == "done" and not step.expr else ""
