"""Errands for a fictional bicycle workshop. The tasks and their results are model-written."""

from collections.abc import Callable
from typing import Any

from benchmarks.small_model.clinic import Task, Write, find, judge, same_write

__all__ = ["TASKS", "World", "judge", "same_write"]

SHELF = {
    ("inner tube", "tube", "内胎"): 58,
    ("chain", "链条"): 13,
    ("brake pad", "pad", "刹车片"): 44,
    ("tyre", "tire", "外胎"): 21,
    ("saddle", "车座"): 6,
    ("cassette", "飞轮"): 9,
    ("battery", "batteries", "电池"): 3,
    ("spoke", "辐条"): OSError("bin scale not responding (errno 110)"),
    ("mudguard", "挡泥板"): LookupError("mudguard: superseded -> fender"),
    ("fender",): 17,
}
PRICES = {
    ("inner tube", "tube", "内胎"): 6.5,
    ("chain", "链条"): 24,
    ("brake pad", "pad", "刹车片"): 11,
    ("tyre", "tire", "外胎"): 38,
    ("saddle", "车座"): 47,
    ("cassette", "飞轮"): 56,
    ("battery", "batteries", "电池"): ConnectionError("e-bike catalogue down for maintenance"),
    ("spoke", "辐条"): 1.2,
    ("mudguard", "挡泥板"): LookupError("mudguard: superseded -> fender"),
    ("fender",): 19.5,
}
MINUTES = {
    ("puncture", "puncture repair", "补胎"): 15,
    ("wheel truing", "truing", "调圈"): 40,
    ("brake bleed", "刹车换油"): 35,
    ("full service", "大保养"): 150,
    ("tune-up", "tune up", "tuneup"): LookupError("tune-up: superseded -> basic service"),
    ("basic service", "小保养"): 75,
}
TICKETS = {
    ("t-208", "208"): {"customer": "Brennan", "repair": "wheel truing", "part": "tyre", "part_qty": 2},
    ("t-341", "341"): {"customer": "Osei", "repair": "brake bleed", "part": "brake pad", "part_qty": 6},
    ("t-455", "455"): {"customer": "Varga", "repair": "full service", "part": "cassette", "part_qty": 1},
}
EMAILS = {
    ("brennan",): "kb77@post.example",
    ("osei",): "ama.rides@inbox.example",
    ("varga",): "lv@velo.example",
    ("zhou", "周", "周先生"): "zhou.m@inbox.example",
}


class World:
    """The workshop, fresh for each task."""

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.read_tools: list[Callable[..., Any]] = [
            self.on_shelf,
            self.part_price,
            self.labour_minutes,
            self.ticket,
            self.customer_email,
            self.now,
        ]
        self.write_tools: list[Callable[..., Any]] = [self.order_parts, self.mail, self.reserve_stand]

    def on_shelf(self, part: str) -> int:
        """Units of a part that we have in stock."""
        return find(SHELF, part)

    def part_price(self, part: str) -> float:
        """Retail price of one unit of a part, fitting not included."""
        return find(PRICES, part)

    def labour_minutes(self, repair: str) -> int:
        """Standard time for a repair (e.g. "puncture"), in minutes."""
        return find(MINUTES, repair)

    def ticket(self, ref: str) -> dict[str, Any]:
        """Repair ticket by ref (e.g. "T-100"). Fields: customer, repair, part, part_qty."""
        return find(TICKETS, ref)

    def customer_email(self, last_name: str) -> str:
        """Email address on file for a customer."""
        return find(EMAILS, last_name)

    def now(self) -> str:
        """Current weekday, date and time in the workshop."""
        return "Tue 13 Apr 2027, 11:10"

    def order_parts(self, part: str, qty: int) -> str:
        """Order qty units of a part from the supplier."""
        find(SHELF, part)
        self.writes.append(("order_parts", {"part": part, "qty": qty}))
        return "ok, on order"

    def mail(self, addr: str, msg: str) -> str:
        """Email msg to addr, which must be an email address."""
        self.writes.append(("mail", {"addr": addr, "msg": msg}))
        return "ok, mailed"

    def reserve_stand(self, job: str, date: str, hhmm: str) -> str:
        """Reserve the repair stand for a job. date is YYYY-MM-DD; hhmm is 24-hour HH:MM."""
        self.writes.append(("reserve_stand", {"job": job, "date": date, "hhmm": hhmm}))
        return "ok, reserved"


