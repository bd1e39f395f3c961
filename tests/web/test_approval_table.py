"""The approval table in a real browser, by mouse, by touch and by keyboard."""

import pytest

from planrail import Limits, tool
from planrail.testing import call
from tests.core import test_old_values as bikes
from tests.core.test_released_writes import MOVES, TASK, Office
from tests.web.billing import Billing, finished
from tests.web.pages import expect, press, started, status
from tests.web.test_answering import ORDER, program, waiting
from tests.web.test_deciding import LAPTOP, PHONE, middle_of

TOUCH = PHONE | {"has_touch": True, "is_mobile": True}


def pointer_of(page, screen):
    return page.touchscreen.tap if screen is TOUCH else page.mouse.click


def open_approve(page):
    return page.locator(".question:not(.closed)").get_by_role("button", name="Approve", exact=True)


@pytest.mark.parametrize(("where", "screen"), [("run", LAPTOP), ("run", TOUCH), ("inbox", TOUCH)])
def test_pressing_again_never_approves_the_next_question(serve, shop, visit, where, screen):
    server = serve(shop.agent(ORDER, call("place_order", item="lily", count=90), "Done.", strategy="react"))
    run_id, _ = waiting(server, "Order 50 of rose, then 90 of lily")
    page = visit(server, "inbox" if where == "inbox" else f"runs/{run_id}", **screen)
    answers = []
    page.on("request", lambda request: request.url.endswith("/answers") and answers.append(request))
    x, y = middle_of(open_approve(page))
    pointer_of(page, screen)(x, y)

    expect(page.locator(".question:not(.closed) .value")).to_have_text(["lily", "90"])
    for tremor in (0, 2, -3):
        pointer_of(page, screen)(x + tremor, y)
    expect(page.locator(".question.closed")).to_contain_text("Another question is below.", use_inner_text=True)
    assert (len(answers), shop.orders) == (1, [("rose", 50)])
    open_approve(page).click()
    server.reach(run_id, "completed")


@pytest.mark.parametrize("screen", [LAPTOP, TOUCH])
def test_a_button_that_takes_the_place_of_what_was_pressed_needs_a_new_press(serve, shop, visit, screen):
    server = serve(shop.agent(ORDER, "Done.", strategy="react"))
    run_id, question = waiting(server)
    page = visit(server, f"runs/{run_id}", **screen)
    spot = middle_of(open_approve(page))
    page.evaluate("""() => {
      const cover = document.body.appendChild(document.createElement("button"));
      Object.assign(cover.style, { position: "fixed", inset: 0, zIndex: 99, width: "100%", height: "100%" });
      cover.onclick = () => cover.remove();
    }""")
    pointer_of(page, screen)(*spot)
    page.evaluate("addEventListener('click', (e) => Object.defineProperty(e, 'detail', { value: 1 }), true)")

    pointer_of(page, screen)(*spot)
    expect(page.get_by_role("alert")).to_contain_text("changed under your pointer")
    assert server.get(f"runs/{run_id}")["questions"] == [question]
    pointer_of(page, screen)(*spot)
    expect(status(page)).to_have_text("Completed")


def test_values_writes_and_their_undo_are_each_said_once_and_in_the_pages_language(serve, visit):
    office = Office()
    source = program(f"{MOVES}pay('ACC-99817', 731.5)")
    server = serve(office.agent(source, source))
    page = visit(server, started(server, TASK), locale="zh-CN")
    card = page.locator(".question:not(.closed)")
    expect(card).to_contain_text("ACC-99817")
    expect(card).not_to_contain_text("pay(")
    press(page, "批准")
    expect(card.locator("tbody .tool code")).to_have_text(["pay", "move", "move", "move"])
    card.get_by_role("button", name="批准", exact=True).click()

    press(page, "撤销…")
    changes = card.locator("tr", has_text="undo:move").locator(".change .argument")
    expect(changes).to_have_text(["roomAsh此前最后所见：Oak"] * 3)
    expect(card.locator(".record").first).not_to_contain_text("Oak")
    expect(card.locator("p.words")).to_have_count(0)


def test_a_long_table_is_read_searched_and_approved_by_keyboard_alone(serve, shop, visit):
    @tool(effect="read")
    def stock() -> list[str]:
        """List the stock."""
        return [f"SKU-{100 + n}" for n in range(30)]

    def tab_to(locator):
        locator.wait_for()
        for _ in range(80):
            page.keyboard.press("Tab")
            if locator.evaluate("node => node === document.activeElement"):
                return
        pytest.fail("Tab never reaches it.")

    source = program("for each in stock():\n    place_order(each, 50)")
    server = serve(shop.agent(source, tools=[stock], strategy="program", limits=Limits(tool_calls=60)))
    page = visit(server, started(server), **LAPTOP)
    numbers = page.locator(".write-table tbody .number")
    expect(page.locator(".totals")).to_contain_text("all with count = 50")
    tab_to(page.get_by_label("Find a write"))
    page.keyboard.type("27")
    expect(numbers).to_have_text(["27", "28"])  # Row 27, and SKU-127.
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.press("Backspace")
    tab_to(page.get_by_label("Later rows"))
    page.keyboard.press("Enter")
    expect(numbers.first).to_have_text("13")
    expect(page.locator(".question .held")).to_be_hidden()
    tab_to(open_approve(page))
    expect(page.get_by_label("Later rows")).to_be_in_viewport()
    assert shop.orders == []
    page.keyboard.press("Enter")
    expect(status(page)).to_have_text("Completed")
    assert len(shop.orders) == 30


