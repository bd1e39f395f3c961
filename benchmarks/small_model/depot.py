"""Errands for a freight depot, which is fictional. The tasks and their results are model-written."""

from collections.abc import Callable
from typing import Any

from benchmarks.small_model.clinic import Task, Write, find, judge, same_write

__all__ = ["TASKS", "World", "judge", "same_write"]

FUEL = {("van", "货车"): 35, ("truck", "卡车"): 140, ("forklift",): 12, ("tanker",): TimeoutError("sensor timed out")}
RATES = {
    ("pallet", "托盘"): 40,
    ("crate", "木箱"): 15,
    ("parcel", "包裹"): 6.5,
    ("container",): ConnectionError("tariff server unreachable"),
    ("drum",): LookupError("drums are now listed under barrel"),
    ("barrel",): 22,
}
DISTANCES = {("hamburg", "汉堡"): 290, ("prague", "布拉格"): 350, ("vienna",): 680, ("warsaw",): 570}
SHIPMENTS = {
    ("sh-31",): {"cargo": "crate", "count": 9, "destination": "Prague"},
    ("sh-77",): {"cargo": "pallet", "count": 4, "destination": "Vienna"},
}
STAFF = {("mechanic", "机修工"): "tools@depot.example", ("dispatcher", "调度员"): "desk@depot.example"}


class World:
    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.read_tools: list[Callable[..., Any]] = [
            self.get_fuel_level,
            self.get_shipping_rate,
            self.get_distance,
            self.get_shipment,
            self.lookup_contact,
            self.get_current_time,
        ]
        self.write_tools: list[Callable[..., Any]] = [self.refuel, self.send_message, self.schedule_pickup]

    def get_fuel_level(self, vehicle: str) -> int:
        """Get the litres of fuel in a vehicle's tank."""
        return find(FUEL, vehicle)

    def get_shipping_rate(self, cargo: str) -> float:
        """Get the charge for shipping one piece of a kind of cargo."""
        return find(RATES, cargo)

    def get_distance(self, city: str) -> float:
        """Get the distance from the depot to a city in kilometres."""
        return find(DISTANCES, city)

    def get_shipment(self, shipment_id: str) -> dict:
        """Get a shipment's cargo, count and destination."""
        return find(SHIPMENTS, shipment_id)

    def lookup_contact(self, job: str) -> str:
        """Look up the email address of a member of staff."""
        return find(STAFF, job)

    def get_current_time(self) -> str:
        """Get the current date and time."""
        return "2029-11-02 09:05 (Friday)"

    def refuel(self, vehicle: str, litres: int) -> str:
        """Pump fuel into a vehicle."""
        find(FUEL, vehicle)
        self.writes.append(("refuel", {"vehicle": vehicle, "litres": litres}))
        return "pumped"

    def send_message(self, address: str, text: str) -> str:
        """Send a message.

        Args:
            address: The email address to write to.
            text: The message.
        """
        self.writes.append(("send_message", {"address": address, "text": text}))
        return "sent"

    def schedule_pickup(self, description: str, when: str) -> str:
        """Add a pickup to the diary.

        Args:
            description: What is picked up.
            when: As YYYY-MM-DD HH:MM.
        """
        self.writes.append(("schedule_pickup", {"description": description, "when": when}))
        return "scheduled"


TASKS = [
    Task("single", "How far away is Warsaw?", 570),
    Task("single", "Where is shipment SH-77 headed?", "Vienna"),
    Task("single", "卡车还有多少油？", 140),
    Task("single", "What is 17 * (12 - 4) / 2?", 68),
    Task("chain", "How far is Hamburg in miles?", 180.2),
    Task("chain", "How much does shipment SH-31 cost in all?", 135),
    Task("chain", "How far does shipment SH-77 have to travel?", 680),
    Task("chain", "How much fuel will the truck have after burning 45 litres?", 95),
    Task("chain", "Price 20 pallets with a 5% surcharge.", 840),
    Task("chain", "运8个木箱要多少钱？", 120),
    Task("fanout", "What's the average distance to Hamburg, Prague and Vienna?", 440),
    Task("fanout", "How much cheaper is a parcel than a crate?", 8.5),
    Task("fanout", "What would 2 pallets and 10 parcels come to?", 145),
    Task("fanout", "布拉格比汉堡远多少公里？", 60),
    Task("write", "Put 30 litres in the van.", writes=[("refuel", {"vehicle": "van", "litres": 30})]),
    Task("write", "Fill the van until it has 80 litres.", writes=[("refuel", {"vehicle": "van", "litres": 45})]),
    Task(
        "write",
        "Tell the mechanic how much fuel the forklift has.",
        writes=[("send_message", {"address": "tools@depot.example", "text": "12"})],
    ),
    Task("write", "后天下午3点安排一次家具取件。", writes=[("schedule_pickup", {"when": "2029-11-04 15:00"})]),
    Task("recover", "What do 3 drums cost to ship?", 66),
    Task("missing", "Give the truck some fuel."),
    Task("missing", "Message someone that the gate is broken."),
    Task("missing", "帮我安排一次取件。"),
    Task("broken", "Send the dispatcher the rate for a container."),
]
