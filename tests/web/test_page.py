"""The page in a real browser. Any script error, breach of the content policy or foreign request fails a test."""

import asyncio
import itertools
import json
import re

from planrail import Limits, ToolError, tool
from planrail.errors import ModelError
from planrail.messages import Message, ModelReply
from planrail.testing import ScriptedModel, call
from planrail.tools.forms import Form, InputRequired, filled_forms
from tests.web.pages import expect, press, started, status, step
from tests.web.shop import PATIENCE, PLAN, TASK, TOKEN

READS = {"steps": PLAN["steps"][:2], "output": PLAN["output"]}


def test_a_task_goes_from_typing_through_approval_to_an_answer_with_sources(serve, shop, visit):
    page = visit(serve(shop.agent(PLAN, strategy="plan")))
    page.get_by_label("Describe a task").fill(TASK)
    page.keyboard.press("Enter")

    expect(status(page)).to_have_text("Needs you")
    expect(page.locator(".edge")).to_have_count(2)
    assert (TOKEN in page.url, shop.orders) == (False, [])
    press(page, "Approve")
    expect(page.locator(".prose")).to_have_text("At 12 each, they cost 600.")
    expect(page.locator("p.changes")).to_contain_text("Changed: 1 × ")
    expect(page.locator(".step[data-state=done]")).to_have_count(3)
    assert shop.orders == [("rose", 50)]

    press(page, "12")
    expect(page.locator(".inspector")).to_contain_text("get_price")
    expect(page.locator(".inspector mark")).to_have_text("12")
    press(page, "600")
    expect(page.locator(".inspector pre")).to_have_text("total = price * 50")
    step(page, "order").click()
    page.locator(".inspector .argument", has_text="count").click()
    expect(page.locator(".inspector blockquote mark")).to_have_text("50")

    with page.expect_download() as download:
        press(page, "Export plan")
    assert "place_order" in download.value.path().read_text()


def test_an_answer_streams_and_the_conversation_goes_on(serve, shop, visit):
    class Slow(ScriptedModel):
        async def complete(self, request, on_delta=None):
            if not shop.let_go.is_set():
                on_delta("text", "So **far** so good, and there is more to come. ")
                await asyncio.to_thread(shop.let_go.wait, PATIENCE)
            return await super().complete(request, on_delta)

    model = Slow("First answer.", "Second answer.")
    server = serve(shop.agent(model=model, strategy="react"))
    page = visit(server, started(server, "First question"))
    expect(page.locator(".answer[aria-busy] strong")).to_have_text("far")
    shop.let_go.set()

    expect(status(page)).to_have_text("Completed")
    page.get_by_label("Continue the conversation").fill("Second question")
    press(page, "Send")
    expect(page.locator(".prose")).to_have_text(["First answer.", "Second answer."])
    assert "First answer." in [message.content for message in model.requests[-1].messages]


def test_the_inbox_takes_a_missing_value_and_an_edit_which_is_never_lost(serve, shop, visit):
    @tool(effect="write")
    def send(account: str, count: int, note: str | None = None, urgent: bool = False) -> str:
        """Send stems."""
        shop.orders.append((account, count, note, urgent))
        return "sent"

    replies = [*[call("send", account="AC-7781", count=50, note=None)] * 2, "Done."]
    server = serve(shop.agent(*replies, tools=[send], strategy="react"))
    server.reach(server.post("runs", task=TASK)["id"], "waiting")
    page = visit(server, "inbox")
    expect(page.locator(".argument[data-doubt]")).to_contain_text("AC-7781")
    page.get_by_placeholder("account").fill("AC-12")
    press(page, "Answer")

    press(page, "Edit")
    press(page, "urgent")
    page.get_by_label("urgent").fill("true")
    if not page.get_by_label("note").count():
        press(page, "note")
    page.get_by_label("note").fill("By noon, please")
    page.get_by_label("count", exact=True).fill("3o")
    press(page, "Approve with changes")
    expect(page.get_by_role("alert")).to_contain_text("count takes a number")
    page.reload()
    expect(page.get_by_label("count", exact=True)).to_have_value("3o")
    page.get_by_label("count", exact=True).fill("2.5")
    press(page, "Approve with changes")
    expect(page.locator(".question .callout.bad")).to_contain_text("count")
    expect(page.get_by_label("count", exact=True)).to_have_value("2.5")
    page.get_by_label("count", exact=True).fill("5")
    press(page, "Approve with changes")
    expect(page.locator(".run-row")).to_contain_text("Completed")
    assert shop.orders == [("AC-12", 5, "By noon, please", True)]


