"""A run becomes a routine only if the routine does again what the run did, and holds nothing of it."""

import asyncio
import codecs
import sys
from dataclasses import replace
from subprocess import PIPE

import pytest

from planrail import PlanrailError, Reject
from planrail.errors import UsageError
from planrail.testing import ScriptedModel, call
from tests.routines.office import ARCHIVE, REMIND, fenced, program, yes

TASK = "Acme has settled up, so clear away what they have paid"
PROGRAM = 'paid = [each for each in list_invoices("Acme") if each["paid"]]\nfor each in paid:\n    archive(each["id"])'
STEPS = [{"id": "all", "tool": "list_invoices", "args": {"customer": "Acme"}}]
STEPS += [{"id": f"s{n}", "tool": "archive", "args": {"invoice_id": f"{{{{all[{n}].id}}}}"}} for n in (0, 2)]
WAYS = {
    "program": [program(PROGRAM + '\nanswer("Archived.")')],
    "plan": [{"steps": STEPS, "output": "Archived."}],
    "react": [
        call("list_invoices", customer="Acme"),
        [call("archive", invoice_id="INV-103"), call("archive", invoice_id="INV-101")],
        "Archived.",
    ],
}


async def learn(office, *versions, routines=None, way="program", task=TASK):
    agent = office.agent(routines, *(WAYS[way] if isinstance(way, str) else way), *map(fenced, versions))
    result = await agent.run(task, ask=yes)
    assert result.status == "completed"
    done = (list(office.writes), office.reads)
    try:
        return await agent.learn(result.id), agent
    finally:
        assert (office.writes, office.reads) == done


@pytest.mark.parametrize("way", WAYS)
async def test_a_run_of_any_strategy_becomes_a_routine_that_is_not_saved_unasked(office, tmp_path, way):
    routine, _ = await learn(office, ARCHIVE, routines=tmp_path, way=way)
    assert (routine.name, routine.source, routine.writes, routine.unreached) == (
        "archive_paid_invoices",
        ARCHIVE,
        2,
        (),
    )
    assert not list(tmp_path.glob("*.py"))


@pytest.mark.parametrize(
    ("old", "new", "heard"),
    [
        (' if each["paid"]', "", 'the write archive(invoice_id="INV-102"), which the run did not make'),
        ("in paid:", "in paid[:1]:", 'does not make these writes of the run: archive(invoice_id="INV-103")'),
        ("in paid:", "in paid + paid:", "which the run did not make"),
        ('each["paid"]', 'each["id"] != "INV-102"', '"INV-102", which belongs to this run'),
        ('each["paid"]', 'each["paid"] and each["due"] < "2031-03-04"', "a date of this run"),
        ('each["paid"]', 'each["paid"] and date.today() >= date(2031, 3, 4)', "a date of this run"),
        ("list_invoices(customer)", 'list_invoices("Acme")', "the value of a parameter"),
        ("Archived {len(paid)}", "Archived Acme's {len(paid)}", "the value of a parameter"),
        ('each["paid"]', 'each["paid"] and date(year=2031, month=3, day=4)', "a date of this run"),
        ("list_invoices(customer)", "list_invoices(customer.upper())", "no recorded result"),
        ('each["paid"]', 'each["settled"]', "KeyError"),
        ("archive(each", "remove(each", "no tool has that name"),
        ("    Examples:\n", "", "Examples:"),
    ],
)
async def test_what_fails_the_check_goes_back_to_the_model(office, old, new, heard):
    routine, agent = await learn(office, ARCHIVE.replace(old, new), ARCHIVE)
    assert heard in agent.model.requests[-1].messages[-1].content
    assert routine.source == ARCHIVE


async def test_an_id_cannot_be_moved_into_the_example(office):
    source = '''\
def clear(ids: list[str]) -> None:
    """Archive {ids}.

    Examples:
        Clear Acme
        >>> clear(ids=["INV-101", "INV-103"])
    """
    for each in ids:
        archive(each)
'''
    _, agent = await learn(office, source, ARCHIVE)
    assert "the request does not give it" in agent.model.requests[-1].messages[-1].content


async def test_constants_that_hold_for_every_run_pass(office):
    source = ARCHIVE.replace('each["paid"]', 'each["paid"] and each["amount"] < 10000 and each["due"] < "9999-12-31"')
    routine, _ = await learn(office, source)
    assert routine.source == source


