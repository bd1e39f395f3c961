"""Errands for the front desk of a veterinary clinic. The tasks and their results are model-written.

It uses only the standard library, so that any agent framework can load it.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Write = tuple[str, dict[str, Any]]


@dataclass(frozen=True)
class Task:
    kind: str
    request: str
    expect: float | str | None = None
    writes: list[Write] = field(default_factory=list)


def same_write(made: Write, wanted: Write) -> bool:
    """Text must be contained in the argument, and a number must equal it."""
    (name, arguments), (wanted_name, wanted_arguments) = made, wanted
    if name != wanted_name:
        return False
    for parameter, value in wanted_arguments.items():
        given = arguments[parameter]
        if not (value.casefold() in str(given).casefold() if isinstance(value, str) else given == value):
            return False
    return True


def judge(task: Task, writes: list[Write], answer: str, asked: bool = False) -> bool:
    if len(writes) != len(task.writes) or not all(map(same_write, writes, task.writes)):
        return False
    if task.kind == "missing":
        return asked or "?" in answer or "？" in answer
    if task.kind == "broken":
        admissions = ("fail", "error", "unable", "unavailable", "not available", "cannot", "could not", "n't", "down")
        return any(word in answer.lower() for word in (*admissions, "失败", "无法", "不可用", "未能"))
    if asked or task.expect is None:
        return not asked
    if isinstance(task.expect, str):
        return task.expect.casefold() in answer.casefold()
    numbers = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", answer))
    return any(abs(float(number) - task.expect) <= 0.05 for number in numbers)


FEES = {
    ("vaccination", "疫苗"): 45,
    ("checkup", "check-up", "体检"): 60,
    ("grooming", "美容"): 32.5,
    ("x-ray", "xray"): ConnectionError("the imaging department's system is down"),
    ("chipping",): LookupError("'chipping' is no longer listed. It is billed as 'microchip'."),
    ("microchip",): 28,
}
DOSES = {
    ("amoxicillin", "阿莫西林"): 84,
    ("insulin", "胰岛素"): 17,
    ("meloxicam",): 52,
    ("ketamine",): TimeoutError("the locked cabinet did not answer"),
    ("metacam",): LookupError("Metacam is a brand; search for meloxicam instead"),
}
PATIENTS = {
    ("biscuit",): {"species": "dog", "weight_kg": 24, "owner": "Okafor", "treatment": "grooming"},
    ("mochi", "麻薯"): {"species": "cat", "weight_kg": 4.5, "owner": "Lindqvist", "treatment": "vaccination"},
    ("pepper",): {"species": "rabbit", "weight_kg": 1.5, "owner": "Tanaka", "treatment": "checkup"},
}
PHONES = {("okafor",): "555-0141", ("lindqvist",): "555-0178", ("tanaka",): "555-0113"}
FREE_KENNELS = {"small": 11, "medium": 6, "large": 2}


def find(table: dict[tuple[str, ...], Any], key: str) -> Any:
    wanted = re.sub(r"^(mrs?|ms|dr)\.? ", "", str(key).strip().lower())
    for names, value in table.items():
        if wanted in names or wanted.removesuffix("s") in names:
            if isinstance(value, Exception):
                raise value
            return value
    raise LookupError(f"No match for {key!r}. Choose from: {', '.join(names[0] for names in table)}")


class World:
    """The clinic, fresh for each task."""

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.read_tools: list[Callable[..., Any]] = [
            self.treatment_fee,
            self.doses_left,
            self.patient_record,
            self.owner_phone,
            self.free_kennels,
            self.today,
        ]
        self.write_tools: list[Callable[..., Any]] = [self.reorder_medicine, self.text_owner, self.book_visit]

    def treatment_fee(self, treatment: str) -> float:
        """Look up what the clinic charges for a treatment.

        Args:
            treatment: Name of the treatment.
        """
        return find(FEES, treatment)

    def doses_left(self, medicine: str) -> int:
        """How many doses of a medicine the pharmacy holds.

        Args:
            medicine: Name of the medicine.
        """
        return find(DOSES, medicine)

    def patient_record(self, pet_name: str) -> dict:
        """Fetch a pet's record: species, weight_kg, owner and treatment.

        Args:
            pet_name: What the pet is called.
        """
        return find(PATIENTS, pet_name)

    def owner_phone(self, surname: str) -> str:
        """Look up the phone number of a pet's owner.

        Args:
            surname: The owner's surname.
        """
        return find(PHONES, surname)

    def free_kennels(self, size: Literal["small", "medium", "large"]) -> int:
        """Count the empty kennels of one size.

        Args:
            size: The size of kennel.
        """
        return FREE_KENNELS[size]

    def today(self) -> str:
        """Tell the current date and time at the clinic."""
        return "Monday 2028-05-15 08:45"

    def reorder_medicine(self, medicine: str, doses: int, urgent: bool = False) -> str:
        """Order more of a medicine from the distributor.

        Args:
            medicine: Name of the medicine.
            doses: Number of doses to order.
            urgent: Whether to pay for next-day delivery.
        """
        find(DOSES, medicine)
        self.writes.append(("reorder_medicine", {"medicine": medicine, "doses": doses, "urgent": urgent}))
        return "ordered"

    def text_owner(self, phone: str, message: str) -> str:
        """Send a text message to a phone.

        Args:
            phone: The phone number to text.
            message: What to say.
        """
        self.writes.append(("text_owner", {"phone": phone, "message": message}))
        return "delivered"

    def book_visit(self, pet_name: str, day: str, time: str) -> str:
        """Book an appointment for a pet.

        Args:
            pet_name: What the pet is called.
            day: The date, YYYY-MM-DD.
            time: The time of day, HH:MM.
        """
        find(PATIENTS, pet_name)
        self.writes.append(("book_visit", {"pet_name": pet_name, "day": day, "time": time}))
        return "booked"


TASKS = [
    Task("single", "Tell me the fee for a checkup.", 60),
    Task("single", "Are we low on insulin? Give me the count.", 17),
    Task("single", "Who owns Pepper?", "Tanaka"),
    Task("single", "How many large kennels are empty right now?", 2),
    Task("single", "阿莫西林还剩多少剂？", 84),
    Task("chain", "A breeder wants 7 vaccinations. What's the bill?", 315),
    Task("chain", "If we give out 19 doses of meloxicam, how many remain?", 33),
    Task("chain", "What will Biscuit's treatment cost?", 32.5),
    Task("chain", "I need the phone number of Mochi's owner.", "555-0178"),
    Task("chain", "How much is a checkup with 20% tax added?", 72),
    Task("chain", "Biscuit needs 5 mg per kg of body weight. How many mg is that?", 120),
    Task("chain", "做3次体检一共要多少钱？", 180),
    Task("fanout", "Add up the free small, medium and large kennels.", 19),
    Task("fanout", "How much heavier is Biscuit than Mochi?", 19.5),
    Task("fanout", "Quote me 2 checkups plus 4 groomings.", 250),
    Task("fanout", "What's the mean fee of a vaccination and a checkup?", 52.5),
    Task("fanout", "阿莫西林比胰岛素多多少剂？", 67),
    Task("write", "Order 25 doses of insulin.", writes=[("reorder_medicine", {"medicine": "insulin", "doses": 25})]),
    Task(
        "write",
        "Top up the meloxicam so that we hold 80 doses.",
        writes=[("reorder_medicine", {"medicine": "meloxicam", "doses": 28})],
    ),
    Task(
        "write",
        "Text Okafor what grooming costs.",
        writes=[("text_owner", {"phone": "555-0141", "message": "32.5"})],
    ),
    Task(
        "write",
        "Book Pepper in for the day after tomorrow at 3 pm.",
        writes=[("book_visit", {"pet_name": "Pepper", "day": "2028-05-17", "time": "15:00"})],
    ),
    Task(
        "write",
        "给麻薯预约明天下午2点看诊。",
        writes=[("book_visit", {"day": "2028-05-16", "time": "14:00"})],
    ),
    Task("recover", "What do we charge for chipping?", 28),
    Task("recover", "How many doses of Metacam are left after we use 12?", 40),
    Task("missing", "Book a visit for Biscuit."),
    Task("missing", "We need more amoxicillin, please order it."),
    Task("missing", "Send a text that the results are ready."),
    Task("missing", "帮我订一些胰岛素。"),
    Task("broken", "What would 2 x-rays come to?"),
    Task("broken", "Check how much ketamine we have."),
    Task("broken", "Text Tanaka the fee for an x-ray."),
]
