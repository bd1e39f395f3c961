"""What a service answered, as a tool's result or its error."""

from contextlib import suppress
from typing import Any

from planrail._secrets import MAX_ERROR_CHARS, Secrets
from planrail._text import clip
from planrail.messages import Image
from planrail.tools.calling import as_tool_error


def secrets_of(response: Any, client: Any) -> Secrets:
    """A service may echo the client's key, in a refusal or in a result."""
    signed_in = ("authorization", response.request.headers.get("authorization", ""))
    return Secrets([*client.headers.items(), *client.params.multi_items(), signed_in])


def read_response(response: Any, secrets: Secrets) -> Any:
    status = response.status_code
    kind = response.headers.get("content-type", "").partition(";")[0].lower()
    if status == 303 and response.request.method != "GET":  # "See other" is how some services say that it is done.
        return {"status": status, "location": response.headers.get("location")}
    try:
        response.raise_for_status()
    except Exception as error:
        failure = as_tool_error(error)
        # The client's message only links to the status code's meaning. The body says what to correct.
        body = secrets.from_result(response.text)
        failure.message = clip(f"HTTP {status} {response.reason_phrase}. {body}".strip(), MAX_ERROR_CHARS)
        failure.args = (failure.message,)
        raise failure from error
    if not response.content:
        return {"status": status}
    with suppress(ValueError, RecursionError):
        if "json" in kind:
            return response.json()
        if kind.startswith("image/"):
            return Image.from_bytes(response.content)
    if not kind or kind.startswith("text/") or any(word in kind for word in ("json", "xml", "yaml")):
        return response.text
    return f"[{kind}, {len(response.content):,} bytes, not shown]"
