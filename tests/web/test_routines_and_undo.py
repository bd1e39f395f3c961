"""Learning, listing and running routines, and undoing a run, through the HTTP API."""

import asyncio

import pytest

from planrail import Agent, tool
from planrail.errors import UsageError
from planrail.testing import ScriptedModel
from tests.web.billing import ECHO, SOURCE, TASK, Billing, finished, learned
from tests.web.test_users import client_of, from_header


@pytest.fixture
def billing():
    billing = Billing()
    yield billing
    billing.may_reply.set()


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "routines.py"
    path.write_text("")
    return path


def answer(server, run_id, value):
    [question] = server.reach(run_id, "waiting")["questions"]
    server.post(f"runs/{run_id}/answers", answers={question["id"]: value})
    return question


def test_a_routine_is_learned_once_saved_only_as_it_was_read_and_usable_at_once(serve, billing, file):
    agent = billing.agent(SOURCE, routines=file)
    finished(agent)
    server = serve(agent)
    assert server.get("runs/first/routine")["status"] == "none"

    billing.may_reply.clear()
    first = server.post("runs/first/routine")
    assert first["status"] == "learning"
    assert server.post("runs/first/routine") == server.post("runs/first/routine", in_place_of=first["id"]) == first
    assert server.http.post("runs/first/routine/save", json={"source": SOURCE}).status_code == 409
    billing.may_reply.set()
    lesson = learned(server)
    assert (lesson["source"], lesson["writes"], lesson["unreached"], lesson["replaces"]) == (SOURCE, 2, [10], None)
    assert server.post("runs/first/routine") == lesson
    assert server.http.post("runs/first/routine/save", json={"source": SOURCE + "# More\n"}).status_code == 409
    assert (file.read_text(), len(agent.planning_model.requests), len(billing.archived)) == ("", 1, 2)

    assert server.post("runs/first/routine/save", source=SOURCE)["status"] == "saved"
    assert file.read_text() == SOURCE
    file.write_text(SOURCE.replace("Archived", "Put away"))
    assert server.post("runs/first/routine/save", source=SOURCE)["status"] == "saved"
    assert "Put away {len" in file.read_text()

    run_id = server.post("routines/archive_paid/runs", args={"customer": "Acme"})["id"]
    answer(server, run_id, True)
    run = server.reach(run_id, "completed")
    assert (run["output"], run["usage"]["model_calls"]) == ("Archived 2 invoices.", 0)
    used = server.get(f"page/runs/{run_id}/turn")["credits"]["routines"]
    assert used == [{"name": "archive_paid", "sentence": "Archive all of Acme's paid invoices."}]

    server.reach(server.post("routines/archive_paid/runs", args={"customer": "Nobody"})["id"], "partial")
    [routine] = server.get("routines")["routines"]
    assert (routine["uses"], routine["failures"]) == (2, 1)
    assert server.get("routines/archive_paid")["source"] == SOURCE


def test_a_failed_lesson_says_why_and_one_that_extends_a_routine_shows_the_change(serve, billing, file):
    file.write_text(SOURCE)
    changed = SOURCE.replace("Archived", "Put away")
    agent = billing.agent(*[SOURCE.replace('archive(each["id"])', "pass")] * 4, changed, routines=file)
    finished(agent)
    server = serve(agent)
    server.post("runs/first/routine")
    failed = learned(server)
    assert failed["status"] == "failed" and "passed the check" in failed["error"]
    assert server.post("runs/first/routine") == failed

    server.post("runs/first/routine", in_place_of=failed["id"])
    lesson = learned(server)
    assert server.post("runs/first/routine", in_place_of=failed["id"]) == lesson
    assert lesson["replaces"] == SOURCE
    assert '+    return f"Put away {len(paid)} invoices."' in lesson["changes"]

    by_hand = SOURCE.replace("Archived", "Filed")
    file.write_text(by_hand)
    assert server.http.post("runs/first/routine/save", json={"source": changed}).status_code == 400
    assert file.read_text() == by_hand


def test_a_helper_whose_name_the_file_has_taken_is_shown_as_it_will_be_saved(serve, billing, file):
    file.write_text('def _is_due(x):\n    return 1\n\n\ndef other() -> int:\n    """Other."""\n    return _is_due(0)\n')
    source = 'def _is_due(x):\n    return x["paid"]\n\n\n' + SOURCE.replace('each["paid"]', "_is_due(each)")
    agent = billing.agent(source, routines=file)
    finished(agent)
    server = serve(agent)
    server.post("runs/first/routine")
    shown = learned(server)["source"]
    server.post("runs/first/routine/save", source=shown)

    assert "_is_due_2(each)" in shown
    assert server.get("routines/archive_paid")["source"] == shown


def test_without_a_path_nothing_is_saved_and_a_run_that_cannot_teach_is_refused(serve, billing):
    agent = billing.agent(SOURCE)
    finished(agent)
    Agent(ScriptedModel("Hello."), name="other", journal=agent.journal).run_sync("Hi", id="foreign")
    server = serve(agent)
    server.post("runs/first/routine")

    assert learned(server)["can_save"] is False
    assert "--routines" in server.http.post("runs/first/routine/save", json={"source": SOURCE}).json()["message"]
    assert [server.http.post(f"runs/foreign/{verb}").status_code for verb in ("routine", "undo")] == [409, 409]
    server.post("runs", task=TASK, id="waits", plan={"steps": [{"id": "a", "ask": "Which?"}]})
    server.reach("waits", "waiting")
    assert "only a completed run" in server.http.post("runs/waits/routine").json()["message"]