def test_an_editor_names_its_call_and_enter_checks_a_number(serve, shop, visit):
    server = serve(shop.agent(ORDER, strategy="react"))
    page = visit(server, started(server))
    press(page, "Edit")
    expect(page.locator(".question")).to_contain_text("place_ordercannot be undone")
    page.get_by_label("count", exact=True).fill("abc")
    page.keyboard.press("Enter")
    expect(page.locator(".question .problem")).to_contain_text("count takes a number")
    page.get_by_label("count", exact=True).fill("6")
    page.keyboard.press("Enter")
    expect(page.get_by_role("button", name="Approve with changes")).to_be_focused()

    page.evaluate("location.hash = '#/runs/missing'")
    expect(page.locator("main")).to_contain_text("There is no such run.")


def test_a_deleted_memory_leaves_the_sidebar(serve, shop, visit):
    words = "I am allergic to lilies"
    server = serve(shop.agent(call("remember", text=words), "Noted.", strategy="react", memory=True))
    server.agent.run_sync(words, ask=lambda question: True)
    page = visit(server, "memories")
    expect(page.locator(".run-list")).to_contain_text(words)
    press(page, "Delete")
    press(page, "Delete for good")
    expect(page.locator(".run-list")).not_to_contain_text(words)


def test_each_change_reads_true_in_an_approval_and_in_its_undo(serve, visit):
    server = serve(bikes.depot(bikes.moves("Depot"), stations=[bikes.LONG, "Depot ", "a\nb", None]))
    page = visit(server, started(server, bikes.TASK))
    card = page.locator(".question:not(.closed)")
    old = [bikes.LONG, '"Depot "', r'"a\nb"']
    expect(card.locator("del")).to_have_text(old)
    expect(card.locator(".order")).to_have_count(0)
    press(page, "Approve")

    press(page, "Undo…")
    seen = ["", *(f"last seen before: {each}" for each in reversed(old))]
    expect(card.locator("td.change")).to_have_text([f"Takes back the write that had:stationDepot{s}" for s in seen])
    expect(card).to_contain_text("The records are as last seen before the writes.")


def test_an_undo_warns_of_a_later_turns_write(serve, visit):
    turns = [call("bikes"), bikes.move_to("Depot"), "Done.", bikes.move_to("Quay"), "Done."]
    server = serve(bikes.depot(*turns, strategy="react"))
    first, second = (server.agent.run_sync(bikes.TASK, session="s", ask=lambda question: True) for _ in range(2))
    page = visit(server, f"runs/{server.agent.undo_sync(first.id).id}")
    expect(page.locator(".question .callout")).to_contain_text(f"The run {second.id} has since called move")


def test_a_final_write_among_reversible_ones_comes_first_and_a_rejected_undo_is_no_failure(serve, visit):
    server = serve(Office().agent(program(f"{MOVES}cancel('EV-1002')")))
    page = visit(server, started(server, TASK))
    card = page.locator(".question:not(.closed)")
    expect(card.locator("tbody .number")).to_have_text(["4", "1", "2", "3"])
    expect(card.locator("[data-attention] .tool code")).to_have_text(["cancel"])
    expect(card.locator(".order")).to_contain_text("run in the order of their numbers")
    expect(card.locator(".callout")).to_have_text("cancel (row 4) cannot be undone.")
    press(page, "Approve")

    for answer, state in [("Reject", "Cancelled"), ("Approve", "Partial")]:
        press(page, "Undo…")
        expect(card).to_contain_text("Undo these writes?")
        card.get_by_role("button", name=answer, exact=True).click()
        expect(status(page)).to_have_text(state)
        expect(page.locator(".answer, .callout").get_by_text("because its tool has no undo")).to_have_count(1)
        expect(page.locator(".callout.bad")).to_have_count(0)
        page.get_by_role("link", name="The run that this undoes").click()


def test_a_table_has_no_column_that_is_empty_in_every_row(serve, shop, visit):
    agent = Billing().agent()
    page = visit(serve(agent), f"runs/{finished(agent)}")
    press(page, "Undo…")
    expect(page.locator(".question thead th")).to_have_text(["#", "Call", "Record"])
    expect(page.locator(".question tbody tr").first.locator("> *")).to_have_count(3)

    server = serve(shop.agent(ORDER, strategy="react"))
    page = visit(server, f"runs/{waiting(server)[0]}")
    expect(page.locator(".question thead .change")).to_have_text("Arguments")
    expect(page.locator(".question tbody .change")).to_contain_text("rose")
