import asyncio

import httpx2
import pytest
from a2a import types
from a2a.client.errors import A2AClientError
from a2a.helpers import get_data_parts
from a2a.utils import errors

from planrail import Limits, tool
from planrail.a2a import serve
from planrail.errors import JournalError, ModelError
from planrail.journal import Attempt
from planrail.testing import call
from planrail.toolbox import ask_user
from tests import endpoint as wire
from tests.a2a.rig import State, Van, answer_of, request, sdk_client, send, settled
from tests.core.books import Books, code
from tests.mcp.rig import PATIENCE, PLAN, agent_with, eventually, ordering, serving_command, shop_options


async def test_the_card_is_public_and_the_rest_needs_the_token():
    agent = agent_with([], "Hello.", name="florist", description="Sells flowers.")
    async with serve(agent, token="a-long-secret") as url:
        async with httpx2.AsyncClient(trust_env=False) as http:
            card = (await http.get(f"{url}/.well-known/agent-card.json")).json()
        assert (card["name"], card["description"], card["capabilities"]["streaming"]) == (
            "florist",
            "Sells flowers.",
            True,
        )
        assert card["supportedInterfaces"][0]["url"] == url and "token" in card["securitySchemes"]
        async with sdk_client(url) as client:
            with pytest.raises(A2AClientError, match="401"):
                await send(client, "Hi")
        async with sdk_client(url, headers={"Authorization": "Bearer a-long-secret"}) as client:
            assert answer_of(await send(client, "Hi")) == "Hello."


async def test_always_approves_the_tools_later_calls():
    orders = []
    agent = agent_with([ordering(orders)], call("order", item="rose"), call("order", item="lily"), "Ordered.")
    async with serve(agent) as url, sdk_client(url) as client:
        waiting = await send(client, "Order a rose and a lily")
        assert '"always"' in waiting.status.message.parts[0].text
        assert answer_of(await send(client, "always", task_id=waiting.id)) == "Ordered."
    assert len(orders) == 2


async def test_a_client_of_the_older_protocol_is_served():
    message = {"kind": "message", "messageId": "1", "role": "user", "parts": [{"kind": "text", "text": "Hi"}]}
    body = {"jsonrpc": "2.0", "id": 1, "method": "message/send", "params": {"message": message}}
    async with serve(agent_with([], "Hello.")) as url, httpx2.AsyncClient(trust_env=False, timeout=PATIENCE) as http:
        task = (await http.post(url, json=body)).json()["result"]
    assert (task["status"]["state"], task["artifacts"][0]["parts"][0]["text"]) == ("completed", "Hello.")


@pytest.mark.parametrize("binding", ["JSONRPC", "HTTP+JSON"])
async def test_a_stream_has_progress_and_builds_exactly_the_answer(binding):
    van = Van()
    van.arrived.set()
    agent = agent_with([van.wait_for_van], ["Let me look outside.", call("wait_for_van")], "The van is here, 花到了.")
    async with serve(agent) as url, sdk_client(url, streaming=True, supported_protocol_bindings=[binding]) as client:
        updates = [each async for each in client.send_message(request("Is it here?"))]
    chunks = [each.artifact_update for each in updates if each.HasField("artifact_update")]
    text = ""
    for chunk in chunks:
        text = (text if chunk.append else "") + chunk.artifact.parts[0].text
    assert updates[0].HasField("task") and updates[-1].status_update.status.state == State.TASK_STATE_COMPLETED
    assert text == "The van is here, 花到了." and len(chunks) > 3 and chunks[-1].last_chunk
    assert "Calling wait_for_van" in str(updates)


