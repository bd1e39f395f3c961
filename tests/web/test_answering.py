"""An answer counts only for the question that was seen, and nothing starts twice or is cancelled unasked."""

import json

import pytest

from planrail import Reject, tool
from planrail.errors import UsageError
from planrail.testing import call
from tests.manual import blocks
from tests.web.billing import SOURCE, Billing, finished
from tests.web.shop import PLAN, TASK, board_of

ORDER = call("place_order", item="rose", count=50)


def waiting(server, task=TASK, **options):
    run_id = server.post("runs", task=task, **options)["id"]
    return run_id, server.reach(run_id, "waiting")["questions"][0]


def send(server, run_id, question, answer):
    body = {"answers": {question["id"]: answer}, "seen": {question["id"]: question["version"]}}
    return server.http.post(f"runs/{run_id}/answers", json=body)


def card_of(server):
    [entry] = server.get("page/inbox")["questions"]
    return entry["question"]


def program(source):
    return f"```python run\n{source}\nanswer('Done.')\n```"


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"reject": "Too many"}, {"reject": "Too few"}),
        (False, {"reject": "Too few"}),
        ({"reject": "Too many"}, False),
        (True, "always"),
        (True, False),
    ],
)
def test_a_second_answer_that_differs_is_refused_and_an_equal_one_has_no_effect(serve, shop, first, second):
    run = shop.agent(ORDER, strategy="react").run_sync(TASK)
    server = serve(shop.agent())
    path, name = f"runs/{run.id}/answers", run.questions[0].id
    server.post(path, answers={name: first})

    refused = server.http.post(path, json={"answers": {name: second}})
    assert (refused.status_code, "another answer already" in refused.text) == (409, True)
    server.post(path, answers={name: first})


async def test_the_journal_itself_refuses_a_second_reason(shop):
    agent = shop.agent(ORDER, strategy="react")
    run = await agent.run(TASK)
    await agent.journal.answer(run.id, {run.questions[0].id: Reject("Too many")})
    with pytest.raises(UsageError, match="another answer already"):
        await agent.resume(run.id, answers={run.questions[0].id: Reject("Too few")})


def test_a_yes_to_an_earlier_asking_does_not_answer_the_next_under_that_id(serve, shop):
    server = serve(shop.agent(ORDER, "Done.", strategy="react"))
    run_id, first = waiting(server)
    assert send(server, run_id, first, {"count": "many"}).is_success
    [again] = server.reach(run_id, "waiting")["questions"]
    assert again["id"] == first["id"]

    assert send(server, run_id, first, True).status_code == 409
    assert (server.get(f"runs/{run_id}")["status"], shop.orders) == ("waiting", [])
    assert send(server, run_id, again, True).is_success
    server.reach(run_id, "completed")
    assert send(server, run_id, again, True).is_success
    assert shop.orders == [("rose", 50)]


def test_a_yes_to_a_withdrawn_approval_is_refused(serve, shop):
    server = serve(shop.agent(ORDER, "Left alone.", strategy="react"))
    run_id, question = waiting(server)
    server.post(f"runs/{run_id}/steer", text="Order nothing")
    server.reach(run_id, "completed")
    assert "withdrawn" in send(server, run_id, question, True).json()["message"]
    assert shop.orders == []


@pytest.mark.parametrize("blank", ["", "  ", "\u3000\n"])
def test_blanks_are_no_answer(serve, shop, blank):
    async def interview(run, task):
        return await run.ask("Which colour?")

    server = serve(shop.agent(strategy=interview))
    run_id, question = waiting(server)
    assert send(server, run_id, question, blank).status_code == 400
    assert send(server, run_id, question, "White").is_success


def test_a_turn_that_may_not_supersede_cancels_nothing(serve, shop):
    server = serve(shop.agent(ORDER, "Done.", "Welcome.", strategy="react"))
    run_id, question = waiting(server, session="s")
    turn = {"task": "yes", "session": "s", "supersede": False}
    assert server.http.post("runs", json=turn).status_code == 409
    send(server, run_id, question, True)
    server.reach(run_id, "completed")
    assert server.reach(server.post("runs", **turn)["id"], "completed")["output"] == "Welcome."


