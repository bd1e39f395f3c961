"""Routines, undo, memories and speakers in a real browser."""

import asyncio
import re
import threading

import pytest

from planrail import Agent, Limits
from planrail.testing import ScriptedModel, call
from tests.web.billing import ECHO, SOURCE, Billing, finished, learned
from tests.web.pages import expect, press, status
from tests.web.shop import PATIENCE

PHONE = {"viewport": {"width": 390, "height": 800}}
EXTEND = '''\
def extend(days: int) -> str:
    """Extend by {days} days."""
    if days < 1:
        raise ValueError("Days must be at least 1.")
    return "Extended."
'''


@pytest.fixture
def open_page(visit):
    return visit


def test_a_run_becomes_a_routine_through_double_clicks_and_reloads(serve, open_page, tmp_path):
    billing = Billing()
    agent = billing.agent(SOURCE, routines=tmp_path)
    page = open_page(serve(agent), f"runs/{finished(agent)}")
    billing.may_reply.clear()
    page.get_by_role("button", name="Make a routine").dblclick()
    expect(page.locator("main")).to_contain_text("is writing the routine")
    page.reload()
    expect(page.locator("main")).to_contain_text("is writing the routine")
    billing.may_reply.set()

    expect(page.locator(".check-card")).to_contain_text("exactly the run's writes (2)")
    expect(page.locator(".source-line[data-marked]")).to_contain_text("There is nothing to archive")
    assert page.locator(".source-line code").all_text_contents() == SOURCE.splitlines()
    assert list(tmp_path.glob("*.py")) == []
    press(page, "Save in archive_paid.py")
    page.get_by_role("link", name="Open it").click()
    assert ((tmp_path / "archive_paid.py").read_text(), len(agent.planning_model.requests)) == (SOURCE, 1)

    page.get_by_label("customer").fill("Acme")
    page.keyboard.press("Enter")
    expect(status(page)).to_have_text("Needs you")
    expect(page.locator(".credits")).to_contain_text("Archive all of Acme's paid invoices.")


def test_a_draft_that_was_replaced_or_lost_is_not_saved_and_the_page_says_why(serve, open_page, tmp_path):
    newer = SOURCE.replace("nothing to archive", "nothing paid")
    agent = Billing().agent(SOURCE, newer, SOURCE, routines=tmp_path)
    server = serve(agent)
    page = open_page(server, f"runs/{finished(agent)}")
    press(page, "Make a routine")
    expect(page.locator(".listing")).to_be_visible()
    server.post("runs/first/routine", in_place_of=learned(server)["id"])
    learned(server)
    press(page, "Save in archive_paid.py")
    expect(page.locator(".toast")).to_contain_text("learned again")
    expect(page.locator(".listing")).to_contain_text("nothing paid")

    server.stop()
    server = serve(agent, port=server.port)
    assert "restart" in server.http.post("runs/first/routine/save", json={"source": newer}).json()["message"]
    page.get_by_role("button", name="Save in").press("Enter")
    expect(page.locator("main")).to_contain_text("The draft was lost")
    expect(page.get_by_role("button", name="Save in")).to_have_count(0)
    assert list(tmp_path.glob("*.py")) == []
    press(page, "Learn again")
    press(page, "Save in archive_paid.py")
    expect(page.locator("main")).to_contain_text("Saved archive_paid")


def test_one_of_500_routines_is_found_and_run_from_its_typed_form(serve, open_page, tmp_path):
    others = "".join(f'\n\ndef report_{n}() -> int:\n    """Give report {n}."""\n    return {n}\n' for n in range(499))
    (tmp_path / "all.py").write_text(others + "\n\n" + ECHO)
    server = serve(Billing().agent(routines=tmp_path))
    page = open_page(server, "routines", **PHONE)
    expect(page.locator(".search-bar")).to_contain_text("500 of 500")
    page.get_by_label("Search routines").fill("BACK say")
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")

    page.get_by_label("count").fill("2.5")
    page.get_by_label("tags").fill("1\nx")
    press(page, "Run the routine")
    expect(page.get_by_label("name", exact=True)).to_be_focused()
    expect(page.locator(".parameter", has_text="count")).to_contain_text("“2.5” does not fit")
    expect(page.locator("[aria-invalid=true]")).to_have_count(6)
    assert server.get("runs")["runs"] == []

    for name, text in {"name": "<b>花", "count": "９007199254740993", "day": "2031-03-04", "tags": "1\n2"}.items():
        page.get_by_label(name, exact=True).fill(text)
    page.get_by_label("loud").select_option(label="No")
    page.get_by_label("size").select_option(label="L")
    page.reload()
    page.get_by_role("button", name="Run the routine").dblclick()
    expect(page.locator(".prose")).to_have_text("<b>花|9007199254740993|2031-03-04|False|L|3|1.5")
    expect(page.locator("p.changes")).to_have_text("This run changed nothing.")
    assert len(server.get("runs")["runs"]) == 1