async def test_questions_are_input_required_and_words_answer_them():
    orders = []
    replies = [call("ask_user", question="Which flower?"), call("order", item="lily"), "Ordered."]
    async with serve(agent_with([ask_user, ordering(orders)], *replies)) as url, sdk_client(url) as client:
        task = await send(client, "Order a flower")
        assert task.status.state == State.TASK_STATE_INPUT_REQUIRED
        assert task.status.message.parts[0].text == "Which flower?"
        task = await send(client, "lily", task=task)
        for misfit in ("perhaps", "{}"):
            with pytest.raises(errors.InvalidParamsError, match="does not answer"):
                await send(client, misfit, task=task)
        assert not orders
        done = await send(client, "Yes.", task=task)
        with pytest.raises(errors.UnsupportedOperationError, match="completed"):
            await send(client, "More", task=task)
    assert answer_of(done) == "Ordered." and orders == [("lily", 1)]
    assert [each.parts[0].text for each in done.history[:3]] == ["Order a flower", "Which flower?", "lily"]


async def test_a_steer_is_in_the_history_and_the_approval_that_it_withdrew_has_no_answer():
    orders = []
    agent = agent_with([ordering(orders)], call("order", item="lily"), "Left alone.")
    async with serve(agent) as url, sdk_client(url) as client:
        task = await send(client, "Order a lily")
        await agent.steer(task.id, "Not after all")
        await agent.resume(task.id)
        task = await client.get_task(types.GetTaskRequest(id=task.id))
    said = [each.parts[0].text for each in task.history if each.role == types.Role.ROLE_USER]
    assert (said, answer_of(task), orders) == (["Order a lily", "Not after all"], "Left alone.", [])


async def test_a_plan_is_shown_in_words_before_it_is_approved():
    async with serve(agent_with([ordering([])], PLAN, strategy="plan")) as url, sdk_client(url) as client:
        task = await send(client, "Order a rose")
        assert 'order {"item":"rose"}' in task.status.message.parts[0].text
        assert answer_of(await send(client, "同意", task=task)) == "Ordered."


async def test_a_message_sent_twice_counts_once():
    orders = []
    agent = agent_with([ordering(orders)], [call("order", item="rose"), call("order", item="lily")], "Ordered.")
    async with serve(agent) as url, sdk_client(url) as client:
        task, again = [await send(client, "Order a rose and a lily", message_id="first") for _ in range(2)]
        assert task.id == again.id and "1 of 2" in task.status.message.parts[0].text
        for _ in range(2):
            task = await send(client, "yes", task=task, message_id="second")
        (question,) = get_data_parts(task.status.message.parts)[0]["questions"]
        assert answer_of(await send(client, {"answers": {question["id"]: {"quantity": 3}}}, task=task)) == "Ordered."
    assert orders == [("rose", 1), ("lily", 3)]


async def test_a_context_is_a_session_and_reaches_no_other_run():
    agent = agent_with([], "Private.", "Hello Ana.", "Ana.", "No idea.")
    private = await agent.run("My secret", session="mine", user="ana")
    async with serve(agent, user=lambda request: "ana") as url, sdk_client(url) as client:
        first = await send(client, "I am Ana")
        await send(client, "Who am I?", context_id=first.context_id)
        await send(client, "Who am I?", context_id="mine")
        with pytest.raises(errors.TaskNotFoundError):
            await client.get_task(types.GetTaskRequest(id=private.id))
        page = await client.list_tasks(types.ListTasksRequest(page_size=2))
        rest = await client.list_tasks(types.ListTasksRequest(page_size=2, page_token=page.next_page_token))
        assert (len(page.tasks), [each.id for each in rest.tasks], rest.next_page_token) == (2, [first.id], "")
        assert (await client.list_tasks(types.ListTasksRequest(context_id=first.context_id))).total_size == 2
    same, other = (str(each.messages) for each in agent.model.requests[-2:])
    assert "I am Ana" in same and "I am Ana" not in other and "My secret" not in other


async def test_data_files_and_images_join_the_task_and_bad_messages_are_refused():
    agent = agent_with([], "Seen.")
    async with serve(agent) as url, sdk_client(url) as client:
        with pytest.raises(errors.ContentTypeNotSupportedError):
            await send(client, types.Part(url=f"{url}/file"))
        with pytest.raises(errors.InvalidParamsError, match="empty"):
            await send(client, " ")
        with pytest.raises(errors.TaskNotFoundError):
            await send(client, "yes", task_id="nothing")
        note = types.Part(raw="玫瑰十二元".encode("utf-16"), media_type="text/plain", filename="note.txt")
        lease = types.Part(raw=b"%PDF-1.4", media_type="application/pdf", filename="lease.pdf")
        await send(client, "Look", {"count": 3}, note, lease, types.Part(raw=b"\x89PNG", media_type="image/png"))
    heard = agent.model.requests[0].messages[-1]
    assert '{"count":3}' in heard.content and "玫瑰十二元" in heard.content and len(heard.images) == 1
    assert [each.name for each in heard.documents] == ["lease.pdf"]


