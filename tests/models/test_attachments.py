import json
from itertools import pairwise

import pytest

from planrail import Image, Message, Model
from planrail.errors import ModelError, UsageError
from planrail.messages import Document, ToolCall
from tests.endpoint import Endpoint, Raw, error
from tests.models.talk import TASK, TOOLS, ask, mock_client
from tests.models.vendors import VENDORS, Anthropic, Gemini, OpenAI, OpenRouter

CHART = Image.from_bytes(b"\x89PNG chart")
LEASE = Document.from_bytes(b"%PDF-1.7 lease", name="租约.pdf")
TURN = (
    TASK,
    Message("assistant", calls=(ToolCall("get_price", id="a"), ToolCall("get_price", id="b"))),
    Message("tool", "A chart.", call_id="a", images=(CHART,)),
    Message("tool", "12", call_id="b"),
)


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize("tool_calling", ["native", "prompted"])
@pytest.mark.parametrize("later", [(), (Message("user", "Go on."),), (Message("assistant", "Seen."), TASK)])
async def test_a_tools_picture_reaches_every_provider_once(vendor, tool_calling, later):
    with vendor("Seen.") as server:
        await ask(server.model(tool_calling=tool_calling), *TURN, *later, tools=TOOLS)
    assert server.refusals == [] and json.dumps(server.requests).count(CHART.url.partition(",")[2]) == 1
    turns = server.requests[0].get("messages", ())
    assert all(isinstance(turn["content"], str) for turn in turns if turn["role"] == "tool")
    assert all((one["role"], two["role"]) != ("user", "user") for one, two in pairwise(turns))


FILE = {"type": "file", "file": {"filename": "租约.pdf", "file_data": LEASE.url}}
SOURCE = {"type": "base64", "media_type": "application/pdf", "data": LEASE.url.partition(",")[2]}
LINK = Document("https://example.com/lease.pdf")


@pytest.mark.parametrize(
    ("vendor", "name", "document", "part"),
    [
        (OpenAI, "openai:gpt-4.1", LEASE, FILE),
        (OpenAI, "openai:gpt-4.1", LINK, {"type": "input_file", "file_url": LINK.url}),
        (OpenAI, None, LEASE, {"type": "input_file", **FILE["file"]}),
        (OpenRouter, None, LEASE, FILE),
        (Gemini, None, LEASE, {"type": "image_url", "image_url": {"url": LEASE.url}}),
        (Anthropic, None, LEASE, {"type": "document", "source": SOURCE, "title": "租约.pdf"}),
        (Anthropic, None, LINK, {"type": "document", "source": {"type": "url", "url": LINK.url}, "title": LINK.name}),
    ],
)
async def test_a_pdf_is_sent_in_each_format(vendor, name, document, part):
    with vendor("Read.") as server:
        await ask(server.model(name), Message("user", "Read it.", documents=(document,)))
    body = server.requests[0]
    assert server.refusals == [] and part in body.get("input", body.get("messages"))[0]["content"]


def text_only(refusal):
    return lambda body: error(400, refusal) if "base64" in json.dumps(body) else "I cannot see it."


@pytest.mark.parametrize(
    ("refusal", "requests"), [("unknown variant `image_url`, expected `text`", 3), ("The image is too large", 4)]
)
async def test_a_model_that_refuses_a_tools_picture_is_told_of_it(refusal, requests):
    with Endpoint(text_only(refusal)) as endpoint:
        model = endpoint.model()
        for _ in range(2):
            await ask(model, *TURN, tools=TOOLS)
    assert "which you cannot see" in endpoint.requests[-1]["messages"][2]["content"]
    assert len(endpoint.requests) == requests


@pytest.mark.parametrize("attached", [{"images": (CHART,)}, {"documents": (LEASE,)}])
async def test_what_the_user_attached_is_never_dropped(attached):
    with (
        Endpoint(text_only("image input is not supported")) as endpoint,
        pytest.raises(ModelError, match="one that can"),
    ):
        await ask(endpoint.model(), Message("user", "Read it.", **attached))


def test_a_document_is_loaded_by_its_content(tmp_path):
    (tmp_path / "租约.pdf").write_bytes(b"%PDF-1.7 lease")
    (tmp_path / "notes.pdf").write_text("Not one.")
    assert Document.load(tmp_path / "租约.pdf") == LEASE
    for name, words in (("notes.pdf", "not a PDF"), ("absent.pdf", "Check the path")):
        with pytest.raises(UsageError, match=words):
            Document.load(tmp_path / name)


@pytest.mark.parametrize("vendor", VENDORS)
@pytest.mark.parametrize("label", ["image/jpg", "image/png", "application/octet-stream"])
async def test_a_picture_goes_out_as_the_type_that_it_is(vendor, label):
    photo = Image(Image.from_bytes(b"\xff\xd8\xff\xe0 a photo").url.replace("image/jpeg", label))
    with vendor("Seen.") as server:
        await ask(server.model(), Message("user", "Look.", images=(photo,)))
    assert "image/jpeg" in json.dumps(server.requests) and label not in json.dumps(server.requests)


async def test_a_refusal_that_names_no_picture_still_leads_to_a_note_in_its_place():
    with Endpoint(error(400, "The error info is [Unexpected item type in content.]"), "Unseen.") as endpoint:
        await ask(endpoint.model(), *TURN, tools=TOOLS)
    assert "cannot see" in json.dumps(endpoint.requests[1]) and "image_url" not in json.dumps(endpoint.requests[1])


@pytest.mark.parametrize("name", ["bedrock:us.anthropic.claude-sonnet-4-6", "vertex:claude-sonnet-4-6"])
async def test_a_cloud_that_takes_no_links_is_sent_none(name, monkeypatch):
    for variable in ("AWS_REGION", "CLOUD_ML_REGION", "ANTHROPIC_VERTEX_PROJECT_ID"):
        monkeypatch.setenv(variable, "us-east-1")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    sent = []
    reply = Raw(body={"type": "message", "content": [{"type": "text", "text": "Seen."}]})
    model = Model(name, api_key="key", http_client=mock_client(lambda request: sent.append(request.content) or reply))
    with pytest.raises(ModelError, match=r"no link.*\(example.com/lease.pdf\)"):
        await ask(model, Message("user", "Read.", documents=(Document(f"{LINK.url}?key=secret"),)))
    assert sent == []
    linked = Message("tool", "Two charts.", call_id="a", images=(CHART, Image("https://example.com/chart.png")))
    await ask(model, *TURN[:2], linked, TURN[3], tools=TOOLS)
    assert b"cannot see" in sent[0] and b"image/png" in sent[0] and b"example.com" not in sent[0]
