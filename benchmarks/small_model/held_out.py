"""Errands for a fictional pottery studio. The tasks and their results are model-written."""

from collections.abc import Callable
from typing import Any

from benchmarks.small_model.clinic import Task, Write, find, judge, same_write

__all__ = ["TASKS", "World", "judge", "same_write"]

STORE = {("stoneware", "炻泥"): 186, ("porcelain", "瓷泥"): 73, ("terracotta", "红陶泥"): 118, ("raku",): 41}
COSTS = {
    ("stoneware", "炻泥"): 4,
    ("porcelain", "瓷泥"): 9.5,
    ("terracotta", "红陶泥"): 3,
    ("raku",): ConnectionError("the catalogue server is down"),
    ("kaolin",): LookupError("kaolin has a new name in the catalogue: snowbody"),
    ("snowbody",): 13,
}
KILNS = {
    ("dragon", "dragon kiln", "青龙", "青龙窑"): 1180,
    ("phoenix", "phoenix kiln", "凤凰", "凤凰窑"): 945,
    ("badger", "badger kiln"): 620,
    ("heron", "heron kiln"): 310,
    ("otter", "otter kiln", "水獭", "水獭窑"): TimeoutError("the probe service is down and gave no reading"),
}
COMMISSIONS = {
    ("cm-508",): {"customer": "Ingrid Solheim", "clay": "porcelain", "kilos": 16, "kiln": "Phoenix"},
    ("cm-263",): {"customer": "Tunde Akande", "clay": "terracotta", "kilos": 27, "kiln": "Badger"},
}
PEOPLE = {
    ("apprentice", "学徒"): "wheel@studio.example",
    ("owner", "老板"): "office@studio.example",
    ("technician", "技师"): "repairs@kilncare.example",
}


class World:
    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.read_tools: list[Callable[..., Any]] = [
            self.weigh_clay,
            self.cost_per_kilo,
            self.read_kiln,
            self.open_commission,
            self.address_of,
            self.studio_clock,
        ]
        self.write_tools: list[Callable[..., Any]] = [self.order_clay, self.mail_note, self.book_class]

    def weigh_clay(self, clay: str) -> int:
        """Tell how many kilos of a named clay are in the storeroom."""
        return find(STORE, clay)

    def cost_per_kilo(self, clay: str) -> float:
        """Tell what a kilo of a named clay costs."""
        return find(COSTS, clay)

    def read_kiln(self, name: str) -> int:
        """Read the heat inside a named kiln, in degrees Celsius."""
        return find(KILNS, name)

    def open_commission(self, code: str) -> dict[str, Any]:
        """Fetch a commission by its code. Its fields are customer, clay, kilos and kiln."""
        return find(COMMISSIONS, code)

    def address_of(self, position: str) -> str:
        """Give the email address of the person who holds a position at the studio."""
        return find(PEOPLE, position)

    def studio_clock(self) -> str:
        """Tell today's date, the time and the weekday."""
        return "2028-06-14 11:35 (Wednesday)"

    def order_clay(self, clay: str, kilos: int) -> str:
        """Order clay for the storeroom.

        Args:
            clay: Which clay.
            kilos: The weight to order.
        """
        find(STORE, clay)
        self.writes.append(("order_clay", {"clay": clay, "kilos": kilos}))
        return "ordered"

    def mail_note(self, email: str, note: str) -> str:
        """Mail someone a short note.

        Args:
            email: The email address that it goes to.
            note: What it says.
        """
        self.writes.append(("mail_note", {"email": email, "note": note}))
        return "mailed"

    def book_class(self, topic: str, begins: str) -> str:
        """Add a class to the studio's timetable.

        Args:
            topic: What the class teaches.
            begins: Its date and time, written YYYY-MM-DD HH:MM.
        """
        self.writes.append(("book_class", {"topic": topic, "begins": begins.replace("T", " ")}))
        return "booked"


TASKS = [
    Task("single", "Work out (46 - 19) * 4 + 7.", 115),
    Task("single", "Tell me the weight of the terracotta in the storeroom.", 118),
    Task("single", "I need the per-kilo price of porcelain.", 9.5),
    Task("single", "What is the Heron kiln reading right now?", 310),
    Task("single", "Who is the customer on commission CM-263?", "Akande"),
    Task("single", "库房里现在有多少公斤瓷泥？", 73),
    Task("chain", "See how much stoneware there is, and then price 35 kilos of it for me.", 140),
    Task("chain", "Give me the Badger kiln's reading in Fahrenheit.", 1148),
    Task("chain", "For the insurance, put a value on all the terracotta in the storeroom.", 354),
    Task("chain", "今晚上课要用掉28公斤红陶泥，用完还剩多少？", 90),
    Task("chain", "How much does the clay for commission CM-508 come to?", 152),
    Task("chain", "Find the heat of the kiln that commission CM-508 is assigned to.", 945),
    Task("chain", "Quote me 24 kilos of porcelain with a 25% markup added.", 285),
    Task("chain", "凤凰窑要烧到1260度，现在还差多少度？", 315),
    Task("fanout", "Read the Dragon, Phoenix and Badger kilns and give me the mean.", 915),
    Task("fanout", "Add up the kilos of stoneware, porcelain and raku in the storeroom.", 300),
    Task("fanout", "By how many degrees does the Phoenix kiln exceed the Heron kiln?", 635),
    Task("fanout", "A student takes 6 kilos of porcelain and 11 kilos of stoneware. What's the bill?", 101),
    Task("fanout", "Per kilo, what do I save by using terracotta instead of porcelain?", 6.5),
    Task("fanout", "库房里的红陶泥和瓷泥加起来一共多少公斤？", 191),
    Task(
        "write",
        "Place an order for 55 kilos of terracotta.",
        writes=[("order_clay", {"clay": "terracotta", "kilos": 55})],
    ),
    Task(
        "write",
        "We should have 120 kilos of porcelain in the storeroom. Order whatever we're short.",
        writes=[("order_clay", {"clay": "porcelain", "kilos": 47})],
    ),
    Task(
        "write",
        "Mail the technician a note with the Phoenix kiln's current reading.",
        writes=[("mail_note", {"email": "repairs@kilncare.example", "note": "945"})],
    ),
    Task(
        "write",
        "Book a glazing class that begins at 18:30 tomorrow.",
        writes=[("book_class", {"topic": "glaz", "begins": "2028-06-15 18:30"})],
    ),
    Task("write", "后天下午两点加一节拉坯课。", writes=[("book_class", {"begins": "2028-06-16 14:00"})]),
    Task("recover", "Look up the price of a kilo of kaolin.", 13),
    Task("recover", "A customer wants 7 kilos of kaolin. How much is that?", 91),
    Task("missing", "Get a teapot class onto the timetable."),
    Task("missing", "We need stoneware, so please order some."),
    Task("missing", "Mail a note to say the mugs are ready for collection."),
    Task("missing", "帮我订一些红陶泥吧。"),
    Task("broken", "Price up 12 kilos of raku for me."),
    Task("broken", "Let the owner know by mail what the Otter kiln reads."),
    Task("broken", "How hot has the Otter kiln got?"),
]