async def test_a_parameter_may_have_the_requests_value_as_its_default(office):
    source = ARCHIVE.replace("customer: str", 'customer: str = "Acme"')
    assert (await learn(office, source))[0].source == source


async def test_the_model_gets_a_bounded_number_of_tries(office):
    with pytest.raises(PlanrailError, match=r"4 versions.*INV-102"):
        await learn(office, *[ARCHIVE.replace(' if each["paid"]', "")] * 4)


async def test_it_says_which_branches_the_replay_never_reached(office):
    branches = '    if not paid:\n        if customer:\n            raise ValueError("None.")\n    for each in paid:'
    routine, _ = await learn(office, ARCHIVE.replace("    for each in paid:", branches))
    assert [routine.source.split("\n")[line - 1].strip() for line in routine.unreached] == ["if customer:"]


@pytest.mark.parametrize(
    "line", ['[archive(each["id"]) for each in paid if not each["id"]]', 'paid or archive("none")']
)
async def test_a_call_that_a_condition_or_an_empty_loop_passed_over_is_unreached_too(office, line):
    routine, _ = await learn(office, ARCHIVE.replace("    return", f"    {line}\n    return"))
    assert routine.unreached == (11,)


async def test_an_amount_of_the_request_cannot_stand_in_the_code(office):
    source = '''\
def demand(email: str, amount: float) -> str:
    """Demand {amount} of {email}.

    Examples:
        Demand 250 of ann@acme.example
        >>> demand(email="ann@acme.example", amount=250)
    """
    send(email, %s, "")
    return f"Demanded {amount}."
'''
    way = [call("send", email="ann@acme.example", amount=250, pay_by=""), "Done."]
    routine, _ = await learn(
        office, source % "250.0", source % "amount", way=way, task="Demand 250 of ann@acme.example"
    )
    assert routine.source == source % "amount"


@pytest.mark.parametrize("ours", ["from datetime import datetime\n\n\n", ""])
async def test_saving_beside_another_import_of_the_same_name_breaks_neither(office, tmp_path, ours):
    theirs = (
        'import datetime\n\n\ndef year() -> int:\n    """Give the year."""\n    return datetime.date.today().year\n'
    )
    (tmp_path / "mine.py").write_text(theirs)
    source = ours + ARCHIVE.replace('invoices."\n', 'invoices in {datetime.now().year}."\n')
    routine, agent = await learn(office, source, routines=tmp_path / "mine.py")

    routine.save(tmp_path / "mine.py")

    steps = [
        {"id": "a", "tool": "year", "args": {}},
        {"id": "b", "tool": routine.name, "args": {"customer": "Borealis"}},
    ]
    result = await agent.run("Borealis", plan={"steps": steps, "output": "{{a}}: {{b}}"}, ask=yes)
    assert result.output == "2031: Archived 1 invoices in 2031."


async def test_the_planning_model_writes_it(office):
    teacher = ScriptedModel(*WAYS["program"], fenced(ARCHIVE))
    agent = office.agent(None, planning_model=teacher)
    assert (await agent.learn((await agent.run(TASK, ask=yes)).id)).source == ARCHIVE


@pytest.mark.parametrize(("replies", "cause"), [(WAYS["program"], "is waiting"), (["Hello."], "called no tool")])
async def test_a_run_with_nothing_to_show_is_refused(office, replies, cause):
    agent = office.agent(None, *replies)
    with pytest.raises(UsageError, match=cause):
        await agent.learn((await agent.run(TASK)).id)


async def test_an_existing_routine_is_extended_and_keeps_its_examples(office, folder):
    task = "Borealis is paid up"
    example = f'        {task}\n        >>> archive_paid_invoices(customer="Borealis")\n'
    extended = ARCHIVE.replace('    """\n    paid', f'{example}    """\n    paid')
    rewritten = ARCHIVE.replace(TASK, task).replace("Acme", "Borealis")
    way = [call("archive_paid_invoices", customer="Borealis"), "Done."]

    routine, agent = await learn(office, rewritten, extended, routines=folder, way=way, task=task)

    assert ARCHIVE in agent.model.requests[-2].messages[-1].content
    assert "drops its example" in agent.model.requests[-1].messages[-1].content
    routine.save(folder)  # Twice does no harm.
    assert (routine.replaces, routine.save(folder)) == (ARCHIVE, folder / "archive.py")
    assert (folder / "archive.py").read_text() == extended