def test_a_program_fails_is_rejected_with_a_reason_and_then_writes_what_was_approved(serve, shop, visit):
    def ordering(extra):
        order = f"    place_order(item=item, count=get_price(item) + {extra})"
        return f"```python\nfor item in ('rose', 'lily'):\n{order}\nanswer('Ordered.')\n```"

    mistaken = "```python\nprice = get_price('rose')\nprint('it is', price)\nprice['each']\n```"
    server = serve(shop.agent(mistaken, ordering(75), ordering(30), strategy="program"))
    page = visit(server, started(server, "Order each of rose and lily, by its price"))
    first, second, third = (page.locator(".program").nth(at) for at in range(3))
    expect(page.locator(".question [data-doubt] .value")).to_have_text(["87", "82"])
    expect(first.locator(".source-line:has(+ .rows)")).to_contain_text("get_price('rose')")
    expect(first).to_contain_text(re.compile("Printedit is 12.*Error at line 3TypeError", re.DOTALL))

    press(page, "Reject with a reason")
    page.keyboard.type("Only 30 more\n")
    expect(second).to_contain_text("Rejected: Only 30 more")
    page.locator(".question .argument", has_text="37").click()
    expect(page.locator(".inspector")).to_contain_text("A program computed it.")
    press(page, "Approve")
    expect(third.locator(".row", has_text="place_order")).to_contain_text(["count: 42", "count: 37"])
    expect(status(page)).to_have_text("Completed")
    assert shop.orders == [("rose", 42), ("lily", 37)]
    second.locator(".row", has_text="Rejected").click()
    expect(page.locator(".inspector [data-doubt] .value")).to_have_text(["87", "82"])


def test_several_guesses_and_a_tools_form_get_a_box_for_each_value(serve, shop, visit):
    @tool(effect="read")
    def book(account: str, email: str) -> dict:
        """Book a table."""
        if filled := filled_forms.get():
            return {"account": account, **filled.answers["party"]}
        fields = {"name": {"type": "string"}, "guests": {"type": "integer"}}
        raise InputRequired({"party": Form("Who?", {"properties": fields, "required": list(fields)})}, None)

    replies = [*[call("book", account="AC-7781", email="bo@shop.test")] * 2, lambda asked: asked.messages[-1].content]
    server = serve(shop.agent(*replies, tools=[book], strategy="react"))
    page = visit(server, started(server, "Book a table"))
    press(page, "Edit")
    page.get_by_label("account").fill("AC-12")
    press(page, "Approve with changes")
    page.get_by_label("name").fill("Ann")
    page.get_by_label("guests").fill("3")
    press(page, "Answer")
    expect(page.locator(".prose")).to_contain_text('{"account": "AC-12", "name": "Ann", "guests": 3}')


def test_an_unknown_outcome_is_settled_without_a_second_write(serve, shop, visit):
    @tool(effect="write", approve=False)
    def charge(card: int) -> str:
        """Charge a card."""
        shop.orders.append(card)
        raise TimeoutError

    server = serve(shop.agent(call("charge", card=12345678901234567891), "Done.", tools=[charge]))
    page = visit(server, started(server, "Charge the card 12345678901234567891"))
    expect(page.locator(".question .value")).to_have_text("12345678901234567891")
    press(page, "It took effect")
    expect(status(page)).to_have_text("Completed")
    assert len(shop.orders) == 1


def test_a_replan_shows_its_changes_and_its_earlier_version(serve, shop, visit):
    def plan(name):
        return {"steps": [{"id": "price", "tool": "get_price", "args": {"item": name}}], "output": "{{price}}"}

    server = serve(shop.agent(plan("orchid"), "No other arguments would help.", plan("rose"), strategy="plan"))
    page = visit(server, started(server, "Price an orchid, or else a rose"))

    expect(page.locator(".diff del")).to_contain_text("orchid")
    expect(page.locator(".diff ins")).to_contain_text("rose")
    expect(step(page, "price")).to_have_attribute("data-state", "done")
    press(page, "v1")
    expect(step(page, "price")).to_have_attribute("data-state", "failed")


