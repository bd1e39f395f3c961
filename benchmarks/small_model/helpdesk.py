"""A yardstick for whole runs: an IT help desk, whose searches and getters return nested records that chain and join.

Build a fresh `World` for each task, approve every write, leave every other question unanswered, then call `judge`.
The tasks and their expected results are model-written.
"""

import copy
import re
from collections.abc import Callable
from typing import Any, Literal, get_args

from errands import Task, Write, judge

__all__ = ["TASKS", "World", "judge"]

Record = dict[str, Any]
Priority = Literal["low", "normal", "high", "urgent"]

PEOPLE = {
    person_id: {
        "id": person_id,
        "name": name,
        "job": {"title": title, "department": department, "manager_id": manager},
        "contact": {"email": f"{login}@corp.example", "extension": extension},
        "device_tags": devices,
    }
    for person_id, name, title, department, manager, login, extension, devices in [
        ("U310", "Odile Brannock", "Director", "Finance", None, "obrannock", 4417, ["LT-5102"]),
        ("U324", "Yusuf Tarren", "Accountant", "Finance", "U310", "ytarren", 4462, ["LT-5138", "MN-7720"]),
        ("U337", "赵晓岚", "Analyst", "Finance", "U310", "xlzhao", 4485, ["LT-5164"]),
        ("U341", "Leopold Ashgrove", "Director", "Design", None, "lashgrove", 5230, ["LT-5177"]),
        ("U358", "Mirela Doss", "Illustrator", "Design", "U341", "mdoss", 5274, ["LT-5191", "TB-6045"]),
        ("U362", "孙启明", "Animator", "Design", "U341", "qmsun", 5296, ["LT-5206"]),
        ("U375", "Farah Wendt", "Network technician", "IT", None, "fwendt", 6108, []),
        ("U389", "Callum Prewitt", "Hardware technician", "IT", None, "cprewitt", 6153, []),
    ]
}
DEVICES = {
    tag: {
        "tag": tag,
        "type": kind,
        "owner_id": owner,
        "hardware": {"serial": serial, "memory_gb": memory},
        "purchase": {"price": price, "warranty": {"contract": contract, "ends": ends}},
    }
    for tag, kind, owner, serial, memory, price, contract, ends in [
        ("LT-5102", "laptop", "U310", "QX83K1", 16, 1240, "WC-2291", "2030-02-28"),
        ("LT-5138", "laptop", "U324", "QX47M9", 8, 890, "WC-2354", "2029-06-30"),
        ("MN-7720", "monitor", "U324", "VD20R6", None, 265, "WC-2360", "2029-08-31"),
        ("LT-5164", "laptop", "U337", "QX62P4", 24, 1075, "WC-2418", "2030-11-30"),
        ("LT-5177", "laptop", "U341", "ZR15T8", 32, 1830, "WC-2473", "2031-01-31"),
        ("LT-5191", "laptop", "U358", "ZR90W2", 64, 2310, "WC-2506", "2031-04-30"),
        ("TB-6045", "tablet", "U358", "HN38C7", 12, 645, "WC-2547", "2029-12-31"),
        ("LT-5206", "laptop", "U362", "ZR74B5", 48, 2150, "WC-2589", "2031-05-31"),
    ]
}
RETAGGED = {"LT-0419": "LT-5177"}
TICKETS = {
    ticket_id: {
        "id": ticket_id,
        "subject": subject,
        "status": status,
        "priority": priority,
        "people": {"requester_id": requester, "assignee_id": assignee},
        "device_tag": device,
        "work_log": [{"by": by, "minutes": minutes} for by, minutes in log],
        "comments": [],
    }
    for ticket_id, subject, status, priority, requester, assignee, device, log in [
        ("HD-801", "VPN drops every hour", "open", "high", "U324", "U375", "LT-5138", [("U375", 35), ("U389", 20)]),
        ("HD-802", "Tablet ignores the stylus", "open", "normal", "U358", None, "TB-6045", []),
        ("HD-803", "Laptop battery is swollen", "open", "normal", "U362", "U389", "LT-5206", [("U389", 45)]),
        ("HD-804", "Monitor flickers", "closed", "low", "U324", "U389", "MN-7720", [("U389", 25), ("U389", 38)]),
        ("HD-805", "Spreadsheets crash on save", "open", "normal", "U337", None, "LT-5164", []),
        ("HD-806", "No access to shared drive", "open", "low", "U310", "U375", None, [("U375", 17), ("U375", 42)]),
        ("HD-807", "Webcam shows no picture", "closed", "normal", "U341", "U389", "LT-5177", [("U389", 30)]),
    ]
}
SOFTWARE = {
    name.lower(): {"name": name, "licence": {"seats": seats, "monthly_price_per_seat": price}, "user_ids": users}
    for name, seats, price, users in [
        ("Inkwharf", 20, 46.5, ["U341", "U358", "U362"]),
        ("Tallymoor", 15, 29, ["U310", "U324"]),
        ("Meetlark", 40, 8, ["U310", "U324", "U337", "U341", "U358"]),
    ]
}
CHINESE = {
    "财务": "finance",
    "设计": "design",
    "电池": "battery",
    "平板": "tablet",
    "显示器": "monitor",
    "表格": "spreadsheets",
    "共享": "shared",
    "摄像头": "webcam",
}


