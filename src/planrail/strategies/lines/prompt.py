"""What the model reads. Everything before the request is the same from call to call, so the engine reads it once.

There are two such prefixes: a plain question is shown no writes.
"""

from planrail.strategies.lines import intent, writes
from planrail.strategies.lines.givens import Givens
from planrail.strategies.lines.signatures import Signature
from planrail.strategies.notation import StepReport
from planrail.types.codec import as_text, dumps
from planrail.types.messages import Message
from planrail.types.text import clip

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

SOLVE_RULES = "Solve each problem with a short Python program. Name each quantity, then compute step by step."
PROBLEMS: Examples = [
    (
        "A ferry has 80 seats. 15% are kept for the crew, and a quarter of the others are sold. "
        "How many are still free?",
        "seats = 80\ncrew = seats * 0.15\nothers = seats - crew\nsold = others / 4\nfree = others - sold\nanswer(free)",
    ),
    (
        "Ivo swims 12 laps a day. Mara swims twice as many, and Teo swims 5 fewer than Mara. "
        "How many laps do they swim in a week?",
        "ivo = 12\nmara = 2 * ivo\nteo = mara - 5\nlaps_per_day = ivo + mara + teo\nlaps_per_week = laps_per_day * 7\n"
        "answer(laps_per_week)",
    ),
    (
        "Noor buys 3 maps at $4 each and a compass for $9. She pays with $30. What percentage of it does she get back?",
        "maps_cost = 3 * 4\ntotal_cost = maps_cost + 9\nchange = 30 - total_cost\npercentage = change / 30 * 100\n"
        "answer(percentage)",
    ),
]


def plan_messages(givens: Givens) -> list[Message]:
    brief = givens.brief
    if brief.mode == "solve":
        rules, examples, fixed = SOLVE_RULES, PROBLEMS, []
    else:
        tools = [tool for tool in givens.tools if not tool.writes or intent.most_writes(givens)]
        rules, examples = RULES, _examples(tools)
        fixed = ["Functions:\n" + "\n".join(map(str, tools))] if tools else []
    opening = "".join(f"{part}\n\n" for part in [*fixed, brief.instructions] if part) + "Request:"
    messages = [Message("system", rules)]
    for request, program in examples:
        messages += [Message("user", f"Request: {request}"), Message("assistant", program)]
    messages.append(Message("user", f"{opening} {_request(givens)}", extra={"fixed_until": len(opening)}))
    for rejection in brief.rejections[-1:]:
        advice = " ".join(rejection.problems)
        messages += [
            Message("assistant", clip(rejection.reply, 600)),
            Message("user", f"{advice} Write the program again."),
        ]
    return messages


def _examples(tools: list[Signature]) -> Examples:
    """Only those that these tools have a use for, since each is read with every request."""
    reads = [tool for tool in tools if not tool.writes]
    has_records = any(tool.holds in ("record", "list", "anything") for tool in reads)
    has_texts = any(
        t.holds in ("list", "anything") or any(p.kind in ("prose", "url") for p in t.parameters) for t in reads
    )
    has_writes = any(tool.writes for tool in tools)
    return [*GREETING, *WRITES * has_writes, *TEXTS * has_texts, *RECORDS * has_records, *LOOKUPS]


def _request(givens: Givens) -> str:
    brief = givens.brief
    turns = [message for message in brief.history if message.role in ("user", "assistant") and message.content][-4:]
    earlier = " ".join(f"{turn.role}: {clip(' '.join(turn.content.split()), 200)}" for turn in turns)
    notes = [*givens.conversions, *filter(None, map(_report, brief.progress))]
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