def test_a_decomposition_is_a_tree(serve, shop, visit):
    subtasks = {"subtasks": [{"id": "a", "task": "Choose flowers"}, {"id": "b", "task": "Choose a vase"}]}
    server = serve(shop.agent(subtasks, lambda request: "Chosen.", strategy="decompose"))
    page = visit(server, started(server, "Dress the table"))

    expect(page.locator(".tree > ul > li > ul > li")).to_contain_text(["Choose flowers", "Choose a vase"])
    expect(page.locator(".tree [data-mark=done]")).to_have_count(3)


def test_a_run_is_cancelled_resumed_and_forked_with_another_result(serve, shop, visit):
    server = serve(shop.agent())
    plan = {**READS, "steps": [{"id": "wait", "tool": "hold", "args": {}}, *READS["steps"]]}
    page = visit(server, started(server, plan=plan))
    expect(step(page, "wait")).to_have_attribute("data-state", "running")
    press(page, "Cancel")
    expect(status(page)).to_have_text("Cancelled")
    shop.let_go.set()
    press(page, "Resume")
    expect(page.locator(".prose")).to_contain_text("they cost 600")

    step(page, "price").click()
    press(page, "Fork from here")
    page.get_by_label("What if it had returned").fill("20,")
    press(page, "Fork and run")
    expect(page.locator("dialog").get_by_role("alert")).to_contain_text("not valid JSON")
    page.get_by_label("What if it had returned").fill("20")
    press(page, "Fork and run")
    expect(page.locator(".prose")).to_contain_text("they cost 1000")


def test_the_page_catches_up_after_a_break_and_keeps_a_half_typed_answer(serve, shop, visit):
    async def interview(run, task):
        await run.tool("get_price", {"item": "rose"})
        return await run.ask("Which colour?")

    theirs = shop.agent(strategy=interview)
    server = serve(shop.agent())
    waiting = theirs.run_sync("Pick roses")
    page = visit(server, f"runs/{waiting.id}")
    expect(page.get_by_text("Another program started this run.")).to_be_visible()
    page.get_by_label("Which colour?").fill("Whi")

    server.stop()
    expect(page.get_by_text("Reconnecting")).to_be_visible()
    with page.expect_response(re.compile("/board")):
        server = serve(shop.agent(), port=server.port)
    expect(page.get_by_text("Reconnecting")).to_be_hidden()
    expect(page.get_by_label("Which colour?")).to_have_value("Whi")

    server.stop()
    theirs.resume_sync(waiting.id, answers={waiting.questions[0].id: "White"})
    serve(shop.agent(), port=server.port)
    expect(page.locator(".prose")).to_have_text("White")
    expect(page.locator(".rows .row")).to_have_count(2)


def test_markup_from_users_models_and_tools_stays_text(serve, shop, visit):
    markup = "<img src=x onerror=\"console.log('ran')\"><script>console.log('ran')</script>"

    @tool(effect="read")
    def read_page(text: str) -> str:
        """Read a page."""
        return markup

    reply = f"{markup} [a](javascript:alert()) [b](data:text/html,b) ![c](https://shop.test/c.png) costs $987"
    server = serve(
        shop.agent(lambda r: reply if len(r.messages) > 2 else call("read_page", text=markup), tools=[read_page])
    )
    page = visit(server, started(server, markup, strategy="react"))
    page.locator(".row", has=page.locator("code")).click()

    for place in ("h1", ".prose", ".inspector pre", ".run-row"):
        expect(page.locator(place)).to_contain_text(markup)
    expect(page.locator("main img, main script")).to_have_count(0)
    assert page.locator(".prose a").evaluate_all("links => links.map(a => a.href)") == ["https://shop.test/c.png"]
    expect(page.locator(".figure[data-origin=untraced]")).to_contain_text("987")
    expect(page.locator(".findings")).to_contain_text("987")


