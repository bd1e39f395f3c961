"""Email through the user's SMTP server."""

import re
from contextlib import closing, suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING
from urllib.parse import unquote, urlsplit

from planrail._hosts import is_loopback
from planrail._text import clip, printable
from planrail.errors import ToolError, UsageError
from planrail.toolbox.http import CONNECT_SECONDS, unreachable
from planrail.tools import tool

if TYPE_CHECKING:
    from email.headerregistry import Address
    from email.message import EmailMessage
    from smtplib import SMTP

MAX_RECIPIENTS = 50
REPLY_SECONDS = 30

_PORTS = {"smtp": 587, "smtps": 465, "smtp+plain": 25}
_ADDRESS = re.compile(r"(?P<user>[A-Za-z0-9_+'&=#$/-]+(\.[A-Za-z0-9_+'&=#$/-]+)*)@(?P<domain>[\w-]+(\.[\w-]+)*)")
_NAMED = re.compile(r'(?:"(?P<quoted>[^"@]*)"|(?P<name>[^<>@"]*?))\s*<(?P<address>[^<>]*)>')


@dataclass(frozen=True)
class Sent:
    to: list[str]
    cc: list[str]
    subject: str
    message_id: str


class Mailbox:
    def __init__(self, url: str, password: str | None, sender: str | None) -> None:
        try:
            parts = urlsplit(url)
            default_port = _PORTS[parts.scheme]
            self._port = parts.port or default_port
            if not parts.hostname:
                raise ValueError("no host")
        except (KeyError, ValueError):
            raise UsageError(
                "The value of smtp_url= or PLANRAIL_SMTP_URL is not a mail server's URL. "
                "Write it like smtps://me@example.com@smtp.example.com, and put the password in PLANRAIL_SMTP_PASSWORD."
            ) from None
        self._scheme = parts.scheme
        self._host = parts.hostname
        self._user = unquote(parts.username or "")
        self._password = password or unquote(parts.password or "")
        if self._password and not self._user:
            self._user = _sender_address(sender or "").addr_spec
        self._sender = _sender_address(sender or self._user)
        if self._user and not self._password:
            raise UsageError("The mail server's user has no password. Give smtp_password= or PLANRAIL_SMTP_PASSWORD.")
        if not (self._user + self._password).isascii():
            raise UsageError("The mail server's user and password must be ASCII. Use an app password.")

    @tool(effect="write", group="email", timeout=120, free=["subject", "body"], strict=["to", "cc"])
    def send_email(self, to: list[str], subject: str, body: str, cc: list[str] | None = None) -> Sent:
        """Send a plain-text email with a subject and a body. Use it only when asked to.

        Args:
            to: Addresses that the user or a tool gave.
            cc: Addresses to copy.
        """
        from email.message import EmailMessage
        from email.policy import SMTP
        from email.utils import formatdate, make_msgid

        recipients = [_address(text) for text in to]
        copies = [_address(text) for text in cc or ()]
        if not recipients or len(recipients) + len(copies) > MAX_RECIPIENTS:
            raise ToolError(f"Give from 1 to {MAX_RECIPIENTS} recipients.", code="invalid_arguments")
        if not _is_one_line(subject := subject.strip()):
            raise ToolError("The subject must be one line of plain text.", code="invalid_arguments")
        message = EmailMessage(SMTP.clone(cte_type="7bit"))
        message["From"] = self._sender
        message["To"] = recipients
        message["Subject"] = subject
        if copies:
            message["Cc"] = copies
        message["Date"] = formatdate(localtime=True)
        message["Message-ID"] = make_msgid(domain=self._sender.domain)
        message.set_content(body)
        sent = Sent(
            [one.addr_spec for one in recipients],
            [one.addr_spec for one in copies],
            subject,
            str(message["Message-ID"]),
        )
        self._deliver(message, list(dict.fromkeys(sent.to + sent.cc)))
        return sent

    def _deliver(self, message: "EmailMessage", recipients: list[str]) -> None:
        import smtplib

        data = message.as_bytes()
        handed_over = False
        try:
            with closing(self._connect()) as server:
                self._sign_in(server)
                _expect(server.mail(self._sender.addr_spec), f"the sender {self._sender.addr_spec}")
                # Every recipient is accepted before anything is sent, so a failure never means "sent to some".
                for recipient in recipients:
                    _expect(server.rcpt(recipient), f"the recipient {recipient}")
                handed_over = True
                _expect(server.data(data), "the message")
                with suppress(OSError):
                    server.quit()
        except smtplib.SMTPAuthenticationError:
            raise ToolError(
                "The mail server refused the login, so nothing was sent. Check PLANRAIL_SMTP_PASSWORD; "
                "many providers need an app password or authorization code.",
                code="refused",
            ) from None
        except smtplib.SMTPResponseException as error:
            raise _refusal(error.smtp_code, error.smtp_error, "the request") from error
        except smtplib.SMTPNotSupportedError as error:
            raise ToolError(f"Nothing was sent: {error} Check PLANRAIL_SMTP_URL.", code="refused") from error
        except OSError as error:
            if handed_over:
                raise ToolError(
                    "The mail server did not confirm the message. It may have been sent: check before sending again.",
                    code="timeout",
                ) from error
            failure = unreachable(f"the mail server {self._host}, so nothing was sent", error)
        else:
            return
        raise failure  # With the lost connection as its cause, it would count as an unknown outcome.

    def _connect(self) -> "SMTP":
        import smtplib
        import ssl

        # Naming ourselves spares a reverse lookup, which is slow with no network.
        name = self._sender.domain
        if self._scheme == "smtps" or self._port == _PORTS["smtps"]:
            context = ssl.create_default_context()
            return smtplib.SMTP_SSL(self._host, self._port, name, timeout=2 * CONNECT_SECONDS, context=context)
        return smtplib.SMTP(self._host, self._port, name, timeout=2 * CONNECT_SECONDS)

    def _sign_in(self, server: "SMTP") -> None:
        import smtplib
        import ssl

        if server.sock:
            server.sock.settimeout(REPLY_SECONDS)
        server.ehlo_or_helo_if_needed()
        needs_tls = self._scheme == "smtp" and not isinstance(server, smtplib.SMTP_SSL)
        if needs_tls and (server.has_extn("starttls") or not is_loopback(self._host)):
            server.starttls(context=ssl.create_default_context())
            server.ehlo()
        if self._user:
            server.login(self._user, self._password)


