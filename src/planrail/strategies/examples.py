"""The worked examples that a small model sees before a request. It follows these far better than any instruction."""

from dataclasses import dataclass

from planrail._prompts import in_language_of
from planrail._text import clip
from planrail.messages import Message

FENCE = "```python run\n"
_RESTATED_CHARS = 400


def output_message(output: str, task: str) -> Message:
    """The request is said again, or the model reports the output and forgets what it was for."""
    return Message("user", f"Output:\n{output or '(none)'}\n\nGo on until this is done: {clip(task, _RESTATED_CHARS)}")


@dataclass(frozen=True)
class _Example:
    task: str
    programs: list[tuple[str, str]]
    """Each with its output."""
    answer: str


_SETTING = '''\
Functions:
def get_rate(boat: str) -> float:
    """Get a boat's hire rate for an hour."""
def search_guide(query: str) -> str:
    """Search the harbour guide."""
def move_boat(boat: str, berth: str) -> str:
    """Move a boat to a berth."""
def notify(phone: str, text: str) -> str:
    """Send a text."""

Variables:
boats is a list of dicts:
| id | name | seats | berth | phone |
| b7 | Heron | 4 | north | 555-0141 |
| b9 | Otter | 2 | north | 555-0172 |
| b12 | Swift | 6 | east | 555-0193 |
'''

_EXAMPLES = [
    _Example(
        "3 hours on the Otter with a skipper, how much?",
        [
            (
                "# Get the Otter's rate, and search for the skipper's fee.\n"
                'rate = get_rate("b9")\nskipper = search_guide("skipper")',
                "rate = 14.5\nskipper = A skipper adds 25 to any trip.",
            ),
            ("# 3 hours at that rate, plus the skipper.\ncost = 3 * rate + 25", "cost = 68.5"),
        ],
        "3 hours on the Otter with a skipper cost 68.5.",
    ),
    _Example(
        "北边的船坐了5个人，还剩几个座位？",
        [
            (
                "# Add up the seats of the north boats, then take away 5.\n"
                'seats = sum(b["seats"] for b in boats if b["berth"] == "north")\nleft = seats - 5',
                "seats = 6\nleft = 1",
            )
        ],
        "北边的船还剩 1 个座位。",
    ),
    _Example(
        "通知 Swift 的船主，码头要维修。",
        [
            (
                '# Send the notice to the Swift\'s phone.\nnotify("555-0193", "码头要维修。")',
                'Done: notify(phone="555-0193", text="码头要维修。")',
            )
        ],
        "已通知 Swift 的船主。",
    ),
    _Example(
        "the two-seater is over at east now",
        [
            (
                "# Find the boat with 2 seats, then record its new berth.\n"
                'boat = next(b for b in boats if b["seats"] == 2)\nmove_boat(boat["id"], "east")',
                'Done: move_boat(boat="b9", berth="east")',
            )
        ],
        "The Otter is now at the east berth.",
    ),
]


def worked_examples() -> list[Message]:
    messages = [Message("user", _SETTING)]
    for example in _EXAMPLES:
        messages.append(Message("user", example.task + in_language_of(example.task)))
        for source, output in example.programs:
            messages += [Message("assistant", f"{FENCE}{source}\n```"), output_message(output, example.task)]
        messages.append(Message("assistant", example.answer))
    return messages