def test_values_that_do_not_fit_a_routine_start_nothing_and_an_id_starts_one_run(serve, billing, file):
    file.write_text(ECHO)
    server = serve(billing.agent(routines=file))
    args = {"name": "{{x}}", "count": "3", "day": "2031-03-04", "loud": False, "size": "L", "tags": [1, 2]}
    for name, value in {"count": "many", "day": "2031-02-30", "size": "M", "tags": ["a"], "extra": 1}.items():
        refused = server.http.post("routines/echo/runs", json={"args": args | {name: value}})
        assert refused.status_code == 400 and name in refused.json()["message"]
    assert server.http.post("routines/missing/runs").status_code == 404
    assert server.get("runs")["runs"] == []

    server.post("routines/echo/runs", args=args, id="once")
    assert server.reach("once", "completed")["output"] == "{{x}}|3|2031-03-04|False|L|3|1.5"
    server.http.post("routines/echo/runs", json={"args": args, "id": "once"})
    assert len(server.get("runs")["runs"]) == 1


@pytest.mark.parametrize(("teachers", "status"), [((), 403), (["bo"], 403), (["ana"], 202)])
async def test_among_users_only_a_named_teacher_makes_a_routine_and_only_of_her_own_run(
    billing, file, teachers, status
):
    agent = billing.agent(SOURCE, routines=file)
    await agent.run(TASK, id="first", user="ana", ask=lambda question: True)
    ana = {"x-user": "ana"}
    async with client_of(agent, user=from_header, teachers=teachers) as http:
        assert (await http.post("/api/runs/first/routine", headers=ana)).status_code == status
        while (await http.get("/api/runs/first/routine", headers=ana)).json().get("status") == "learning":
            await asyncio.sleep(0.02)
        for path in ("routine", "routine/save", "undo"):
            assert (await http.post(f"/api/runs/first/{path}", headers={"x-user": "bo"})).status_code == 404
        saved = await http.post("/api/runs/first/routine/save", headers=ana, json={"source": SOURCE})

    assert (saved.status_code, file.read_text()) == ((200, SOURCE) if status == 202 else (403, ""))


async def test_each_user_sees_only_her_own_uses(billing, file):
    file.write_text(SOURCE)
    agent = billing.agent(routines=file)
    plan = {"steps": [{"id": "a", "tool": "archive_paid", "args": {"customer": "Acme"}}]}
    await agent.run(TASK, plan=plan, user="ana", ask=lambda question: True)
    async with client_of(agent, user=from_header) as http:
        lists = [(await http.get("/api/routines", headers={"x-user": name})).json() for name in ("ana", "bo")]

    assert [(each["routines"][0]["uses"], each["may_teach"]) for each in lists] == [(1, False), (0, False)]
    with pytest.raises(UsageError, match="list of users"):
        client_of(agent, user=from_header, teachers="ana")


def test_an_undo_lists_what_stays_asks_once_and_reports_each_pass(serve, billing):
    agent = billing.agent(receipts=["INV-1041"])
    finished(agent)
    server = serve(agent)
    assert server.get("runs/first/undo")["id"] is None

    undo = server.post("runs/first/undo")["id"]
    seq = server.reach(undo, "waiting")["last_seq"]
    assert server.post("runs/first/undo")["id"] == undo
    assert (server.get(f"runs/{undo}")["last_seq"], len(billing.archived)) == (seq, 2)
    billing.locked.add("INV-1041")
    data = answer(server, undo, True)["data"]
    assert [each["sources"][0]["record"]["title"] for each in data["calls"]] == ["Office chairs", "Spring catalogue"]
    [staying] = data["staying"]
    assert (staying["tool"], staying["sources"][0]["record"]["title"]) == ("send_receipt", "Spring catalogue")

    server.reach(undo, "partial")
    report = server.get("runs/first/undo")
    assert [(each["tool"], each["args"]) for each in report["undone"]] == [("archive", {"invoice_id": "INV-1042"})]
    assert [each["tool"] for each in report["findings"] if each["kind"] == "not_undone"] == ["send_receipt", "archive"]

    billing.locked.clear()
    server.post("runs/first/undo")
    answer(server, undo, True)
    server.reach(undo, "partial")
    assert (billing.archived, len(server.get("runs/first/undo")["undone"])) == ([], 2)


def test_a_rejected_undo_can_be_asked_for_again_and_a_completed_one_keeps_its_report(serve, billing):
    agent = billing.agent()
    finished(agent)
    server = serve(agent)
    undo = server.post("runs/first/undo")["id"]
    answer(server, undo, False)
    server.reach(undo, "cancelled")
    assert (len(billing.archived), server.get("runs/first/undo")["begun"]) == (2, False)

    server.post("runs/first/undo")
    answer(server, undo, True)
    done = server.reach(undo, "completed")
    assert server.post("runs/first/undo")["id"] == undo
    assert (server.get(f"runs/{undo}")["last_seq"], billing.archived) == (done["last_seq"], [])


@pytest.mark.parametrize("atomic", [True, False])
@pytest.mark.parametrize("route", ["runs", "routines/book/runs"])
def test_a_run_that_is_started_as_atomic_rolls_itself_back(serve, file, route, atomic):
    seats = []
    reserve = tool(lambda: seats.append(1), name="reserve", effect="write", approve=False, undo=lambda _: seats.pop())

    @tool(effect="write", approve=False)
    def pay() -> None:
        raise ValueError("Declined.")

    file.write_text('def book() -> str:\n    """Book."""\n    reserve()\n    pay()\n    return "Booked."\n')
    server = serve(Agent(ScriptedModel(), tools=[reserve, pay], routines=file))
    plan = {"steps": [{"id": "a", "tool": "book", "args": {}}]}
    work = {"task": "Book.", "plan": plan} if route == "runs" else {}
    run = server.reach(server.post(route, atomic=atomic, **work)["id"], "partial")
    assert len(seats) == len(run["result"]["changes"]) == (0 if atomic else 1)
