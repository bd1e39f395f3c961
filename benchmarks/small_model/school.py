"""A yardstick for whole runs: a language school's office, with records, lists and a text search.

Build a fresh `World` for each task, approve every write, leave every other question unanswered, then call `judge`.
The tasks and their expected results are model-written.
"""

import datetime
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal

from errands import Task, Write, judge

__all__ = ["TASKS", "World", "judge"]


@dataclass(frozen=True)
class Student:
    id: str
    name: str
    email: str
    courses: tuple[str, ...]
    balance_due: float


@dataclass(frozen=True)
class Course:
    code: str
    title: str
    teacher_id: str
    weekday: str
    room: str
    fee: int
    capacity: int
    enrolled: int


@dataclass(frozen=True)
class Teacher:
    id: str
    name: str
    email: str
    hourly_rate: float


STUDENTS = [
    Student("S101", "Marta Velik", "m.velik@post.example", ("SPA1",), 0),
    Student("S102", "Idris Fenn", "ifenn@inbox.example", ("SPA1", "JPN1"), 215),
    Student("S103", "陈雨桐", "yutong@post.example", ("ENG4",), 140),
    Student("S104", "Hanna Roake", "roake.h@inbox.example", ("FRE2",), 0),
    Student("S105", "Tomas Quill", "tq@post.example", ("GER3",), 87.5),
    Student("S106", "刘思远", "siyuan@inbox.example", ("ENG4", "FRE2"), 0),
    Student("S107", "Noor Halden", "halden@post.example", ("JPN1",), 36),
    Student("S108", "Hanna Sorel", "hsorel@post.example", ("SPA1",), 0),
]
TEACHERS = [
    Teacher("T1", "Inés Corvalo", "corvalo@school.example", 38),
    Teacher("T2", "Bastien Orlaix", "orlaix@school.example", 41.5),
    Teacher("T3", "Kaori Minabe", "minabe@school.example", 44),
    Teacher("T4", "Greta Aldwin", "aldwin@school.example", 35),
]
COURSES = [
    # code, title, teacher, weekday, room, fee, capacity
    ("SPA1", "Spanish for Beginners", "T1", "Monday", "B12", 260, 16),
    ("SPA3", "Spanish Conversation", "T1", "Thursday", "B14", 295, 10),
    ("FRE2", "Elementary French", "T2", "Tuesday", "A21", 275, 14),
    ("GER3", "Intermediate German", "T4", "Wednesday", "A23", 310, 12),
    ("JPN1", "Japanese for Beginners", "T3", "Thursday", "C31", 345, 15),
    ("ENG4", "Business English", "T4", "Saturday", "C35", 420, 20),
]
HOURS_ATTENDED = {
    "SPA1": {"S101": 18, "S102": 13.5, "S108": 16.5},
    "SPA3": {},
    "FRE2": {"S104": 15, "S106": 19.5},
    "GER3-EVE": {"S105": 22.5},
    "JPN1": {"S102": 12, "S107": 21},
    "ENG4": {"S103": 27, "S106": 24},
}
HANDBOOK = [
    (
        "refund withdraw cancel drop quit 退",
        "Refunds: a student who withdraws before the third lesson gets 80% of the course fee back. After that, none.",
    ),
    (
        "certificate attendance 证书 出勤 结业",
        "Certificates: a student needs 32 hours of attendance in a course. A replacement certificate costs 17.",
    ),
    ("wifi wi-fi password internet wireless 无线 密码", "Wi-Fi: the students' network has the password lingo5824."),
    ("private one-to-one tutor 私教 一对一", "Private lessons: one-to-one tuition costs 58 an hour in any language."),
    ("library borrow loan book 图书 借", "Library: books are lent for 21 days."),
]


