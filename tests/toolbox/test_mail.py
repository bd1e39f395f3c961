import asyncio
import email
import email.policy
import os
import ssl

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from planrail import Agent
from planrail.testing import ScriptedModel, call
from planrail.toolbox import toolbox
from tests.manual import blocks
from tests.toolbox.conftest import caller, failure, sender_settings

LETTER = {"to": ["ann@example.com"], "subject": "Hello", "body": "Hi"}

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data")


def sender(address):
    return caller("send_email", **sender_settings(address))


async def test_a_chinese_message_arrives_whole(serve):
    inbox, address = await serve()
    body = "本周售出玫瑰 120 支。\n.\nMAIL FROM:<x@example.com>\n"
    sent = await sender(address)(
        to="张三 <zhang@example.com>", cc=['"Lee, A" <lee@example.com>'], subject="周报", body=body
    )
    [envelope] = inbox.received
    message = email.message_from_bytes(envelope.content, policy=email.policy.default)
    assert (envelope.mail_from, envelope.rcpt_tos) == ("shop@example.com", ["zhang@example.com", "lee@example.com"])
    assert (message["To"], message["Subject"]) == ("张三 <zhang@example.com>", "周报")
    assert message["Message-ID"] == sent["message_id"]
    assert message.get_content().replace("\r\n", "\n") == body


@pytest.mark.parametrize(
    "change",
    [
        {"subject": "Hi\r\nBcc: x@example.com"},
        {"subject": "Hi\u2028Bcc: x@example.com"},
        {"subject": "=?utf-8?q?Hi=0D=0ABcc:_x@example.com?="},
        {"to": ["ann@example.com\nBcc: x@example.com"]},
        {"to": ["ann@example.com, x@example.com"]},
        {"to": ["ann@example.com <x@example.com>"]},
        {"cc": ["Ann\r\nBcc: x <ann@example.com>"]},
        {"to": ["Ann"]},
        {"to": []},
    ],
)
async def test_text_cannot_add_a_header_or_a_recipient(serve, change):
    inbox, address = await serve()
    assert (await failure(sender(address)(**LETTER | change))).code == "invalid_arguments"
    assert inbox.received == []


async def test_one_refused_recipient_means_that_nobody_gets_it(serve):
    inbox, address = await serve()
    error = await failure(sender(address)(**LETTER, cc=["nobody@example.com"]))
    assert "nobody@example.com (550 No such user), so nothing was sent" in error.message
    assert inbox.received == []


async def test_a_lost_confirmation_is_told_apart_from_no_connection(serve, closed_port):
    inbox, address = await serve()
    inbox.hang_up = True
    assert "may have been sent" in (await failure(sender(address)(**LETTER))).message
    assert "nothing was sent" in (await failure(sender(f"127.0.0.1:{closed_port}")(**LETTER))).message


@pytest.mark.filterwarnings("ignore:Requiring AUTH")
@pytest.mark.parametrize("scheme", ["smtp", "smtps"])
async def test_a_login_goes_only_over_verified_tls(serve, scheme, tmp_path, monkeypatch):
    authority, context, logins = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), []
    authority.issue_cert("127.0.0.1").configure_cert(context)

    def check(server, session, envelope, mechanism, data):
        logins.append(data.login)
        return AuthResult(success=data.password == b"hunter2", handled=False)

    tls = {"tls_context": context} if scheme == "smtp" else {"implicit_tls": context, "auth_require_tls": False}
    inbox, address = await serve(authenticator=check, auth_required=True, **tls)

    def send(password):
        return caller("send_email", smtp_url=f"{scheme}://me@example.com@{address}", smtp_password=password)(**LETTER)

    assert "certificate" in (await failure(send("hunter2"))).message
    assert logins == []
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
    assert "refused the login" in (await failure(send("wrong"))).message
    await send("hunter2")
    assert [envelope.mail_from for envelope in inbox.received] == ["me@example.com"]


@pytest.mark.filterwarnings("ignore:Requiring AUTH")
async def test_the_documented_settings_send_as_the_urls_user(serve, tmp_path, monkeypatch):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))

    def check(server, session, envelope, mechanism, data):
        return AuthResult(success=data == (b"me@example.com", b"hunter2"), handled=False)

    inbox, address = await serve(context, authenticator=check, auth_required=True, auth_require_tls=False)
    [settings] = blocks("toolbox.md", "sh")
    for _export, setting in settings.replacing({"smtp.example.com": address, "...": "hunter2"}).commands():
        monkeypatch.setenv(*setting.split("="))
    assert f"@{address}" in os.environ["PLANRAIL_SMTP_URL"]
    await caller("send_email")(**LETTER)
    assert [envelope.mail_from for envelope in inbox.received] == ["me@example.com"]


async def test_a_server_that_hangs_up_before_the_message_is_no_unknown_outcome():
    async with await asyncio.start_server(lambda reader, writer: writer.close(), "127.0.0.1", 0) as server:
        url = f"smtp://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        model = ScriptedModel(
            call("send_email", to=["ana@example.com"], subject="Hi", body="Hi"), lambda _: "It failed."
        )
        agent = Agent(model, tools=toolbox("email", smtp_url=url, email_from="me@example.com"), strategy="react")
        result = await agent.run("Greet ana@example.com", ask=lambda question: question.kind == "approve" or None)
    assert result.questions == [] and "nothing was sent" in result.calls[0].message
