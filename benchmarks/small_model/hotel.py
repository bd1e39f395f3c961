"""Errands for the front desk of a fictional hotel. The tasks and their results are model-written."""

from collections.abc import Callable
from typing import Any

from benchmarks.small_model.clinic import Task, Write, find, judge, same_write

__all__ = ["TASKS", "World", "judge", "same_write"]

RATES = {
    ("single", "single room", "单人间", "单人房"): 78,
    ("double", "double room", "大床房"): 115,
    ("twin", "twin room", "双床房"): 104,
    ("suite", "套房"): 245,
    ("penthouse",): ConnectionError("503 Service Unavailable: the rate engine is not responding"),
    ("deluxe", "deluxe room"): LookupError("Room type 'deluxe' has been rebranded. Use 'premier'."),
    ("premier", "premier room"): 162,
}
VACANCIES = {
    ("single", "single room", "单人间", "单人房"): 9,
    ("double", "double room", "大床房"): 23,
    ("twin", "twin room", "双床房"): 16,
    ("suite", "套房"): 4,
    ("penthouse",): 1,
    ("premier", "premier room"): 7,
}
EXTRAS = {
    ("breakfast", "早餐"): 16.5,
    ("parking", "停车"): 21,
    ("late checkout", "late check-out", "延迟退房"): 35,
    ("spa", "spa pass", "spa passes", "水疗"): TimeoutError("504 Gateway Timeout: the spa's till cannot be reached"),
    ("shuttle", "shuttle ticket", "班车"): LookupError("Extra 'shuttle' has been rebranded. Use 'airport transfer'."),
    ("airport transfer",): 27,
}
LINEN = {
    ("towel", "毛巾"): 186,
    ("sheet", "床单"): 142,
    ("pillowcase", "枕套"): 95,
    ("bathrobe", "robe", "浴袍"): 31,
    ("duvet", "被子"): ConnectionError("503 Service Unavailable: the bedding store's scanner is disconnected"),
}
RESERVATIONS = {
    ("r5821",): {"guest": "Halvorsen", "room_type": "twin", "nights": 3},
    ("r6304",): {"guest": "Adeyemi", "room_type": "suite", "nights": 5},
    ("r7719",): {"guest": "Marchetti", "room_type": "single", "nights": 11},
}
EXTENSIONS = {
    ("housekeeping", "客房部"): "4410",
    ("kitchen", "厨房"): "4725",
    ("concierge", "礼宾部"): "4038",
}


class World:
    """The hotel, fresh for each task."""

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.read_tools: list[Callable[..., Any]] = [
            self.get_nightly_rate,
            self.get_vacancies,
            self.get_extra_price,
            self.get_linen_count,
            self.get_reservation,
            self.get_extension,
            self.get_local_time,
        ]
        self.write_tools: list[Callable[..., Any]] = [self.request_linen, self.page_extension, self.set_wake_up_call]

    def get_nightly_rate(self, room_type: str) -> float:
        """Return the price of one room for one night.

        Args:
            room_type: The type of room, such as single or suite.
        """
        return find(RATES, room_type)

    def get_vacancies(self, room_type: str) -> int:
        """Return how many rooms of a type are vacant tonight.

        Args:
            room_type: The type of room, such as single or suite.
        """
        return find(VACANCIES, room_type)

    def get_extra_price(self, extra: str) -> float:
        """Return the unit price of something that guests can add to a stay.

        Args:
            extra: The add-on, such as breakfast or parking.
        """
        return find(EXTRAS, extra)

    def get_linen_count(self, article: str) -> int:
        """Return how many clean pieces of an article are in the linen room.

        Args:
            article: The article, such as towel or duvet.
        """
        return find(LINEN, article)

    def get_reservation(self, confirmation_code: str) -> dict[str, Any]:
        """Return a reservation, with the keys guest, room_type and nights.

        Args:
            confirmation_code: The letter R and four digits.
        """
        return find(RESERVATIONS, confirmation_code)

    def get_extension(self, department: str) -> str:
        """Return a department's phone extension.

        Args:
            department: The name of the department.
        """
        return find(EXTENSIONS, department)

    def get_local_time(self) -> str:
        """Return the date and time at the hotel."""
        return "2030-08-21T19:35:00 Wed"

    def request_linen(self, article: str, pieces: int) -> str:
        """Have the laundry deliver clean linen.

        Args:
            article: The article to deliver.
            pieces: How many to deliver.
        """
        find(LINEN, article)
        self.writes.append(("request_linen", {"article": article, "pieces": pieces}))
        return "request accepted"

    def page_extension(self, extension: str, note: str) -> str:
        """Send a short note to a department's handset.

        Args:
            extension: The department's four-digit extension.
            note: The text to show.
        """
        self.writes.append(("page_extension", {"extension": extension, "note": note}))
        return "paged"

    def set_wake_up_call(self, room_number: int, ring_at: str) -> str:
        """Set a wake-up call for a room.

        Args:
            room_number: The room to ring.
            ring_at: Date and time, YYYY-MM-DD HH:MM.
        """
        self.writes.append(("set_wake_up_call", {"room_number": room_number, "ring_at": ring_at.replace("T", " ")}))
        return "call set"