def _is_one_line(text: str) -> bool:
    # The email package decodes =?utf-8?...?= in a header, which could smuggle in a line break.
    return printable(text) == text and len(f"{text}.".splitlines()) == 1 and not re.search(r"=\?.*\?[bq]\?", text, re.I)


def _address(text: str) -> "Address":
    """Exactly one address, bare or as `Name <address>`."""
    from email.headerregistry import Address

    text = text.strip()
    named = _NAMED.fullmatch(text) if len(text) < 400 else None
    found = _ADDRESS.fullmatch(named["address"] if named else text[:400])
    if found and len(text) < 400 and _is_one_line(text):
        with suppress(ValueError):
            name = (named["quoted"] or named["name"] or "") if named else ""
            return Address(name, found["user"], found["domain"].encode("idna").decode())
    raise ToolError(
        f"{clip(text, 80)!r} is not one email address. Give each as its own item, like name@example.com.",
        code="invalid_arguments",
    )


def _sender_address(text: str) -> "Address":
    try:
        return _address(text)
    except ToolError:
        raise UsageError("Email needs the sender's address. Give email_from= or set PLANRAIL_EMAIL_FROM.") from None


def _expect(reply: tuple[int, bytes], what: str) -> None:
    if not 200 <= reply[0] < 300:
        raise _refusal(*reply, what)


def _refusal(status: int, words: bytes | str, what: str) -> ToolError:
    reason = clip(words if isinstance(words, str) else words.decode(errors="replace"), 200)
    for_now = 400 <= status < 500
    return ToolError(
        f"The mail server refused {what} ({status} {reason}), so nothing was sent.",
        code="unavailable" if for_now else "refused",
        transient=for_now,
    )