def test_the_keyboard_alone_reaches_a_steps_details_and_comes_back(serve, shop, visit):
    server = serve(shop.agent())
    started(server, plan=READS)
    page = visit(server, "inbox")
    expect(page.locator(".run-row")).to_contain_text("Completed")
    page.keyboard.press("j")
    expect(status(page)).to_have_text("Completed")

    for _ in range(30):
        page.keyboard.press("Tab")
        if page.locator(".step:focus").count():
            break
    for key in ("ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator(".inspector h2")).to_have_text("total")
    page.keyboard.press("Escape")
    expect(step(page, "total")).to_be_focused()
    page.keyboard.press("2")
    expect(page.locator("button.lane")).to_have_count(3)


def test_a_chinese_phone_in_the_dark_gets_a_page_that_fits(serve, shop, visit):
    server = serve(shop.agent(PLAN, strategy="plan"))
    phone = {"viewport": {"width": 360, "height": 740}, "locale": "zh-CN", "color_scheme": "dark"}
    page = visit(server, started(server, "订购 50 支 rose，并告诉我总价"), **phone)
    press(page, "批准")
    expect(status(page)).to_have_text("已完成")

    assert page.locator("html, .page, .graph").evaluate_all("all => all.every(e => e.scrollWidth <= e.clientWidth)")
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 18, 22)")
    press(page, "运行记录")
    press(page, "浅色或深色")
    press(page, "Switch to English")
    expect(status(page)).to_have_text("Completed")
    expect(page.locator("body")).to_have_css("background-color", "rgb(248, 248, 249)")


def test_a_wrong_token_shows_nothing_until_the_right_one_is_entered(serve, shop, visit):
    server = serve(shop.agent(ModelError("The endpoint is down.")))
    page = visit(server, started(server), token="wrong")
    page.get_by_label("Token").fill("also wrong")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_have_text("That token is not this server's.")
    page.get_by_label("Token").fill(TOKEN)
    press(page, "Sign in")
    expect(page.locator(".callout.bad")).to_contain_text("The endpoint is down.")


def test_boxes_never_overlap_and_every_edge_points_forwards(serve, shop, visit):
    page = visit(serve(shop.agent()))
    nodes = [{"id": str(n), "needs": [str(m) for m in range(n) if (n * 7 + m * 13) % 9 == 0]} for n in range(30)]
    lay_out = """async (nodes) => {
        const { layOut } = await import("./static/js/layout.js");
        return Object.fromEntries(layOut(nodes, { width: 200, height: 70, down: false }).corners);
    }"""
    corners = page.evaluate(lay_out, nodes)

    assert all(
        abs(a[0] - b[0]) >= 200 or abs(a[1] - b[1]) >= 70 for a, b in itertools.combinations(corners.values(), 2)
    )
    assert all(corners[need][0] + 200 < corners[node["id"]][0] for node in nodes for need in node["needs"])


def test_a_conversation_is_one_row_and_one_thread_that_is_typed_without_a_mouse(serve, shop, visit):
    model = ScriptedModel(READS, "**Second** answer.", "Third answer.")
    server = serve(shop.agent(model=model))
    page = visit(server)
    page.get_by_label("Review the plan first").check()
    page.get_by_label("Describe a task").fill(TASK)
    page.keyboard.press("Enter")
    expect(page.get_by_label("Continue the conversation")).to_be_focused()
    press(page, "Approve")
    expect(status(page)).to_have_text("Completed")
    page.keyboard.press("c")
    for task, answer in (("nice, in june?", "Second answer."), ("ink?", "Third answer.")):  # Each letter a shortcut.
        page.keyboard.type(f"{task}\n")
        expect(page.locator(".turn.open .answer:not([aria-busy]) .prose")).to_have_text(answer)

    expect(page.locator(".run-row")).to_contain_text([re.compile(f"{TASK}.*3 turns")])
    expect(page.locator(".run-row")).to_have_count(1)
    expect(page.locator(".turn:not(.open) strong")).to_have_text(["600", "Second"])
    assert all(server.get(f"runs/{run['id']}")["started"]["review_plan"] for run in server.get("runs")["runs"])
    press(page, "12")  # A figure of the first turn opens that turn, with the later ones still below.
    expect(page.locator(".inspector mark")).to_have_text("12")
    expect(page.locator(".turn.open .step")).to_have_count(2)
    expect(page.locator(".turn.open ~ .turn")).to_have_count(2)

    session, first = (server.get("runs")["runs"][-1][name] for name in ("session", "id"))
    started(server, "Once more", session=session, strategy="react")
    expect(visit(server, f"runs/{first}").get_by_label("Strategy")).to_have_value("react")