async def test_the_task_finishes_and_is_stored_after_its_client_drops():
    van = Van()
    agent = agent_with([van.wait_for_van], call("wait_for_van"), "Here.")
    async with serve(agent) as url:
        async with sdk_client(url, streaming=True) as client:
            stream = client.send_message(request("Wait"))
            task = (await anext(stream)).task
            await van.awaited.wait()
            await stream.aclose()
        van.arrived.set()
        async for event in agent.journal.watch(task.id):  # With no request at all in between.
            if event.type == "run_ended":
                break
        async with sdk_client(url) as client:
            assert answer_of(await client.get_task(types.GetTaskRequest(id=task.id))) == "Here."


async def test_cancelling_ends_the_run_and_its_streams():
    van = Van()
    agent = agent_with([van.wait_for_van, ask_user], call("wait_for_van"), call("ask_user", question="Who?"), "Hi.")
    async with serve(agent) as url, sdk_client(url, polling=True) as client, sdk_client(url, streaming=True) as watcher:
        task = await send(client, "Wait")
        await van.awaited.wait()
        stream = watcher.subscribe(types.SubscribeToTaskRequest(id=task.id))
        assert (await anext(stream)).task.status.state == State.TASK_STATE_WORKING
        waiting = await settled(client, (await send(client, "Ask")).id)
        for each in (task, waiting):
            cancelled = await client.cancel_task(types.CancelTaskRequest(id=each.id))
            assert cancelled.status.state == State.TASK_STATE_CANCELED
            assert (await agent.journal.summary(each.id)).status == "cancelled"
        assert [each async for each in stream][-1].status_update.status.state == State.TASK_STATE_CANCELED
        with pytest.raises(errors.UnsupportedOperationError):
            await send(client, "Ana", task=waiting)
        done = await settled(client, (await send(client, "Hi")).id)
        with pytest.raises(errors.TaskNotCancelableError):
            await client.cancel_task(types.CancelTaskRequest(id=done.id))


async def test_a_model_failure_and_a_limit_are_failed_tasks():
    look = tool(lambda: "roses", name="look", effect="read")
    agent = agent_with([look], ModelError("The model is down."), lambda _: call("look"), limits=Limits(model_calls=1))
    async with serve(agent) as url, sdk_client(url) as client:
        down, partial = await send(client, "Hi"), await send(client, "Look")
    assert down.status.state == partial.status.state == State.TASK_STATE_FAILED
    assert "The model is down." in down.status.message.parts[0].text
    assert partial.metadata["status"] == "partial" and "roses" in partial.artifacts[0].parts[0].text


class BrokenSource:
    async def list_tools(self):
        raise RuntimeError("private details")


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("journal_breaks", [False, True])
async def test_an_internal_failure_ends_the_task_and_answers_the_caller(streaming, journal_breaks, monkeypatch):
    async def no_room(*_, **__):
        raise JournalError("The disk is full.")

    agent = agent_with([BrokenSource()])
    if journal_breaks:
        monkeypatch.setattr(agent.journal.store, "claim", no_room)
    async with serve(agent) as url, sdk_client(url, streaming=streaming) as client:
        updates = [each async for each in client.send_message(request("Hi"))]
        status = (updates[-1].status_update if streaming else updates[-1].task).status
        assert status.state == State.TASK_STATE_FAILED and "private details" not in str(status)
        assert (await settled(client, updates[0].task.id)).status.state == State.TASK_STATE_FAILED
    assert (await agent.journal.summary(updates[0].task.id)).status == ("queued" if journal_breaks else "failed")