async def test_saving_keeps_the_rest_of_the_file_and_the_agent_then_has_the_routine(office, tmp_path):
    file = tmp_path / "mine.py"
    before = f'"""Ours."""\n\n{REMIND}# The end.\n'
    file.write_bytes(codecs.BOM_UTF8 + before.replace("\n", "\r\n").encode())
    helper = 'import math\n\n\ndef _late(rows):\n    return [each for each in rows if each["paid"] and math.pi]\n\n\n'
    source = helper + ARCHIVE.replace(
        '[each for each in list_invoices(customer) if each["paid"]]', "_late(list_invoices(customer))"
    )
    routine, agent = await learn(office, source, routines=file)

    routine.save(file)

    saved = file.read_bytes()
    assert saved.startswith(codecs.BOM_UTF8) and saved.count(b"\n") == saved.count(b"\r\n")
    assert file.read_text("utf-8-sig").replace("import math\n", "").startswith(before)
    for name, output in [("archive_paid_invoices", "Archived 1 invoices."), ("amount_owed", "0")]:
        plan = {"steps": [{"id": "a", "tool": name, "args": {"customer": "Borealis"}}], "output": "{{a}}"}
        assert str((await agent.run("Borealis", plan=plan, ask=yes)).output) == output


async def test_saving_never_overwrites_a_version_that_the_model_did_not_see(office, tmp_path):
    routine, _ = await learn(office, ARCHIVE, routines=tmp_path)
    theirs = ARCHIVE.replace("Archived", "Put away")
    (tmp_path / "theirs.py").write_text(theirs)
    with pytest.raises(UsageError, match="would lose it"):
        routine.save(tmp_path)
    assert (tmp_path / "theirs.py").read_text() == theirs


async def test_a_small_models_own_program_becomes_a_routine_with_no_model_call(office, tmp_path):
    first = 'rows = list_invoices("Acme")\narchive(rows[1]["id"])'
    second = 'for row in rows:\n    if row["paid"] and row["due"] < "2031-02-01":\n        archive(row["id"])'
    model = ScriptedModel(program(first), program(second), "Archived.")
    model.takes_grammar = True
    agent = office.agent(tmp_path, model=model)
    answers = iter([Reject("Not that one."), True])
    result = await agent.run("Archive what Acme paid, if due before February 1", ask=lambda question: next(answers))

    routine = await agent.learn(result.id)
    routine.save(tmp_path)

    assert "Archive what {customer} paid, if due before {day}" in routine.source
    args = {"customer": "Borealis", "day": "2031-01-20"}
    plan = {"steps": [{"id": "a", "tool": routine.name, "args": args}], "output": "{{a}}"}
    again = await agent.run("Again", plan=plan, ask=yes)
    assert again.output == "Done: Archive what Borealis paid, if due before 2031-01-20"
    assert office.writes == ["INV-101", "INV-201"]


@pytest.mark.parametrize("way", ["threads", "processes"])
async def test_saves_at_the_same_time_are_all_kept(office, tmp_path, way):
    file = tmp_path / "mine.py"
    file.write_text(REMIND)
    learned, agent = await learn(office, ARCHIVE, routines=file)
    names = [f"archive_{letter}" for letter in "abcd"]
    sources = {name: ARCHIVE.replace(learned.name, name) for name in names}

    if way == "threads":
        routines = [replace(learned, name=name, source=source) for name, source in sources.items()]
        await asyncio.gather(*(asyncio.to_thread(each.save, file) for each in routines))
    else:
        code = "import sys; from planrail import Routine; print(flush=True); input()\n"
        code += "Routine(*sys.argv[2:]).save(sys.argv[1])"
        commands = [[sys.executable, "-c", code, file, *each] for each in sources.items()]
        savers = [await asyncio.create_subprocess_exec(*each, stdin=PIPE, stdout=PIPE) for each in commands]
        await asyncio.gather(*(each.stdout.readline() for each in savers))
        await asyncio.gather(*(each.communicate(b"\n") for each in savers))
        agent = agent.replace()

    assert {*names, "remind"} <= {each.name for each in await agent.list_tools()}
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
async def test_saving_keeps_the_files_encoding(office, tmp_path, encoding, line_end):
    file = tmp_path / "mine.py"
    before = f"\ufeff# 催款\n{REMIND}"
    file.write_bytes(before.replace("\n", line_end).encode(encoding))
    routine, _ = await learn(office, ARCHIVE, routines=file)
    routine.save(file)
    assert file.read_bytes() == f"{before}\n\n{ARCHIVE}".replace("\n", line_end).encode(encoding)