def test_a_task_whose_reply_was_lost_starts_once_and_a_draft_outlasts_a_reload(serve, shop, visit):
    server = serve(shop.agent("Hello."))
    page = visit(server)
    page.route("**/api/runs", lambda route: (route.fetch(), route.abort()), times=1)
    page.get_by_label("Describe a task").fill("Say hello")
    press(page, "Send")
    expect(page.get_by_role("alert")).to_have_text("No reply came from the server. Try again.")
    page.goto(f"{server.url}/?token=an-old-one#/")
    expect(page.get_by_label("Describe a task")).to_have_value("Say hello")
    press(page, "Send")
    expect(page.locator(".prose")).to_have_text("Hello.")
    assert len(server.get("runs")["runs"]) == 1


def test_a_model_call_is_read_whole_and_so_is_one_that_failed(serve, shop, visit):
    thinking = Message("assistant", "Let me see.", (call("get_price", item="rose"),), reasoning="Hm. " * 900 + "Aha.")
    replies = [ModelReply(thinking, 120, 30, 100), ModelError("The endpoint is down."), "It costs 12."]
    theirs = shop.agent(*replies, strategy="react", instructions="Never round.")
    run_id = theirs.resume_sync(theirs.run_sync("Price a rose").id).id
    page = visit(serve(shop.agent()), f"runs/{run_id}")
    expect(page.locator(".run-head .facts")).to_contain_text("2 + 1 failed")

    rows = page.locator(".work .row", has_text="Model decides")
    rows.first.click()
    for shown in ("Never round.", "Aha.", 'get_price({\n  "item": "rose"', "Tokens in120Tokens out30Cached100"):
        expect(page.locator(".inspector")).to_contain_text(shown)
    page.locator(".inspector summary", has_text="place_order").click()
    expect(page.locator(".inspector details[open]").last).to_contain_text('"count"')
    rows.nth(1).click()
    page.get_by_role("tab", name="Timeline").click()
    page.reload()
    expect(page.locator(".inspector")).to_contain_text("The endpoint is down.")
    expect(page.locator(".inspector details[open]", has_text="Tool result")).to_contain_text("12")
    page.go_back()
    expect(page.locator(".inspector")).to_be_hidden()
    expect(page.locator("button.lane")).to_have_count(4)


def test_a_figure_shows_every_place_where_it_is_written_and_a_chance_sum_is_called_so(serve, shop, visit):
    @tool(effect="read")
    def quote(item: str) -> dict | str:
        """Quote an item."""
        return "nothing here\n" * 20_000 + "total: 48213" if item == "all" else {"stock": 3, "price": 15587.5}

    quotes = [call("quote", item=item) for item in ("urn", "vase", "all")]
    answer = "The vase is 15,587.50, the stock 46,762.50, all 48213 and a rose 12."
    server = serve(shop.agent(call("get_price", item="rose"), "Noted.", quotes, answer, tools=[quote]))
    server.reach(server.post("runs", task="Price a rose", session="s")["id"], "completed")
    page = visit(server, started(server, "Quote an urn, a vase and all", session="s"))
    press(page, "15,587.50")
    expect(page.locator(".inspector")).to_contain_text("It appears in 2 places")
    expect(page.locator(".inspector .traced-value")).to_have_text("15,587.50")  # With no origin beside it.
    for item in ("urn", "vase"):  # The two reads run at once, so either may come first.
        expect(page.locator(".inspector .row", has_text=item)).to_have_count(1)
    expect(page.locator(".inspector mark")).to_have_text(["15587.5", "15587.5"])
    expect(page.locator(".figure[data-unsure]")).to_have_text(["15,587.50", "46,762.50"])
    press(page, "46,762.50")
    expect(page.locator(".inspector")).to_contain_text("may be by chance")
    press(page, "48213")
    expect(page.locator(".inspector pre mark", has_text="48213")).to_be_in_viewport()
    press(page, "12")
    expect(page.locator(".inspector")).to_contain_text("get_price(item: rose)12Open that earlier turn")


def test_a_programs_figure_marks_the_line_that_calculated_it(serve, shop, visit):
    program = "```python\neach = get_price('rose')\ntotal = each * 50\nanswer(f'It is {total}.')\n```"
    server = serve(shop.agent(program, strategy="program"))
    page = visit(server, started(server, "Price 50 roses"))
    page.locator("button.figure").click()
    expect(page.locator(".inspector .source-line[data-marked] code")).to_have_text("total = each * 50")