TASKS = [
    Task("single", "Walk-in at the desk wants a double. Nightly rate?", 115),
    Task("single", "how many twins still vacant tonight", 16),
    Task("single", "Whose name is R6304 under?", "Adeyemi"),
    Task("single", "I've forgotten the kitchen's extension again, could you look it up?", "4725"),
    Task("single", "Quick sum for the cash drawer: 6 * 50 + 13 * 20", 560),
    Task("single", "客人问早餐多少钱一份。", 16.5),
    Task("chain", "A lady on the phone would like a suite for 3 nights. What shall I quote her?", 735),
    Task("chain", "Halvorsen is checking out, code R5821. Room charge for the whole stay please.", 312),
    Task("chain", "A coach party is about to take 17 of the vacant doubles. How many does that leave us to sell?", 6),
    Task("chain", "R7719 wants to know the per-night rate of the room type they booked.", 78),
    Task("chain", "corporate guests get 15% off, so what's one night in a twin for them", 88.4),
    Task("chain", "At 3 towels a room, how many rooms can we make up with the clean towels we've got?", 62),
    Task("chain", "Two friends are splitting one night in a double evenly. What does each of them pay?", 57.5),
    Task("chain", "有位客人想住单人间，连住六晚，房费一共多少？", 468),
    Task("fanout", "For the night report I need one number: vacant singles, doubles and twins combined.", 48),
    Task("fanout", "Guest is thinking of moving from a double up to a suite. How much extra per night?", 130),
    Task("fanout", "Total for one night in a single, with one breakfast and one day's parking?", 115.5),
    Task("fanout", "The owner asked for the average of our single, double and twin rates.", 99),
    Task("fanout", "R5821 and R7719 go on one invoice. How many nights is that altogether?", 14),
    Task("fanout", "布草间里干净的床单和枕套加起来有多少件？", 237),
    Task(
        "write",
        "Get the laundry to bring up 45 pillowcases, thanks.",
        writes=[("request_linen", {"article": "pillowcase", "pieces": 45})],
    ),
    Task(
        "write",
        "We're supposed to have 50 clean bathrobes. Request however many we're short.",
        writes=[("request_linen", {"article": "robe", "pieces": 19})],
    ),
    Task(
        "write",
        "Housekeeping wants to know how many doubles are vacant tonight. Page them the number.",
        writes=[("page_extension", {"extension": "4410", "note": "23"})],
    ),
    Task(
        "write",
        "room 308 has an early flight, wake-up call tomorrow 5:45am",
        writes=[("set_wake_up_call", {"room_number": 308, "ring_at": "2030-08-22 05:45"})],
    ),
    Task(
        "write",
        "512房的客人要明早七点半叫醒，帮忙设一下。",
        writes=[("set_wake_up_call", {"room_number": 512, "ring_at": "2030-08-22 07:30"})],
    ),
    Task("recover", "A returning guest is asking about the deluxe room. How much is it a night these days?", 162),
    Task("recover", "一家三口要坐班车，三个人一共收多少钱？", 81),
    Task("missing", "Room 214 would like a wake-up call."),
    Task("missing", "Can you have the laundry send over extra sheets?"),
    Task("missing", "page the concierge with a note from me"),
    Task("missing", "有位客人明早六点要叫醒，给设一个。"),
    Task("broken", "Honeymoon couple, 2 nights in the penthouse. What's the damage?"),
    Task("broken", "Find out what the spa costs and page the price to the concierge."),
    Task("broken", "看一下干净的被子还剩几条。"),
]