class World:
    """One task's world. `writes` records every change that the agent made."""

    def __init__(self) -> None:
        self.writes: list[Write] = []
        self.read_tools: list[Callable[..., Any]] = [
            self.find_students, self.list_courses, self.list_teachers, self.get_attendance,
            self.search_handbook, self.get_exam_score, self.current_date,
        ]  # fmt: skip
        self.write_tools: list[Callable[..., Any]] = [self.enrol_student, self.record_payment, self.send_email]
        self._students = {each.id: each for each in STUDENTS}

    def _student(self, student_id: str) -> Student:
        if (student := self._students.get(student_id.strip().upper())) is None:
            raise LookupError(f"no student has the id {student_id!r}")
        return student

    def _course(self, course_code: str) -> Course:
        for course in self.list_courses():
            if course.code == course_code.strip().upper():
                return course
        raise LookupError(f"no course has the code {course_code!r}")

    def find_students(self, name: str = "") -> list[Student]:
        """Return the students whose name or id contains the text, or all students if it is empty."""
        words = name.lower().split()
        return [s for s in self._students.values() if all(word in f"{s.id} {s.name}".lower() for word in words)]

    def list_courses(self) -> list[Course]:
        """List this term's courses."""
        return [Course(*row, sum(row[0] in s.courses for s in self._students.values())) for row in COURSES]

    def list_teachers(self) -> list[Teacher]:
        """List the teaching staff."""
        return list(TEACHERS)

    def get_attendance(self, course_code: str) -> list[dict[str, Any]]:
        """Get the hours each student has attended so far in a course."""
        code = course_code.strip().upper()
        if code == "GER3":
            raise LookupError("the register of GER3 has moved; call again with course_code 'GER3-EVE'")
        if code not in HOURS_ATTENDED:
            raise LookupError(f"no course has the code {course_code!r}")
        return [{"student_id": student, "hours": hours} for student, hours in HOURS_ATTENDED[code].items()]

    def search_handbook(self, query: str) -> list[str]:
        """Search the school handbook (rules, charges, facilities) by keyword."""
        return [text for keys, text in HANDBOOK if any(key in query.lower() for key in keys.split())]

    def get_exam_score(self, student_id: str) -> int:
        """Fetch a student's latest exam score from the exam board."""
        raise ConnectionError("the exam board's portal is unavailable (503)")

    def current_date(self) -> str:
        """Return the current date and weekday."""
        return "Wednesday 2028-10-11"

    def enrol_student(self, student_id: str, course_code: str) -> str:
        """Add a student to a course and charge its fee to their balance."""
        student, course = self._student(student_id), self._course(course_code)
        if course.code in student.courses:
            raise ValueError(f"{student.id} is already in {course.code}")
        self._students[student.id] = replace(
            student, courses=(*student.courses, course.code), balance_due=student.balance_due + course.fee
        )
        self.writes.append(("enrol_student", {"student_id": student.id, "course_code": course.code}))
        return f"{student.name} is now in {course.code}"

    def record_payment(self, student_id: str, amount: float, method: Literal["cash", "card"], paid_on: str) -> str:
        """Record a student's payment; paid_on is YYYY-MM-DD."""
        student, day = self._student(student_id), datetime.date.fromisoformat(paid_on).isoformat()
        if amount <= 0 or method not in ("cash", "card"):
            raise ValueError("amount must be positive, and method cash or card")
        self._students[student.id] = replace(student, balance_due=student.balance_due - amount)
        self.writes.append(
            ("record_payment", {"student_id": student.id, "amount": amount, "method": method, "paid_on": day})
        )
        return "payment recorded"

    def send_email(self, to: str, subject: str, body: str) -> str:
        """Send an email from the office to one address."""
        if "@" not in to:
            raise ValueError(f"{to!r} is not an email address")
        self.writes.append(("send_email", {"to": to, "subject": subject, "body": body}))
        return "email sent"


TASKS = [
    Task("single", "room for elementary french?", "A21"),
    Task("single", "Tomas Quill is at the desk and wants to know how much he still has to pay", 87.5),
    Task("single", "Hi! A new student keeps asking me for the wifi password and I can never remember it.", "lingo5824"),
    Task("single", "商务英语课的学费是多少？", 420),
    Task("single", "need Kaori's email address", "minabe@school.example"),
    Task("chain", "Who is Noor Halden's teacher?", "Minabe"),
    Task("chain", "total unpaid fees across all students pls", 478.5),
    Task("chain", "How many free seats have we got on Thursdays, all classes together?", 23),
    Task(
        "chain",
        "Someone who paid in full for Japanese is dropping out after just one lesson. How much do we give back?",
        276,
    ),
    Task("chain", "陈雨桐还要再上多少小时的课才能拿到结业证书？", 5),
    Task("fanout", "How many hours has Idris sat in class so far, counting all his courses?", 25.5),
    Task("fanout", "英语班和法语班所有学生的出勤加起来一共多少小时？", 85.5),
    Task(
        "write",
        "Put Marta Velik in Spanish Conversation too",
        writes=[("enrol_student", {"student_id": "S101", "course_code": "SPA3"})],
    ),
    Task(
        "write",
        "S102 paid 90 cash on 9 Oct 2028, log it",
        writes=[("record_payment", {"student_id": "S102", "amount": 90, "method": "cash", "paid_on": "2028-10-09"})],
    ),
    Task(
        "write",
        "Noor came by yesterday and cleared her whole balance by card, and I forgot to enter it. Could you?",
        writes=[("record_payment", {"student_id": "S107", "amount": 36, "method": "card", "paid_on": "2028-10-10"})],
    ),
    Task(
        "write",
        "帮刘思远报一下日语入门班。",
        writes=[("enrol_student", {"student_id": "S106", "course_code": "JPN1"})],
    ),
    Task(
        "write",
        "Email whoever teaches German that the next lesson is in room D40.",
        writes=[("send_email", {"to": "aldwin@school.example", "body": "D40"})],
    ),
    Task(
        "write",
        "Send a polite reminder to the student who owes us the most, with the amount in the message.",
        writes=[("send_email", {"to": "ifenn@inbox.example", "body": "215"})],
    ),
    Task(
        "write",
        "The Hanna who does French would like to add our Wednesday course. Sign her up, please.",
        writes=[("enrol_student", {"student_id": "S104", "course_code": "GER3"})],
    ),
    Task(
        "write",
        "Enrol Tomas in beginners' Spanish, and once that's done email him which room it's in.",
        writes=[
            ("enrol_student", {"student_id": "S105", "course_code": "SPA1"}),
            ("send_email", {"to": "tq@post.example", "body": "B12"}),
        ],
    ),
    Task("recover", "how many hours of German has Tomas attended?", 22.5),
    Task("missing", "Idris paid part of what he owes today, in cash. Put it on his account."),
    Task("missing", "陈雨桐想再加一门课，帮她报上。"),
    Task("broken", "What did Marta get in her exam?"),
]
