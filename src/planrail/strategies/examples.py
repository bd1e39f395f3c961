"""The worked examples that a small model sees before a request. It follows these far better than any instruction."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from planrail._prompts import in_language_of
from planrail._text import clip
from planrail.messages import Message

FENCE = "```python run\n"
READY = Message("assistant", "Ready.")
_RESTATED_CHARS = 400


def functions_message(described: str) -> Message:
    """What follows the examples. The model's state is saved here, where the unchanging part ends."""
    return Message("user", f"Those functions and variables are gone. {described}", extra={"ends_prefix": True})


def output_message(output: str, task: str) -> Message:
    """The request is said again, or the model reports the output and forgets what it was for."""
    return Message("user", f"Output:\n{output or '(none)'}\n\nGo on until this is done: {clip(task, _RESTATED_CHARS)}")


@dataclass(frozen=True)
class Example:
    task: str
    programs: list[tuple[str, str]]
    """Each with its output."""
    answer: str


_HARBOUR = '''\
Functions:
def get_rate(boat: str) -> float:
    """Get a boat's hire rate for an hour."""
def search_guide(query: str) -> str:
    """Search the harbour guide."""
def find_boats(name: str = None, berth: str = None) -> list[dict]:
    """Find boats."""
def move_boat(boat_id: str, berth: str) -> str:
    """Move a boat to a berth."""
def notify(phone: str, text: str) -> str:
    """Send a text."""
'''

_HARBOUR_FOR_PLANS = """\
Functions:
def get_boat(boat: str) -> {"status": str, "seats": int, "phone": str}
def get_rate(boat: str) -> float
def notify(phone: str, text: str) -> str
"""

_IN_THE_HARBOUR = [
    Example(
        "3 hours on the Otter with a skipper, how much?",
        [
            (
                "# Look up the Otter's rate and the skipper's fee.\n"
                'rate = get_rate("Otter")\nskipper = search_guide("skipper")',
                "rate = 14.5\nskipper = A skipper adds 25 to any trip.",
            ),
            ("# 3 hours at that rate, plus the skipper.\ncost = 3 * rate + 25", "cost = 68.5"),
        ],
        "3 hours on the Otter with a skipper cost 68.5.",
    ),
    Example(
        "通知 Swift 的船主，码头要维修。",
        [
            (
                '# Look up the Swift first, for its phone.\nboats = find_boats(name="Swift")',
                'boats = [{"id": "b12", "name": "Swift", "phone": "555-0193"}]',
            ),
            (
                '# One boat matches. Send the notice to its phone.\nnotify("555-0193", "码头要维修。")',
                'Done: notify(phone="555-0193", text="码头要维修。")',
            ),
        ],
        "已通知 Swift 的船主。",
    ),
    Example(
        "move the north boats with under 5 seats over to east",
        [
            (
                '# Look at the north boats first.\nboats = find_boats(berth="north")',
                'boats = [{"id": "b7", "name": "Heron", "seats": 6}, {"id": "b9", "name": "Otter", "seats": 2}]',
            ),
            (
                "# Move only those with under 5 seats.\n"
                'for boat in boats:\n    if boat["seats"] < 5:\n        move_boat(boat["id"], "east")',
                'Done: move_boat(boat_id="b9", berth="east")',
            ),
        ],
        "The Otter is now at the east berth.",
    ),
    Example(
        "The Puffin belongs at north.",
        [('# Look up the Puffin first, for its id.\nboats = find_boats(name="Puffin")', "boats = []")],
        "I found no boat called Puffin, so I changed nothing.",
    ),
    Example(
        "Heron 每小时多少钱？租 4 小时呢？",
        [
            (
                '# Look up the Heron\'s rate, and multiply it by 4.\nrate = get_rate("Heron")\ncost = 4 * rate',
                "rate = 18\ncost = 72",
            )
        ],
        "Heron 每小时 18，租 4 小时共 72。",
    ),
]


def worked_examples(setting: str = _HARBOUR, examples: Sequence[Example] = _IN_THE_HARBOUR) -> list[Message]:
    """Examples of programs, as earlier turns. `setting` gives the functions that they call."""
    messages = [Message("user", setting)]
    for example in examples:
        messages.append(Message("user", example.task + in_language_of(example.task)))
        for source, output in example.programs:
            messages += [Message("assistant", f"{FENCE}{source}\n```"), output_message(output, example.task)]
        messages.append(Message("assistant", example.answer))
    return messages


def _plan(goal: str, *steps: dict[str, Any], output: str | None = None) -> dict[str, Any]:
    numbered = [{"id": name, **step} for name, step in zip("abcd", steps, strict=False)]
    return {"goal": goal, "steps": numbered} | ({"output": output} if output else {})


def _exchanges(replies: dict[str, Any]) -> list[Message]:
    messages = []
    for task, reply in replies.items():
        written = json.dumps(reply, ensure_ascii=False)  # With the spacing that the grammars demand.
        messages += [Message("user", task + in_language_of(task)), Message("assistant", written)]
    return messages


def plan_examples() -> list[Message]:
    replies = {
        "Is the Otter free, and what do 3 hours on it cost?": _plan(
            "Check the Otter and price 3 hours",
            {"tool": "get_boat", "args": {"boat": "Otter"}},
            {"tool": "get_rate", "args": {"boat": "Otter"}},
            {"expr": "3 * {{b}}"},
            output="The Otter is {{a.status}}, and 3 hours on it cost {{c}}.",
        ),
        "Swift 如果不到 4 个座位，就通知船主换船。": _plan(
            "座位不足时通知 Swift 的船主",
            {"tool": "get_boat", "args": {"boat": "Swift"}},
            {"when": "{{a.seats}} < 4", "tool": "notify", "args": {"phone": "{{a.phone}}", "text": "请换船。"}},
        ),
    }
    return [Message("user", _HARBOUR_FOR_PLANS), *_exchanges(replies)]


def sum_examples() -> list[Message]:
    replies = {
        "A ferry has 12 rows of 8 seats, and 70 are taken. How many are free?": _plan(
            "Count the free seats",
            {"description": "all seats", "expr": "12 * 8"},
            {"description": "free seats", "expr": "{{a}} - 70"},
            output="{{b}} seats are free.",
        ),
        "船票每张 35 元，买 6 张打九折，一共多少钱？": _plan(
            "算出船票的总价",
            {"description": "原价", "expr": "35 * 6"},
            {"description": "打折后的价钱", "expr": "{{a}} * 0.9"},
            output="一共 {{b}} 元。",
        ),
        "What do 4 hours on the Heron cost?": _plan(
            "Price 4 hours on the Heron",
            {"ask": "What does one hour on the Heron cost?"},
            {"description": "cost of 4 hours", "expr": "4 * {{a}}"},
            output="4 hours on the Heron cost {{b}}.",
        ),
    }
    return _exchanges(replies)