def test_an_undo_shows_what_stays_and_then_both_runs_show_what_happened(serve, open_page):
    billing = Billing()
    agent = billing.agent(receipts=["INV-1041"])
    page = open_page(serve(agent), f"runs/{finished(agent)}")
    billing.locked.add("INV-1041")
    press(page, "Undo…")
    expect(page.locator(".question table").first).to_contain_text(re.compile("send_receipt.*Spring catalogue"))
    expect(page.locator(".question table").last).to_contain_text(re.compile("undo:archive.*Office chairs"))
    assert len(billing.archived) == 2
    page.locator(".question button.primary").click()

    expect(status(page)).to_have_text("Partial")
    expect(page.locator(".prose")).to_contain_text("The period is closed")
    expect(page.locator(".run-head .buttons button")).to_have_text(["Resume", "Cancel", "Events"])
    page.locator("[role=tabpanel] button", has_text="undo:archive").first.click()
    expect(page.locator(".inspector")).to_contain_text("INV-104")
    expect(page.get_by_role("button", name="Fork")).to_have_count(0)
    page.get_by_role("link", name="The run that this undoes").click()
    expect(page.locator(".undo-report ul").first).to_have_text('archive(invoice_id="INV-1042")')
    expect(page.locator(".undo-report ul").last).to_contain_text("The period is closed")
    expect(page.get_by_role("button", name="Undo the rest…")).to_be_visible()


def test_an_undone_run_names_its_undo_and_offers_only_what_works(serve, open_page):
    billing = Billing()
    agent = billing.agent(limits=Limits(model_calls=2))
    server = serve(agent)
    page = open_page(server, f"runs/{finished(agent)}")
    expect(page.get_by_role("button", name="Resume")).to_be_enabled()
    undo = server.post("runs/first/undo")["id"]
    server.post(f"runs/{undo}/answers", answers={server.reach(undo, "waiting")["questions"][0]["id"]: True})
    server.reach(undo, "completed")
    expect(page.get_by_role("button", name="Resume")).to_be_disabled()
    expect(page.get_by_role("button", name="Export plan")).to_be_enabled()
    assert server.get("runs/first")["findings"][-1]["message"].endswith(f"undone later, by the run {undo}.")
    assert "is an undo" in server.http.get(f"runs/{undo}/export").json()["message"]

    page = open_page(server, f"runs/{agent.replace(model=ScriptedModel('Hello.')).run_sync('Hi').id}")
    expect(page.get_by_role("button", name="Export plan")).to_be_disabled()


def test_a_routines_own_error_is_said_once(serve, open_page, tmp_path):
    (tmp_path / "extend.py").write_text(EXTEND)
    server = serve(Billing().agent(routines=tmp_path))
    run_id = server.post("routines/extend/runs", args={"days": 0})["id"]
    page = open_page(server, f"runs/{run_id}")
    expect(page.locator(".turn .callout")).to_have_text("Days must be at least 1.")
    expect(page.locator(".answer")).to_have_count(0)
    run = server.get(f"runs/{run_id}")
    assert run["output"] == run["error"] == "Days must be at least 1."


def test_a_memory_is_deleted_only_after_a_second_click(serve, open_page):
    facts = ["Ana likes <b>roses</b>.", "Ana lives in Porto."]
    agent = Agent(ScriptedModel(*[call("remember", text=each) for each in facts], "Noted."), memory=True)
    agent.run_sync(" ".join(facts))
    server = serve(agent)
    page = open_page(server)
    page.get_by_role("link", name="Memories").click()
    page.locator(".entry", has_text=facts[0]).get_by_role("button").click()
    page.keyboard.press("Enter")  # The focus starts on Cancel.
    assert len(server.get("memories")["memories"]) == 2

    page.locator(".entry", has_text=facts[0]).get_by_role("button").click()
    press(page, "Delete for good")
    expect(page.locator(".entry p")).to_have_text([facts[1]])
    assert [each["text"] for each in server.get("memories")["memories"]] == [facts[1]]
    press(page, "Delete all")
    press(page, "Delete for good")
    expect(page.locator("main")).to_contain_text("Nothing is remembered")


def test_the_specialist_is_named_while_its_reply_streams_and_after(serve, open_page):
    may_end = threading.Event()

    class Slow(ScriptedModel):
        async def complete(self, request, on_delta=None):
            reply = await super().complete(request, on_delta)
            await asyncio.to_thread(may_end.wait, PATIENCE)
            return reply

    specialist = Agent(Slow("Which invoice is it? Tell me its number."), name="billing", description="Invoices.")
    server = serve(Agent(ScriptedModel(call("transfer_to_billing")), name="triage", handoffs=[specialist]))
    page = open_page(server, "runs/" + server.post("runs", task="I was charged twice.")["id"])
    try:
        expect(page.locator(".answer[aria-busy] .prose")).to_contain_text("Which invoice")
        expect(page.locator(".answer[aria-busy] .speaker")).to_have_text("billing")
    finally:
        may_end.set()
    expect(page.locator(".answer:not([aria-busy]) .speaker")).to_have_text("billing")
    expect(page.locator(".credits")).to_have_text("triage handed the conversation to billing.")