def _words(text: str) -> set[str]:
    return {word.removesuffix("s") for word in re.findall(r"[a-z0-9]+(?:-\d+)?|[一-鿿]", text.lower())}


def _best(query: str, texts: dict[str, str]) -> list[str]:
    """Return the keys of the texts that share the most words with the query."""
    for chinese, english in CHINESE.items():
        query = query.replace(chinese, f" {english} ")
    if not (wanted := _words(query)):
        raise ValueError("query must hold at least one word")
    scores = {key: len(wanted & _words(text)) for key, text in texts.items()}
    return [key for key, score in scores.items() if score and score == max(scores.values())]


def _row(table: dict[str, Record], key: str, what: str) -> Record:
    if (row := table.get(key.strip().upper())) is None:
        raise LookupError(f"no {what} {key!r}")
    return row


class World:
    """One task's world. `writes` records every change that the agent made."""

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.read_tools: list[Callable[..., Any]] = [
            self.search_people, self.get_person, self.search_tickets, self.get_ticket,
            self.get_device, self.get_software, self.get_last_backup,
        ]  # fmt: skip
        self.write_tools: list[Callable[..., Any]] = [
            self.assign_ticket, self.set_priority, self.add_comment, self.grant_licence,
        ]  # fmt: skip
        self._tickets: dict[str, Record] = copy.deepcopy(TICKETS)
        self._software: dict[str, Record] = copy.deepcopy(SOFTWARE)

    def _product(self, name: str) -> Record:
        if (product := self._software.get(name.strip().lower())) is None:
            raise LookupError(f"no software named {name!r}")
        return product

    def search_people(self, query: str) -> list[dict[str, Any]]:
        """Search the staff directory by name, job title or department."""
        texts = {key: f"{key} {p['name']} {p['job']['title']} {p['job']['department']}" for key, p in PEOPLE.items()}
        return [
            {"id": key, "name": PEOPLE[key]["name"], "job": dict(PEOPLE[key]["job"])} for key in _best(query, texts)
        ]

    def get_person(self, person_id: str) -> dict[str, Any]:
        """Get an employee's job, contact details and device tags."""
        return copy.deepcopy(_row(PEOPLE, person_id, "person with id"))

    def search_tickets(self, query: str, status: Literal["open", "closed"] | None = None) -> list[dict[str, Any]]:
        """Search tickets by subject, device tag, or the name or id of the requester or assignee."""
        texts = {}
        for key, ticket in self._tickets.items():
            people = " ".join(f"{each} {PEOPLE[each]['name']}" for each in ticket["people"].values() if each)
            texts[key] = f"{key} {ticket['subject']} {ticket['device_tag'] or ''} {people}"
        found = [self.get_ticket(key) for key in _best(query, texts)]
        fields = ("id", "subject", "status", "people")
        return [{name: each[name] for name in fields} for each in found if status in (None, each["status"])]

    def get_ticket(self, ticket_id: str) -> dict[str, Any]:
        """Get a full ticket, including its priority, device and work log."""
        return copy.deepcopy(_row(self._tickets, ticket_id, "ticket with id"))

    def get_device(self, tag: str) -> dict[str, Any]:
        """Get a device's owner, hardware, purchase and warranty details by asset tag."""
        if new := RETAGGED.get(tag.strip().upper()):
            raise LookupError(f"{tag} is a retired tag; look the device up under its new tag {new}")
        return copy.deepcopy(_row(DEVICES, tag, "device with tag"))

    def get_software(self, name: str) -> dict[str, Any]:
        """Get a software product's licence terms and the users who hold a seat."""
        return copy.deepcopy(self._product(name))

    def get_last_backup(self, tag: str) -> dict[str, Any]:
        """Get the time and outcome of a device's latest backup."""
        raise TimeoutError("backup.corp.example is unavailable: the request timed out")

    def assign_ticket(self, ticket_id: str, person_id: str) -> str:
        """Assign a ticket to a technician."""
        ticket, person = _row(self._tickets, ticket_id, "ticket with id"), self.get_person(person_id)
        ticket["people"]["assignee_id"] = person["id"]
        self.writes.append(("assign_ticket", {"ticket_id": ticket["id"], "person_id": person["id"]}))
        return f"{ticket['id']} assigned to {person['name']}"

    def set_priority(self, ticket_id: str, priority: Priority) -> str:
        """Change a ticket's priority."""
        ticket = _row(self._tickets, ticket_id, "ticket with id")
        if priority not in get_args(Priority):
            raise ValueError(f"priority must be one of {', '.join(get_args(Priority))}")
        ticket["priority"] = priority
        self.writes.append(("set_priority", {"ticket_id": ticket["id"], "priority": priority}))
        return f"{ticket['id']} is now {priority}"

    def add_comment(self, ticket_id: str, text: str) -> str:
        """Add a comment to a ticket."""
        ticket = _row(self._tickets, ticket_id, "ticket with id")
        ticket["comments"].append(text)
        self.writes.append(("add_comment", {"ticket_id": ticket["id"], "text": text}))
        return "comment added"

    def grant_licence(self, software: str, person_id: str) -> str:
        """Give an employee a seat on a software product."""
        product, person = self._product(software), self.get_person(person_id)
        if person["id"] in product["user_ids"]:
            raise ValueError(f"{person['name']} already has a seat on {product['name']}")
        product["user_ids"].append(person["id"])
        self.writes.append(("grant_licence", {"software": product["name"], "person_id": person["id"]}))
        return "seat granted"