def test_a_fork_with_an_id_is_made_once_and_has_a_title_of_its_own(serve, shop):
    server = serve(shop.agent(lambda request: "Hello.", strategy="react"))
    server.reach(server.post("runs", task="Greet", id="first", session="first")["id"], "completed")
    codes = [server.http.post("runs/first/fork", json={"at": 1, "id": "second"}).status_code for _ in range(2)]
    assert codes == [201, 409]
    titles = [row["title"] for row in server.get("page/conversations")["conversations"]]
    assert titles == ["Fork second: Greet", "Greet"]


def test_a_rejected_plan_is_not_called_a_resume_in_vain(serve, shop):
    server = serve(shop.agent(PLAN, strategy="plan"))
    run_id, question = waiting(server)
    send(server, run_id, question, False)
    server.reach(run_id, "cancelled")
    run, *_ = board_of(server, run_id)
    assert ("rejected" in run["error"], run["resumed_in_vain"], run["may_resume"]) == (True, False, False)


def test_a_card_has_a_row_for_each_write_with_the_doubtful_ones_first(serve, shop):
    @tool(effect="read")
    def meetings() -> list[dict]:
        """List the meetings."""
        return [{"id": f"EV-{100 + n}", "title": f"Talk {'abc'[n]}", "seats": 4 + n} for n in range(3)]

    @tool(effect="write")
    def resize(meeting_id: str, seats: int) -> str:
        """Change the seats."""
        return "ok"

    source = "a, b, c = meetings()\nresize(a['id'], 20)\nresize(b['id'], 20)\nresize(c['id'], 87)"
    server = serve(shop.agent(program(source), tools=[meetings, resize], strategy="program"))
    waiting(server, "Give every meeting 20 seats")
    card = card_of(server)

    assert [(row["number"], row["needs_attention"]) for row in card["rows"]] == [(3, True), (1, False), (2, False)]
    row = card["rows"][0]
    seats = row["values"][1]
    assert (seats["change"], seats["value"], seats["doubt"]) == (
        {"field": "seats", "before": 6, "after": 87},
        87,
        "untraced",
    )
    assert (row["records"][0]["fields"]["title"], row["can_undo"], card["offers_always"]) == ("Talk c", False, False)


def test_a_card_says_why_its_list_may_not_be_whole(serve, shop):
    source = "place_order(item=place_order(item='rose', count=50), count=50)"
    server = serve(shop.agent(program(source), strategy="program"))
    waiting(server)
    card = card_of(server)
    assert (card["words"], [each[:24] for each in card["cautions"]]) == ("", ["It may make other writes"])


def test_a_routines_card_leads_with_its_sentence(serve, tmp_path):
    file = tmp_path / "routines.py"
    file.write_text(SOURCE)
    server = serve(Billing().agent(routines=file))
    server.reach(server.post("routines/archive_paid/runs", args={"customer": "Acme"})["id"], "waiting")
    card = card_of(server)
    assert card["words"] == "Archive all of Acme's paid invoices."
    assert [(row["routine"], row["can_undo"]) for row in card["rows"]] == [("archive_paid", True)] * 2


def test_an_undos_card_also_lists_what_stays(serve):
    agent = Billing().agent(receipts=["INV-1041"])
    run_id = finished(agent)
    server = serve(agent)
    server.reach(server.post(f"runs/{run_id}/undo")["id"], "waiting")
    card = card_of(server)
    assert [row["tool"] for row in card["rows"] + card["staying"]] == ["undo:archive", "undo:archive", "send_receipt"]


def test_the_documented_answer_approves_only_the_version_that_was_seen(serve, shop):
    [shown] = blocks("http-api.md", "json")
    server = serve(shop.agent(ORDER, "Ordered.", strategy="react"))
    run_id, question = waiting(server)
    outdated = shown.replacing({"q1a2b3c4": question["id"]})
    assert server.http.post(f"runs/{run_id}/answers", json=json.loads(outdated.text)).status_code == 409
    current = outdated.replacing({"9f86d081884c7d65": question["version"]})
    server.post(f"runs/{run_id}/answers", **json.loads(current.text))
    assert [each["ran"] for each in server.reach(run_id, "completed")["result"]["calls"]] == [True]