def test_nothing_is_cut_without_a_way_to_see_the_rest(serve, shop, visit):
    @tool(effect="read")
    def check(number: int, note: str) -> str:
        """Check a parcel."""
        if number == 57:
            raise ToolError("It is torn.")
        return "fine " * 12_000 + "to the end"

    each = {"id": "all", "tool": "check", "for_each": list(range(60))}
    plan = {"steps": [each | {"args": {"number": "{{item}}", "note": "long " * 600 + "last word"}}]}
    server = serve(shop.agent(tools=[check], limits=Limits(fan_out=60, tool_calls=60)))
    page = visit(server, started(server, plan=plan))
    expect(step(page, "all")).to_contain_text("1 of 60 failed")
    step(page, "all").click()
    expect(page.locator(".inspector .row").first).to_contain_text("It is torn.")
    press(page, "Show all 60")
    page.locator(".inspector .row").nth(59).click()
    press(page, "Show everything")
    expect(page.locator(".inspector .arguments")).to_contain_text("last word")
    page.get_by_role("button", name="Show more").click()
    expect(page.locator(".inspector pre")).to_contain_text("to the end")


def test_the_search_finds_a_result_of_a_run_that_is_not_listed(serve, shop, visit):
    shop.agent(call("get_price", item="orchid"), "没有兰花了。", strategy="react").run_sync("An old orchid task")
    others = shop.agent(lambda request: "Hello.", strategy="react")
    for number in range(55):
        others.run_sync(f"Greeting {number}")
    page = visit(serve(shop.agent()))
    expect(page.locator(".run-row")).to_have_count(50)
    page.get_by_label("Search runs").fill("兰花 not_found")
    expect(page.locator(".run-row")).to_have_text([re.compile("An old orchid task")])
    press(page, "Dates")
    page.get_by_label("To", exact=True).fill("2020-01-01")
    expect(page.get_by_text("No run matches.")).to_be_visible()


def test_a_plan_that_cannot_run_stays_in_its_box_and_a_mended_one_runs_as_edited(serve, shop, visit):
    server = serve(shop.agent(PLAN, "Ordered.", PLAN, strategy="plan"))
    page = visit(server, started(server))
    box, broken = page.get_by_label("The plan", exact=True), json.dumps(PLAN).replace("get_price", "get_prize")
    press(page, "Edit")
    box.fill(broken)
    press(page, "Approve with changes")
    expect(page.locator(".question .callout.bad")).to_contain_text("get_prize")
    expect(box).to_have_value(broken)
    box.fill(json.dumps(PLAN).replace('"count": 50', '"count": 5'))
    press(page, "Approve with changes")
    expect(status(page)).to_have_text("Completed")

    page.goto(f"{server.url}/#/{started(server)}")
    press(page, "Reject")
    expect(status(page)).to_have_text("Cancelled")
    expect(page.get_by_role("button", name="Resume")).to_be_disabled()
    assert shop.orders == [("rose", 5)]


def test_a_fork_goes_on_as_a_conversation_of_its_own_and_shows_a_tools_retries(serve, shop, visit):
    errors = [ToolError("The line is busy.", transient=True)]

    @tool(effect="read")
    def ring() -> str:
        """Ring the supplier."""
        if errors:
            raise errors.pop()
        return "They answered."

    model = ScriptedModel("First.", call("ring"), "Second.", "Second again.", "Third.")
    server = serve(shop.agent(model=model, tools=[ring], strategy="react"))
    server.reach(server.post("runs", task="One", session="s")["id"], "completed")
    page = visit(server, started(server, "Two", session="s"))
    expect(status(page)).to_have_text("Completed")
    page.locator(".row", has_text="2 tries").click()
    expect(page.locator(".inspector")).to_contain_text("The line is busy.")
    page.locator(".work .row").last.click()
    press(page, "Fork from here")
    press(page, "Fork and run")
    expect(page.locator(".answer:not([aria-busy]) .prose")).to_have_text(["First.", "Second again."])
    page.get_by_label("Continue the conversation").fill("Three")
    press(page, "Send")
    expect(page.locator(".prose")).to_have_text(["First.", "Second again.", "Third."])
    said = [message.content for message in model.requests[-1].messages if message.role == "assistant"]
    assert [words for words in said if words] == ["First.", "Second again."]
    expect(page.locator(".run-row")).to_have_count(2)


def test_a_user_sees_their_name_and_can_sign_out(serve, shop, visit):
    page = visit(serve(shop.agent(), user=lambda request: "nora"))
    expect(page.get_by_text("Signed in as nora")).to_be_visible()
    press(page, "Sign out")
    expect(page.get_by_label("Token")).to_be_visible()