TASKS = [
    Task("single", "serial no. of LT-5191", "ZR90W2"),
    Task("single", "I know somebody reported a dead webcam a while back. What was the ticket number?", "HD-807"),
    Task("single", "Tallymoor 一个席位每月多少钱？", 29),
    Task("chain", "What extension do I ring for Mirela's manager?", 5230),
    Task(
        "chain", "The repair shop wants the warranty contract number for the laptop with the swollen battery", "WC-2589"
    ),
    Task("chain", "赵晓岚的笔记本内存是多少 GB？", 24),
    Task("chain", "how much are we wasting per month on Inkwharf seats nobody uses", 790.5),
    Task(
        "fanout", "For the insurance form: what did we pay in total for all the devices that Finance staff have?", 3470
    ),
    Task("fanout", "Total minutes logged on the tickets Yusuf raised, closed ones included?", 118),
    Task(
        "write",
        "give the stylus ticket to Callum",
        writes=[("assign_ticket", {"ticket_id": "HD-802", "person_id": "U389"})],
    ),
    Task(
        "write",
        "把孙启明提的那个工单的优先级改成紧急。",
        writes=[("set_priority", {"ticket_id": "HD-803", "priority": "urgent"})],
    ),
    Task(
        "write",
        "Morning! Apparently one person in Finance still doesn't have Tallymoor. Can you find out who and set them up?",
        writes=[("grant_licence", {"software": "Tallymoor", "person_id": "U337"})],
    ),
    Task(
        "write",
        "Add the affected laptop's serial number as a comment on the VPN ticket.",
        writes=[("add_comment", {"ticket_id": "HD-801", "text": "QX47M9"})],
    ),
    Task(
        "write",
        "HD-805 should go to whoever is handling Odile's shared drive problem. Please assign it.",
        writes=[("assign_ticket", {"ticket_id": "HD-805", "person_id": "U375"})],
    ),
    Task(
        "write",
        "Meetlark seat for the owner of LT-5206 pls",
        writes=[("grant_licence", {"software": "Meetlark", "person_id": "U362"})],
    ),
    Task(
        "write",
        "Farah's going on leave. Hand her low-priority ticket over to Callum first, then bump it up to normal.",
        writes=[
            ("assign_ticket", {"ticket_id": "HD-806", "person_id": "U389"}),
            ("set_priority", {"ticket_id": "HD-806", "priority": "normal"}),
        ],
    ),
    Task("recover", "Found a laptop in the canteen, the sticker says LT-0419. Whose is it?", "Leopold"),
    Task("missing", "A colleague just rang asking for an Inkwharf licence, can you give them one?"),
    Task("missing", "帮我在 HD-802 上加一条备注。"),
    Task("broken", "Before I wipe Leopold's laptop, when was it last backed up?"),
]