async def test_an_answer_comes_with_what_was_changed():
    async with serve(agent_with([ordering([])], "All are ordered.")) as url, sdk_client(url) as client:
        task = await send(client, "Order a rose")
    assert (answer_of(task), task.status.message.parts[0].text) == ("All are ordered.", "This run changed nothing.")


async def test_a_task_on_a_full_disk_reports_its_write_and_goes_on_once_there_is_room(monkeypatch):
    paid = []

    async def no_room(*_, **__):
        raise JournalError("The disk is full.")

    @tool(effect="write", approve=False)
    def pay(invoice: str) -> str:
        """Pay an invoice."""
        paid.append(invoice)
        monkeypatch.setattr(Attempt, "append", no_room)
        return "paid"

    async with serve(agent_with([pay], call("pay", invoice="INV-1"), "Paid.")) as url, sdk_client(url) as client:
        task = await send(client, "Pay INV-1")
        said = task.status.message.parts[0].text
        assert task.status.state == State.TASK_STATE_WORKING and "disk is full" in said and "1 × pay" in said
        assert [each["kind"] for each in task.metadata["findings"]] == ["unknown_outcome"]
        monkeypatch.undo()
        task = await settled(client, task.id)
        assert task.status.state == State.TASK_STATE_INPUT_REQUIRED
        assert answer_of(await send(client, "done", task=task)) == "Paid."
    assert paid == ["INV-1"]


async def test_a_waiting_task_is_answered_after_a_restart():
    orders = []
    agent = agent_with([ordering(orders)], call("order", item="rose"), "Ordered.")
    async with serve(agent) as url, sdk_client(url) as client:
        task = await send(client, "Order a rose")
    async with serve(agent.replace()) as url, sdk_client(url) as client:
        assert await client.get_task(types.GetTaskRequest(id=task.id)) == task
        assert answer_of(await send(client, "yes", task=task)) == "Ordered."


async def test_a_task_goes_on_after_the_command_is_killed_and_repeats_no_write(tmp_path):
    with wire.Endpoint(wire.call("order", item="rose"), wire.call("wait_for_van"), "Delivered.") as endpoint:
        words = ["a2a", "--port", "0", *shop_options(tmp_path, endpoint)]
        with serving_command(tmp_path, *words) as (_, url):
            async with sdk_client(url, polling=True) as client:
                task = await settled(client, (await send(client, "Order a rose and wait")).id)
                await send(client, "yes", task=task)
            await asyncio.to_thread(eventually, (tmp_path / "waiting").exists)
        (tmp_path / "arrived").touch()
        with serving_command(tmp_path, *words) as (process, url):
            await asyncio.to_thread(eventually, lambda: len(endpoint.requests) == 3)  # Nobody had to ask.
            async with sdk_client(url) as client:
                assert answer_of(await settled(client, task.id)) == "Delivered."
            process.terminate()
            assert process.wait(PATIENCE) == 0
            assert "Traceback" not in process.stderr.read()
    assert (tmp_path / "orders.txt").read_text() == "rose\n"


@pytest.mark.parametrize(("reply", "count"), [("yes", 2), ("no", 0)])
async def test_a_programs_approval_shows_each_write_and_its_marks_in_text(reply, count):
    books, source = Books(), 'archive("INV-102")\nrefund("INV-102", 731.45)\nanswer("Done.")'
    async with serve(books.agent(code(source))) as url, sdk_client(url) as client:
        task = await send(client, "Archive and refund INV-102")
        assert (task.status.state, books.written) == (State.TASK_STATE_INPUT_REQUIRED, [])
        lines = task.status.message.parts[0].text.splitlines()
        assert lines[1] == "! Nobody gave amount=731.45 (row 2)."
        assert {'1. archive(invoice_id="INV-102")', '2. refund(invoice_id="INV-102", amount=731.45)'} <= set(lines)
        task = await send(client, reply, task=task)
    assert task.status.state == (State.TASK_STATE_COMPLETED if count else State.TASK_STATE_CANCELED)
    assert len(books.written) == count
