"""A failure as the one message that a user sees: the cause and the next step, and never a key."""

from planrail._text import clip, printable
from planrail.errors import ContextOverflow, ModelError
from planrail.models.address import Address
from planrail.models.failures import Failure
from planrail.models.providers import PROVIDERS


class Outage(ModelError):
    """A failure that the next call would most likely meet too."""


_REPORTS: dict[str, tuple[type[ModelError], str]] = {
    "unreachable": (Outage, "Cannot reach {name} at {url} ({said}). {network}"),
    "transient": (Outage, "{name} failed {tries} ({said}). Try again later, or set a fallback= model."),
    "throttled": (Outage, "{name} is rate limited ({said}). {wait}, or run fewer tasks at once."),
    "credit": (
        Outage,
        "The account behind {name} is out of credit or quota ({said}). Top it up, or use another model.",
    ),
    "key": (ModelError, "{name} refused access ({said}). {key}"),
    "overflow": (ContextOverflow, "The request is too long for {name} ({said}). Shorten it, or use a larger model."),
    "missing": (
        ModelError,
        "{name} was not found at {url} ({said}). Check the model's name and the base URL, which usually ends in /v1.",
    ),
    "filtered": (ModelError, "The content filter of {name} stopped the request ({said}). Reword the task."),
    "refused": (ModelError, "{name} refused the request ({said}). Check the model's name and its options."),
}


def report(name: str, address: Address, failure: Failure, tries: int) -> ModelError:
    said = printable(clip(address.redact(failure.words), 500)).rstrip(".")
    network = "Check the base URL, that the server is running, and your network or proxy."
    if "certificate" in said.lower():
        network = "To trust a private authority, set SSL_CERT_FILE to its certificate."
    key = f"Check the key in {address.key_source}." if address.key else f"Set {address.key_source}, or pass api_key=."
    error, message = _REPORTS[failure.kind]
    return error(
        message.format(
            name=name,
            url=address.shown,
            said=f"HTTP {failure.status}: {said}" if failure.status else said,
            tries="once" if tries == 1 else f"{tries} times",
            wait=f"Try again in {failure.wait:.0f} seconds"
            if failure.wait and failure.wait >= 1
            else "Try again later",
            key=key + PROVIDERS[address.provider].key_hint,
            network=network,
        )
    )