TASKS = [
    Task("single", "chains, how many on the shelf", 13),
    Task("single", "Bloke at the counter wants the price of a saddle.", 47),
    Task("single", "How many minutes should I allow for a brake bleed?", 35),
    Task("single", "There's a bike here tagged T-455 and no name. Who's the customer?", "Varga"),
    Task("single", "Dig out Brennan's email address for me, would you?", "kb77@post.example"),
    Task("single", "内胎现在什么价？", 6.5),
    Task("chain", "The cycling club is after 12 inner tubes. What do I charge them?", 78),
    Task("chain", "parts total on T-341?", 66),
    Task("chain", "I'm about to start T-208. How many minutes is that repair meant to take?", 40),
    Task("chain", "Labour's 48 an hour. What does the labour on a full service work out at?", 120),
    Task("chain", "Once the hire fleet has had its 16 brake pads from stock, what are we down to?", 28),
    Task("chain", "I promised a regular 25% off a cassette, so what does she pay?", 42),
    Task("chain", "Need an email address for whoever brought in T-341.", "ama.rides@inbox.example"),
    Task("chain", "店里的外胎要是按零售价全卖掉，能卖多少钱？", 798),
    Task("fanout", "New chain and a new cassette, parts only. How much?", 80),
    Task("fanout", "This afternoon I've got a puncture, a wheel truing and a brake bleed. Total minutes?", 90),
    Task("fanout", "By how many do the inner tubes in stock outnumber the tyres?", 37),
    Task("fanout", "ring up 2 tyres + 3 inner tubes, just tell me the total", 95.5),
    Task("fanout", "Across chains, tyres and brake pads, what is the average number we have in stock?", 26),
    Task("fanout", "换个车座比换根链条贵多少？只算零件钱。", 23),
    Task("write", "Stick an order in for 8 cassettes.", writes=[("order_parts", {"part": "cassette", "qty": 8})]),
    Task(
        "write",
        "I want 30 chains in stock for the spring rush. See what's there and order the difference.",
        writes=[("order_parts", {"part": "chain", "qty": 17})],
    ),
    Task(
        "write",
        "Varga was asking what a tyre costs. Please reply by email with the price.",
        writes=[("mail", {"addr": "lv@velo.example", "msg": "38"})],
    ),
    Task(
        "write",
        "Hold the stand for a tandem overhaul, tomorrow at 2:30 in the afternoon.",
        writes=[("reserve_stand", {"date": "2027-04-14", "hhmm": "14:30"})],
    ),
    Task(
        "write",
        "后天上午九点有辆车来做大保养，把维修架留出来。",
        writes=[("reserve_stand", {"date": "2027-04-15", "hhmm": "09:00"})],
    ),
    Task("recover", "how long do we allow for a tune-up, in minutes", 75),
    Task("recover", "顾客要买两个挡泥板，该收多少钱？", 39),
    Task("missing", "Saddles are running low, get an order in."),
    Task("missing", "Reserve the stand for a wheel truing."),
    Task("missing", "Let the customer know by email that their bike's ready to collect."),
    Task("missing", "刹车片快用完了，进点货吧。"),
    Task("broken", "Building a wheel later. How many spokes have we got?"),
    Task("broken", "Osei wants a quote for a battery, look up the price and mail it over."),
    Task("broken", "两块电池得多少钱？"),
]
