"""However staff are nested in departments, a record or an old value that is shown as certain is the right one."""

import itertools
import random
from dataclasses import dataclass

import pytest

from planrail import Agent, Limits, tool
from planrail.testing import ScriptedModel, call
from tests.core.test_readable_approvals import asked_with

DEPARTMENTS = {"word": ["ENG", "OPS", "LAW"], "code": ["D-1", "D-2", "D-3"], "number": [1, 2, 3]}
EMPLOYEES = {"code": ["E-1", "E-2", "E-3", "E-4"], "number": [1, 2, 3, 4]}


def listed(staff, **more):
    return [{"id": number, **person, **more} for number, person in staff.items()]


def keyed(staff):
    return {str(number): person for number, person in staff.items()}


AT_ONCE = {
    "objects": lambda firm: [{"id": dept, "employees": listed(staff)} for dept, staff in firm.items()],
    "objects of mappings": lambda firm: [{"id": dept, "employees": keyed(staff)} for dept, staff in firm.items()],
    "page": lambda firm: {"page": 1, "items": [{"id": dept, "staff": listed(staff)} for dept, staff in firm.items()]},
    "mapping of lists": lambda firm: {str(dept): listed(staff) for dept, staff in firm.items()},
    "mapping of mappings": lambda firm: {str(dept): keyed(staff) for dept, staff in firm.items()},
    "mapping of objects": lambda firm: {str(dept): {"employees": listed(staff)} for dept, staff in firm.items()},
    "one table": lambda firm: [row for dept, staff in firm.items() for row in listed(staff, dept_id=dept)],
}
ONE_BY_ONE = {
    "argument": lambda dept, staff: listed(staff),
    "argument, mapping": lambda dept, staff: keyed(staff),
    "argument and field": lambda dept, staff: listed(staff, dept_id=dept),
    "argument and object": lambda dept, staff: {"id": dept, "employees": listed(staff)},
}


@dataclass
class Case:
    shape: str
    read: dict
    """The staff of each department that is read."""
    dept: object
    employee: object
    is_parent_first: bool = True
    is_typed: bool = True
    read_by: str = "dept_id"

    @property
    def person(self):
        return self.read.get(self.dept, {}).get(self.employee)

    @property
    def is_plain(self):
        """Two numbers need names that tell them apart, and a table that repeats an id gives no record."""
        if isinstance(self.dept, int) and (isinstance(self.employee, int) or not self.is_parent_first):
            is_named = self.shape in ONE_BY_ONE and self.read_by == "dept_id"
            return bool(self.person) and (is_named or self.shape in ("objects", "argument and object"))
        return bool(self.person) and self.shape != "one table"

    @property
    def reads_as_a_move(self):
        """`set_salary(employee, dept)` for somebody who was never read may be moving a namesake who was.

        Nothing tells the two apart if the department is the record's own field, or if it is new and nothing that was
        read has a name like `dept_id`.
        """
        if self.is_parent_first or self.person:
            return False
        is_a_field = self.shape in ("one table", "argument and field")
        is_nameless = self.shape.startswith("mapping") or (self.shape in ONE_BY_ONE and self.read_by == "unit")
        are_numbers_alike = self.shape == "page" and isinstance(self.dept, int) and isinstance(self.employee, int)
        return is_a_field or (self.dept not in self.read and (is_nameless or are_numbers_alike))

    async def question(self):
        if self.shape in AT_ONCE:
            look = tool(lambda: AT_ONCE[self.shape](self.read), name="look", effect="read")
            reads = [call("look")]
        else:
            schema = {"type": "object", "properties": {self.read_by: {}}, "required": [self.read_by]}
            results = {dept: ONE_BY_ONE[self.shape](dept, staff) for dept, staff in self.read.items()}
            look = tool(lambda **args: results[args[self.read_by]], name="look", effect="read", parameters=schema)
            reads = [call("look", **{self.read_by: dept}) for dept in self.read]
        ids = [("dept_id", self.dept), ("employee_id", self.employee)]
        args = dict(ids if self.is_parent_first else ids[::-1], salary="9999")
        schema = {"type": "object", "properties": {name: {} for name in args}, "required": list(args)}
        write = tool(lambda **_: "ok", name="set_salary", effect="write", parameters=schema)
        agent = Agent(ScriptedModel(reads, call("set_salary", **args)), tools=[look, write], strategy="react")
        typed = f" (employee {self.employee})" if self.is_typed or not self.person else ""
        [question] = (await agent.run(f"Pay them{typed} in {self.dept}, of {list(self.read)}, 9999")).questions
        return question


def cases(shape, seed):
    rng = random.Random(f"{shape} {seed}")
    salaries = (f"{5000 + at}.50" for at in itertools.count())
    for depts, numbers, is_parent_first in itertools.product(DEPARTMENTS.values(), EMPLOYEES.values(), [True, False]):
        read = {
            dept: {number: {"name": f"Person {(pay := next(salaries))}", "salary": pay} for number in numbers[:size]}
            for dept in rng.sample(depts, rng.randint(1, 3))
            for size in [rng.randint(1, 4)]
        }
        read_by = rng.choice(["dept_id", "dept_id", "dept", "unit"])
        known = rng.choice([(dept, number) for dept, staff in read.items() for number in staff])
        for dept, employee in [known, (rng.choice(depts), rng.choice(numbers))]:
            yield Case(shape, read, dept, employee, is_parent_first, rng.random() < 0.5, read_by)


def certain_people(question):
    """By parameter, the people who are shown as certain."""
    targets = question.data.get("targets", [])
    sure = {each["parameter"] for each in targets if each.get("held_as") is None and not each.get("rivals")}
    records = {each["parameter"]: each.get("record") or {} for each in question.data["sources"]}
    return {name: record["name"] for name, record in records.items() if name in sure and "name" in record}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("shape", [*AT_ONCE, *ONE_BY_ONE])
async def test_what_is_shown_as_certain_is_right_and_plain_cases_are_shown(shape, seed):
    for case in cases(shape, seed):
        if case.reads_as_a_move:
            continue
        question = await case.question()
        shown = certain_people(question), question.data.get("old", {})
        right = ({"employee_id": case.person["name"]}, {"salary": case.person["salary"]}) if case.person else ({}, {})
        assert set(shown[0].values()) <= set(right[0].values()), f"{case}\n{question.text}"
        assert shown[1] in (right[1], {}), f"{case}\n{question.text}"
        assert shown == right or not case.is_plain, f"{case}\n{question.text}"


def firm_of(depts, numbers):
    return {dept: {at: {"name": f"P{dept}x{at}", "salary": f"5{dept}{at}.10"} for at in numbers} for dept in depts}


@pytest.mark.parametrize("shape", ["objects", "page", "mapping of mappings", "argument"])
async def test_departments_and_employees_with_the_same_numbers_are_not_mixed(shape):
    question = await Case(shape, firm_of([1, 2, 3], [1, 2, 3]), dept=2, employee=1).question()
    assert "could be" not in question.text
    assert question.text.count("P2x1") == question.text.count(" P") == 1


@pytest.mark.parametrize("shape", ["objects", "objects of mappings"])
async def test_a_batch_and_its_undo_show_each_employee_without_the_others(shape):
    firm = firm_of(range(1, 16), [1, 2])
    look = tool(lambda: AT_ONCE[shape](firm), name="look", effect="read")
    write = tool(lambda dept_id, employee_id, salary: "ok", name="set_salary", effect="write", undo=lambda call: None)
    program = '```python run\nfor dept in look():\n    set_salary(dept["id"], 2, "9999")\nanswer("Done.")\n```'
    agent = Agent(ScriptedModel(program), tools=[look, write], strategy="program", limits=Limits(tool_calls=None))
    asked = []
    result = await agent.run("Pay each employee 2 9999", ask=lambda question: asked.append(question) or True)
    [approval], [undo] = asked, (await agent.undo(result.id)).questions
    for question in (approval, undo):
        assert all(f"P{dept}x2" in question.text for dept in firm) and "x1" not in question.text
    olds = [{"salary": staff[2]["salary"]} for staff in firm.values()]
    assert [each["old"] for each in approval.data["calls"]] == olds
    # The undo has no record of the first two departments, and so claims no old value in them.
    assert [each.get("old") for each in undo.data["calls"][::-1]] == [None, None, *olds[2:]]


@pytest.mark.parametrize("ids", [*itertools.product([1, 2], repeat=3), (3, 1, 1), (1, 3, 1), (1, 2, 3)])
async def test_three_levels_that_are_all_numbered_from_one(ids):
    firms = {firm: firm_of([f"{firm}1", f"{firm}2"], [1, 2]) for firm in (1, 2)}
    result = [
        {"id": firm, "depts": [{"id": int(dept[1]), "employees": listed(staff)} for dept, staff in depts.items()]}
        for firm, depts in firms.items()
    ]
    args = dict(zip(["firm_id", "dept_id", "employee_id"], ids, strict=True))
    question = await asked_with({"look": result}, f"Pay {ids} 9999", **args, salary="9999")
    if 3 in ids:
        assert not certain_people(question) and "old" not in question.data
    else:
        assert certain_people(question) == {"employee_id": "P{}{}x{}".format(*ids)}
        assert question.data["old"] == {"salary": "5{}{}{}.10".format(*ids)}
        assert "could be" not in question.text


ORDER = {"id": "O-1", "status": "open", "lines": [{"line": 1, "status": "packed"}, {"line": 2, "status": "picked"}]}
ACCOUNTS = {"total": 9, "items": [{"id": 1, "name": "Cash"}, {"id": 2, "name": "Savings"}]}


@pytest.mark.parametrize(
    ("result", "args", "old"),
    [
        ([ORDER], {"order": "O-1"}, {"status": "open"}),
        ([ORDER], {"order": "O-1", "line": 2}, {"status": "picked"}),
        ([ORDER], {"order": "O-1", "line": 9}, None),
        ({"OPS": {"wei": {"name": "Wei", "status": "away"}}}, {"dept": "OPS", "who": "dee"}, None),
        ([{"id": "O-1", "a": {"status": "x", "n": 1}, "b": {"status": "y", "n": 1}}], {"order": "O-1"}, None),
        (
            [{"id": "O-1", "post": {"by": "air", "status": "x"}}],
            {"id": "O-1", "by": "sea"},
            {"by": "air", "status": "x"},
        ),
        (
            [{"dept_id": "ENG", "id": "E-2", "status": "x"}, {"dept_id": "OPS", "id": "E-1", "status": "y"}],
            {"dept_id": "OPS", "employee_id": "E-2"},
            None,
        ),
    ],
)
async def test_an_old_value_belongs_to_the_thing_that_is_changed(result, args, old):
    question = await asked_with({"look": result}, f"Mark {args} as sent", **args, status="sent")
    assert question.data.get("old") == old


@pytest.mark.parametrize(
    ("result", "args"),
    [(ACCOUNTS, {"ref": 1, "quantity": 2}), ({"OPS": ACCOUNTS["items"]}, {"dept": "OPS", "account_id": 1, "level": 2})],
)
async def test_a_quantity_neither_gets_a_record_nor_casts_doubt_on_one(result, args):
    question = await asked_with({"look": result}, "Make it 2 for Cash", **args)
    assert list(certain_people(question).values()) == ["Cash"] and "Savings" not in question.text
